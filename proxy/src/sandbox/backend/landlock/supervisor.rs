//! Decides the calls that depend on more than a filter can see: whose process, and whose file.
//!
//! A signal may go on, since its target is a number that cannot change. A path can, so we change
//! a file's mode or times ourselves, through the descriptor that we checked.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{c_long, seccomp_notif, seccomp_notif_resp};
use nix::unistd::Pid;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use crate::kernel::filter::{OLD_CHMOD, ON_A_PROCESS};
use crate::process;

/// Answers for as long as anything is in the sandbox.
#[expect(unsafe_code, reason = "no library wraps seccomp's listener")]
pub(super) fn supervise(listener: &OwnedFd, writable: Vec<PathBuf>) {
    loop {
        // SAFETY: it is made of integers, and the kernel wants it zeroed.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills in a `seccomp_notif`.
        if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }
            < 0
        {
            // The caller was interrupted, or the last process has gone and we are about to.
            std::thread::sleep(std::time::Duration::from_millis(1));
            continue;
        }
        let (error, flags) = match c_long::from(call.data.nr) {
            number if ON_A_PROCESS.contains(&number) => match is_inside(call.data.args[0] as i32) {
                true => (None, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                false => (Some(Errno::SRCH), 0),
            },
            number => (
                Caller { thread: call.pid, writable: &writable }
                    .change(number, call.data.args)
                    .err(),
                0,
            ),
        };
        let error = error.map_or(0, |error| -error.raw_os_error());
        let answer = seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: this request reads a `seccomp_notif_resp`. It fails only if the caller has gone.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

/// Whether a process, or a group given as a negative number, is in the sandbox.
fn is_inside(target: i32) -> bool {
    match target {
        1.. => process::is_descendant(Pid::from_raw(target)),
        // A group lies within one session, and the sandbox's sessions are its own.
        ..-1 => {
            let group = Pid::from_raw(target.saturating_neg());
            process::descendants()
                .into_iter()
                .any(|pid| nix::unistd::getpgid(Some(pid)) == Ok(group))
        }
        _ => false,
    }
}

struct Caller<'a> {
    thread: u32,
    writable: &'a [PathBuf],
}

impl Caller<'_> {
    fn change(&self, call: c_long, args: [u64; 6]) -> Result<(), Errno> {
        let [first, second, third, fourth, ..] = args;
        let chmod = |file: OwnedFd, mode: u64| {
            rustix::fs::chmod(name_of(&file), Mode::from_raw_mode(mode as u32 & 0o1777))
        };
        match call {
            libc::SYS_fchmod => chmod(self.open(first as i32, 0, true)?, second),
            libc::SYS_fchmodat => chmod(self.open(first as i32, second, true)?, third),
            _ if OLD_CHMOD.contains(&call) => {
                chmod(self.open(libc::AT_FDCWD, first, true)?, second)
            }
            libc::SYS_utimensat => {
                let file = self.open(
                    first as i32,
                    second,
                    fourth as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
                )?;
                rustix::fs::utimensat(CWD, name_of(&file), &self.times(third)?, AtFlags::empty())
            }
            _ => Err(Errno::NOSYS),
        }
    }

    /// Opens what a descriptor and a path of the caller's name, if that is its to write.
    fn open(&self, folder: i32, path: u64, follow: bool) -> Result<OwnedFd, Errno> {
        let own = PathBuf::from(format!("/proc/{}", self.thread));
        let mut whole =
            own.join(if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") });
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        if path != 0 {
            let bytes = self.read(path, libc::PATH_MAX as usize)?;
            let path = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
            let path = Path::new(OsStr::from_bytes(path.to_bytes()));
            whole = path
                .strip_prefix("/proc/self")
                .map_or_else(|_| whole.join(path), |rest| own.join(rest));
            flags.set(OFlags::NOFOLLOW, !follow);
        }
        let file = rustix::fs::open(whole, flags, Mode::empty())?;
        let real = fs::read_link(name_of(&file)).map_err(|_| Errno::PERM)?;
        self.writable.iter().any(|tree| real.starts_with(tree)).then_some(file).ok_or(Errno::PERM)
    }

    fn times(&self, address: u64) -> Result<Timestamps, Errno> {
        let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        if address == 0 {
            return Ok(Timestamps { last_access: now, last_modification: now });
        }
        let bytes = self.read(address, 32)?;
        let words = <&[[u8; 8]; 4]>::try_from(bytes.as_chunks().0).map_err(|_| Errno::FAULT)?;
        let [a, b, c, d] = words.map(i64::from_ne_bytes);
        Ok(Timestamps {
            last_access: Timespec { tv_sec: a, tv_nsec: b },
            last_modification: Timespec { tv_sec: c, tv_nsec: d },
        })
    }

    /// At most `count` bytes of the caller's memory.
    fn read(&self, address: u64, count: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; count];
        let read = File::open(format!("/proc/{}/mem", self.thread))
            .and_then(|memory| memory.read_at(&mut bytes, address));
        bytes.truncate(read.map_err(|_| Errno::PERM)?);
        Ok(bytes)
    }
}

fn name_of(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
