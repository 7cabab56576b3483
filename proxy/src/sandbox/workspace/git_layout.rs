//! The mounts that keep the user's git folders from an agent that writes in place.

use std::path::{Path, PathBuf};

use super::repositories::Repository;
use crate::git_secret::GitSecret;
use crate::home::follow;
use crate::repository::PrivateLayout;
use crate::sandbox::view::{Access, Mount, Purpose};

/// The most repositories in which the agent can commit, each of which takes about five mounts.
pub(super) const MAX_PRIVATE: usize = 50;

#[derive(Clone, Default)]
pub(crate) struct GitLayout {
    /// The top of each of the user's repositories.
    pub(super) checkouts: Vec<PathBuf>,
    pub(super) mounts: Vec<Mount>,
    /// Why folders are hidden that would otherwise be read-only. With no mounts, why the start is refused.
    pub(super) secrets: Vec<GitSecret>,
}

impl GitLayout {
    /// Puts a private git folder in the place of the repository's, or with none makes that read-only.
    pub(super) fn cover(
        &mut self,
        workspace: &Path,
        repository: &Repository,
        private: Option<PrivateLayout>,
    ) {
        let Repository { checkout, own, common } = repository;
        let (marker, is_private) = (checkout.join(".git"), private.is_some());
        if let Some(PrivateLayout { folder, pointer, lenders }) = private {
            // Above the workspace the sandbox has nothing of the host's, so a folder fits there.
            let real = follow(&marker).filter(|_| marker.starts_with(workspace));
            match real {
                Some(file) if !file.is_dir() => {
                    self.add(pointer, file, Access::Island, Purpose::PrivateGit)
                }
                real => self.add(
                    folder.clone(),
                    real.unwrap_or(marker),
                    Access::Write,
                    Purpose::PrivateGit,
                ),
            }
            self.add(folder.clone(), folder, Access::Write, Purpose::PrivateGit);
            lenders
                .into_iter()
                .for_each(|it| self.add(it.clone(), it, Access::Read, Purpose::Objects));
        }
        for folder in
            [common, own].into_iter().filter(|it| it.starts_with(workspace) && *it != workspace)
        {
            self.cover_whole(folder, if is_private { Access::Hidden } else { Access::Island });
        }
    }

    /// Makes a git folder that belongs to no checkout read-only.
    pub(super) fn cover_bare(&mut self, folder: &Path) {
        self.cover_whole(folder, Access::Island);
    }

    /// Hides the folders of these secrets from the start.
    pub(super) fn hide(&mut self, secrets: Vec<GitSecret>) {
        let needed = secrets.into_iter().filter(|it| self.cover_whole(&it.folder, Access::Hidden));
        self.secrets = needed.collect();
    }

    /// The user's git folders that the agent can read, and cannot write.
    pub(super) fn read_only(&self) -> impl Iterator<Item = PathBuf> {
        let is_shown = |it: &&Mount| it.purpose == Purpose::Git && it.access == Access::Island;
        self.mounts.iter().filter(is_shown).map(|it| it.target.clone())
    }

    /// Says whether it still needed that cover.
    fn cover_whole(&mut self, folder: &Path, access: Access) -> bool {
        let is_enough = |outer: &Mount| access == Access::Island || outer.access != Access::Island;
        let has_one = self.mounts.iter().any(|it| folder.starts_with(&it.target) && is_enough(it));
        if !has_one {
            self.mounts.retain(|it| it.target != folder);
            self.add(folder.into(), folder.into(), access, Purpose::Git);
        }
        !has_one
    }

    fn add(&mut self, source: PathBuf, target: PathBuf, access: Access, purpose: Purpose) {
        if !self.mounts.iter().any(|mount| mount.target == target) {
            self.mounts.push(Mount { source, target, access, purpose });
        }
    }

    /// The mounts that lie over something of the user's in the workspace.
    pub(super) fn covers<'a>(&'a self, workspace: &'a Path) -> impl Iterator<Item = &'a Mount> {
        let is_cover =
            |mount: &&Mount| mount.source != mount.target || mount.purpose == Purpose::Git;
        self.mounts.iter().filter(is_cover).filter(move |mount| mount.target.starts_with(workspace))
    }
}
