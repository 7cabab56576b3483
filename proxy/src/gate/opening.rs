//! Sessions whose client has yet to get the reply that opens them.
//!
//! They are kept apart from the other sessions, because every update must check for one and there
//! seldom is any.

use std::collections::BTreeMap;

use super::Gate;
use super::session::Held;
use crate::wire::{Id, Refusal};

#[derive(Default)]
pub(super) struct Openings(BTreeMap<String, Opening>);

struct Opening {
    request: Id,
    /// The agent's reply to the set-up, until we can put the true mode in it.
    reply: String,
    /// The agent's notifications that came after that reply.
    updates: Held,
}

impl Openings {
    pub(super) fn hold(&mut self, id: &str, request: Id, reply: &str) {
        let updates = self.0.remove(id).map(|earlier| earlier.updates).unwrap_or_default();
        self.0.insert(id.into(), Opening { request, reply: reply.into(), updates });
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }
}

impl Gate {
    /// Sends a notification about a session, but never ahead of the reply that opens it.
    #[inline(always)]
    pub(super) fn tell_client(&mut self, id: &str, line: &str) {
        match self.openings.0.is_empty() {
            true => self.out.client.forward(line),
            false => self.tell_client_in_order(id, line),
        }
    }

    #[cold]
    fn tell_client_in_order(&mut self, id: &str, line: &str) {
        match self.openings.0.get_mut(id).map(|opening| opening.updates.push(None, line)) {
            None => self.out.client.forward(line),
            Some(Ok(())) => {}
            Some(Err(refusal)) => self.drop_session(id, &refusal),
        }
    }

    /// Passes the set-up's reply, and then what came after it.
    pub(super) fn finish_opening(&mut self, id: &str) {
        let Some(mut opening) = self.openings.0.remove(id) else { return };
        let reply = self.true_reply(id, &opening.reply);
        self.out.client.pass(&opening.request, reply);
        while let Some(update) = opening.updates.pop() {
            self.out.client.forward(&update);
        }
    }

    /// Answers the client's requests that wait for this session's mode.
    pub(super) fn refuse_held(&mut self, id: &str, refusal: &Refusal) {
        let set_up = self.openings.0.remove(id).map(|opening| opening.request);
        let held = self.sessions.get_mut(id).map(|session| std::mem::take(&mut session.held));
        for request in set_up.into_iter().chain(held.into_iter().flat_map(Held::into_ids)) {
            self.out.client.refuse(&request, refusal);
        }
    }
}
