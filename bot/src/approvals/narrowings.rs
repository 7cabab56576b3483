//! When each command that ended an elevation was written.
//!
//! A message can arrive late, from another chat or after an outage. One that was written before such
//! a command must not bring back what the command took away.

use std::collections::HashMap;

use jiff::Timestamp;
use ringclaw_proxy::SessionId;

use crate::identity::Session;

#[derive(Default)]
pub(crate) struct Narrowings {
    revoke: Option<Timestamp>,
    /// The last `/elevated off` in each session.
    elevated_off: HashMap<SessionId, Timestamp>,
}

impl Narrowings {
    pub(crate) fn note_revoke(&mut self, written: Timestamp) {
        self.revoke = self.revoke.max(Some(written));
    }

    pub(crate) fn note_elevated_off(&mut self, of: &Session, written: Timestamp) {
        let last = self.elevated_off.entry(of.id).or_insert(written);
        *last = written.max(*last);
    }

    /// Whether such a command was written after a message to this session.
    pub(crate) fn overrule(&self, of: &Session, written: Timestamp) -> bool {
        let off = self.elevated_off.get(&of.id).copied();
        self.revoke.max(off).is_some_and(|narrowed| written < narrowed)
    }
}
