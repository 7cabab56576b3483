//! The controller's socket. The pump serves it itself, so that a revoke waits for no other thread.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::streams::{Interest, Streams, is_ready_within};
use crate::control::{Link, MAX_MESSAGE};

/// How long the controller has to read the last answers and events.
const LAST_READ_WITHIN: Duration = Duration::from_millis(500);

pub(super) struct ControlSocket {
    pub(super) link: Link,
    streams: Streams,
}

impl ControlSocket {
    pub(super) fn new(socket: UnixStream, link: Link) -> io::Result<Self> {
        let mut streams = Streams::of_socket(socket)?;
        streams.inbox.longest = MAX_MESSAGE;
        Ok(Self { link, streams })
    }

    pub(super) fn readable(&self) -> Interest<'_> {
        self.streams.readable(self.link.has_room())
    }

    pub(super) fn writable(&self) -> Interest<'_> {
        self.streams.writable(&self.link.outbox)
    }

    pub(super) fn hear(&mut self) {
        self.streams.inbox.fill_now();
        // A line that is too long closes the inbox.
        _ = self.streams.inbox.lines(|line| self.link.receive(line));
    }

    /// Sends what is ready, and says whether the controller is still there.
    pub(super) fn write(&mut self) -> bool {
        self.link.collect_answers();
        self.streams.write(&mut self.link.outbox);
        self.streams.inbox.open && self.streams.has_output() && !self.link.is_broken
    }

    pub(super) fn close(mut self) {
        let start = Instant::now();
        let left = || LAST_READ_WITHIN.saturating_sub(start.elapsed());
        while self.write() && is_ready_within(self.writable(), left()) {}
    }
}
