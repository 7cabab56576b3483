//! Where a running sandbox has the folders of the host.

use std::path::{Path, PathBuf};

use crate::gate::Folders;
use crate::home::follow;
use crate::repository::Layout;
use crate::sandbox::{Mount, Sandbox, SandboxRequest};
use crate::wire::Refusal;

pub(super) struct SandboxFolders {
    workspace: PathBuf,
    ignores_cwd: bool,
    scratch: Option<PathBuf>,
    /// A clone that is not at the checkout's path, since the backend has no mounts.
    clone: Option<Layout>,
    mounts: Vec<Mount>,
    /// The config's keys that would show the workspace, and another folder.
    access_key: String,
    paths_key: String,
}

impl SandboxFolders {
    pub(super) fn new(request: SandboxRequest<'_>, sandbox: &Sandbox) -> Self {
        Self {
            workspace: request.workspace.into(),
            ignores_cwd: request.permits.files.ignores_cwd,
            scratch: sandbox.scratch.clone(),
            clone: request.clone.filter(|clone| clone.checkout == sandbox.folder).cloned(),
            mounts: sandbox.mounts.clone(),
            access_key: request.permits.key("sandbox.workspaceAccess"),
            paths_key: request.permits.key("sandbox.readPaths"),
        }
    }

    /// Where the innermost mount that holds a path shows it.
    fn mounted(&self, real: &Path) -> Option<PathBuf> {
        let holders = self.mounts.iter().filter(|mount| real.starts_with(mount.stands_for()));
        let holder = holders.max_by_key(|mount| mount.stands_for().components().count())?;
        let rest = real.strip_prefix(holder.stands_for()).ok().filter(|_| !holder.is_cover())?;
        Some(holder.target.components().chain(rest.components()).collect())
    }
}

impl Folders for SandboxFolders {
    fn of_session(&self, asked: &Path) -> Result<PathBuf, Refusal> {
        let within = follow(asked).filter(|real| real.starts_with(&self.workspace));
        let folder = match (&self.scratch, &self.clone) {
            (Some(scratch), _) => (self.ignores_cwd || within.is_some()).then(|| scratch.clone()),
            (None, Some(clone)) => within.map(|real| clone.in_clone(&real)),
            (None, None) => within,
        };
        folder.ok_or_else(|| {
            let workspace = self.workspace.display();
            Refusal::policy(format!("a sandboxed session must be within {workspace}: start the proxy in the folder that it needs"))
        })
    }

    fn further(&self, asked: &Path) -> Result<PathBuf, Refusal> {
        let real = follow(asked).filter(|_| asked.is_absolute());
        let real = real.ok_or_else(|| Refusal::params("a further folder needs its whole path"))?;
        let in_clone = self.clone.as_ref().filter(|clone| real.starts_with(&clone.root));
        let inside = in_clone.map(|clone| clone.in_clone(&real)).or_else(|| self.mounted(&real));
        inside.ok_or_else(|| {
            let fix = match real.starts_with(&self.workspace) && self.scratch.is_some() {
                true => format!("set {} to show the workspace", self.access_key),
                false => format!("add it to {}", self.paths_key),
            };
            Refusal::policy(format!("the sandbox does not show {asked:?}: {fix}"))
        })
    }

    fn on_host(&self, inside: &Path) -> PathBuf {
        let scratch = self.scratch.iter().map(|scratch| (&**scratch, &*self.workspace));
        let clone = self.clone.iter().map(|clone| (&*clone.checkout, &*clone.root));
        let mounts = self.mounts.iter().map(|mount| (&*mount.target, mount.stands_for()));
        // Of two mounts that are equally deep, the later one counts.
        let holders = mounts.chain(clone).chain(scratch).filter(|(at, _)| inside.starts_with(at));
        match holders.max_by_key(|(at, _)| at.components().count()) {
            Some((at, real)) => {
                real.components().chain(inside.components().skip(at.components().count())).collect()
            }
            None => inside.into(),
        }
    }
}
