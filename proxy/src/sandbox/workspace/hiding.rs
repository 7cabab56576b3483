//! Hides each git folder that holds a secret, where the agent would read the user's own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::files::{Identity, identity};
use super::findings::{listed, short};
use super::repositories::Repository;
use super::walk::Found;
use crate::fault::Fault;
use crate::git_secret::GitSecret;
use crate::kernel::{Covering, Mounts};

/// The secrets of the git folders that a walk has `found`, and of the `main` repository,
/// which may lie outside the workspace.
pub(super) fn secrets_of(
    workspace: &Path,
    found: Found,
    main: Option<Repository>,
) -> Vec<GitSecret> {
    let Found { markers, mut folders, .. } = found;
    let checkouts = markers.iter().filter_map(|marker| marker.parent());
    let repositories = checkouts.filter_map(|checkout| Repository::of(checkout, workspace));
    folders.extend(repositories.map(|it| it.common).filter(|it| it.starts_with(workspace)));
    folders.extend(main.map(|it| it.common));
    secrets_in(&folders, workspace)
}

/// One for each of these git folders that has any, unless that lies in another such folder.
pub(super) fn secrets_in(folders: &BTreeSet<PathBuf>, workspace: &Path) -> Vec<GitSecret> {
    let mut found: Vec<GitSecret> = Vec::new();
    for folder in folders.iter().filter(|it| *it != workspace) {
        // In this order, a folder comes straight before those within it.
        if !found.last().is_some_and(|outer| folder.starts_with(&outer.folder)) {
            found.extend(GitSecret::find(folder));
        }
    }
    found
}

/// The git folders that a running sandbox hides.
pub(super) struct Hidden {
    /// A cover falls off a folder that the user replaces, so each has its identity.
    folders: BTreeMap<PathBuf, Option<Identity>>,
    /// Those of which the sender has yet to hear.
    untold: Vec<GitSecret>,
}

impl Hidden {
    /// Starts with those that the sandbox's plan hides.
    pub(super) fn new(secrets: &[GitSecret]) -> Self {
        let folders = secrets.iter().map(|it| (it.folder.clone(), identity(&it.folder))).collect();
        Self { folders, untold: secrets.into() }
    }

    /// With no `mounts` to add to, this fails for a folder that is not hidden yet.
    pub(super) fn add(
        &mut self,
        secrets: Vec<GitSecret>,
        mounts: Option<&Mounts>,
    ) -> Result<(), Fault> {
        for secret in secrets {
            let (folder, now) = (&*secret.folder, identity(&secret.folder));
            let is_new = self.folders.get(folder) != Some(&now);
            match mounts {
                Some(mounts) if mounts.lacks(folder, Covering::Hidden) => mounts
                    .add(&[(folder, Covering::Hidden)])
                    .map_err(|error| secret.fault(&format!("which cannot be hidden ({error})")))?,
                None if is_new => return Err(secret.fault("which this sandbox cannot hide")),
                _ => {}
            }
            self.folders.insert(folder.into(), now);
            self.untold.extend(is_new.then_some(secret));
        }
        Ok(())
    }

    /// Names the folders that were hidden since the last notice.
    pub(super) fn notice(&mut self, workspace: &Path) -> Option<String> {
        let name = |GitSecret { folder, place }| format!("{} ({place})", short(workspace, &folder));
        let names = listed(self.untold.drain(..).map(name))?;
        Some(format!(
            "The agent has no git where the git folder holds a secret: {names}. Take the secret \
             out, and start a new session."
        ))
    }
}
