//! The files that a sandbox sees.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::git_secret::GitSecret;
use crate::home::{Private, follow, trace};

/// Where bubblewrap puts the private home and the scratch folder.
pub(super) const PRIVATE: &str = "/sandbox";

/// The most entries in a filtered folder, each of which takes a mount.
const MAX_FILTERED: usize = 1000;
const OWN_FOLDER: &str = "keep the file that RingClaw's home links to in a folder of its own";

/// Programs, libraries and their data. The rest of `/usr`, such as `src`, may be someone's work.
const SYSTEM: &[&str] = &["bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include"];
/// What programs need besides. None holds a secret.
const SYSTEM_FILES: &[&str] = &[
    "/nix/store",
    "/etc/alternatives",
    "/etc/bash.bashrc",
    "/etc/ca-certificates",
    "/etc/group",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/profile",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Access {
    Read,
    Write,
    /// The mount is read-only, within a writable one.
    Island,
    /// The mount hides a part of another.
    Hidden,
    /// A folder that holds a private file. It shows only what further mounts put back.
    Filtered,
}

/// Why a mount is there.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Purpose {
    #[default]
    System,
    Agent,
    Keeper,
    Workspace,
    Clone,
    Snapshot,
    Objects,
    Git,
    PrivateGit,
    Settings,
    Toolchain,
    McpServer,
    ReadPaths,
    Attachments,
    Bind,
    RingClawsHome,
    PrivateHome,
    Temporary,
    Scratch,
}

impl Purpose {
    /// Returns the purpose as explain shows it.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Agent => "agent",
            Self::Keeper => "keeper",
            Self::Workspace => "workspace",
            Self::Clone => "private clone",
            Self::Snapshot => "the project's snapshot",
            Self::Objects => "commits that the clone borrows",
            Self::Git => "git",
            Self::PrivateGit => "private git folder",
            Self::Settings => "settings",
            Self::Toolchain => "toolchain",
            Self::McpServer => "MCP server",
            Self::ReadPaths => "readPaths",
            Self::Attachments => "attachments",
            Self::Bind => "bind",
            Self::RingClawsHome => "RingClaw's home",
            Self::PrivateHome => "private home",
            Self::Temporary => "temporary",
            Self::Scratch => "scratch",
        }
    }

    /// Whether it is a folder that we make for the sandbox.
    pub(super) fn is_sandboxes_own(self) -> bool {
        matches!(self, Self::PrivateHome | Self::Temporary | Self::Scratch)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mount {
    /// The path on the host, with no link in it.
    pub(crate) source: PathBuf,
    pub(crate) target: PathBuf,
    pub(crate) access: Access,
    #[serde(skip)]
    pub(crate) purpose: Purpose,
}

impl Mount {
    /// The path by which the user knows what it shows.
    pub(crate) fn stands_for(&self) -> &Path {
        if matches!(self.purpose, Purpose::Clone | Purpose::PrivateGit) {
            &self.target
        } else {
            &self.source
        }
    }

    /// Whether it hides a folder, and shows nothing of the host.
    pub(crate) fn is_cover(&self) -> bool {
        matches!(self.access, Access::Hidden | Access::Filtered)
    }
}

#[derive(Default)]
pub(crate) struct View {
    pub(crate) mounts: Vec<Mount>,
    /// The host's links on the way to a mount, and what each holds.
    links: BTreeMap<PathBuf, PathBuf>,
    /// The links that were in a filtered folder.
    filtered_links: BTreeMap<PathBuf, PathBuf>,
    /// Folders that are shown in part, and whose names a program must still be able to list.
    pub(super) listed: Vec<PathBuf>,
    /// Paths that are to exist and be unreadable, and whether each is a folder.
    pub(super) shut: Vec<(PathBuf, bool)>,
    /// Whether the workspace's repository is above it, and so on another mount.
    pub(super) is_in_subfolder: bool,
    /// Why git folders are hidden that the agent would otherwise read.
    pub(super) git_secrets: Vec<GitSecret>,
}

impl View {
    pub(super) fn of_system() -> Self {
        let mut view = Self::default();
        let roots = ["/usr", "/usr/local", "/"].map(Path::new);
        let folders = roots.iter().flat_map(|root| SYSTEM.iter().map(|name| root.join(name)));
        for path in folders.chain(SYSTEM_FILES.iter().map(PathBuf::from)) {
            view.show(&path, Access::Read, Purpose::System);
        }
        view
    }

    /// Shows a path as the host has it, with the links on the way. A path that leads nowhere is skipped.
    pub(super) fn show(&mut self, path: &Path, access: Access, purpose: Purpose) {
        let Some(real) = self.reach(path) else { return };
        if access != Access::Read || !self.shows(&real) {
            self.mounts.push(Mount { source: real.clone(), target: real, access, purpose });
        }
    }

    /// Gives a path with no link in it a mount of its own.
    pub(super) fn keep(&mut self, real: PathBuf, access: Access, purpose: Purpose) {
        self.mounts.push(Mount { source: real.clone(), target: real, access, purpose });
    }

    /// Lists the paths to make unreadable, but for those that some mount shows in whole or in part.
    pub(super) fn left_to_shut(&self) -> impl Iterator<Item = &(PathBuf, bool)> {
        self.shut.iter().filter(|(path, _)| {
            let mut shown = self.links.keys().chain(self.mounts.iter().map(|mount| &mount.target));
            let mut binds = self.mounts.iter().filter(|mount| mount.purpose == Purpose::Bind);
            !self.shows(path)
                && !shown.any(|inner| inner.starts_with(path))
                && !binds.any(|bind| path.starts_with(&bind.target))
        })
    }

    /// Keeps the links on the way to a path, and gives where it leads.
    pub(super) fn reach(&mut self, path: &Path) -> Option<PathBuf> {
        let mut links = Vec::new();
        let real = trace(path, |link, holds| links.push((link.to_owned(), holds.to_owned())));
        real.filter(|real| real.exists()).inspect(|_| self.links.extend(links))
    }

    /// Whether the sandbox sees the host's own file at this path, which has no link in it.
    pub(super) fn shows(&self, real: &Path) -> bool {
        self.mounts
            .iter()
            .any(|mount| mount.source == mount.target && real.starts_with(&mount.source))
    }

    /// Whether a folder of `PATH` has any program that can be reached.
    pub(super) fn has_programs_in(&self, folder: &Path) -> bool {
        let Some(real) = follow(folder) else { return false };
        let mut files = self.links.keys().chain(self.mounts.iter().map(|mount| &mount.target));
        let has_way = real == folder || self.links.keys().any(|link| folder.starts_with(link));
        has_way && (self.shows(&real) || files.any(|file| file.parent() == Some(&real)))
    }

    /// Hides RingClaw's own files in each mount that holds them.
    pub(super) fn hide(&mut self, Private { home, linked }: &Private) -> Result<(), Fault> {
        // The whole folder is filtered, since a mount on the file itself would vanish when an editor
        // saves it by renaming.
        for folder in linked.iter().filter_map(|file| file.parent()).collect::<BTreeSet<_>>() {
            for (filtered, access) in self.cover(folder, Access::Filtered) {
                self.put_back(&filtered, access, linked)?;
            }
        }
        home.iter().for_each(|home| drop(self.cover(home, Access::Hidden)));
        Ok(())
    }

    /// Covers a folder wherever it shows. Gives each cover, and the access that it took away.
    fn cover(&mut self, folder: &Path, access: Access) -> Vec<(Mount, Access)> {
        // Of the mounts that show the folder at one place, the innermost is the visible one.
        let mut outers = BTreeMap::new();
        for outer in self.in_order().into_iter().filter(|outer| !outer.is_cover()) {
            if let Ok(inner) = folder.strip_prefix(&outer.source) {
                outers.insert(outer.target.join(inner), (outer.clone(), inner));
            }
        }
        let mut covers = Vec::new();
        for (outer, inner) in outers.into_values() {
            let within = |inner: &Path, access| Mount {
                source: outer.source.components().chain(inner.components()).collect(),
                target: outer.target.components().chain(inner.components()).collect(),
                access,
                purpose: Purpose::RingClawsHome,
            };
            // Make the folders above into mount points, which cannot be renamed or replaced. The shield
            // shows all of the host, where such mounts would only break renames between folders.
            let pins = outer.access == Access::Write && outer.purpose != Purpose::System;
            let between =
                inner.ancestors().skip(1).filter(|folder| pins && folder.parent().is_some());
            self.mounts.extend(between.map(|folder| within(folder, Access::Write)));
            self.mounts.push(within(inner, access));
            covers.push((within(inner, access), outer.access));
        }
        covers
    }

    /// Shows again what a filtered folder holds now, but for the private files and editors' copies of them.
    fn put_back(
        &mut self,
        filtered: &Mount,
        access: Access,
        private: &[PathBuf],
    ) -> Result<(), Fault> {
        let here = private.iter().filter(|file| file.parent() == Some(&filtered.source));
        let secrets: Vec<_> =
            here.filter_map(|file| Some(file.file_name()?.to_string_lossy())).collect();
        let purpose = self
            .mounts
            .iter()
            .rfind(|outer| !outer.is_cover() && filtered.target.starts_with(&outer.target));
        let purpose = purpose.map_or(filtered.purpose, |outer| outer.purpose);
        for (count, entry) in
            fs::read_dir(&filtered.source).into_iter().flatten().flatten().enumerate()
        {
            let (source, name) = (entry.path(), entry.file_name());
            let target = filtered.target.join(&name);
            let is_secret = secrets.iter().any(|secret| name.to_string_lossy().contains(&**secret));
            if count == MAX_FILTERED {
                let cause = format!(
                    "{} has over {MAX_FILTERED} entries beside a file of RingClaw's",
                    filtered.source.display()
                );
                return Err(Fault::new(cause, OWN_FOLDER));
            } else if is_secret || self.mounts.iter().any(|mount| mount.target == target) {
                continue;
            }
            match fs::read_link(&source) {
                Ok(holds) => drop(self.filtered_links.insert(target, holds)),
                Err(_) => self.mounts.push(Mount { source, target, access, purpose }),
            }
        }
        Ok(())
    }

    /// What an agent loses in the filtered folders that hold anything else, and with a git folder.
    pub(crate) fn cover_costs(&self) -> Vec<Fault> {
        let is_shared = |filtered: &&Mount| {
            self.mounts.iter().any(|mount| mount.target.parent() == Some(&filtered.target))
        };
        let filtered = self.mounts.iter().filter(|mount| mount.access == Access::Filtered);
        let cost = |filtered: &Mount| {
            let folder = filtered.source.display();
            let cause = format!(
                "{folder} holds a file of RingClaw's, so the agent cannot add or replace files directly in it"
            );
            Fault::new(cause, OWN_FOLDER)
        };
        let no_git = self.git_secrets.iter().map(|it| it.fault("so it is hidden from the agent"));
        filtered.filter(is_shared).map(cost).chain(no_git).collect()
    }

    /// Lists the mounts, each before those within it.
    pub(super) fn in_order(&self) -> Vec<&Mount> {
        let mut mounts: Vec<&Mount> = self.mounts.iter().collect();
        mounts.sort_by_key(|mount| mount.target.components().count());
        mounts
    }

    /// The links that no mount brings along.
    pub(super) fn loose_links(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
        let clones = self.mounts.iter().filter(|mount| mount.purpose == Purpose::Clone);
        let in_clone =
            move |link: &Path| clones.clone().any(|clone| link.starts_with(&clone.target));
        self.links
            .iter()
            .filter(move |(link, _)| !self.shows(link) && !in_clone(link))
            .chain(&self.filtered_links)
    }
}
