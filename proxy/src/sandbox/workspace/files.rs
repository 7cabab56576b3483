//! Files in folders where an agent may have put a link or a pipe in the place of anything.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use nix::sys::stat::{self, FchmodatFlags, fchmodat};
use rustix::fs::{Mode, OFlags, mkdirat, openat, renameat};
use serde::{Deserialize, Serialize};

use crate::kernel::open_exactly;

/// What follows the name of a file that was set aside, before eight digits.
const ASIDE: &str = ".set-aside-";

/// Tells a file from one that has taken its place. A number alone can be given out again.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity(u64, Option<SystemTime>);

pub(super) fn identity(path: &Path) -> Option<Identity> {
    path.symlink_metadata().ok().map(|about| Identity(about.ino(), about.created().ok()))
}

/// The folder that holds a path with no link in it, and its name there.
pub(super) fn place(real: &Path) -> io::Result<(OwnedFd, &Path)> {
    let (folder, name) = real.parent().zip(real.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((open_exactly(folder, OFlags::RDONLY | OFlags::DIRECTORY)?, name.as_ref()))
}

/// Gives its owner the use of a folder that an agent has shut.
pub(super) fn open_up(real: &Path) -> io::Result<()> {
    let about = real.symlink_metadata()?;
    if !about.is_dir() || about.mode() & 0o700 == 0o700 {
        return Ok(());
    }
    let ((folder, name), mode) = (place(real)?, (about.mode() | 0o700) as _);
    Ok(fchmodat(
        &folder,
        name,
        stat::Mode::from_bits_truncate(mode),
        FchmodatFlags::NoFollowSymlink,
    )?)
}

/// As [`place`], for a change in that folder.
pub(super) fn place_to_change(real: &Path) -> io::Result<(OwnedFd, &Path)> {
    _ = real.parent().map(open_up);
    place(real)
}

/// Renames what is at a path, so that no program finds it and nothing is lost.
pub(super) fn set_aside(real: &Path) -> io::Result<()> {
    let (folder, name) = place_to_change(real)?;
    let mut aside = name.as_os_str().to_owned();
    aside.push(format!("{ASIDE}{}", crate::secrets::random::<4>()?));
    match renameat(&folder, name, &folder, aside) {
        Err(rustix::io::Errno::NOENT) => Ok(()),
        renamed => Ok(renamed?),
    }
}

pub(super) fn is_set_aside(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes().split_last_chunk::<8>();
    name.is_some_and(|(start, end)| {
        start.ends_with(ASIDE.as_bytes()) && end.iter().all(u8::is_ascii_hexdigit)
    })
}

pub(super) fn create(real: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let (folder, name) = place_to_change(real)?;
    let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(openat(&folder, name, new, Mode::from_raw_mode(mode as _))?).write_all(content)
}

pub(super) fn create_folder(real: &Path) -> io::Result<()> {
    let (folder, name) = place_to_change(real)?;
    Ok(mkdirat(&folder, name, Mode::from_raw_mode(0o777))?)
}
