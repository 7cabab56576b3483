//! Reaches into a folder that an agent can write, one name at a time and never through a link.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, mkdirat, open, openat};
use rustix::io::Errno;

/// A pipe in a file's place must not make us wait.
const READ: OFlags =
    OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub(super) fn top(path: &Path) -> io::Result<OwnedFd> {
    Ok(open(path, READ | OFlags::DIRECTORY, Mode::empty())?)
}

pub(super) fn folder(parent: &OwnedFd, name: &[u8]) -> rustix::io::Result<OwnedFd> {
    openat(parent, name, READ | OFlags::DIRECTORY, Mode::empty())
}

pub(super) fn file(parent: &OwnedFd, name: &[u8]) -> io::Result<File> {
    let file = File::from(openat(parent, name, READ, Mode::empty())?);
    file.metadata()?.is_file().then_some(file).ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

/// The folder that holds `path`. With `make`, those that are missing are made.
pub(super) fn parent(top: &OwnedFd, path: &[u8], make: bool) -> io::Result<OwnedFd> {
    let step = |parent: OwnedFd, name| match folder(&parent, name) {
        Err(Errno::NOENT) if make => {
            mkdirat(&parent, name, Mode::from_raw_mode(0o777))?;
            folder(&parent, name)
        }
        opened => opened,
    };
    Ok(names(split(path).0).try_fold(top.try_clone()?, step)?)
}

/// The start of a file, or nothing if it cannot be read.
pub(super) fn read(top: &OwnedFd, path: &[u8], most: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let opened = parent(top, path, false).and_then(|parent| file(&parent, split(path).1));
    _ = opened.and_then(|file| file.take(most).read_to_end(&mut bytes));
    bytes
}

pub(super) fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// A path's folder and its last name.
pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = path.rsplitn(2, |&byte| byte == b'/');
    let name = parts.next().unwrap_or_default();
    (parts.next().unwrap_or_default(), name)
}

pub(super) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.into() } else { [folder, b"/", name].concat() }
}

/// Whether `path` is `folder` or lies in it.
pub(super) fn is_within(path: &[u8], folder: &[u8]) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}
