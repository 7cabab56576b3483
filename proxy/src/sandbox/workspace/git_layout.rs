//! The mounts that keep the user's git folders from an agent that writes in place.

use std::path::{Path, PathBuf};

use super::git_config::has_secret;
use super::repositories::Repository;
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
}

impl GitLayout {
    /// Puts a private git folder in the place of the repository's, or with none [`shuts`](Self::shut) that.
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
            match is_private {
                true => self.cover_whole(folder, Access::Hidden, Purpose::Git),
                false => self.shut(folder),
            }
        }
    }

    /// Shuts a git folder that belongs to no checkout. Past the limit, only a secret earns a mount.
    pub(super) fn cover_bare(&mut self, folder: &Path, number: usize) {
        if number < MAX_PRIVATE || has_secret(folder) {
            self.shut(folder);
        }
    }

    /// Makes a git folder read-only, or hides it if its config has a secret.
    fn shut(&mut self, folder: &Path) {
        match has_secret(folder) {
            true => self.cover_whole(folder, Access::Hidden, Purpose::GitWithSecret),
            false => self.cover_whole(folder, Access::Island, Purpose::Git),
        }
    }

    fn cover_whole(&mut self, folder: &Path, access: Access, purpose: Purpose) {
        let is_enough = |outer: &Mount| access == Access::Island || outer.access != Access::Island;
        if !self.mounts.iter().any(|outer| folder.starts_with(&outer.target) && is_enough(outer)) {
            self.mounts.retain(|it| it.target != folder);
            self.add(folder.into(), folder.into(), access, purpose);
        }
    }

    fn add(&mut self, source: PathBuf, target: PathBuf, access: Access, purpose: Purpose) {
        if !self.mounts.iter().any(|mount| mount.target == target) {
            self.mounts.push(Mount { source, target, access, purpose });
        }
    }

    /// The mounts that lie over something of the user's in the workspace.
    pub(super) fn covers<'a>(&'a self, workspace: &'a Path) -> impl Iterator<Item = &'a Mount> {
        let is_cover = |mount: &&Mount| {
            mount.source != mount.target
                || matches!(mount.purpose, Purpose::Git | Purpose::GitWithSecret)
        };
        self.mounts.iter().filter(is_cover).filter(move |mount| mount.target.starts_with(workspace))
    }
}
