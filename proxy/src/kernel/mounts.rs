//! A running sandbox's mounts, as the proxy sees them and adds to them from outside.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fchdir, fork};
use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, ResolveFlags, StatVfsMountFlags, StatxAttributes, StatxFlags,
    fstat, fstatvfs, openat2, stat, statx,
};

use super::Covering;

// Not in `libc` for every target.
const NS_GET_USERNS: libc::Ioctl = 0xb701;
const OPEN_TREE_CLONE: libc::c_int = 1;
const MOVE_MOUNT_BOTH_EMPTY_PATHS: libc::c_int = 0x4 | 0x40;
const MOUNT_ATTR_RDONLY: u64 = 1;

pub(crate) struct Mounts {
    pub(crate) namespace: OwnedFd,
    pub(crate) root: OwnedFd,
}

/// Opens a path that has no link in it, whatever an agent has swapped meanwhile.
pub(crate) fn open_exactly(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(open_below(CWD, path, flags)?)
}

/// Whether no name of a path is a link, up to the first that is missing.
pub(crate) fn is_known_to_pass_no_link(path: &Path) -> bool {
    // Without `NOFOLLOW`, a link as the last name is refused too.
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    matches!(opened, Ok(_) | Err(rustix::io::Errno::NOENT))
}

pub(super) fn open_below(
    folder: impl AsFd,
    path: impl rustix::path::Arg,
    flags: OFlags,
) -> rustix::io::Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn is_gone(error: rustix::io::Errno) -> bool {
    use rustix::io::Errno;
    matches!(error, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}

impl Mounts {
    /// Whether a path still needs a mount of its own to be covered so.
    pub(crate) fn lacks(&self, path: &Path, covering: Covering) -> bool {
        let holds = || {
            let file =
                open_below(&self.root, path.strip_prefix("/").unwrap_or(path), OFlags::PATH)?;
            let about = statx(&file, c"", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
            let is_mounted = about.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
            let is_read_only = fstatvfs(&file)?.f_flag.contains(StatVfsMountFlags::RDONLY);
            Ok(match covering {
                Covering::Pinned => is_read_only || is_mounted,
                Covering::ReadOnly => is_read_only,
                // The host's own folder would be on the host's device.
                Covering::Hidden => fstat(&file)?.st_dev != stat(path)?.st_dev,
            })
        };
        !holds().unwrap_or_else(is_gone)
    }

    /// Covers each path. This shows the agent nothing new, and makes nothing writable.
    pub(crate) fn add(&self, covers: &[(&Path, Covering)]) -> io::Result<()> {
        let covers = covers
            .iter()
            .map(|&(path, covering)| Ok((CString::new(path.as_os_str().as_bytes())?, covering)));
        let covers = covers.collect::<io::Result<Vec<_>>>()?;
        Namespace::of(self.namespace.try_clone()?)?.run(|| {
            covers.iter().try_for_each(|(path, covering)| match cover(path, *covering) {
                // A program on the host has replaced the path again, which the next check will find.
                Err(Errno::ENOENT) => Ok(()),
                outcome => outcome,
            })
        })
    }
}

/// A mount namespace, and the user namespace that owns it if that is not ours.
pub(super) struct Namespace {
    mounts: OwnedFd,
    owner: Option<OwnedFd>,
}

impl Namespace {
    #[expect(unsafe_code, reason = "no library asks for a namespace's owner")]
    pub(super) fn of(mounts: OwnedFd) -> io::Result<Self> {
        // SAFETY: the request takes no argument, and opens a descriptor for us alone.
        let owner = unsafe {
            let owner = libc::ioctl(mounts.as_raw_fd(), NS_GET_USERNS);
            OwnedFd::from_raw_fd(Errno::result(owner)?)
        };
        let is_ours = fstat(&owner)?.st_ino == stat("/proc/self/ns/user")?.st_ino;
        Ok(Self { mounts, owner: (!is_ours).then_some(owner) })
    }

    /// Only a process with one thread can.
    pub(super) fn enter(&self) -> nix::Result<()> {
        self.owner.iter().try_for_each(|owner| setns(owner, CloneFlags::CLONE_NEWUSER))?;
        setns(&self.mounts, CloneFlags::CLONE_NEWNS)
    }

    /// Has a child process do `work` in there, which must only make system calls.
    #[expect(unsafe_code, reason = "only a process with one thread may enter a user namespace")]
    pub(super) fn run(&self, work: impl FnOnce() -> nix::Result<()>) -> io::Result<()> {
        let work = || self.enter().and_then(|()| work());
        // SAFETY: the child only makes system calls: it neither allocates nor takes a lock.
        let child = match unsafe { fork() }? {
            ForkResult::Parent { child } => child,
            // SAFETY: it ends the child without running anything of the parent's.
            ForkResult::Child => unsafe { libc::_exit(work().err().map_or(0, |e| e as i32)) },
        };
        loop {
            return match waitpid(child, None) {
                Err(Errno::EINTR) => continue,
                Ok(WaitStatus::Exited(_, 0)) => Ok(()),
                Ok(WaitStatus::Exited(_, errno)) => Err(io::Error::from_raw_os_error(errno)),
                Ok(_) => Err(io::Error::other("the process that mounts was killed")),
                Err(error) => Err(error.into()),
            };
        }
    }
}

/// Shows one folder at another's place, read-only.
pub(super) fn show(from: &CStr, to: &CStr) -> nix::Result<()> {
    mount(Some(from), to, None::<&CStr>, MsFlags::MS_BIND, None::<&CStr>)?;
    cover(to, Covering::ReadOnly)
}

/// Unlike `mount`, these calls can cover a link itself.
#[expect(unsafe_code, reason = "no library wraps mount_setattr")]
fn cover(path: &CStr, covering: Covering) -> nix::Result<()> {
    let place = match open_below(CWD, path, OFlags::PATH) {
        Err(error) if is_gone(error) => return Ok(()),
        place => place.map_err(|error| Errno::from_raw(error.raw_os_error()))?,
    };
    let attributes = match covering {
        Covering::Pinned => 0,
        Covering::ReadOnly => MOUNT_ATTR_RDONLY,
        Covering::Hidden => {
            fchdir(&place)?;
            return mount(Some(c"tmpfs"), c".", Some(c"tmpfs"), MsFlags::MS_RDONLY, None::<&CStr>);
        }
    };
    let (at, here) = (place.as_raw_fd(), c"".as_ptr());
    let whole = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // The kernel's `mount_attr`: what to set, what to clear, propagation and a user namespace.
    let change = [attributes, 0, 0, 0];
    // SAFETY: `here` and `change` outlive the calls, and `open_tree` opens a descriptor for us alone.
    unsafe {
        let copy = libc::syscall(libc::SYS_open_tree, at, here, whole | OPEN_TREE_CLONE);
        let copy = OwnedFd::from_raw_fd(Errno::result(copy)? as libc::c_int);
        let (from, size) = (copy.as_raw_fd(), size_of_val(&change));
        Errno::result(libc::syscall(libc::SYS_mount_setattr, from, here, whole, &change, size))?;
        let flags = MOVE_MOUNT_BOTH_EMPTY_PATHS;
        Errno::result(libc::syscall(libc::SYS_move_mount, from, here, at, here, flags)).map(drop)
    }
}
