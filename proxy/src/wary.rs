//! Reads a file where an agent may have put a link or a pipe in its place.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::OFlags;

use crate::home::follow;
use crate::kernel::open_exactly;

/// The most that is read of a file, in bytes.
pub(crate) const MAX_READ: u64 = 4 << 20;

/// A file or a folder, by a path with no link in it.
pub(crate) fn open(real: &Path) -> io::Result<File> {
    Ok(open_exactly(real, OFlags::RDONLY | OFlags::NONBLOCK)?.into())
}

/// What a plain file holds, wherever its path leads.
pub(crate) fn read(path: &Path) -> Option<Vec<u8>> {
    read_exactly(&path.is_file().then(|| follow(path))??)
}

/// What a file holds, by a path with no link in it.
pub(crate) fn read_exactly(real: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    open(real).ok()?.take(MAX_READ).read_to_end(&mut bytes).ok().map(|_| bytes)
}
