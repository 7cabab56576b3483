//! Frames that wait to be written to one peer.

use std::fmt;

use serde_json::Value;

use super::{Id, Refusal};

/// The most memory that an empty outbox keeps.
const SPARE: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    composed: usize,
}

impl Outbox {
    pub(crate) fn forward(&mut self, line: &str) {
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

    fn compose(&mut self, members: fmt::Arguments<'_>) {
        let line = format!(r#"{{"jsonrpc":"2.0",{members}}}"#);
        self.composed += line.len();
        self.forward(&line);
    }

    pub(crate) fn unwritten(&self) -> &[u8] {
        self.bytes.get(self.written..).unwrap_or_default()
    }

    /// At most this many unwritten bytes are our own frames, which slowing a peer does not limit.
    pub(crate) fn composed(&self) -> usize {
        self.composed
    }

    /// Notes that `count` more bytes were written.
    pub(crate) fn advance(&mut self, count: usize) {
        self.written = (self.written + count).min(self.bytes.len());
        let left = self.unwritten().len();
        self.composed = self.composed.min(left);
        // Moving no more than was written keeps the cost linear.
        if self.written >= left {
            self.bytes.drain(..self.written);
            self.written = 0;
        }
        if left == 0 {
            self.bytes.shrink_to(SPARE);
        }
    }
}
