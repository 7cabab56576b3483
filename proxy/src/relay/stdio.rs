//! Our standard input and output, which are the client's streams.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::streams::Streams;

/// How often to ask [`has_hung_up`]. To wait for a hang-up in `poll` is not portable: macOS watches
/// for it with the one event that unread input sets off too.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Restores the flags of both streams when dropped, since whoever started us shares them.
pub(super) struct Restore([OFlag; 2]);

pub(super) fn open() -> io::Result<(Streams, Restore)> {
    let (stdin, stdout) = (io::stdin(), io::stdout());
    let (input, output) = (stdin.as_fd(), stdout.as_fd());
    let flags = |fd: BorrowedFd<'_>| fcntl(fd, FcntlArg::F_GETFL).map(OFlag::from_bits_retain);
    let restore = Restore([flags(input)?, flags(output)?]);
    Ok((Streams::new(input.try_clone_to_owned()?, output.try_clone_to_owned()?), restore))
}

impl Drop for Restore {
    fn drop(&mut self) {
        let [input, output] = self.0;
        _ = fcntl(io::stdin(), FcntlArg::F_SETFL(input));
        _ = fcntl(io::stdout(), FcntlArg::F_SETFL(output));
    }
}

/// Whether the client has closed our input, even if some of it is unread.
pub(super) fn has_hung_up() -> bool {
    let stdin = io::stdin();
    // macOS reports a hang-up only if it is asked for something.
    let mut watched = [PollFd::new(&stdin, PollFlags::HUP)];
    _ = poll(&mut watched, Some(&Timespec::default()));
    // macOS also reports a terminal that it cannot poll as invalid, which is no hang-up.
    watched.iter().any(|seen| seen.revents().intersects(PollFlags::HUP | PollFlags::ERR))
}

/// Waits for the client to close our input, before we read it.
pub(super) async fn hung_up() {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        if has_hung_up() {
            return;
        }
    }
}
