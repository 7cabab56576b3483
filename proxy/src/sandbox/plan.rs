//! What a sandbox will hold. Making a plan changes nothing on the host.

use std::path::{Path, PathBuf};

use super::install::{Checks, Install};
use super::preset::{Folders, Preset, User};
use super::view::{Access, Mount, PRIVATE, Purpose, View};
use super::workspace::GitLayout;
use super::{binds, install, logins, workspace};
use crate::fault::Fault;
use crate::home::{follow, trace};
use crate::launch::Launch;
use crate::policy::{Container, Workspace};
use crate::profile::{Profile, login_files};
use crate::repository::Layout;
use crate::sensitive::store_opened_by;
use crate::{Home, Permits, programs};

/// What ends `PATH` in every sandbox.
pub(super) const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// Where an image has the keeper.
pub(super) const PROXY_IN_IMAGE: &str = "/usr/local/bin/ringclaw-proxy";

/// Whom a sandbox is for.
#[derive(Clone, Copy)]
pub(crate) struct SandboxRequest<'a> {
    pub(crate) permits: &'a Permits,
    pub(crate) profile: &'static Profile,
    pub(crate) home: &'a Home,
    /// With no link in it.
    pub(crate) workspace: &'a Path,
    /// The private clone that stands in for the workspace.
    pub(crate) clone: Option<&'a Layout>,
    /// The git folders of work in place. With none, a start makes them and a plan foresees them.
    pub(crate) git: Option<&'a GitLayout>,
    /// The folder of the snapshot that a guest may read.
    pub(crate) snapshot: Option<&'a Path>,
    /// `ringclaw-proxy`, which is the keeper.
    pub(crate) proxy: &'a Path,
    /// A folder for this run alone.
    pub(crate) run: &'a Path,
}

/// What a backend can do, on which the plan depends.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    /// It can show a folder at another path, and make a part of one read-only or hidden.
    pub(crate) mounts: bool,
    /// The agent can open terminals.
    pub(crate) terminals: bool,
    /// Its programs come from an image, and no descriptor can be passed in or out.
    pub(crate) image: bool,
}

pub(crate) struct Plan {
    pub(crate) view: View,
    pub(super) install: Install,
    pub(crate) preset: Option<Preset>,
    /// The agent's home, temporary folder and working folder, as it sees them.
    pub(super) home: PathBuf,
    pub(super) temporary: PathBuf,
    pub(crate) folder: PathBuf,
    /// Its clone, if the programs that the host has installed there can run in it.
    pub(super) clone: Option<Layout>,
    pub(super) reads_proc: bool,
    /// `ringclaw-proxy`, as the sandbox sees it.
    pub(super) keeper: PathBuf,
    pub(super) run: PathBuf,
    pub(super) container: Container,
}

impl Plan {
    /// The mount in which the agent works, if it has no workspace.
    pub(crate) fn scratch(&self) -> Option<&Mount> {
        let mut mounts = self.view.mounts.iter();
        mounts.find(|mount| matches!(mount.purpose, Purpose::Scratch | Purpose::Snapshot))
    }

    /// Whether the agent finds a program on its `PATH`.
    pub(crate) fn has_program(&self, name: &str) -> bool {
        let folders = self.install.search_path.split(':').chain(SYSTEM_PATH).map(Path::new);
        folders
            .filter(|folder| self.view.has_programs_in(folder))
            .filter_map(|folder| follow(&folder.join(name)))
            .any(|real| real.is_file() && self.view.shows(&real))
    }
}

impl SandboxRequest<'_> {
    /// Without mounts, the sandbox's own folders stay at their paths on the host.
    pub(super) fn plan(&self, launch: &Launch, abilities: Abilities) -> Result<Plan, Fault> {
        let Abilities { mounts: can_move, image: has_image, .. } = abilities;
        let mut view = if has_image { View::default() } else { View::of_system() };
        let workspace = self.add_workspace(&mut view, can_move)?;
        let trusts = &|path: &Path| self.trusts(path);
        let checks = Checks { source: &|script| self.check_source(script), trusts };
        let from_host =
            (!has_image).then(|| install::add(&mut view, launch, checks)).transpose()?;
        let keeper = if has_image { Path::new(PROXY_IN_IMAGE) } else { self.proxy }.to_owned();
        if !has_image {
            view.show(&keeper, Access::Read, Purpose::Keeper);
        }
        for path in &self.permits.files.read_paths {
            self.check_source(path)?;
            view.show(path, Access::Read, Purpose::ReadPaths);
        }
        for bind in &self.permits.files.binds {
            // A pin within a read-only bind would open it. The guard covers what the bind leaves open.
            let is_inner = bind.target.parent().is_some_and(|at| at.starts_with(self.workspace));
            view.mounts.retain(|pin| {
                !(is_inner
                    && pin.purpose == Purpose::Workspace
                    && pin.target.starts_with(&bind.target))
            });
            view.mounts.push(binds::mount(bind, self.home)?);
            self.check_source(&bind.source)?;
        }
        let install = from_host.unwrap_or_else(|| install::in_image(&view, launch));
        let mut installed = view.mounts.iter().filter(|mount| mount.purpose == Purpose::Agent);
        installed.try_for_each(|mount| self.check_source(&mount.source))?;
        let mut preset =
            std::env::home_dir().filter(|_| self.permits.files.has_preset).map(|home| {
                let below = workspace.as_deref().unwrap_or(self.home.path());
                let has_home_above = !can_move && below.starts_with(&home);
                let project = workspace.is_some().then_some(self.workspace);
                let user = User { home: &home, project, launch, trusts, has_home_above };
                // The host's toolchains may not even be for the image's system.
                if has_image { Preset::default() } else { Preset::find(&user, &mut view) }
            });
        view.hide(&self.home.private())?;
        if let Some(folder) = self.permits.attachments() {
            view.keep(folder, Access::Read, Purpose::Attachments);
        }
        self.check_clone(&view)?;
        let snapshot = self.snapshot.map(|source| {
            let target = if can_move { Path::new(PRIVATE).join("project") } else { source.into() };
            let (source, access, purpose) = (source.into(), Access::Read, Purpose::Snapshot);
            view.mounts.push(Mount { source, target: target.clone(), access, purpose });
            target
        });

        let kept_in =
            self.permits.confinement.home.as_ref().and_then(|name| name.folder(self.home));
        let with_login = logins::find(self.permits, self.profile, self.home).map(|found| found.1);
        let kept_in = with_login.or(kept_in).unwrap_or_else(|| self.run.into());
        let mut private = |source: PathBuf, target: &str, purpose| {
            let target = if can_move { Path::new(PRIVATE).join(target) } else { source.clone() };
            // First, so that what the host has under the same path is mounted over it.
            view.mounts.insert(
                0,
                Mount { source, target: target.clone(), access: Access::Write, purpose },
            );
            target
        };
        let home = private(kept_in.join("home"), "home", Purpose::PrivateHome);
        let temporary = private(self.run.join("tmp"), "/tmp", Purpose::Temporary);
        let folder = workspace
            .or(snapshot)
            .unwrap_or_else(|| private(kept_in.join("scratch"), "scratch", Purpose::Scratch));
        let reads_proc = self.profile.reads_proc;
        if let Some(preset) = &mut preset {
            preset.place(Folders { home: &home, temporary: &temporary, work: &folder });
        }
        let (run, container) = (self.run.into(), self.permits.confinement.container.clone());
        Ok(Plan {
            view,
            install,
            preset,
            home,
            temporary,
            folder,
            clone: self.clone.filter(|_| !has_image).cloned(),
            reads_proc,
            keeper,
            run,
            container,
        })
    }

    /// The folders of the host in which an agent could have planted a link.
    pub(super) fn writable(&self) -> Vec<&Path> {
        let files = &self.permits.files;
        let binds = files.binds.iter().filter(|bind| bind.writable).map(|bind| &*bind.source);
        binds.chain(files.workspace_is_tainted.then_some(self.workspace)).collect()
    }

    /// Gives its top folder as the agent sees it, if there is one.
    fn add_workspace(&self, view: &mut View, can_move: bool) -> Result<Option<PathBuf>, Fault> {
        let access = match self.permits.files.workspace {
            Workspace::Absent => return Ok(None),
            Workspace::ReadOnly => Access::Read,
            Workspace::Writable => Access::Write,
        };
        if self.workspace.parent().is_none() || self.home.guards(self.workspace) {
            let cause = format!("{} cannot be a workspace", self.workspace.display());
            return Err(Fault::new(cause, "start in a project's folder"));
        }
        let Some(Layout { root, checkout, lenders, .. }) = self.clone else {
            let login = || login_files().into_iter().find(|it| it.starts_with(self.workspace));
            if let Some(store) = store_opened_by(self.workspace).or_else(login) {
                let (folder, store) = (self.workspace.display(), store.display());
                let cause = format!("{folder} cannot be a workspace, since it would open {store}");
                return Err(Fault::new(cause, "start in a project's folder"));
            }
            workspace::add(view, self.workspace, self.home, self.git, access, can_move)?;
            return Ok(Some(self.workspace.into()));
        };
        let top = if can_move { root } else { checkout };
        view.mounts.push(Mount {
            source: checkout.clone(),
            target: top.clone(),
            access,
            purpose: Purpose::Clone,
        });
        view.mounts.extend(lenders.iter().map(|lender| {
            let (source, target) = (lender.clone(), lender.clone());
            Mount { source, target, access: Access::Read, purpose: Purpose::Objects }
        }));
        Ok(Some(top.clone()))
    }

    /// Refuses a mount within the clone whose place the agent has made a link, which would lead
    /// the backend to make that place elsewhere.
    fn check_clone(&self, view: &View) -> Result<(), Fault> {
        let Some(clone) = self.clone else { return Ok(()) };
        let places = view.mounts.iter().filter(|mount| mount.target.starts_with(&clone.root));
        match places
            .map(|mount| clone.in_clone(&mount.target))
            .find(|place| follow(place).as_ref() != Some(place))
        {
            Some(place) => Err(Fault::new(
                format!("there is a link on the way to {}", place.display()),
                "remove it, or send /new",
            )),
            None => Ok(()),
        }
    }

    /// Whether neither a whole path nor any link on its way lies where an agent's files can get to.
    fn trusts(&self, path: &Path) -> bool {
        let top = self.clone.map_or(self.workspace, |clone| &clone.root);
        let files = &self.permits.files;
        let project =
            Some(top.to_owned()).filter(|_| files.workspace_is_tainted || self.clone.is_some());
        let binds = files.binds.iter().filter(|bind| bind.writable).map(|bind| &*bind.source);
        let open: Vec<_> =
            binds.chain([self.home.path()]).filter_map(follow).chain(project).collect();
        let is_open = |path: &Path| open.iter().any(|folder| path.starts_with(folder));
        !programs::passes(path, is_open) && !programs::is_plantable(path)
    }

    /// Refuses a path that leads into RingClaw's home, or that an agent could have redirected.
    fn check_source(&self, path: &Path) -> Result<(), Fault> {
        let mut plantable = false;
        let real = trace(path, |link, _| plantable |= link.starts_with(self.workspace));
        plantable &= self.permits.files.workspace_is_tainted;
        let shown = path.display();
        if self.home.guards(path) {
            let cause = format!("{shown} can lead into RingClaw's home, which no sandbox may see");
            Err(Fault::new(cause, "name another path"))
        } else if plantable && !real.is_some_and(|real| real.starts_with(self.workspace)) {
            let cause = format!("{shown} leaves the workspace by a link that an agent can change");
            Err(Fault::new(cause, "name its target"))
        } else {
            Ok(())
        }
    }
}
