//! Widening and narrowing access: what follows from each challenge, and from the grant's end.

use std::sync::Arc;
use std::time::Duration;

use jiff::{Timestamp, Unit};
use ringclaw_proxy::{Policy, clock};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::acting::{Held, MAX_HELD, MAX_HELD_EACH};
use super::authorize::Admission;
use super::host_commands::{HostCommand, MAX_ASKED};
use super::{Actor, Bot, Caller};
use crate::agent::Demotion;
use crate::api::{GrantStatus, Revoked};
use crate::approvals::{self, Approvals, Challenge, Outcome, Refusal, Verdict};
use crate::audit::Record;
use crate::channels::{Post, Voice};
use crate::conversation::Key;
use crate::elevation::Elevations;
use crate::grant::Grant;
use crate::{duration, lock, secrets};

/// In memory only, so that a bot that starts is locked.
pub(super) struct Access {
    approvals: Approvals<Request>,
    grant: Grant<Arc<Voice>>,
    held_actions: Arc<Semaphore>,
    pub(super) elevations: Elevations<Actor>,
    pub(super) host_commands: Arc<Semaphore>,
}

/// What a challenge asks for, and the chat that hears the outcome.
pub(super) enum Request {
    FullAccess { ttl: Duration, chat: Voice },
    Admission(Admission),
    Action(Box<Held>),
    Elevation(Actor),
    HostCommand(HostCommand),
}

impl Access {
    pub(super) fn new() -> Self {
        Self {
            approvals: Approvals::new(),
            grant: Grant::locked(),
            held_actions: Semaphore::new(MAX_HELD).into(),
            elevations: Elevations::new(),
            host_commands: Semaphore::new(MAX_ASKED).into(),
        }
    }
}

impl Bot {
    pub(crate) fn challenges(&self) -> Vec<Challenge> {
        lock(&self.access).approvals.pending(clock::now())
    }

    /// A place among the guests' actions that wait, within this sender's share of them.
    pub(super) fn place_for_action(&self, key: &Key) -> Result<OwnedSemaphorePermit, String> {
        let access = lock(&self.access);
        let theirs =
            |request: &Request| matches!(request, Request::Action(held) if held.is_from(key));
        if access.approvals.asking(theirs).len() >= MAX_HELD_EACH {
            return Err(format!(
                "{MAX_HELD_EACH} of yours already wait for the host; try again later"
            ));
        }
        let full = |_| format!("{MAX_HELD} actions already wait for the host; try again later");
        Arc::clone(&access.held_actions).try_acquire_owned().map_err(full)
    }

    pub(crate) fn challenge(&self, id: &str) -> Result<Challenge, Refusal> {
        lock(&self.access).approvals.find(id, clock::now())
    }

    pub(crate) fn grant(&self) -> Option<GrantStatus> {
        let left = lock(&self.access).grant.remaining(clock::now())?;
        Some(GrantStatus { expires_in: left.as_secs(), expires_at: after(left) })
    }

    pub(super) fn describe_grant(&self, policy: &Policy) -> String {
        match self.grant() {
            _ if policy.full_access => {
                format!("always on, by {}", policy.key("full_access"))
            }
            Some(grant) => grant.to_string(),
            None => "off".into(),
        }
    }

    pub(super) async fn ask_for_grant(
        &self,
        ttl: Duration,
        caller: &Caller<'_>,
    ) -> Result<(), Post> {
        let shown = duration::format(ttl);
        let request =
            Request::FullAccess { ttl, chat: self.voice(caller.channel.outlet(&caller.key.chat)) };
        let intent = format!("grant ACP full-access for {shown}");
        let Challenge { id, requester_id, .. } = self.issue(intent, &caller.key.sender, request)?;
        let writes = match caller.recipe.agent.policy.allow_write {
            true => "",
            false => " File edits still need allow_write, but a shell command can write.",
        };
        let prompt = format!(
            "Pending approval (challenge `{id}`).\n\
             Action: Grant ACP full-access for {shown}\n\
             Requester: {requester_id}\n\
             Effect: every owner's session moves to the agent's full-access mode, where it runs \
             tools without asking, until the grant expires or `/full-access revoke` is used. \
             Guests gain nothing.{writes}\n\n\
             {} Grant TTL: {shown}.",
            how_to_resolve(&id),
        );
        caller.voice.say(Post::plain("Full-access grant requested. Confirm via terminal.")).await;
        // Nobody may approve what the operator was never shown.
        if !caller.voice.say(Post::plain(prompt)).await {
            self.withdraw(&id);
        }
        Ok(())
    }

    pub(super) fn issue(
        &self,
        intent: String,
        requester: &str,
        request: Request,
    ) -> Result<Challenge, Post> {
        let id = secrets::random::<6>().map_err(Post::failure)?;
        let details = match &request {
            Request::Action(held) => Some(held.details()),
            _ => None,
        };
        let (requester, now) = (requester.into(), clock::now());
        let issued =
            lock(&self.access).approvals.issue(id, intent, details, requester, request, now);
        let challenge = issued.map_err(Post::failure)?;
        let Challenge { id: challenge_id, intent, requester_id, .. } = &challenge;
        self.launcher.audit.record(Record::ChallengeIssued { challenge_id, intent, requester_id });
        self.alarm.notify_one();
        Ok(challenge)
    }

    /// Denies a challenge that nobody was shown, and says whether it still waited.
    pub(super) fn withdraw(&self, challenge_id: &str) -> bool {
        let denied =
            lock(&self.access).approvals.resolve(challenge_id, Verdict::Deny, clock::now());
        denied.map(|_| self.launcher.audit.record(Record::ChallengeDenied { challenge_id })).is_ok()
    }

    pub(super) fn withdraw_if(&self, unwanted: impl Fn(&Request) -> bool) {
        let ids = lock(&self.access).approvals.asking(unwanted);
        for id in ids {
            self.withdraw(&id);
        }
    }

    /// Returns once the verdict has taken effect.
    pub(crate) async fn resolve(&self, id: &str, verdict: Verdict) -> Result<Challenge, Refusal> {
        let (challenge, request) = {
            let (approvals, now) = (&mut lock(&self.access).approvals, clock::now());
            // Access never widens off the record. It narrows all the same.
            if verdict == Verdict::Approve && approvals.find(id, now)?.status == Outcome::Pending {
                let approved = Record::ChallengeApproved { challenge_id: id };
                let recorded = self.launcher.audit.try_record(approved);
                recorded.map_err(|error| Refusal::Unrecorded(error.to_string()))?;
            }
            approvals.resolve(id, verdict, now)?
        };
        self.conclude(&challenge, request).await;
        Ok(challenge)
    }

    async fn conclude(&self, challenge: &Challenge, request: Request) {
        let Challenge { id: challenge_id, status, .. } = challenge;
        let audit = &self.launcher.audit;
        match status {
            Outcome::Approved => {}
            Outcome::Denied => audit.record(Record::ChallengeDenied { challenge_id }),
            Outcome::Expired | Outcome::Pending => {
                audit.record(Record::ChallengeExpired { challenge_id })
            }
        }
        match request {
            // The host's verdict does not wait for a rate limit.
            Request::Action(held) => drop(tokio::spawn(held.conclude(*status))),
            Request::HostCommand(command) => command.conclude(*status).await,
            Request::Elevation(actor) => {
                self.conclude_elevation(challenge_id, *status, actor).await
            }
            Request::Admission(admission) => {
                self.conclude_admission(challenge_id, *status, admission)
            }
            Request::FullAccess { ttl, chat } if *status == Outcome::Approved => {
                self.start_grant(challenge_id, ttl, chat).await;
            }
            Request::FullAccess { chat, .. } => {
                let text = format!("Full-access not granted: challenge `{challenge_id}` {status}.");
                chat.say(Post::plain(text)).await;
            }
        }
    }

    async fn start_grant(&self, challenge_id: &str, ttl: Duration, chat: Voice) {
        let (audit, chat, expires_at) = (&self.launcher.audit, Arc::new(chat), after(ttl));
        let raising = {
            let grant = &mut lock(&self.access).grant;
            if grant.revoke().is_some() {
                audit.record(Record::GrantRevoked { by: "a new grant" });
            }
            let deadline = grant.start(ttl, Arc::clone(&chat), clock::now());
            let ttl = &duration::format(ttl);
            audit.record(Record::GrantStarted { challenge_id, ttl, expires_at });
            self.launcher.leases.grant(deadline)
        };
        self.alarm.notify_one();
        chat.say(Post::plain(format!("Full-access granted until {expires_at}."))).await;
        if raising.await.iter().any(|granted| !granted.unchanged.is_empty()) {
            let text = "The agent offers no full-access mode, so it stays in its default one.";
            chat.say(Post::plain(text)).await;
        }
    }

    /// Ends the grant and every elevation for a sender, or with `None` for the host. Returns once no
    /// session has either.
    pub(crate) async fn revoke(&self, sender: Option<&str>) -> Revoked {
        let lowering = self.end_elevations(sender.unwrap_or("the host"), |_| true);
        let (chat, demoting) = {
            let mut access = lock(&self.access);
            (access.grant.revoke(), self.launcher.leases.revoke())
        };
        if chat.is_some() {
            self.launcher.audit.record(Record::GrantRevoked { by: sender.unwrap_or("the host") });
        }
        let (answers, lowered) = (demoting.await, lowering.await);
        let count = |kind| answers.iter().filter(|&&answer| answer == kind).count();
        let revoked = Revoked {
            was_granted: chat.is_some(),
            demoted: count(Demotion::Demoted),
            dropped: count(Demotion::Dropped),
            lowered: lowered.len(),
            stopped: 0,
        };
        if let (Some(chat), None) = (chat, sender) {
            chat.say(Post::plain("Full-access was revoked on the host.")).await;
        }
        for actor in lowered {
            actor.tell(Post::plain("Elevation was revoked. Commands stay in the sandbox.")).await;
        }
        revoked
    }

    /// Ends challenges, the grant and elevations when their time is up. Never returns.
    pub(crate) async fn keep_time(&self) {
        loop {
            let deadline = {
                let access = lock(&self.access);
                [access.approvals.deadline(), access.grant.deadline(), access.elevations.deadline()]
                    .into_iter()
                    .flatten()
                    .min()
            };
            tokio::select! {
                () = clock::approach(deadline) => self.expire(clock::now()).await,
                () = self.alarm.notified() => {}
            }
        }
    }

    pub(crate) async fn expire(&self, now: Duration) {
        let (challenges, grant) = {
            let mut access = lock(&self.access);
            // Each proxy ends its lease by itself. The revoke is what confirms that it did.
            let grant = access.grant.expire(now).map(|chat| (chat, self.launcher.leases.revoke()));
            (access.approvals.expire(now), grant)
        };
        self.expire_elevations(now).await;
        if let Some((chat, demoting)) = grant {
            self.launcher.audit.record(Record::GrantExpired);
            chat.say(Post::plain("Full-access expired.")).await;
            demoting.await;
        }
        for (challenge, request) in challenges {
            self.conclude(&challenge, request).await;
        }
    }
}

/// How every challenge's prompt ends.
pub(super) fn how_to_resolve(id: &str) -> String {
    format!(
        "Run on the host:\n  \
         ringclaw approval {id}        (approve)\n  \
         ringclaw approval deny {id}   (deny)\n\n\
         Expires in {}.",
        duration::format(approvals::TTL),
    )
}

/// The time of day after `duration`, to the second.
fn after(duration: Duration) -> Timestamp {
    let time = Timestamp::now().checked_add(duration);
    time.and_then(|time| time.round(Unit::Second)).unwrap_or(Timestamp::MAX)
}
