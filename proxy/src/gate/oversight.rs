//! What `ringclaw status` and `revoke` ask of a proxy that was started by hand: a report, or less access.

use std::time::Duration;

use serde_json::json;

use super::session::Session;
use super::{Gate, Peer};
use crate::audit::{Event, Kind, clip};
use crate::control::Level;
use crate::control::oversight::{Call, Narrowed, SessionReport};

/// How long an agent has to end a turn after `ringclaw revoke --stop`.
const STOP_WITHIN: Duration = Duration::from_secs(5);

impl Gate {
    /// A caller that has stopped listening is no error.
    pub(crate) fn oversee(&mut self, call: Call) {
        let (stop, reply) = match call {
            Call::Status(reply) => return drop(reply.send(self.report())),
            Call::Revoke { stop, reply } => (stop, reply),
        };
        self.out.events.push(Event { subject: self.subject(), kind: Kind::HostRevoked { stop } });
        let count = |pick: fn(&Session) -> bool| self.sessions.values().filter(|s| pick(s)).count();
        let was_granted = self.grant.is_some() || count(|s| s.granted_until.is_some()) > 0;
        let lowered = count(|session| session.level != Level::Off);
        let busy = self.ids(|session| stop && (session.turns > 0 || session.held.has_prompt()));
        busy.iter().for_each(|id| self.stop_turn(id));
        // A subagent may be working while its session is idle.
        self.ids(|_| stop).iter().for_each(|id| self.cancel_children(id));
        self.revoke_session_grants();
        let narrowed =
            Narrowed { was_granted, lowered, stopped: busy.len(), ..Narrowed::default() };
        self.narrow(narrowed, reply);
    }

    fn report(&self) -> Vec<SessionReport> {
        let live = self.sessions.values().filter(|session| session.dropped.is_none());
        let report = |session: &Session| {
            let end = session.granted_until.or(self.grant.filter(|_| session.takes_grants()));
            SessionReport {
                session_id: session.id.clone(),
                role: session.role(),
                mode: session.mode.current().map(clip),
                grant_expires_in: end.map(|end| end.saturating_sub(self.now).as_secs()),
                busy: session.turns > 0,
            }
        };
        live.map(report).collect()
    }

    /// Cancels as the client would, and ends what the turn may be waiting for.
    fn stop_turn(&mut self, id: &str) {
        let params = json!({"sessionId": id});
        let cancel = json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params});
        self.receive(Peer::Client, cancel.to_string().as_bytes());
        self.withdraw_questions(id);
        self.end_terminals(id, false);
        let deadline = self.arm(STOP_WITHIN);
        if let Some(session) = self.sessions.get_mut(id).filter(|session| session.turns > 0) {
            session.stop_by.get_or_insert(deadline);
        }
    }

    /// Ends an agent whose stopped turn goes on. Gives the next time to look.
    pub(super) fn expire_stops(&mut self) -> Option<Duration> {
        let next = self.sessions.values().filter_map(|session| session.stop_by).min()?;
        if next <= self.now {
            self.out.stop.get_or_insert("its turn went on after `ringclaw revoke --stop`".into());
        }
        (next > self.now).then_some(next)
    }
}
