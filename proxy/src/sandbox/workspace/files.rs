//! Files in folders where an agent may have put a link or a pipe in the place of anything.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::OFlags;

use crate::home::follow;
use crate::kernel::open_exactly;

/// The most that is read of a file of git's, in bytes.
const MAX_READ: u64 = 4 << 20;
/// When a placeholder was last changed, in seconds since 1970. Any use of it sets another date.
const DATE: u64 = 1_000_000_006;

/// A file or a folder, by a path with no link in it.
pub(super) fn open(real: &Path) -> io::Result<File> {
    Ok(open_exactly(real, OFlags::RDONLY | OFlags::NONBLOCK)?.into())
}

/// The folder that holds a path with no link in it, and its name there.
pub(super) fn place(real: &Path) -> io::Result<(OwnedFd, &Path)> {
    let (folder, name) = real.parent().zip(real.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((open_exactly(folder, OFlags::RDONLY | OFlags::DIRECTORY)?, name.as_ref()))
}

/// What a plain file holds, wherever its path leads.
pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    let (real, mut bytes) = (path.is_file().then(|| follow(path))??, Vec::new());
    open(&real).ok()?.take(MAX_READ).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Marks a placeholder as one.
pub(super) fn date(file: &File) -> io::Result<()> {
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(DATE))
}

pub(super) fn is_dated(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|about| about.mtime() == DATE.cast_signed())
}
