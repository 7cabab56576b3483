//! The repositories that the host's git would use in a workspace: its own, and its submodules.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files;
use super::git_config::GitConfig;
use crate::Home;
use crate::fault::Fault;
use crate::home::follow;

const MAX_REPOSITORIES: usize = 500;
/// The most entries that are looked at in one `modules` folder.
const MAX_ENTRIES: usize = 10_000;

/// No path has a link in it.
pub(super) struct Repository {
    pub(super) checkout: PathBuf,
    /// The folder with its `HEAD`.
    pub(super) own: PathBuf,
    /// The folder with its config and objects, which is another only for a linked worktree.
    pub(super) common: PathBuf,
}

impl Repository {
    /// The one whose checkout is the workspace.
    pub(super) fn at(workspace: &Path) -> Option<Self> {
        Self::of(workspace, workspace)
    }

    /// The one of which the workspace is a subfolder, unless that is a repository of the user's dotfiles.
    pub(super) fn around(workspace: &Path, home: &Home) -> Option<Self> {
        let marked = |folder| Some((folder, Path::join(folder, ".git").symlink_metadata().ok()?));
        let (top, marker) = workspace.ancestors().find_map(marked)?;
        let homes = [std::env::home_dir(), Some(home.path().into())];
        let holds_a_home =
            homes.iter().flatten().any(|home| follow(home).is_none_or(|it| it.starts_with(top)));
        let is_ours = marker.uid() == nix::unistd::geteuid().as_raw();
        (top != workspace && is_ours && !holds_a_home && !home.guards(top))
            .then(|| Self::of(top, workspace))?
    }

    fn of(checkout: &Path, workspace: &Path) -> Option<Self> {
        let marker = checkout.join(".git");
        let own = if marker.is_dir() { follow(&marker)? } else { pointer(&marker, "gitdir:")? };
        let found = |common: &Path| {
            Some(Self { checkout: checkout.into(), own: own.clone(), common: common.into() })
        };
        if own == marker || (own.starts_with(workspace) && own != workspace && own.is_dir()) {
            return found(&own);
        }
        // An agent may have written the marker, so a repository elsewhere must point back at it.
        if pointer(&own.join("gitdir"), "") == Some(marker) {
            return found(own.parent().filter(|all| all.ends_with("worktrees"))?.parent()?);
        }
        (checkout_of(&own)? == checkout).then(|| found(&own))?
    }

    /// With those of its submodules, at any depth, that are checked out within the workspace.
    pub(super) fn with_submodules(self, workspace: &Path) -> Result<Vec<Self>, Fault> {
        let (mut all, mut next) = (vec![self], 0);
        while let Some(parent) = all.get(next) {
            next += 1;
            for module in parent.absorbed().into_iter().chain(parent.embedded()).collect::<Vec<_>>()
            {
                let is_new = !all.iter().any(|known| known.own == module.own);
                if is_new && module.checkout.starts_with(workspace) {
                    all.push(module);
                }
                if all.len() > MAX_REPOSITORIES {
                    let cause = format!("the workspace has over {MAX_REPOSITORIES} repositories");
                    return Err(Fault::new(cause, "set sandbox.workspaceAccess to \"branch\""));
                }
            }
        }
        Ok(all)
    }

    /// The submodules that git keeps under `modules`, by names that may hold slashes.
    fn absorbed(&self) -> Vec<Self> {
        let (mut found, mut folders) = (Vec::new(), vec![self.own.join("modules")]);
        folders.retain(|modules| !modules.is_symlink());
        for _ in 0..MAX_ENTRIES {
            let Some(own) = folders.pop() else { break };
            if own.join("config").is_file() {
                let module = |checkout| Self { checkout, common: own.clone(), own: own.clone() };
                found.extend(checkout_of(&own).map(module));
            } else {
                let entries = fs::read_dir(own).into_iter().flatten().flatten().take(MAX_ENTRIES);
                let inner = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
                folders.extend(inner.map(|entry| entry.path()));
            }
        }
        found.sort_by(|a, b| a.own.cmp(&b.own));
        found
    }

    /// The submodules that have a `.git` folder of their own.
    fn embedded(&self) -> impl Iterator<Item = Self> {
        let listed = GitConfig::of([self.checkout.join(".gitmodules")]).submodules;
        listed.into_iter().take(MAX_ENTRIES).filter_map(|path| {
            let checkout = follow(&self.checkout.join(path))?;
            let own = checkout.join(".git");
            let is_folder = own.symlink_metadata().ok()?.is_dir();
            is_folder.then(|| Self { checkout, common: own.clone(), own })
        })
    }
}

fn checkout_of(folder: &Path) -> Option<PathBuf> {
    follow(&folder.join(GitConfig::of([folder.join("config")]).checkout?))
}

/// Where a file leads that holds a path after `prefix`.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = files::read(file)?;
    let path = OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii());
    follow(&file.parent()?.join(path))
}
