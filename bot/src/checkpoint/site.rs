//! Where a session's files are.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ringclaw_proxy::repository::Branch;
use ringclaw_proxy::{Home, hook_folders, uncommitted_ignore_rules};
use serde::{Deserialize, Serialize};

use super::disk::{self, is_within};
use super::ignore::cache_rules;

pub(super) const MAX_RULES: u64 = 1 << 20;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Site {
    /// The top of the checkout, or the workspace if it has no git. Every other path starts from there.
    top: Vec<u8>,
    pub(super) workspace: Vec<u8>,
    /// RingClaw's home, if the workspace holds it.
    home: Option<Vec<u8>>,
    pub(super) is_clone: bool,
}

impl Site {
    pub(super) fn of_branch(branch: &Branch) -> Self {
        let workspace = branch.workspace.strip_prefix(&branch.repository).map(bytes);
        let top = bytes(&branch.checkout());
        Self { top, workspace: workspace.unwrap_or_default(), home: None, is_clone: true }
    }

    /// `None` if there is no such folder.
    pub(super) fn in_place(workspace: &Path, home: &Home) -> Option<Self> {
        let workspace = workspace.canonicalize().ok()?;
        let top = crate::checkout_top(&workspace).unwrap_or(&workspace);
        let home = home.path().canonicalize().ok().filter(|home| home.starts_with(&workspace));
        Some(Self {
            top: bytes(top),
            workspace: bytes(workspace.strip_prefix(top).ok()?),
            home: home.and_then(|home| home.strip_prefix(top).map(bytes).ok()),
            is_clone: false,
        })
    }

    pub(super) fn folder(&self) -> std::path::PathBuf {
        [&self.top, &self.workspace]
            .into_iter()
            .filter(|it| !it.is_empty())
            .map(|it| OsStr::from_bytes(it))
            .collect()
    }

    pub(super) fn open(&self) -> io::Result<OwnedFd> {
        disk::top(Path::new(OsStr::from_bytes(&self.top)))
    }

    pub(super) fn has_git(&self) -> bool {
        Path::new(OsStr::from_bytes(&self.top)).join(".git").symlink_metadata().is_ok()
    }

    /// The files and folders that the user's git would run now. From a clone, the import lets no hook through.
    pub(super) fn hooks(&self) -> Vec<Vec<u8>> {
        let top = Path::new(OsStr::from_bytes(&self.top));
        let named = if self.is_clone || !self.has_git() { Vec::new() } else { hook_folders(top) };
        // A scan follows no link, so it meets a script only under its real path.
        let paths = named.into_iter().flat_map(|path| [path.canonicalize().ok(), Some(path)]);
        let within = paths.flatten().filter_map(|path| path.strip_prefix(top).map(bytes).ok());
        // These two would make a hook of every file, `.env` or git's objects among them.
        let within = within.filter(|path| !matches!(path.as_slice(), b"" | b".git"));
        BTreeSet::from_iter(within).into_iter().collect()
    }

    /// The ignore rules that no commit holds. A clone has a copy of the user's.
    pub(super) fn ignore_rules(&self, top: &OwnedFd) -> Vec<u8> {
        match self.is_clone {
            true => disk::read(top, b".git/info/exclude", MAX_RULES),
            false if !self.has_git() => cache_rules(),
            false => uncommitted_ignore_rules(Path::new(OsStr::from_bytes(&self.top))),
        }
    }

    /// A clone is covered whole. Of the user's checkout, only the workspace and the way to it are.
    pub(super) fn covers(&self, path: &[u8]) -> bool {
        let is_ours = self.home.as_ref().is_some_and(|home| is_within(path, home));
        let is_near = is_within(path, &self.workspace) || is_within(&self.workspace, path);
        !is_ours && (self.is_clone || is_near || is_within(path, b".git"))
    }
}

fn bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().into()
}
