//! What a sandbox will hold. Making a plan changes nothing on the host.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::environment::{self, Key};
use super::settings::{Backend, Scope, WorkspaceAccess};
use super::view::{Access, Mount, PRIVATE, View};
use super::{install, workspace};
use crate::home::{fold, follow, trace};
use crate::launch::Launch;
use crate::profile::Profile;
use crate::{Home, Policy, Role};

/// The largest of `homeFiles`, in bytes.
const MAX_HOME_FILE: u64 = 4 << 20;

/// Whom a sandbox is for.
#[derive(Clone, Copy)]
pub(crate) struct Tenant<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) role: Role,
    pub(crate) session: Option<&'a str>,
    pub(crate) home: &'a Home,
    /// With no link in it.
    pub(crate) workspace: &'a Path,
}

pub(crate) struct Plan {
    pub(crate) view: View,
    pub(crate) command: Vec<String>,
    /// These three as the agent sees them.
    pub(crate) home: PathBuf,
    pub(crate) temporary: PathBuf,
    /// The scratch folder, where it has no workspace.
    pub(crate) scratch: Option<PathBuf>,
}

impl Plan {
    /// How many of the first mounts are folders that we make for it.
    pub(super) fn own_folders(&self) -> usize {
        2 + usize::from(self.scratch.is_some())
    }
}

impl Tenant<'_> {
    /// How it may use the workspace. `rw` without `allow_write` binds shell commands too.
    pub(crate) fn workspace_access(&self) -> Option<Access> {
        match self.policy.sandbox.workspace_access {
            _ if self.role == Role::Guest => None,
            WorkspaceAccess::None => None,
            WorkspaceAccess::Rw if self.policy.allow_write => Some(Access::Write),
            WorkspaceAccess::Ro | WorkspaceAccess::Rw => Some(Access::Read),
        }
    }

    /// The folder that keeps its private home. A guest with no session key is given none to keep.
    pub(crate) fn keep(&self) -> Option<PathBuf> {
        let agent = self.policy.agent.as_deref().unwrap_or("default");
        let name = match (self.role, self.policy.sandbox.scope) {
            (Role::Guest, _) => format!("guest.{}", self.session?),
            (_, Scope::Session) => format!(
                "session.{}",
                self.session.map_or_else(|| self.policy.main_session(), Into::into)
            ),
            (_, Scope::Agent) => format!("agent.{agent}"),
            (_, Scope::Shared) => "shared".into(),
        };
        // No two names may become one, or a path.
        let escape = |byte: u8| match byte {
            b':' => "+".into(),
            b'.' | b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => {
                char::from(byte).to_string()
            }
            _ => format!("%{byte:02x}"),
        };
        Some(
            follow(self.home.path())?
                .join("sandboxes")
                .join(name.bytes().map(escape).collect::<String>()),
        )
    }

    /// The keys that the gateway will add for it.
    pub(crate) fn keys(&self, launch: &Launch, profile: &Profile) -> Result<Vec<Key>, String> {
        let keys = environment::keys(launch, profile)?;
        match profile.key_hint.filter(|_| self.role == Role::Guest && keys.is_empty()) {
            None => Ok(keys),
            Some(how) => Err(format!(
                "a guest's {} needs a key for the gateway: put {how} in {}",
                profile.name,
                self.policy.key("env")
            )),
        }
    }

    /// `run` is a folder for this run alone.
    pub(crate) fn plan(
        &self,
        backend: Backend,
        launch: &Launch,
        run: &Path,
    ) -> Result<Plan, String> {
        let settings = &self.policy.sandbox;
        let mut view = View::default();
        view.add_system();
        if let Some(access) = self.workspace_access() {
            if self.workspace.parent().is_none() || self.home.guards(self.workspace) {
                return Err(format!(
                    "{} cannot be a workspace: start in a project's folder",
                    self.workspace.display()
                ));
            }
            workspace::add(&mut view, self.workspace, access);
        }
        let command = install::add(&mut view, launch, &|script| self.check_source(script))?;
        let program = std::env::current_exe().map_err(|error| error.to_string())?;
        view.show(&program, Access::Read, "keeper");
        for path in &settings.read_paths {
            self.check_source(path)?;
            view.show(path, Access::Read, "readPaths");
        }
        for bind in settings.binds.iter().filter(|_| self.role == Role::Owner) {
            view.mounts.push(bind.mount(self.home)?);
            self.check_source(&bind.source)?;
        }
        let mut install = view.mounts.iter().filter(|mount| mount.purpose == install::PURPOSE);
        install.try_for_each(|mount| self.check_source(&mount.source))?;
        self.home.private().iter().for_each(|private| view.hide(private));
        if backend == Backend::Landlock {
            view.mounts.iter().try_for_each(suits_landlock)?;
        }

        let keep = self.keep().unwrap_or_else(|| run.into());
        let mut private = |source: PathBuf, target: &str, purpose| {
            let target = if backend == Backend::Landlock {
                source.clone()
            } else {
                Path::new(PRIVATE).join(target)
            };
            // First, so that what the host has under the same path is mounted over it.
            view.mounts.insert(
                0,
                Mount { source, target: target.clone(), access: Access::Write, purpose },
            );
            target
        };
        let home = private(keep.join("home"), "home", "private home");
        let temporary = private(run.join("tmp"), "/tmp", "temporary");
        let scratch = self
            .workspace_access()
            .is_none()
            .then(|| private(keep.join("scratch"), "scratch", "scratch"));
        Ok(Plan { view, command, home, temporary, scratch })
    }

    /// Refuses a path that leads into RingClaw's home, or that an agent could have redirected.
    fn check_source(&self, path: &Path) -> Result<(), String> {
        let mut plantable = false;
        let real = trace(path, |link, _| plantable |= link.starts_with(self.workspace));
        plantable &= self.policy.sandbox.workspace_access == WorkspaceAccess::Rw;
        if self.home.guards(path) {
            Err(format!(
                "{} can lead into RingClaw's home, which no sandbox may see",
                path.display()
            ))
        } else if plantable && !real.is_some_and(|real| real.starts_with(self.workspace)) {
            Err(format!(
                "{} leaves the workspace by a link that an agent can change: name its target",
                path.display()
            ))
        } else {
            Ok(())
        }
    }

    /// The files that an owner's private home starts with, by their paths within it.
    pub(crate) fn home_files(&self) -> Result<Vec<(PathBuf, Vec<u8>)>, String> {
        let mut files = Vec::new();
        let Some(real_home) = std::env::home_dir().filter(|_| self.role == Role::Owner) else {
            return Ok(files);
        };
        if self.workspace_access() == Some(Access::Write) {
            files.extend(workspace::git_identity().map(|text| (".config/git/config".into(), text)));
        }
        let key = self.policy.key("sandbox.homeFiles");
        for named in &self.policy.sandbox.home_files {
            let path = fold(&real_home.join(named));
            let name = path.strip_prefix(&real_home).ok().filter(|_| !self.home.guards(&path));
            let name = name.ok_or_else(|| {
                format!("{key}: {} must be in your home, and not in RingClaw's", named.display())
            })?;
            let mut bytes = Vec::new();
            match File::open(&path)
                .and_then(|file| file.take(MAX_HOME_FILE + 1).read_to_end(&mut bytes))
            {
                Ok(size) if size as u64 <= MAX_HOME_FILE => files.push((name.into(), bytes)),
                Ok(_) => {
                    return Err(format!(
                        "{key}: {} is larger than {} MiB",
                        path.display(),
                        MAX_HOME_FILE >> 20
                    ));
                }
                Err(error) => tracing::warn!(key, ?path, %error, "skipped a file of the home"),
            }
        }
        Ok(files)
    }
}

fn suits_landlock(mount: &Mount) -> Result<(), String> {
    let source = mount.source.display();
    if mount.access == Access::Hidden {
        Err(format!(
            "Landlock cannot hide {source}, which is RingClaw's own, within a folder that it shows: move one of them, or use bubblewrap"
        ))
    } else if follow(&mount.target).as_ref() != Some(&mount.source) {
        Err(format!(
            "Landlock cannot bind {source} to another path: give the same path twice, or use bubblewrap"
        ))
    } else {
        Ok(())
    }
}
