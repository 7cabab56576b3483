//! A grant for one session, which starts when the client chooses the full-access mode.
//!
//! It chooses by setting the mode, or by its answer to a question about leaving plan mode. No frame
//! of the agent's starts one.

use std::time::Duration;

use jiff::SignedDuration;

use super::Gate;
use crate::audit::{GrantEnd, Kind};
use crate::control::MAX_GRANT;
use crate::policy::Ceiling;
use crate::wire::Refusal;

/// What comes of a client's choice of the full-access mode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ClientGrants {
    /// It is refused: the client is a chat, which must not widen access.
    #[default]
    Impossible,
    /// It is refused, naming `--allow-grant`.
    NotAllowed,
    /// It starts a grant of this length, up to 30 days.
    Allowed(Duration),
    /// It is refused after `ringclaw revoke`, because an editor may reapply its saved mode.
    Revoked,
}

impl Gate {
    /// Judges the client's choice of a mode, which may start or end the session's grant.
    pub(super) fn permit_choice(&mut self, id: &str, mode: &str) -> Result<(), Refusal> {
        let session = self.sessions.get(id).ok_or_else(|| self.unusable(id))?;
        let modes = session.mode.modes();
        let is_full_access = modes.mode_for(Ceiling::FullAccess) == Some(mode);
        if session.granted_until.is_some() && !is_full_access {
            modes.permit(mode, Ceiling::Default, &self.rules.permits)?;
            // The grant ends before the agent answers, since the agent may refuse to leave the mode.
            self.end_session_grant(id, GrantEnd::ModeLeft);
            return Ok(());
        }
        // Choosing the mode again under a grant is permitted here, and so prolongs nothing.
        let Err(refusal) = self.permit_mode(id, mode) else { return Ok(()) };
        let is_unnamed = modes.mode_for(Ceiling::FullAccess).is_none() && modes.is_unguarded(mode);
        if is_unnamed && matches!(self.client_grants, ClientGrants::Allowed(_)) {
            let key = self.rules.permits.key("full_access_mode_id");
            let why = format!(
                "a grant is for the agent's full-access mode: to make that {mode:?}, set {key}"
            );
            return Err(Refusal::policy(why));
        } else if !self.needs_only_a_grant(id, mode) {
            return Err(refusal);
        }
        match self.client_grants {
            ClientGrants::Impossible => Err(refusal),
            ClientGrants::NotAllowed => Err(Refusal::policy(format!(
                "{refusal}. To start a timed grant by choosing this mode, pass the proxy --allow-grant 30m"
            ))),
            ClientGrants::Revoked => Err(Refusal::policy(format!(
                "mode {mode:?} needs a grant, and this proxy starts none after `ringclaw revoke`: restart the agent"
            ))),
            ClientGrants::Allowed(_) => {
                self.start_session_grant(id, mode);
                Ok(())
            }
        }
    }

    fn needs_only_a_grant(&self, id: &str, mode: &str) -> bool {
        let session = self.sessions.get(id).filter(|session| session.takes_grants());
        self.permit_mode(id, mode).is_err()
            && session.is_some_and(|session| {
                session.mode.modes().mode_for(Ceiling::FullAccess) == Some(mode)
                    && !session.mode.is_being_demoted()
            })
    }

    /// The length of the grant that the client would start by choosing `mode` now.
    pub(super) fn grant_on_offer(&self, id: &str, mode: &str) -> Option<Duration> {
        let ClientGrants::Allowed(ttl) = self.client_grants else { return None };
        self.needs_only_a_grant(id, mode).then_some(ttl.min(MAX_GRANT))
    }

    /// Does nothing unless a grant is on offer, so it prolongs none.
    pub(super) fn start_session_grant(&mut self, id: &str, mode: &str) {
        let Some(ttl) = self.grant_on_offer(id, mode) else { return };
        let end = self.arm(ttl);
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.granted_until = Some(end);
        let started = Kind::SessionGrantStarted { mode_id: mode.into(), seconds: ttl.as_secs() };
        self.out.audit(session, started);
    }

    /// A session's grant lasts only while it is in the full-access mode. Says whether it has ended.
    pub(super) fn follow_session_grant(&mut self, id: &str) -> bool {
        let granted = self.sessions.get(id).filter(|session| session.granted_until.is_some());
        let Some(session) = granted.filter(|session| !session.mode.is_changing()) else {
            return false;
        };
        if session.mode.has_full_access() {
            self.settle(id, Ceiling::FullAccess);
            false
        } else {
            self.end_session_grant(id, GrantEnd::ModeLeft);
            true
        }
    }

    /// Gives the next time at which one expires.
    pub(super) fn expire_session_grants(&mut self) -> Option<Duration> {
        let now = self.now;
        for id in self.ids(|session| session.granted_until.is_some_and(|end| end <= now)) {
            self.end_session_grant(&id, GrantEnd::Expiry);
            self.steer(&id);
        }
        self.sessions.values().filter_map(|session| session.granted_until).min()
    }

    /// Ends every session's grant, and lets no other start.
    pub(super) fn revoke_session_grants(&mut self) {
        if let ClientGrants::Allowed(_) = self.client_grants {
            self.client_grants = ClientGrants::Revoked;
        }
        for id in self.ids(|session| session.granted_until.is_some()) {
            self.end_session_grant(&id, GrantEnd::Revoke);
            self.steer(&id);
        }
    }

    /// Starts the session's demotion, which [`Self::steer`] carries out.
    fn end_session_grant(&mut self, id: &str, by: GrantEnd) {
        self.forget_session_grant(id, by);
        self.demote(id);
        self.end_terminals(id, false);
    }

    /// Ends the grant with no demotion, which a closed or dropped session does not need.
    pub(super) fn forget_session_grant(&mut self, id: &str, by: GrantEnd) {
        if self.sessions.get_mut(id).and_then(|session| session.granted_until.take()).is_some() {
            self.audit(id, Kind::SessionGrantEnded { by });
        }
    }
}

/// What the client shows for an answer that starts a grant. The agent's own words could hide that.
pub(super) fn grant_label(ttl: Duration) -> String {
    let length = SignedDuration::try_from(ttl).unwrap_or(SignedDuration::MAX);
    format!("Yes, with full access for {length:#} (starts a RingClaw grant)")
}
