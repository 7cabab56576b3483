//! Our standard input and output, without a thread for each.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;

pub(super) type Input = Box<dyn AsyncRead + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Unpin>;

/// Puts back the flags of both, which whoever started us shares.
pub(super) struct Restore([OFlag; 2]);

/// Pipes, sockets and terminals are polled. A file cannot be, and gets tokio's own threads.
pub(super) fn open() -> io::Result<(Input, Output, Restore)> {
    let (stdin, stdout) = (io::stdin(), io::stdout());
    let flags = |fd: BorrowedFd<'_>| fcntl(fd, FcntlArg::F_GETFL).map(OFlag::from_bits_retain);
    let restore = Restore([flags(stdin.as_fd())?, flags(stdout.as_fd())?]);
    restore.set(OFlag::O_NONBLOCK);
    let input: Input = match unless_file(stdin.as_fd())?.map(pipe::Receiver::from_file_unchecked) {
        Some(Ok(polled)) => Box::new(polled),
        _ => Box::new(tokio::io::stdin()),
    };
    let output: Output = match unless_file(stdout.as_fd())?.map(pipe::Sender::from_file_unchecked) {
        Some(Ok(polled)) => Box::new(polled),
        _ => Box::new(tokio::io::stdout()),
    };
    Ok((input, output, restore))
}

/// macOS agrees to poll a file, and then never reports its end.
fn unless_file(stream: BorrowedFd<'_>) -> io::Result<Option<File>> {
    let stream = File::from(stream.try_clone_to_owned()?);
    Ok((!stream.metadata()?.is_file()).then_some(stream))
}

impl Restore {
    fn set(&self, added: OFlag) {
        let [input, output] = self.0;
        _ = fcntl(io::stdin(), FcntlArg::F_SETFL(input | added));
        _ = fcntl(io::stdout(), FcntlArg::F_SETFL(output | added));
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        self.set(OFlag::empty());
    }
}

/// Waits for the client to close our input, for times when we are not reading it.
pub(super) async fn hung_up(every: &mut tokio::time::Interval) {
    loop {
        every.tick().await;
        let stdin = io::stdin();
        // macOS reports a hang-up only if it is asked for something.
        let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLHUP)];
        _ = poll(&mut watched, PollTimeout::ZERO);
        // It also calls a terminal that it cannot poll invalid, which is no hang-up.
        let ended = PollFlags::POLLHUP | PollFlags::POLLERR;
        if watched.iter().filter_map(PollFd::revents).any(|seen| seen.intersects(ended)) {
            return;
        }
    }
}

/// How often [`hung_up`] looks.
pub(super) fn watch() -> tokio::time::Interval {
    let period = Duration::from_millis(250);
    let mut every = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
    every.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    every
}
