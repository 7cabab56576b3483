//! The temporary folder of one run, which goes even if the run is killed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::{io, thread};

use nix::fcntl::OFlag;

use crate::store::{remove_tree, temporary_folder};

const PREFIX: &str = "ringclaw-";
/// This file is made once the folder is locked. So a folder that has it and no lock was left behind.
const MARK: &str = ".ringclaw-run";

pub(super) struct RunFolder {
    path: PathBuf,
    _lock: File,
    /// Clears away the folders of other runs.
    sweep: Option<JoinHandle<()>>,
}

impl RunFolder {
    /// Also clears away the folders of runs that were killed.
    pub(super) fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let made = builder
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(temporary_folder())?;
        let (path, lock) = (made.path().canonicalize()?, File::open(&made)?);
        // Where folders cannot be locked, ours is never taken for one that was left.
        if lock.lock().is_ok() {
            File::create(path.join(MARK))?;
        }
        _ = made.keep();
        let sweep = thread::spawn(|| {
            let entries = fs::read_dir(temporary_folder()).into_iter().flatten().flatten();
            let ours = entries.filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX));
            ours.for_each(|entry| drop(Self::left_at(entry.path())));
        });
        Ok(Self { path, _lock: lock, sweep: Some(sweep) })
    }

    fn left_at(path: PathBuf) -> Option<Self> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW;
        let folder = File::options().read(true).custom_flags(flags.bits()).open(&path).ok()?;
        let is_ours = folder.metadata().ok()?.uid() == nix::unistd::geteuid().as_raw();
        let was_left = is_ours && path.join(MARK).exists() && folder.try_lock().is_ok();
        was_left.then(|| Self { path, _lock: folder, sweep: None })
    }

    /// Returns the folder's path, which has no link in it.
    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        // The mark goes last, so that the next run finishes what this one could not.
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        if folders.filter(|entry| remove_tree(&entry.path()).is_err()).count() == 0 {
            _ = fs::remove_dir_all(&self.path);
        }
        _ = self.sweep.take().map(JoinHandle::join);
    }
}
