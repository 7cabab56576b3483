//! Lets a program rename a folder that holds frozen files, which an overlay in a user namespace refuses.
//!
//! Each rename waits for a thread of the keeper's. That builds such a folder anew in the writable
//! layer, under its own name, and the call then goes on. It decides nothing, so it guards nothing.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::{io, thread};

use libc::seccomp_notif;
use rustix::fs::{CWD, Mode, OFlags, RenameFlags, fstatfs, open, renameat_with};

use super::filter::{RENAME, announce_renames};
use super::listener::{GO_ON, Listener};

/// What `statfs` calls an overlay.
const OVERLAY: rustix::fs::FsWord = 0x794c_7630;

/// Holds for this thread, and for all that it starts from now on.
pub(crate) fn thaw_before_renames() -> io::Result<()> {
    // The thread comes first, since its own renames must not wait for it.
    let (hand, take) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let Ok(listener) = take.recv().map(Listener::new) else { return };
        loop {
            let call = listener.next_call();
            // After a failure, the call gets the kernel's own answer.
            moved_by(&call).for_each(|path| _ = thaw(&path));
            listener.answer(&call, None, GO_ON);
        }
    })?;
    // Under another supervisor, or on an old kernel, programs must copy such a folder themselves.
    _ = announce_renames().map(|listener| hand.send(listener));
    Ok(())
}

/// What a call would move, by paths that lead there from our process.
fn moved_by(call: &seccomp_notif) -> impl Iterator<Item = PathBuf> {
    let ([a, b, c, d, flags, _], number) = (call.data.args, call.data.nr.into());
    let first = if RENAME.contains(&number) { (libc::AT_FDCWD, a) } else { (a as i32, b) };
    let swaps = number == libc::SYS_renameat2 && flags & u64::from(libc::RENAME_EXCHANGE) != 0;
    let caller = Path::new("/proc").join(call.pid.to_string());
    [first].into_iter().chain(swaps.then_some((c as i32, d))).filter_map(
        move |(folder, address)| {
            let mut bytes = [0; libc::PATH_MAX as usize];
            File::open(caller.join("mem")).ok()?.read_at(&mut bytes, address).ok()?;
            let path =
                Path::new(OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes()));
            Some(match (path.strip_prefix("/"), folder) {
                (Ok(path), _) => caller.join("root").join(path),
                (_, libc::AT_FDCWD) => caller.join("cwd").join(path),
                _ => caller.join(format!("fd/{folder}")).join(path),
            })
        },
    )
}

fn thaw(path: &Path) -> io::Result<()> {
    let Some((above, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
    // The caller may be killed while we work, and its part of `/proc` would go with it.
    let above = open(above, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let here = PathBuf::from(format!("/proc/self/fd/{}", above.as_raw_fd()));
    let folder = here.join(name);
    if !folder.symlink_metadata()?.is_dir() || fstatfs(&above)?.f_type != OVERLAY {
        return Ok(());
    }
    let spare = here.join(format!(".ringclaw-{}", crate::secrets::random::<8>()?));
    match rename(&folder, &spare) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            move_apart(&folder, &spare).inspect_err(|_| _ = move_apart(&spare, &folder))?;
        }
        moved => moved?,
    }
    rename(&spare, &folder)
}

/// Moves a folder entry by entry, so that a file which is open stays the same file.
fn move_apart(from: &Path, to: &Path) -> io::Result<()> {
    let about = from.symlink_metadata()?;
    fs::create_dir_all(to)?;
    fs::set_permissions(from, Permissions::from_mode(about.permissions().mode() | 0o700))?;
    for entry in Vec::from_iter(fs::read_dir(from)?) {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        match rename(&from, &to) {
            Err(_) if from.symlink_metadata()?.is_dir() => move_apart(&from, &to)?,
            moved => moved?,
        }
    }
    File::open(to)?.set_modified(about.modified()?)?;
    fs::set_permissions(to, about.permissions())?;
    fs::remove_dir(from)
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
}
