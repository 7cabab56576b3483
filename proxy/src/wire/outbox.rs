//! Frames that wait to be written to one peer.

use std::fmt;

use serde_json::Value;

use super::{Id, Refusal, SPARE, Tape};

#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    composed: usize,
    pub(crate) tape: Tape,
}

impl Outbox {
    pub(crate) fn on(tape: Tape) -> Self {
        Self { tape, ..Self::default() }
    }

    pub(crate) fn forward(&mut self, line: &str) {
        self.tape.wrote(line.as_bytes());
        // The buffer is compacted only when that moves fewer bytes than were written, which keeps the
        // cost linear.
        if self.written > self.unwritten().len() {
            self.bytes.drain(..std::mem::take(&mut self.written));
        }
        self.bytes.reserve(line.len() + 1);
        self.bytes.extend_from_slice(line.as_bytes());
        self.bytes.push(b'\n');
    }

    pub(crate) fn request(&mut self, id: &Id, method: &'static str, params: &Value) {
        self.compose(format_args!(r#""id":{id},"method":"{method}","params":{params}"#));
    }

    pub(crate) fn notify(&mut self, method: &'static str, params: &Value) {
        self.compose(format_args!(r#""method":"{method}","params":{params}"#));
    }

    pub(crate) fn answer(&mut self, id: &Id, result: &Value) {
        self.compose(format_args!(r#""id":{id},"result":{result}"#));
    }

    pub(crate) fn refuse(&mut self, id: &Id, refusal: &Refusal) {
        self.compose(format_args!(r#""id":{id},"error":{}"#, serde_json::json!(refusal)));
    }

    /// Forwards a reply that we have edited, or says why we could not.
    pub(crate) fn pass(&mut self, id: &Id, reply: Result<impl AsRef<str>, Refusal>) {
        match reply {
            Ok(line) => self.forward(line.as_ref()),
            Err(refusal) => self.refuse(id, &refusal),
        }
    }

    fn compose(&mut self, members: fmt::Arguments<'_>) {
        let line = format!(r#"{{"jsonrpc":"2.0",{members}}}"#);
        self.composed += line.len();
        self.forward(&line);
    }

    pub(crate) fn unwritten(&self) -> &[u8] {
        self.bytes.get(self.written..).unwrap_or_default()
    }

    /// Returns an upper bound on the unwritten bytes that are our own frames. Slowing a peer does not
    /// limit those.
    pub(crate) fn composed(&self) -> usize {
        self.composed
    }

    /// Notes that `count` more bytes were written.
    pub(crate) fn advance(&mut self, count: usize) {
        self.written = (self.written + count).min(self.bytes.len());
        self.composed = self.composed.min(self.unwritten().len());
        if self.written == self.bytes.len() {
            self.bytes.clear();
            self.written = 0;
        }
    }

    /// Gives back the memory that large frames took.
    pub(crate) fn trim(&mut self) {
        if self.bytes.capacity() > SPARE && self.bytes.is_empty() {
            self.bytes.shrink_to(SPARE);
        }
    }
}
