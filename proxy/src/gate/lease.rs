//! What a controller asks of the gate: roles, and the grant.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::Gate;
use super::session::Session;
use crate::Role;
use crate::control::oversight::Narrowed;
use crate::control::{
    Assigned, Command, Granted, Lease, MAX_GRANT, Reply, Revoked, SessionStatus, Status,
};
use crate::policy::Ceiling;
use crate::wire::Refusal;

/// A command that is answered once each of its sessions has reached its mode, or is dropped.
pub(super) struct Waiter {
    sessions: Vec<String>,
    /// How many of those sessions have reached their mode.
    done: usize,
    answer: Answer,
}

enum Answer {
    Assigned(Reply<Assigned>),
    Granted(Reply<Granted>),
    Revoked(Reply<Revoked>),
    /// The answer goes to `ringclaw revoke`, with what that revoke ended at once.
    Narrowed(Narrowed, oneshot::Sender<Narrowed>),
}

impl Gate {
    /// A controller that has stopped listening is no error.
    pub(crate) fn command(&mut self, command: Command) {
        let (sessions, answer) = match command {
            Command::Status(reply) => return drop(reply.send(Ok(self.status()))),
            Command::Elevate { session, level, ttl, reply } => {
                return drop(reply.send(self.elevate(&session, level, ttl)));
            }
            Command::Decide { request, allow, reply } if self.destinations.awaits(request) => {
                self.decide_host(request, allow);
                return drop(reply.send(Ok(())));
            }
            Command::Decide { request, allow, reply } => {
                return drop(reply.send(self.decide(request, allow)));
            }
            Command::Assign { session, role, sender, conversation, reply } => {
                if let Err(refusal) = self.assign(&session, role, sender, conversation) {
                    return drop(reply.send(Err(refusal)));
                }
                (vec![session], Answer::Assigned(reply))
            }
            Command::Grant(ttl, reply) if ttl.is_zero() || ttl > MAX_GRANT => {
                return drop(
                    reply.send(Err(Refusal::params("ttlMs must be from 1 ms to 30 days"))),
                );
            }
            Command::Grant(ttl, reply) => {
                self.grant = Some(self.arm(ttl));
                let owners = self.ids(Session::takes_grants);
                owners.iter().for_each(|id| self.steer(id));
                (owners, Answer::Granted(reply))
            }
            Command::Revoke(reply) => (self.revoke(), Answer::Revoked(reply)),
            Command::Demote(reply) => (self.demote_all(), Answer::Revoked(reply)),
        };
        self.waiters.push(Waiter { sessions, done: 0, answer });
        self.answer_waiters();
    }

    /// Carries out `ringclaw revoke`, which ends as much as a controller's revoke.
    pub(super) fn narrow(&mut self, so_far: Narrowed, reply: oneshot::Sender<Narrowed>) {
        let (sessions, answer) = (self.revoke(), Answer::Narrowed(so_far, reply));
        self.waiters.push(Waiter { sessions, done: 0, answer });
        self.answer_waiters();
    }

    fn revoke(&mut self) -> Vec<String> {
        self.end_elevations();
        self.end_destinations();
        self.demote_all()
    }

    /// Ends the grant, and gives every session whose demotion is yet to be confirmed.
    fn demote_all(&mut self) -> Vec<String> {
        let mut lowered = self.ids(|session| session.mode.is_being_demoted());
        lowered.extend(self.end_grant());
        lowered.sort();
        lowered.dedup();
        lowered
    }

    /// Ends the grant, if there is one, and gives the sessions that are to be demoted.
    pub(super) fn end_grant(&mut self) -> Vec<String> {
        if self.grant.take().is_none() || self.rules.permits.has_static_full_access() {
            return Vec::new();
        }
        let owners = self.ids(|session| session.takes_grants() && session.mode.was_steered());
        owners.iter().for_each(|id| self.lower(id));
        owners
    }

    fn lower(&mut self, id: &str) {
        self.demote(id);
        self.end_terminals(id, false);
        self.steer(id);
    }

    fn assign(
        &mut self,
        id: &str,
        role: Role,
        sender: Option<String>,
        conversation: Option<String>,
    ) -> Result<(), Refusal> {
        let Some(session) = self.sessions.get_mut(id).filter(|session| session.dropped.is_none())
        else {
            return Err(self.unusable(id));
        };
        let (own, before) = (&self.rules.permits, session.role());
        if role > before.unwrap_or(own.role()) {
            return Err(Refusal::role(
                "a role can go down, never up: an owner needs a new session, in a proxy with --role owner",
            ));
        }
        let permits = if role == own.role() { Some(own) } else { own.for_a_guest.as_ref() };
        let permits = permits.map(Arc::clone).ok_or_else(|| Refusal::policy(
            "a running agent cannot be sandboxed: start the proxy with --role guest, or set allow_unsandboxed_guests",
        ))?;
        if let Some(refusal) =
            self.no_guests.clone().filter(|_| permits.modes.ceiling == Ceiling::Restricted)
        {
            self.drop_session(id, &refusal);
            return Err(refusal);
        }
        session.permits = Some(permits);
        session.sender = sender.or(session.sender.take());
        session.conversation = conversation.or(session.conversation.take());
        let was_steered = session.mode.was_steered();
        if role == Role::Guest {
            self.end_destinations();
        }
        match before {
            Some(before) if before > role && was_steered => {
                self.end_elevation(id);
                self.lower(id);
            }
            _ => self.steer(id),
        }
        Ok(())
    }

    fn status(&self) -> Status {
        let remaining = |end: Duration| end.saturating_sub(self.now).as_millis();
        let live = self.sessions.values().filter(|session| session.dropped.is_none());
        Status {
            version: 1,
            grant: self
                .grant
                .map(|end| Lease { remaining_ms: remaining(end).try_into().unwrap_or(u64::MAX) }),
            sessions: live
                .map(|s| SessionStatus {
                    session_id: s.id.clone(),
                    role: s.role(),
                    mode: s.mode.current().map(String::from),
                    elevated: s.level,
                })
                .collect(),
        }
    }

    pub(super) fn ids(&self, pick: impl Fn(&Session) -> bool) -> Vec<String> {
        self.sessions.values().filter(|session| pick(session)).map(|s| s.id.clone()).collect()
    }

    pub(super) fn answer_waiters(&mut self) {
        for mut waiter in std::mem::take(&mut self.waiters) {
            let is_done = |id: &&String| match (self.sessions.get(*id), &waiter.answer) {
                (None, _) => true,
                (Some(session), Answer::Revoked(_) | Answer::Narrowed(..)) => {
                    !session.mode.is_being_demoted()
                }
                (Some(session), Answer::Granted(_)) if session.mode.is_loading() => true,
                (Some(session), _) => !session.mode.is_changing(),
            };
            waiter.done += waiter.sessions.iter().skip(waiter.done).take_while(is_done).count();
            if waiter.done == waiter.sessions.len() {
                // A session that was done may have changed its mode again while we waited for the others.
                waiter.done = waiter.sessions.iter().take_while(is_done).count();
            }
            if waiter.done < waiter.sessions.len() {
                self.waiters.push(waiter);
            } else {
                self.answer(waiter);
            }
        }
    }

    fn answer(&self, Waiter { sessions, answer, .. }: Waiter) {
        let live = |id: &str| self.sessions.get(id).filter(|session| session.dropped.is_none());
        match answer {
            Answer::Assigned(reply) => {
                let id = sessions.first().map_or("", String::as_str);
                let mode = live(id)
                    .map(|session| Assigned { mode: session.mode.current().map(String::from) });
                drop(reply.send(mode.ok_or_else(|| self.unusable(id))));
            }
            Answer::Granted(reply) => {
                let is_raised =
                    |id: &String| live(id).is_some_and(|session| session.mode.has_full_access());
                let sessions = sessions.into_iter().filter(|id| live(id).is_some());
                let (raised, unchanged) = sessions.partition(is_raised);
                drop(reply.send(Ok(Granted { raised, unchanged })));
            }
            Answer::Revoked(reply) => {
                let (demoted, dropped) = sessions.into_iter().partition(|id| live(id).is_some());
                drop(reply.send(Ok(Revoked { demoted, dropped })));
            }
            Answer::Narrowed(so_far, reply) => {
                let demoted = sessions.iter().filter(|id| live(id).is_some()).count();
                drop(reply.send(Narrowed { demoted, dropped: sessions.len() - demoted, ..so_far }));
            }
        }
    }
}
