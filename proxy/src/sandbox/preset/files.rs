//! Looks at the user's folders. What cannot be read counts as missing.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The first bytes of a regular file.
pub(super) fn head(file: &Path, most: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.is_file().then(|| File::open(file))?.ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub(super) fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A link to a folder does not count.
pub(super) fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path())
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
