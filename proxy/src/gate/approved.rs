//! The commands and writes that a client has said yes to.

use std::collections::VecDeque;

/// Approvals that one session keeps until they are used.
const MAX_KEPT: usize = 64;
/// The longest command or path that can be approved, in bytes.
const MAX_LENGTH: usize = 256 << 10;

/// One thing that a yes can cover.
#[derive(Clone, PartialEq)]
pub(super) enum Deed {
    /// A shell line, in the session's own folder and environment.
    Run(String),
    Write(String),
}

/// What the client has approved in this turn, and the agent has yet to have done.
#[derive(Default)]
pub(super) struct Approved(VecDeque<Deed>);

impl Deed {
    pub(super) fn is_small(&self) -> bool {
        let (Self::Run(text) | Self::Write(text)) = self;
        text.len() <= MAX_LENGTH
    }
}

impl Approved {
    pub(super) fn add(&mut self, deed: Deed) {
        self.0.truncate(MAX_KEPT - 1);
        self.0.push_front(deed);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn take(&mut self, deed: &Deed) -> bool {
        self.0.iter().position(|kept| kept == deed).and_then(|at| self.0.remove(at)).is_some()
    }
}
