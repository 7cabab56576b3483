//! Writes the files that an agent starts with, and removes those that only an earlier start brought.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use super::files;
use crate::launch::{FirstFile, Launch};

/// The longest list of an earlier start that is read, in bytes.
const MAX_LIST: u64 = 16 << 20;

pub(super) fn write(launch: &Launch) -> io::Result<()> {
    let named =
        |path: &Path, error| io::Error::other(format!("cannot write {}: {error}", path.display()));
    if let Some(list) = &launch.list_of_files {
        sweep(launch, list).map_err(|error| named(list, error))?;
    }
    launch.links.iter().try_for_each(|(link, target)| files::link(link, target))?;
    launch
        .files
        .iter()
        .try_for_each(|(path, file)| put(path, file).map_err(|error| named(path, error)))
}

/// Removes the files that an earlier start brought and this one does not. What the agent made itself stays.
fn sweep(launch: &Launch, list: &Path) -> io::Result<()> {
    let home = list.parent().unwrap_or(list);
    let now: BTreeSet<_> =
        launch.files.keys().filter_map(|path| path.strip_prefix(home).ok()).collect();
    let text = files::bytes(list, MAX_LIST).unwrap_or_default();
    let before: Vec<String> = serde_json::from_slice(&text).unwrap_or_default();
    let is_within = |name: &&Path| name.components().all(|it| matches!(it, Component::Normal(_)));
    for name in before.iter().map(Path::new).filter(is_within).filter(|name| !now.contains(name)) {
        // Another session of this home may have removed it already.
        _ = fs::remove_file(home.join(name));
        let mut folders = name.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        _ = folders.try_for_each(|folder| fs::remove_dir(home.join(folder)));
    }
    if now.is_empty() && text.is_empty() {
        return Ok(());
    }
    put(list, &FirstFile::new(serde_json::to_vec(&now)?, false))
}

/// Leaves alone a file that is right, since another session may be reading or running it.
fn put(path: &Path, file: &FirstFile) -> io::Result<()> {
    let bytes = file.bytes();
    if files::bytes(path, bytes.len() as u64 + 1).ok().as_deref() != Some(bytes) {
        files::replace(path, bytes)?;
    }
    if (fs::metadata(path)?.permissions().mode() & 0o100 != 0) != file.is_executable {
        let mode = if file.is_executable { 0o700 } else { 0o600 };
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(())
}
