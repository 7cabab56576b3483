//! Removes the placeholders that earlier versions left in a workspace.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, unlinkat};

use super::files;
use super::repositories::Repository;
use crate::profile::WorkspaceSettings;
use crate::wary;

/// When an unused placeholder was last changed, in seconds since 1970.
const DATE: i64 = 1_000_000_006;

pub(super) fn clear(workspace: &Path, repositories: &[Repository]) {
    for settings in WorkspaceSettings::all() {
        let folder = settings.folder.map(|name| workspace.join(name));
        if let Some(folder) = folder.filter(|it| is_dated(it)) {
            let inner = settings.needs.map(|(name, _)| folder.join(name));
            remove(&folder, inner.as_deref().filter(|it| is_dated(it)));
        }
    }
    for Repository { common, .. } in repositories {
        let commondir = common.join("commondir");
        if matches!(wary::read_exactly(&commondir).as_deref(), Some(b".\n" | b"./\n")) {
            remove(&commondir, None);
        }
        let others = ["config.worktree", "modules", "worktrees"].map(|name| common.join(name));
        others.iter().filter(|path| is_dated(path)).for_each(|path| remove(path, None));
    }
}

fn is_dated(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|about| about.mtime() == DATE)
}

/// Removes a file, or a folder that holds nothing but `inner`.
fn remove(path: &Path, inner: Option<&Path>) {
    // A running session of an earlier version locks the placeholders that it relies on.
    let Some(file) = wary::open(path).ok().filter(|file| file.try_lock().is_ok()) else { return };
    inner.inspect(|inner| remove(inner, None));
    let is_folder = file.metadata().is_ok_and(|about| about.is_dir());
    let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    _ = files::place(path).map(|(folder, name)| unlinkat(folder, name, flags));
}
