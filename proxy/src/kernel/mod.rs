//! What a confined process asks of the kernel itself, whichever backend holds it.

#[cfg(target_os = "linux")]
pub(crate) mod filter;
#[cfg(target_os = "linux")]
pub(crate) mod listener;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod overlay;
#[cfg(target_os = "linux")]
mod thaw;

use std::{fs, io};

use nix::{errno::Errno, libc};
pub(crate) use platform::*;

/// Lists this process's descriptors.
const OPEN: &str = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };

/// What a mount over a path of a running sandbox does to it.
#[derive(Clone, Copy)]
pub(crate) enum Covering {
    /// It cannot be renamed or replaced.
    Pinned,
    ReadOnly,
    /// The folder seems empty.
    Hidden,
}

/// Keeps descriptors that we were started with from reaching a sandbox. Old kernels and some
/// containers refuse `close_range`, so this goes through them one by one.
#[expect(unsafe_code, reason = "the kernel names an inherited descriptor by a bare number")]
pub(crate) fn close_on_exec() -> io::Result<()> {
    for entry in fs::read_dir(OPEN)? {
        if let Ok(descriptor @ 3..) = entry?.file_name().to_string_lossy().parse() {
            // SAFETY: it takes no pointer and closes nothing: it only sets a flag.
            match Errno::result(unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) })
            {
                // Another thread may have closed it since.
                Ok(_) | Err(Errno::EBADF) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
mod platform {
    use std::{fs, io};

    use nix::sched::{CloneFlags, unshare};
    use nix::unistd::setsid;

    pub(crate) use super::mounts::{Mounts, is_known_to_pass_no_link, open_exactly};
    pub(crate) use super::overlay::Overlay;
    pub(crate) use super::thaw::thaw_before_renames;

    /// Run by the keeper in any sandbox: gives up the terminal, and what namespaces do not separate.
    pub(crate) fn seal() -> io::Result<()> {
        // In our session, a process could join the group of any other and signal that.
        setsid()?;
        super::filter::seal()
    }

    /// Keeps processes of our own user from tracing us, and from opening our descriptors.
    pub(crate) fn shut_out_others() -> io::Result<()> {
        Ok(nix::sys::prctl::set_dumpable(false)?)
    }

    /// Enters a user namespace of our own. From there, not even root can undo a mount of ours, or
    /// look through `/proc` into a process outside. It has no ids until [`map_every_id`] is called.
    pub(crate) fn leave_user_namespace() -> io::Result<()> {
        Ok(unshare(CloneFlags::CLONE_NEWUSER)?)
    }

    /// Lets every user and group be itself in that process's namespace, so that root keeps its files.
    pub(crate) fn map_every_id(process: u32) -> io::Result<()> {
        let same = |range: &str| match range.split_whitespace().collect::<Vec<_>>()[..] {
            [first, _, count] => Some(format!("{first} {first} {count}\n")),
            _ => None,
        };
        ["uid_map", "gid_map"].into_iter().try_for_each(|map| {
            let ours = fs::read_to_string(format!("/proc/self/{map}"))?;
            fs::write(
                format!("/proc/{process}/{map}"),
                ours.lines().filter_map(same).collect::<String>(),
            )
        })
    }
}

/// No keeper is confined by macOS itself, so most of these functions only return an error.
#[cfg(target_os = "macos")]
mod platform {
    use std::io::{self, ErrorKind::Unsupported};
    use std::os::fd::OwnedFd;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use rustix::fs::{Mode, OFlags, open};

    #[expect(dead_code, reason = "only Linux has mount namespaces")]
    pub(crate) struct Mounts {
        pub(crate) namespace: OwnedFd,
        pub(crate) root: OwnedFd,
    }

    impl Mounts {
        pub(crate) fn lacks(&self, _: &Path, _: super::Covering) -> bool {
            true
        }

        pub(crate) fn add(&self, _: &[(&Path, super::Covering)]) -> io::Result<()> {
            Err(Unsupported.into())
        }
    }

    pub(crate) enum Overlay {}

    impl Overlay {
        pub(crate) fn mount(_: Command, _: &Path, _: &[PathBuf], _: &Path) -> io::Result<Self> {
            Err(Unsupported.into())
        }

        pub(crate) fn bind(_: Command, _: &Path, _: &[(PathBuf, PathBuf)]) -> io::Result<Self> {
            Err(Unsupported.into())
        }

        pub(crate) fn hold(&self, _: &mut Command) {}

        pub(crate) fn open_top(&self) -> io::Result<OwnedFd> {
            Err(Unsupported.into())
        }
    }

    pub(crate) fn thaw_before_renames() -> io::Result<()> {
        Err(Unsupported.into())
    }

    /// Opens a path that has no link in it, whatever an agent has swapped meanwhile.
    pub(crate) fn open_exactly(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        // This flag covers the last name too, and is refused together with `O_NOFOLLOW`.
        let no_links = OFlags::from_bits_retain(nix::libc::O_NOFOLLOW_ANY.cast_unsigned());
        Ok(open(path, (flags - OFlags::NOFOLLOW) | no_links | OFlags::CLOEXEC, Mode::empty())?)
    }

    pub(crate) fn is_known_to_pass_no_link(_: &Path) -> bool {
        false
    }

    pub(crate) fn seal() -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub(crate) fn shut_out_others() -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub(crate) fn leave_user_namespace() -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub(crate) fn map_every_id(_: u32) -> io::Result<()> {
        Err(Unsupported.into())
    }
}
