//! Decides what access there is beyond the config: challenges, the grant, elevations and
//! destinations.
//!
//! [`Authority`] is a state machine with no I/O and no clock. It takes an [`Event`] and the time,
//! and returns the [`Effect`]s that its caller must carry out, in order. It lives in memory only,
//! so a bot that starts has granted nothing.

mod challenge_kind;
mod challenges;
mod cooldowns;
pub(crate) mod elevations;
pub(crate) mod grant;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use ringclaw_proxy::SessionId;
use ringclaw_proxy::control::Level;

pub(crate) use self::challenge_kind::{ChallengeKind, Knock, NoRoom};
use self::challenges::Challenges;
pub use self::challenges::{Challenge, Outcome, Verdict};
pub(crate) use self::challenges::{NotPending, TTL as CHALLENGE_TTL};
use self::cooldowns::Cooldowns;
use self::elevations::{Elevation, Elevations, Exec};
use self::grant::Grant;
use crate::identity::{SeatId, Sender, Session};

#[derive(Default)]
pub(crate) struct Authority {
    challenges: Challenges<ChallengeKind>,
    grant: Grant<Sender>,
    elevations: Elevations,
    cooldowns: Cooldowns,
    /// The destinations approved for each session. They outlast its proxy, which the pool may
    /// replace.
    destinations: HashSet<(Session, String)>,
    /// The destinations saved in each agent's list since the config was read.
    saved_destinations: HashSet<(String, String)>,
}

pub(crate) enum Event<'a> {
    /// Someone wants the host's approval.
    Asked {
        challenge: Challenge,
        kind: Box<ChallengeKind>,
    },
    /// The host or a code has answered. No other event starts a grant or a full elevation.
    Resolved {
        id: &'a str,
        verdict: Verdict,
    },
    /// The operator could not be shown this challenge, so nobody may approve it.
    Unshown {
        id: &'a str,
    },
    /// `/elevated on`, after which each host command is a challenge.
    ElevatedOn(&'a Session),
    ElevatedOff(&'a Session),
    ExecChanged(&'a Session, Exec),
    /// The config now lists an approved destination for these agents.
    DestinationSaved {
        destination: &'a str,
        agents: Vec<String>,
    },
    /// `/new`.
    Restarted(&'a Session),
    /// `/stop`.
    Stopped(&'a Session),
    /// What the session was allowed ends, in every chat but the one that it goes on in.
    Left {
        id: SessionId,
        goes_on_with: Option<&'a Sender>,
    },
    /// Ends the grant, every elevation and every approved destination. It names the sender who
    /// revoked, or `None` for the host.
    Revoked {
        by: Option<&'a str>,
    },
    /// A new config is in force.
    Reloaded {
        demotes: &'a dyn Fn(&Sender) -> bool,
        bars_elevation: &'a dyn Fn(&Session) -> bool,
    },
    /// Ends whatever is past its deadline.
    TimePassed,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Issued(Challenge),
    /// The challenge was approved, was denied or has expired.
    Concluded(Challenge),
    /// The challenge was taken back before the host answered.
    Withdrawn(Challenge),
    GrantStarted {
        challenge_id: String,
        ttl: Duration,
        requester: Sender,
    },
    GrantEnded {
        requester: Sender,
        cause: Cause,
    },
    ElevationStarted {
        session: Session,
        level: Level,
    },
    ElevationEnded {
        session: Session,
        cause: Cause,
    },
    Lease(Lease),
}

/// A change to what the proxies hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lease {
    Grant {
        deadline: Duration,
    },
    /// Ends the grant, and leaves elevations and their commands alone.
    EndGrant,
    /// Ends the grant, every elevation and every command on the host.
    EndAll,
    Elevate(Box<Session>, Option<Elevation>),
}

/// What ended a grant or an elevation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Expiry,
    NewGrant,
    Revoke { by: Option<String> },
    ElevatedOff { by: String },
    Restart,
    Reload,
}

/// Why an event changed nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Declined {
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    #[error(transparent)]
    NotPending(#[from] NotPending),
    #[error("challenge already pending")]
    KnockPending,
    #[error("in cooldown after recent deny/expire")]
    Cooldown,
    #[error("the elevation has ended")]
    NotElevated,
}

impl Authority {
    /// Nothing that widens outlasts a restart, but what `/exec` has narrowed does.
    pub(crate) fn narrowed_by(execs: HashMap<SeatId, Exec>) -> Self {
        Self { elevations: Elevations::narrowed_by(execs), ..Self::default() }
    }

    pub(crate) fn handle(
        &mut self,
        event: Event<'_>,
        now: Duration,
    ) -> Result<Vec<Effect>, Declined> {
        let mut transition = Transition { authority: self, now, effects: Vec::new() };
        transition.take(event)?;
        Ok(transition.effects)
    }

    /// When the next challenge, grant or elevation expires.
    pub(crate) fn deadline(&self) -> Option<Duration> {
        let all = [self.challenges.deadline(), self.grant.deadline(), self.elevations.deadline()];
        all.into_iter().flatten().min()
    }

    pub(crate) fn pending(&self, now: Duration) -> Vec<Challenge> {
        self.challenges.pending(now)
    }

    pub(crate) fn challenge(&self, id: &str, now: Duration) -> Result<Challenge, NotPending> {
        self.challenges.find(id, now)
    }

    pub(crate) fn grant_left(&self, now: Duration) -> Option<Duration> {
        self.grant.remaining(now)
    }

    pub(crate) fn elevation(&self, of: &Session, now: Duration) -> Option<Elevation> {
        self.elevations.get(of, now)
    }

    pub(crate) fn elevations(&self, now: Duration) -> Vec<(Session, Elevation)> {
        self.elevations.all(now)
    }

    pub(crate) fn allows_destination(&self, of: &Session, destination: &str) -> bool {
        self.destinations.contains(&(of.clone(), destination.into()))
            || self.saved_destinations.contains(&(of.agent.to_string(), destination.into()))
    }

    /// Returns the agent and the destination, if this challenge waits and is for a new destination.
    pub(crate) fn asked_destination(&self, id: &str) -> Option<(String, String)> {
        match self.challenges.kind(id)? {
            ChallengeKind::Network(of, destination) => {
                Some((of.agent.to_string(), destination.clone()))
            }
            _ => None,
        }
    }

    pub(crate) fn kind(&self, id: &str) -> Option<&ChallengeKind> {
        self.challenges.kind(id)
    }

    pub(crate) fn exec(&self, of: &Session) -> Exec {
        self.elevations.exec(of)
    }
}

/// One event at one moment, and the effects that it has had so far.
struct Transition<'a> {
    authority: &'a mut Authority,
    now: Duration,
    effects: Vec<Effect>,
}

impl Transition<'_> {
    fn take(&mut self, event: Event<'_>) -> Result<(), Declined> {
        match event {
            Event::Asked { challenge, kind } => self.issue(challenge, *kind)?,
            Event::Resolved { id, verdict } => {
                let (challenge, kind) = self.authority.challenges.resolve(id, verdict, self.now)?;
                self.conclude(challenge, kind);
            }
            Event::Unshown { id } => {
                let ended = self.authority.challenges.resolve(id, Verdict::Deny, self.now)?;
                self.effects.push(Effect::Withdrawn(ended.0));
            }
            Event::ElevatedOn(ours) => {
                self.withdraw(
                    |kind| matches!(kind, ChallengeKind::Elevation(other) if other == ours),
                );
                self.raise(ours, Level::Ask);
            }
            Event::ElevatedOff(ours) => {
                let by = ours.sender.id.clone();
                self.lower(|other| other == ours, &Cause::ElevatedOff { by });
            }
            Event::ExecChanged(ours, change) => {
                self.authority.elevations.change_exec(ours, change);
                if self.authority.elevation(ours, self.now).is_none() {
                    self.withdraw(
                        |kind| matches!(kind, ChallengeKind::HostCommand(other) if other == ours),
                    );
                }
                self.lease_elevation(ours);
            }
            Event::DestinationSaved { destination, agents } => {
                self.authority
                    .saved_destinations
                    .extend(agents.into_iter().map(|it| (it, destination.into())));
            }
            Event::Restarted(ours) => {
                self.end_destinations(|other| other == ours);
                self.lower(|other| other == ours, &Cause::Restart);
                self.authority.elevations.reset_exec(ours);
            }
            Event::Left { id, goes_on_with } => {
                let is_elsewhere =
                    |other: &Session| other.id == id && Some(&other.sender) != goes_on_with;
                self.end_destinations(is_elsewhere);
                self.lower(is_elsewhere, &Cause::Restart);
                self.withdraw(|kind| matches!(kind, ChallengeKind::Push(of) | ChallengeKind::Merge(of) if of.id == id && goes_on_with.is_none()));
            }
            Event::Stopped(ours) => {
                self.withdraw(|kind| matches!(kind, ChallengeKind::HostCommand(of) | ChallengeKind::Network(of, _) if of.id == ours.id));
            }
            Event::Revoked { by } => {
                let cause = Cause::Revoke { by: by.map(Into::into) };
                self.lower(|_| true, &cause);
                self.end_destinations(|_| true);
                self.end_grant(cause);
                // Send this even with no grant, so that every proxy confirms that it holds nothing.
                self.effects.push(Effect::Lease(Lease::EndAll));
            }
            Event::Reloaded { demotes, bars_elevation } => {
                self.lower(|of| demotes(&of.sender) || bars_elevation(of), &Cause::Reload);
                self.withdraw(|kind| kind.sender().is_some_and(demotes));
                self.authority.destinations.clear();
                self.authority.saved_destinations.clear();
            }
            Event::TimePassed => self.expire(),
        }
        Ok(())
    }

    fn issue(&mut self, challenge: Challenge, kind: ChallengeKind) -> Result<(), Declined> {
        let (authority, now) = (&*self.authority, self.now);
        let mut deadline = now.saturating_add(kind.ttl());
        match &kind {
            ChallengeKind::Admission(_)
                if authority.challenges.kinds().any(|other| *other == kind) =>
            {
                return Err(Declined::KnockPending);
            }
            ChallengeKind::Admission(knock) if authority.cooldowns.holds(knock, now) => {
                return Err(Declined::Cooldown);
            }
            // The proxy may have sent this request just before the elevation ended.
            ChallengeKind::HostCommand(of) => {
                let elevation = authority.elevation(of, now).ok_or(Declined::NotElevated)?;
                deadline = deadline.min(elevation.deadline);
            }
            _ => {}
        }
        let replaced = |other: &ChallengeKind| kind.replaces_its_like() && *other == kind;
        kind.fits_beside(authority.challenges.kinds().filter(|other| !replaced(other)))?;
        self.withdraw(replaced);
        self.authority.challenges.issue(challenge.clone(), kind, deadline);
        self.effects.push(Effect::Issued(challenge));
        Ok(())
    }

    fn conclude(&mut self, challenge: Challenge, kind: ChallengeKind) {
        let (challenge_id, approved) =
            (challenge.id.clone(), challenge.status == Outcome::Approved);
        self.effects.push(Effect::Concluded(challenge));
        match kind {
            ChallengeKind::Grant { requester, ttl } if approved => {
                self.end_grant(Cause::NewGrant);
                let deadline = self.authority.grant.start(ttl, requester.clone(), self.now);
                self.effects.push(Effect::GrantStarted { challenge_id, ttl, requester });
                self.effects.push(Effect::Lease(Lease::Grant { deadline }));
            }
            ChallengeKind::Elevation(session) if approved => self.raise(&session, Level::Full),
            ChallengeKind::Network(of, destination) if approved => {
                _ = self.authority.destinations.insert((of, destination))
            }
            ChallengeKind::Admission(knock) if !approved => {
                self.authority.cooldowns.start(knock, self.now)
            }
            _ => {}
        }
    }

    fn withdraw(&mut self, unwanted: impl Fn(&ChallengeKind) -> bool) {
        let withdrawn = self.authority.challenges.withdraw(unwanted);
        self.effects.extend(withdrawn.into_iter().map(Effect::Withdrawn));
    }

    fn expire(&mut self) {
        for (challenge, kind) in self.authority.challenges.expire(self.now) {
            self.conclude(challenge, kind);
        }
        let due = self.authority.elevations.due(self.now);
        self.lower(|session| due.contains(session), &Cause::Expiry);
        if let Some(requester) = self.authority.grant.expire(self.now) {
            self.effects.push(Effect::GrantEnded { requester, cause: Cause::Expiry });
            // Each proxy ends its lease by its own clock. This confirms that it did.
            self.effects.push(Effect::Lease(Lease::EndGrant));
        }
    }

    fn end_destinations(&mut self, ends: impl Fn(&Session) -> bool) {
        self.withdraw(|kind| matches!(kind, ChallengeKind::Network(of, _) if ends(of)));
        self.authority.destinations.retain(|(of, _)| !ends(of));
    }

    fn end_grant(&mut self, cause: Cause) {
        let ended = self.authority.grant.revoke();
        self.effects.extend(ended.map(|requester| Effect::GrantEnded { requester, cause }));
    }

    fn raise(&mut self, session: &Session, level: Level) {
        self.authority.elevations.raise(session, level, self.now);
        self.effects.push(Effect::ElevationStarted { session: session.clone(), level });
        self.lease_elevation(session);
    }

    /// Ends these sessions' elevations, and each of their challenges that could lead to a command
    /// on the host.
    fn lower(&mut self, ends: impl Fn(&Session) -> bool, cause: &Cause) {
        self.withdraw(|kind| match kind {
            // A request to renew an elevation outlives the old one's expiry.
            ChallengeKind::Elevation(of) => ends(of) && *cause != Cause::Expiry,
            ChallengeKind::HostCommand(of) => ends(of),
            _ => false,
        });
        for session in self.authority.elevations.end_if(ends) {
            self.lease_elevation(&session);
            self.effects.push(Effect::ElevationEnded { session, cause: cause.clone() });
        }
    }

    fn lease_elevation(&mut self, session: &Session) {
        let elevation = self.authority.elevation(session, self.now);
        self.effects.push(Effect::Lease(Lease::Elevate(session.clone().into(), elevation)));
    }
}

/// Prints the cause as the audit log's `by` field spells it.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Expiry => "expiry",
            Self::NewGrant => "a new grant",
            Self::Revoke { by: None } => "the host",
            Self::Revoke { by: Some(by) } | Self::ElevatedOff { by } => by,
            Self::Restart => "/new",
            Self::Reload => "a reload",
        })
    }
}
