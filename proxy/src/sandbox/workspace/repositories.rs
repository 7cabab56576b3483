//! The repositories that the host's git would use in a workspace: its own, and those within it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::git_config::GitConfig;
use super::walk::Found;
use crate::fault::Fault;
use crate::home::follow;
use crate::wary;
use crate::{Home, unasked};

const MAX_REPOSITORIES: usize = 500;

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

    pub(super) fn of(checkout: &Path, workspace: &Path) -> Option<Self> {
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

    /// The workspace's own, or else the one around it.
    pub(super) fn main(workspace: &Path, home: &Home) -> Option<Self> {
        Self::at(workspace).or_else(|| Self::around(workspace, home))
    }

    /// The main one and those within the workspace, outermost first.
    pub(super) fn all(workspace: &Path, home: &Home, found: &Found) -> Result<Vec<Self>, Fault> {
        let checkouts = found.markers.iter().filter_map(|marker| marker.parent());
        let mut checkouts = Vec::from_iter(checkouts.filter(|it| *it != workspace));
        checkouts.sort_by_key(|checkout| checkout.components().count());
        let inner = checkouts.into_iter().filter_map(|checkout| Self::of(checkout, workspace));
        let mut all: Vec<Self> = Vec::new();
        for repository in Self::main(workspace, home).into_iter().chain(inner) {
            if !home.guards(&repository.own) && !all.iter().any(|it| it.own == repository.own) {
                all.push(repository);
            }
            if all.len() > MAX_REPOSITORIES {
                let cause = format!("the workspace has over {MAX_REPOSITORIES} repositories");
                return Err(Fault::new(cause, "set sandbox.workspaceAccess to \"branch\""));
            }
        }
        Ok(all)
    }

    /// Whether it is in a folder of settings, where the agent can change no file.
    pub(super) fn is_in_settings(&self, workspace: &Path) -> bool {
        let top = self.checkout.strip_prefix(workspace).ok().and_then(|it| it.iter().next());
        top.is_some_and(|name| unasked().runs(name.as_bytes()).is_some())
    }
}

fn checkout_of(folder: &Path) -> Option<PathBuf> {
    follow(&folder.join(GitConfig::of([folder.join("config")]).checkout?))
}

/// Where a file leads that holds a path after `prefix`.
pub(super) fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = wary::read(file)?;
    let path = OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii());
    follow(&file.parent()?.join(path))
}
