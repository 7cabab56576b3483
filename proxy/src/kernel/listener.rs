//! The supervisor's end of a seccomp filter.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use libc::{seccomp_notif, seccomp_notif_resp};
use rustix::io::Errno;

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the caller and we take turns on one core, and neither
/// waits for another core to wake.
const SYNC_WAKE_UP: u64 = 1;
/// The flag of an answer that lets the call go on.
pub(crate) const GO_ON: u32 = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;

pub(crate) struct Listener(OwnedFd);

#[expect(unsafe_code, reason = "no library wraps seccomp's listener")]
impl Listener {
    pub(crate) fn new(listener: OwnedFd) -> Self {
        // SAFETY: this request takes a number. Where it fails, calls are only slower.
        unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
        };
        Self(listener)
    }

    pub(crate) fn next_call(&self) -> seccomp_notif {
        loop {
            // SAFETY: it is made of integers, and the kernel wants it zeroed.
            let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request fills in a `seccomp_notif`.
            if unsafe { libc::ioctl(self.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }
                >= 0
            {
                return call;
            }
            // The caller was interrupted, or the last process has ended and we are about to exit.
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    pub(crate) fn answer(&self, call: &seccomp_notif, error: Option<Errno>, flags: u32) {
        let error = error.map_or(0, |error| -error.raw_os_error());
        let answer = seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: this request reads a `seccomp_notif_resp`. It fails only if the caller has gone.
        unsafe { libc::ioctl(self.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

impl AsRawFd for Listener {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
