//! The mounts that keep the user's git folders from an agent that writes in place.

use std::path::{Path, PathBuf};

use super::repositories::Repository;
use crate::home::follow;
use crate::repository::PrivateLayout;
use crate::sandbox::view::{Access, Mount, Purpose};
use crate::sensitive::holds_secret;

/// The most repositories in which the agent can commit, each of which takes about five mounts.
pub(super) const MAX_PRIVATE: usize = 50;

#[derive(Clone, Default)]
pub(crate) struct GitLayout {
    /// The top of each of the user's repositories.
    pub(super) checkouts: Vec<PathBuf>,
    pub(super) mounts: Vec<Mount>,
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
            if !self.mounts.iter().any(|mount| folder.starts_with(&mount.target)) {
                let access = if is_private { Access::Hidden } else { Access::Island };
                self.add(folder.clone(), folder.clone(), access, Purpose::Git);
            }
        }
    }

    /// Makes a git folder that belongs to no checkout read-only, or hides it if its config has a secret.
    pub(super) fn cover_bare(&mut self, folder: &Path) {
        let config = folder.join("config");
        let is_plain = config.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() < 1 << 20);
        let has_secret = is_plain && std::fs::read(&config).is_ok_and(|text| holds_secret(&text));
        if !self.mounts.iter().any(|mount| folder.starts_with(&mount.target)) {
            let access = if has_secret { Access::Hidden } else { Access::Island };
            self.add(folder.into(), folder.into(), access, Purpose::Git);
        }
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
