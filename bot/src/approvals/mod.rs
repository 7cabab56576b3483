//! Handles the requests that the host must approve. It gives events to the [`Authority`] and
//! carries out the effects: it audits them, sends leases to the proxies, and tells people.
//!
//! Access changes before any post is made, and no caller waits for a chat service.

mod admission;
mod by_code;
mod challenge_request;
mod destinations;
mod escalations;
mod narrowings;
mod ration;
mod saved_destinations;

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, join_all};
use jiff::{Timestamp, Unit};
use ringclaw_proxy::config::edit::Unwritten;
use ringclaw_proxy::control::Level;
use ringclaw_proxy::{Role, clock};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

pub(crate) use self::by_code::Attempt;
use self::by_code::Taken;
pub(crate) use self::challenge_request::{ChallengeRequest, NotAsked, approver, operator_chat};
pub(crate) use self::destinations::Allowed;
use self::narrowings::Narrowings;
use self::ration::Rations;
use crate::api::{ElevationStatus, GrantStatus, Revoked};
use crate::audit::{Audit, Record};
use crate::authority::elevations::{self, Elevation, Exec};
use crate::authority::{
    Authority, Cause, Challenge, Declined, Effect, Event, NotPending, Outcome, Verdict,
};
use crate::channels::{Channels, Post, label};
use crate::fleet::{Confirmed, Leases};
use crate::identity::{SeatId, Sender, Session};
use crate::lock;
use crate::second_factor::SecondFactor;
use crate::words::duration;

pub(crate) struct Approvals {
    authority: Arc<Mutex<Authority>>,
    leases: Arc<Leases>,
    channels: Arc<Channels>,
    audit: Arc<Audit>,
    /// The callback of each pending challenge, by its id.
    sequels: Mutex<HashMap<String, Sequel>>,
    rations: Mutex<Rations>,
    narrowings: Mutex<Narrowings>,
    factor: SecondFactor,
    /// The latest codes that have approved something.
    taken: Mutex<Vec<Taken>>,
    /// Counts the revokes, each of which ends the approvals that are still waiting.
    revokes: AtomicU64,
    /// Is notified when there is a new deadline.
    alarm: Notify,
}

/// A callback for a challenge's verdict or expiry. If the challenge is withdrawn, it is dropped
/// uncalled.
type Sequel = Box<dyn FnOnce(&Challenge) + Send>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unresolved {
    #[error(transparent)]
    Declined(#[from] Declined),
    #[error("nothing was approved: audit.jsonl cannot be written ({0}); fix that, and try again")]
    Unrecorded(#[from] io::Error),
    #[error("nothing was approved: --always is only for a new host; leave it out")]
    NotADestination,
    #[error("the host is approved for this session, but was not saved: {0}")]
    Unsaved(Unwritten),
}

/// What is left to do for an event once the authority is unlocked.
#[derive(Default)]
struct PendingEffects {
    sequels: Vec<(Challenge, Sequel)>,
    confirmations: Vec<BoxFuture<'static, Vec<Confirmed>>>,
    notices: Vec<(Sender, String)>,
    /// The sender whose grant has just started.
    granted: Option<Sender>,
    grant_ended: bool,
    elevations_ended: usize,
}

impl Approvals {
    pub(crate) fn new(
        channels: Arc<Channels>,
        audit: Arc<Audit>,
        execs: HashMap<SeatId, Exec>,
        factor: SecondFactor,
    ) -> Self {
        let (sequels, rations, narrowings, taken, revokes, alarm) = Default::default();
        let authority = Arc::new(Mutex::new(Authority::narrowed_by(execs)));
        let leases = Arc::new(Leases::new(Arc::clone(&authority)));
        Self {
            authority,
            leases,
            channels,
            audit,
            sequels,
            rations,
            narrowings,
            factor,
            taken,
            revokes,
            alarm,
        }
    }

    pub(crate) fn leases(&self) -> Arc<Leases> {
        Arc::clone(&self.leases)
    }

    pub(crate) fn narrowings(&self) -> MutexGuard<'_, Narrowings> {
        lock(&self.narrowings)
    }

    pub(crate) fn challenges(&self) -> Vec<Challenge> {
        let pending = lock(&self.authority).pending(clock::now());
        pending.into_iter().map(|challenge| self.named(challenge)).collect()
    }

    pub(crate) fn challenge(&self, id: &str) -> Result<Challenge, NotPending> {
        let found = lock(&self.authority).challenge(id, clock::now());
        found.map(|challenge| self.named(challenge))
    }

    /// Adds the name on each reading, since it may arrive after the challenge was issued.
    fn named(&self, challenge: Challenge) -> Challenge {
        let channel = self.channels.named(&challenge.channel);
        let name = channel.and_then(|channel| channel.name_of(&challenge.requester_id));
        let requester_name = name.as_deref().map(label).filter(|name| !name.is_empty());
        Challenge { requester_name, ..challenge }
    }

    pub(crate) fn grant(&self) -> Option<GrantStatus> {
        let left = lock(&self.authority).grant_left(clock::now())?;
        Some(GrantStatus { expires_in: left.as_secs(), expires_at: after(left) })
    }

    pub(crate) fn elevation(&self, of: &Session) -> Option<Level> {
        lock(&self.authority).elevation(of, clock::now()).map(|elevation| elevation.level)
    }

    pub(crate) fn exec(&self, of: &Session) -> Exec {
        lock(&self.authority).exec(of)
    }

    pub(crate) fn elevations(&self) -> Vec<ElevationStatus> {
        let now = clock::now();
        let status = |(of, elevation): (Session, Elevation)| ElevationStatus {
            conversation: of.key.to_string(),
            sender_id: of.sender.id,
            level: elevation.level,
            expires_in: elevation.deadline.saturating_sub(now).as_secs(),
        };
        let mut all: Vec<_> =
            lock(&self.authority).elevations(now).into_iter().map(status).collect();
        all.sort_by(|a, b| a.conversation.cmp(&b.conversation));
        all
    }

    /// Applies an event that cannot be declined. The authority has changed when this returns, and
    /// the future waits until every proxy has confirmed that.
    pub(crate) fn apply(&self, event: Event<'_>) -> impl Future<Output = Revoked> + use<> {
        self.apply_at(event, clock::now())
    }

    pub(crate) fn apply_at(
        &self,
        event: Event<'_>,
        now: Duration,
    ) -> impl Future<Output = Revoked> + use<> {
        self.revokes.fetch_add(matches!(event, Event::Revoked { .. }).into(), Ordering::Relaxed);
        let mut authority = lock(&self.authority);
        let effects = authority.handle(event, now).unwrap_or_default();
        self.carry_out(authority, effects)
    }

    /// Gives the host's verdict, and returns once it has taken effect.
    pub(crate) async fn resolve(
        &self,
        id: &str,
        verdict: Verdict,
    ) -> Result<Challenge, Unresolved> {
        self.resolve_as(id, verdict, ("host", "host")).await
    }

    async fn resolve_as(
        &self,
        id: &str,
        verdict: Verdict,
        (by, how): (&str, &str),
    ) -> Result<Challenge, Unresolved> {
        let (challenge, confirmed) = {
            let (mut authority, now) = (lock(&self.authority), clock::now());
            let pending = authority.challenge(id, now).map_err(Declined::from)?;
            let status = Outcome::of(verdict);
            // An approval counts only once it is in the audit log. A denial counts even if that
            // write fails.
            if (pending.status, status) == (Outcome::Pending, Outcome::Approved) {
                self.audit.try_record(Record::ChallengeApproved { challenge_id: id, by, how })?;
            }
            let effects = authority.handle(Event::Resolved { id, verdict }, now)?;
            (Challenge { expires_in: 0, status, ..pending }, self.carry_out(authority, effects))
        };
        confirmed.await;
        Ok(self.named(challenge))
    }

    /// Ends challenges, the grant and elevations when their time is up. Never returns.
    pub(crate) async fn keep_time(&self) {
        loop {
            let deadline = lock(&self.authority).deadline();
            tokio::select! {
                () = clock::approach(deadline) => drop(self.apply(Event::TimePassed)),
                () = self.alarm.notified() => {}
            }
        }
    }

    /// Posts in a sender's chat, without waiting for it.
    pub(crate) fn tell(&self, sender: &Sender, post: Post) {
        if let Some(post) = self.ration(sender, post) {
            self.channels.tell(sender.channel, &sender.chat, post);
        }
    }

    /// Applies a guest's limit on notices and answers to commands. An owner's post always passes.
    pub(crate) fn ration(&self, to: &Sender, post: Post) -> Option<Post> {
        let is_limited = || self.channels.named(to.channel).is_some_and(|it| it.has_rate_limit());
        if to.role != Role::Guest || !is_limited() {
            return Some(post);
        }
        lock(&self.rations).spend((to.channel, to.id.clone()), post, Instant::now())
    }

    fn carry_out(
        &self,
        authority: MutexGuard<'_, Authority>,
        effects: Vec<Effect>,
    ) -> impl Future<Output = Revoked> + use<> {
        let mut pending = PendingEffects::default();
        if !effects.is_empty() {
            self.alarm.notify_one();
        }
        for effect in effects {
            self.begin(effect, &mut pending);
        }
        drop(authority);
        pending.finish(Arc::clone(&self.channels))
    }

    fn begin(&self, effect: Effect, pending: &mut PendingEffects) {
        let audit = |record| self.audit.record(record);
        match effect {
            Effect::Issued(Challenge { id, intent, requester_id, .. }) => {
                let (challenge_id, intent, requester_id) = (&*id, &*intent, &*requester_id);
                audit(Record::ChallengeIssued { challenge_id, intent, requester_id });
            }
            Effect::Concluded(challenge) => {
                let challenge_id = &challenge.id;
                match challenge.status {
                    // An approval was already recorded, before it took effect.
                    Outcome::Approved | Outcome::Pending => {}
                    Outcome::Denied => audit(Record::ChallengeDenied { challenge_id }),
                    Outcome::Expired => audit(Record::ChallengeExpired { challenge_id }),
                }
                let sequel = lock(&self.sequels).remove(challenge_id);
                pending.sequels.extend(sequel.map(|sequel| (challenge, sequel)));
            }
            Effect::Withdrawn(Challenge { id, .. }) => {
                audit(Record::ChallengeDenied { challenge_id: &id });
                lock(&self.sequels).remove(&id);
            }
            Effect::GrantStarted { challenge_id, ttl, requester } => {
                let (expires_at, ttl) = (after(ttl), &duration::format(ttl));
                audit(Record::GrantStarted { challenge_id: &challenge_id, ttl, expires_at });
                pending.notice(&requester, format!("Full-access granted until {expires_at}."));
                pending.granted = Some(requester);
            }
            Effect::GrantEnded { requester, cause: Cause::Expiry } => {
                audit(Record::GrantExpired);
                pending.notice(&requester, "Full-access expired.");
            }
            Effect::GrantEnded { requester, cause } => {
                audit(Record::GrantRevoked { by: &cause.to_string() });
                pending.grant_ended = true;
                if cause == (Cause::Revoke { by: None }) {
                    pending.notice(&requester, "Full-access was revoked on the host.");
                }
            }
            Effect::ElevationStarted { session: Session { sender, key, .. }, level } => {
                let (conversation, sender_id) = (&*key.to_string(), &sender.id);
                audit(Record::ElevationStarted { conversation, sender_id, level });
                if level == Level::Full {
                    let ttl = duration::format(elevations::TTL);
                    pending.notice(&sender, format!("Full elevation approved, for {ttl}."));
                }
            }
            Effect::ElevationEnded { session: Session { sender, key, .. }, cause } => {
                let (conversation, sender_id) = (&*key.to_string(), &sender.id);
                audit(Record::ElevationEnded { conversation, sender_id, by: &cause.to_string() });
                pending.elevations_ended += 1;
                let how = match cause {
                    Cause::Expiry => "expired",
                    Cause::Revoke { .. } => "was revoked",
                    _ => return,
                };
                pending.notice(&sender, format!("Elevation {how}. Commands stay in the sandbox."));
            }
            Effect::Lease(lease) => pending.confirmations.push(self.leases.apply(&lease).boxed()),
        }
    }
}

impl PendingEffects {
    fn notice(&mut self, to: &Sender, text: impl Into<String>) {
        self.notices.push((to.clone(), text.into()));
    }

    /// Tells people once the proxies have confirmed, whether or not the future is awaited.
    fn finish(mut self, channels: Arc<Channels>) -> impl Future<Output = Revoked> {
        for (challenge, sequel) in std::mem::take(&mut self.sequels) {
            sequel(&challenge);
        }
        let Self { confirmations, notices, granted, grant_ended, elevations_ended, .. } = self;
        let (done, confirmed) = oneshot::channel();
        if !(confirmations.is_empty() && notices.is_empty()) {
            tokio::spawn(async move {
                let answers = join_all(confirmations).await.concat();
                let unraised = granted.filter(|_| answers.contains(&Confirmed::NoFullAccessMode));
                let _ = done.send(answers);
                let say =
                    |to: &Sender, text| channels.tell(to.channel, &to.chat, Post::plain(text));
                notices.into_iter().for_each(|(to, text)| say(&to, text));
                if let Some(requester) = unraised {
                    let text =
                        "The agent offers no full-access mode, so it stays in its default one.";
                    say(&requester, text.into());
                }
            });
        }
        async move {
            let answers: Vec<Confirmed> = confirmed.await.unwrap_or_default();
            let count = |kind| answers.iter().filter(|&&answer| answer == kind).count();
            Revoked {
                was_granted: grant_ended,
                demoted: count(Confirmed::Demoted),
                dropped: count(Confirmed::Dropped),
                lowered: elevations_ended,
                stopped: 0,
            }
        }
    }
}

/// The time of day after `duration`, to the second.
fn after(duration: Duration) -> Timestamp {
    let time = Timestamp::now().checked_add(duration);
    time.and_then(|time| time.round(Unit::Second)).unwrap_or(Timestamp::MAX)
}
