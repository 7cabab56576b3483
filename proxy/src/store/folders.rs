//! Makes and removes our folders.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Makes a folder, and any above it that are missing, for this user alone.
pub fn create_private(folder: impl AsRef<Path>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Where to put what a container may mount. On a Mac, colima shares only the user's home.
pub(crate) fn temporary_folder() -> std::path::PathBuf {
    let caches = std::env::home_dir()
        .filter(|_| cfg!(target_os = "macos"))
        .map(|it| it.join("Library/Caches"));
    caches.filter(|it| it.is_dir()).unwrap_or_else(std::env::temp_dir)
}

/// Removes a folder that an agent has had, read-only folders within it too. It follows no link.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
        return Ok(());
    }
    open_up_tree(folder)?;
    fs::remove_dir_all(folder)
}

/// Gives this user every right to a folder and to each within it. It follows no link.
pub(crate) fn open_up_tree(folder: &Path) -> io::Result<()> {
    let mut shut = vec![folder.to_owned()];
    while let Some(folder) = shut.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(folder)?.flatten();
        shut.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    Ok(())
}
