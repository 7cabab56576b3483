//! Asks the host about a destination that a sandbox may not yet reach, and saves an approved one in
//! the config.

use std::pin::pin;
use std::sync::Arc;

use ringclaw_proxy::{Home, clock};

use super::challenge_request::{ChallengeRequest, NotAsked, approver};
use super::{Approvals, Unresolved};
use crate::approvals::saved_destinations;
use crate::audit::Record;
use crate::authority::{CHALLENGE_TTL, Challenge, ChallengeKind, Event, Outcome, Verdict};
use crate::channels::Post;
use crate::fleet::Responder;
use crate::identity::Session;
use crate::lock;

/// A destination that has just been approved.
pub(crate) struct Allowed {
    pub(crate) session: Session,
    pub(crate) destination: String,
    /// `None` if the connection was refused meanwhile.
    pub(crate) responder: Option<Responder>,
}

impl Approvals {
    /// Returns once the challenge has ended.
    pub(super) async fn ask_about_destination(
        self: &Arc<Self>,
        session: Session,
        destination: &str,
        responder: Responder,
    ) -> Result<Option<Allowed>, NotAsked> {
        if lock(&self.authority).allows_destination(&session, destination) {
            responder.allow().await;
            return Ok(None);
        }
        let Session { sender, key, .. } = &session;
        let channel = self.channels.named(sender.channel).ok_or(NotAsked::NoOperator)?;
        let operator = approver(&*channel, sender)?;
        let kind = ChallengeKind::Network(session.clone(), destination.into());
        let intent = format!("connect to {}", self.channels.without_secrets(destination));
        // A denial needs no post here: the proxy reports the refused connection to the sender.
        let refused_at = clock::now().saturating_add(CHALLENGE_TTL);
        let (issued, verdict) =
            self.issue_awaited(ChallengeRequest { kind, intent, details: None })?;
        let description = format!(
            "Action: Let the sandbox connect to `{destination}`\n\
             Requester: {}, in {key}\n\
             Effect: this conversation's agent can send that host whatever it can read, until \
             `/new`. `ringclaw approval {} --always` also adds the host to the config.",
            issued.requester(),
            issued.id(),
        );
        issued.show(&self.channels.voice(channel.outlet(&operator)), &description).await?;
        if operator != sender.chat {
            let text =
                format!("A connection to `{destination}` waits for the operator's approval.");
            self.tell(sender, Post::plain(text));
        }
        let (mut responder, mut verdict) = (Some(responder), pin!(verdict));
        let outcome = loop {
            tokio::select! {
                outcome = &mut verdict => break outcome,
                () = clock::approach(responder.as_ref().map(|_| refused_at)) => {
                    responder.take_if(|_| clock::now() >= refused_at);
                }
            }
        };
        let allowed = Allowed { session, destination: destination.into(), responder };
        Ok((outcome == Some(Outcome::Approved)).then_some(allowed))
    }

    /// Approves a new destination, and adds it to the allowlist that applies to its agent.
    pub(crate) async fn approve_always(
        &self,
        id: &str,
        home: &Home,
    ) -> Result<Challenge, Unresolved> {
        let asked = lock(&self.authority).asked_destination(id);
        let waits = self.challenge(id).is_ok_and(|found| found.status == Outcome::Pending);
        if waits && asked.is_none() {
            return Err(Unresolved::NotADestination);
        }
        let approved = self.resolve(id, Verdict::Approve).await?;
        let ((agent, destination), home) =
            (asked.ok_or(Unresolved::NotADestination)?, home.clone());
        // Saving may wait for another writer of the config, and a revoke must not wait with it.
        let ours = destination.clone();
        let saved =
            tokio::task::spawn_blocking(move || saved_destinations::add(&home, &agent, &ours))
                .await;
        let saved = saved.unwrap_or_else(|ended| Err(std::io::Error::other(ended).into()));
        let saved_destinations::Saved { key, agents } = saved.map_err(Unresolved::Unsaved)?;
        self.audit.record(Record::HostSaved { challenge_id: id, host: &destination, key: &key });
        self.apply(Event::DestinationSaved { destination: &destination, agents }).await;
        Ok(Challenge { details: Some(format!("Saved in {key}.")), ..approved })
    }
}
