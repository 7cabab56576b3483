//! The controller's socket. The pump serves it itself, so that a revoke waits for no other thread.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::streams::{Interest, Streams, is_ready_within, wait};
use crate::audit::Event;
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
        // A hang-up ends the grant, so it must be heard even while there is no room for a call.
        let wanted = if self.link.has_room() { PollFlags::IN } else { PollFlags::HUP };
        self.streams.readable(true).map(|(socket, _)| (socket, wanted))
    }

    pub(super) fn has_spoken(&self) -> bool {
        wait([self.readable()], Some(Duration::ZERO)) == [true]
    }

    pub(super) fn writable(&self) -> Interest<'_> {
        self.streams.writable(&self.link.outbox)
    }

    pub(super) fn hear(&mut self) {
        self.streams.inbox.fill_now();
        // A line that is too long closes the inbox.
        _ = self.streams.inbox.lines(|line| self.link.receive(line));
    }

    /// Sends an event, and says whether it could.
    pub(super) fn report(&mut self, event: &Event) -> bool {
        self.streams.inbox.open && self.link.report(event)
    }

    /// Sends what is ready, and says whether the controller is still there.
    pub(super) fn write(&mut self) -> bool {
        self.link.collect_answers();
        self.streams.write(&mut self.link.outbox);
        self.streams.inbox.open && self.streams.has_output() && !self.link.is_broken
    }

    pub(super) fn trim(&mut self) {
        self.streams.inbox.trim();
        self.link.outbox.trim();
    }

    pub(super) fn close(mut self) {
        // Closing with unread calls would reset the connection, so read them. Dropping a command refuses it.
        self.hear();
        while self.link.next_command().is_some() {}
        let start = Instant::now();
        let left = || LAST_READ_WITHIN.saturating_sub(start.elapsed());
        while self.write() && is_ready_within(self.writable(), left()) {}
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::Value;

    use super::*;
    use crate::{AgentPolicy, Permits, Role};

    const CALL: &[u8] = b"{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"status\"}\n";

    fn connected() -> (ControlSocket, UnixStream) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let link = Link::new(&Permits::of(
            &AgentPolicy::default(),
            &[],
            &crate::SessionContext::at_host(Role::Owner),
        ));
        (ControlSocket::new(ours, link).unwrap(), theirs)
    }

    #[test]
    fn a_hang_up_is_heard_while_there_is_no_room_for_a_call() {
        let (mut socket, mut controller) = connected();
        while socket.link.has_room() {
            controller.write_all(CALL).unwrap();
            socket.hear();
        }
        controller.write_all(CALL).unwrap();
        assert!(!socket.has_spoken() && socket.write());
        drop(controller);
        while socket.write() {
            assert!(is_ready_within(socket.readable(), Duration::from_secs(10)));
            socket.hear();
        }
    }

    #[test]
    fn a_call_that_is_unread_at_the_end_is_refused() {
        let (socket, mut controller) = connected();
        controller.write_all(CALL).unwrap();
        socket.close();
        let answer: Value = serde_json::from_reader(controller).unwrap();
        assert_eq!(answer["id"], 7);
        assert_eq!(answer["error"]["message"], "the proxy is ending");
    }
}
