//! Decides the calls that depend on more than a filter can see: whose process, whose file, and
//! which address.
//!
//! A signal may go on, since its target is a number that cannot change. A path can, so we change
//! a file's mode or times ourselves, through the descriptor that we checked. An address can
//! too, so [`Sockets`] connects for the caller.

use std::ffi::{CStr, OsStr};
use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{c_long, seccomp_notif, seccomp_notif_addfd};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::fs::{AtFlags, Mode, OFlags, Stat, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::path::DecInt;

use super::sockets::{self, Sockets};
use crate::kernel::filter::{OLD_CHMOD, ON_A_PROCESS, ON_A_SOCKET};
use crate::kernel::listener::{GO_ON, Listener};
use crate::process;

/// Every page size is a multiple of this.
const PAGE: usize = 4096;

pub(super) struct Supervisor {
    listener: Listener,
    writable: Vec<PathBuf>,
    /// `/proc` and `/proc/self/fd` are kept open, since looking them up would slow every call.
    processes: OwnedFd,
    descriptors: OwnedFd,
}

#[expect(unsafe_code, reason = "no library wraps seccomp's listener")]
impl Supervisor {
    pub(super) fn new(listener: OwnedFd, writable: Vec<PathBuf>) -> io::Result<Self> {
        let open = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        Ok(Self {
            listener: Listener::new(listener),
            writable,
            processes: open("/proc")?,
            descriptors: open("/proc/self/fd")?,
        })
    }

    /// Answers for as long as anything is in the sandbox.
    pub(super) fn run(&self, mut sockets: Sockets) {
        loop {
            let call = self.listener.next_call();
            let caller = Caller { thread: call.pid, supervisor: self };
            let (error, flags) = match c_long::from(call.data.nr) {
                libc::SYS_socket => match self.give_socket(&call) {
                    Ok(ours) => {
                        sockets.keep(ours);
                        continue;
                    }
                    Err(error) => (Some(error), 0),
                },
                number if ON_A_SOCKET.contains(&number) => {
                    (caller.use_socket(&mut sockets, number, call.data.args).err(), 0)
                }
                number if ON_A_PROCESS.contains(&number) => {
                    match is_inside(call.data.args[0] as i32) {
                        true => (None, GO_ON),
                        false => (Some(Errno::SRCH), 0),
                    }
                }
                number => (caller.change(number, call.data.args).err(), 0),
            };
            self.listener.answer(&call, error, flags);
        }
    }

    /// Answers a call of `socket` with a TCP socket of ours. The filter refuses every other kind.
    fn give_socket(&self, call: &seccomp_notif) -> Result<OwnedFd, Errno> {
        let [family, kind, ..] = call.data.args.map(|argument| argument as i32);
        let family =
            if family == libc::AF_INET6 { AddressFamily::INET6 } else { AddressFamily::INET };
        let mut flags = SocketFlags::CLOEXEC;
        flags.set(SocketFlags::NONBLOCK, kind & libc::SOCK_NONBLOCK != 0);
        let socket = socket_with(family, SocketType::STREAM, flags, None)?;
        let answer = seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: socket.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: (kind & libc::SOCK_CLOEXEC).cast_unsigned(),
        };
        let listener = self.listener.as_raw_fd();
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        match unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &answer) } {
            0.. => Ok(socket),
            _ => Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())),
        }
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
    supervisor: &'a Supervisor,
}

impl Caller<'_> {
    fn use_socket(&self, sockets: &mut Sockets, call: c_long, args: [u64; 6]) -> Result<(), Errno> {
        let [descriptor, second, third, ..] = args;
        let socket = self.identify(descriptor as i32)?;
        match call {
            libc::SYS_connect => sockets.connect(&socket, self.address(second, third as u32)?),
            libc::SYS_bind => sockets.bind(&socket, self.address(second, third as u32)?),
            _ => sockets.listen(&socket, second as i32),
        }
    }

    fn identify(&self, descriptor: i32) -> Result<Stat, Errno> {
        let path = format!("{}/fd/{descriptor}", self.thread);
        rustix::fs::statat(&self.supervisor.processes, path, AtFlags::empty()).or(Err(Errno::BADF))
    }

    fn address(&self, at: u64, length: u32) -> Result<SocketAddr, Errno> {
        let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
        let bytes = self.read(at, &mut bytes)?;
        sockets::address(bytes.get(..length as usize).unwrap_or(bytes)).ok_or(Errno::ACCESS)
    }

    fn change(&self, call: c_long, args: [u64; 6]) -> Result<(), Errno> {
        let [first, second, third, fourth, ..] = args;
        let chmod = |file: OwnedFd, mode: u64| {
            let (name, mode) = (DecInt::from_fd(&file), Mode::from_raw_mode(mode as u32 & 0o1777));
            rustix::fs::chmodat(&self.supervisor.descriptors, name, mode, AtFlags::empty())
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
                rustix::fs::utimensat(file, c"", &self.times(third)?, AtFlags::EMPTY_PATH)
            }
            _ => Err(Errno::NOSYS),
        }
    }

    /// Opens the file that the caller names by a descriptor and a path, if the caller may write it.
    fn open(&self, folder: i32, path: u64, follow: bool) -> Result<OwnedFd, Errno> {
        let (Supervisor { writable, processes, descriptors, .. }, thread) =
            (self.supervisor, self.thread);
        let mut whole = PathBuf::from(match folder {
            libc::AT_FDCWD => format!("{thread}/cwd"),
            _ => format!("{thread}/fd/{folder}"),
        });
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        if path != 0 {
            let mut bytes = [0; libc::PATH_MAX as usize];
            let path = CStr::from_bytes_until_nul(self.read(path, &mut bytes)?)
                .map_err(|_| Errno::NAMETOOLONG)?;
            let path = Path::new(OsStr::from_bytes(path.to_bytes()));
            whole = path.strip_prefix("/proc/self").map_or_else(
                |_| whole.join(path),
                |rest| Path::new(&thread.to_string()).join(rest),
            );
            flags.set(OFlags::NOFOLLOW, !follow);
        }
        let file = rustix::fs::openat(processes, whole, flags, Mode::empty())?;
        let real = rustix::fs::readlinkat(descriptors, DecInt::from_fd(&file), Vec::new())
            .map_err(|_| Errno::PERM)?;
        let real = Path::new(OsStr::from_bytes(real.to_bytes()));
        writable.iter().any(|tree| real.starts_with(tree)).then_some(file).ok_or(Errno::PERM)
    }

    fn times(&self, address: u64) -> Result<Timestamps, Errno> {
        let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        if address == 0 {
            return Ok(Timestamps { last_access: now, last_modification: now });
        }
        let mut bytes = [0; 32];
        let words = self.read(address, &mut bytes)?.as_chunks().0;
        let words = <&[[u8; 8]; 4]>::try_from(words).map_err(|_| Errno::FAULT)?;
        let [a, b, c, d] = words.map(i64::from_ne_bytes);
        Ok(Timestamps {
            last_access: Timespec { tv_sec: a, tv_nsec: b },
            last_modification: Timespec { tv_sec: c, tv_nsec: d },
        })
    }

    /// Reads as much of the caller's memory as exists and fits in `bytes`, which is a page at most.
    fn read<'b>(&self, address: u64, bytes: &'b mut [u8]) -> Result<&'b [u8], Errno> {
        // Each piece is read whole or not at all, and the second page may not exist.
        let base = address as usize;
        let len = bytes.len().min(PAGE - base % PAGE);
        let second = RemoteIoVec { base: base.wrapping_add(len), len: bytes.len() - len };
        let (thread, pieces) =
            (Pid::from_raw(self.thread.cast_signed()), [RemoteIoVec { base, len }, second]);
        let read = process_vm_readv(thread, &mut [IoSliceMut::new(bytes)], &pieces);
        read.ok().and_then(|count| bytes.get(..count)).ok_or(Errno::PERM)
    }
}
