//! The streams to and from one peer, which never block, and the wait for several of them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, write};
use rustix::net::{Shutdown, shutdown};

use crate::wire::{Inbox, Outbox};

/// What to wait for on a descriptor. `None` waits for nothing.
pub(super) type Interest<'a> = Option<(BorrowedFd<'a>, PollFlags)>;

pub(super) struct Streams {
    pub(super) inbox: Inbox<OwnedFd>,
    output: Option<OwnedFd>,
}

impl Streams {
    pub(super) fn new(input: OwnedFd, output: OwnedFd) -> Self {
        // Only a file that never blocks refuses this, such as `/dev/null` on macOS.
        [&input, &output].into_iter().for_each(|end| _ = ioctl_fionbio(end, true));
        Self { inbox: Inbox::new(input), output: Some(output) }
    }

    pub(super) fn of_socket(socket: UnixStream) -> io::Result<Self> {
        Ok(Self::new(socket.try_clone()?.into(), socket.into()))
    }

    pub(super) fn readable(&self, is_wanted: bool) -> Interest<'_> {
        (is_wanted && self.inbox.open).then(|| (self.inbox.as_fd(), PollFlags::IN))
    }

    pub(super) fn writable(&self, outbox: &Outbox) -> Interest<'_> {
        let output = self.output.as_ref().filter(|_| !outbox.unwritten().is_empty())?;
        Some((output.as_fd(), PollFlags::OUT))
    }

    /// Writes what the peer has room for. What is meant for a peer that has gone is dropped.
    pub(super) fn write(&mut self, outbox: &mut Outbox) {
        let all = outbox.unwritten();
        if all.is_empty() {
            return;
        }
        match self.output.as_ref().map(|output| write(output, all)) {
            Some(Ok(count)) => outbox.advance(count),
            Some(Err(Errno::AGAIN | Errno::INTR)) => {}
            Some(Err(_)) | None => {
                self.output = None;
                outbox.advance(all.len());
            }
        }
    }

    pub(super) fn has_output(&self) -> bool {
        self.output.is_some()
    }

    /// The peer's input ends, and it can still be read.
    pub(super) fn end_output(&mut self) {
        // To close a socket's descriptor is not enough, as we hold a second.
        _ = self.output.take().map(|output| shutdown(output, Shutdown::Write));
    }
}

/// Waits, and says which descriptors are ready. If none is, `limit` has passed or a signal has come.
#[inline(always)]
pub(super) fn wait<const N: usize>(
    interests: [Interest<'_>; N],
    limit: Option<Duration>,
) -> [bool; N] {
    // `poll` passes over a negative number. For any real one it reports a hang-up, even unasked.
    let mut all = interests.map(|interest| {
        let (fd, flags) = interest.unwrap_or((rustix::fs::CWD, PollFlags::empty()));
        PollFd::from_borrowed_fd(fd, flags)
    });
    _ = poll(&mut all, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref());
    all.map(|polled| !polled.revents().is_empty())
}

/// Waits for one descriptor, and goes on waiting after a signal.
pub(super) fn is_ready_within(interest: Interest<'_>, limit: Duration) -> bool {
    let end = Instant::now() + limit;
    let mut left = std::iter::from_fn(|| end.checked_duration_since(Instant::now()));
    interest.is_some() && left.any(|left| wait([interest], Some(left)) == [true])
}
