//! Paths as the config writes them. Nothing here looks at the disk.

use std::path::{Component, Path, PathBuf};

/// A path with the user's home in place of a leading `~`.
pub fn expand_tilde(path: String) -> String {
    match (Path::new(&path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest).to_string_lossy().into(),
        _ => path,
    }
}

/// Removes `.` and `..`.
pub(crate) fn fold(path: &Path) -> PathBuf {
    let mut folded = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(folded.pop()),
            part => folded.push(part),
        }
    }
    folded
}
