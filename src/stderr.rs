//! Writes standard error, and drops lines that its reader has no room for.
//!
//! Each program has one event loop, so a write that blocked would also stop revokes, expiries and
//! SIGTERM.

use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// How long the reader may keep us waiting in each [`WINDOW`], in all.
const READER_WAIT: Duration = Duration::from_secs(1);
const WINDOW: Duration = Duration::from_secs(60);
/// The most bytes that a pipe with any room takes without blocking.
const PIECE: usize = nix::libc::PIPE_BUF;

static LAG: Mutex<Lag> = Mutex::new(Lag { since: None, waited: Duration::ZERO, dropped: 0 });

pub(crate) struct Stderr;

#[derive(Default)]
struct Lag {
    since: Option<Instant>,
    waited: Duration,
    /// Lines lost since the last one that was written.
    dropped: usize,
}

impl io::Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut lag = ringclaw_proxy::lock(&LAG);
        if !has_room_within(Duration::ZERO)? && !lag.wait()? {
            lag.dropped += 1;
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // Bypass the standard lock, which the thread that copies an agent's standard error may hold
        // for ever.
        let write = |bytes: &[u8]| nix::unistd::write(io::stderr(), bytes);
        if let dropped @ 1.. = std::mem::take(&mut lag.dropped) {
            // The notice is JSON, so that it suits every format of the log.
            let message = format!("{dropped} log lines were dropped, since the reader fell behind");
            write(format!("{{\"level\":\"WARN\",\"message\":\"{message}\"}}\n").as_bytes())?;
            // The notice may have used up the room, so the caller tries again.
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(write(bytes.get(..PIECE).unwrap_or(bytes))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Lag {
    /// Says whether the reader made room.
    fn wait(&mut self) -> io::Result<bool> {
        let start = Instant::now();
        let has_room = has_room_within(self.wait_left(start));
        self.waited += start.elapsed();
        has_room
    }

    fn wait_left(&mut self, now: Instant) -> Duration {
        if self.since.is_none_or(|since| now >= since + WINDOW) {
            (self.since, self.waited) = (Some(now), Duration::ZERO);
        }
        READER_WAIT.saturating_sub(self.waited)
    }
}

fn has_room_within(time: Duration) -> io::Result<bool> {
    let time = PollTimeout::try_from(time).map_err(io::Error::other)?;
    Ok(poll(&mut [PollFd::new(io::stderr().as_fd(), PollFlags::POLLOUT)], time)? > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reader_cannot_renew_our_wait_left() {
        let (start, mut lag) = (Instant::now(), Lag::default());
        for (second, left) in [(0, 1000), (1, 400), (59, 0), (60, 1000)] {
            assert_eq!(lag.wait_left(start + Duration::from_secs(second)).as_millis(), left);
            lag.waited += Duration::from_millis(600);
        }
    }
}
