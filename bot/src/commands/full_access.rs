//! `/full-access`.

use std::sync::Arc;
use std::time::Duration;

use super::invocation::Invocation;
use crate::approvals::{Approvals, ChallengeRequest, NotAsked};
use crate::authority::{Challenge, ChallengeKind, Event, Outcome};
use crate::channels::Post;
use crate::words::duration;

pub(crate) fn status(from: &Invocation, approvals: &Approvals) -> Post {
    Post::plain(format!("Full-access: {}.", describe(from, approvals)))
}

pub(super) fn describe(from: &Invocation, approvals: &Approvals) -> String {
    match approvals.grant() {
        _ if from.permits().has_static_full_access() => {
            format!("always on, by {}", from.agent.agent.policy.key("full_access"))
        }
        Some(grant) => grant.to_string(),
        None => "off".into(),
    }
}

/// Requests a grant. It returns a reply only if no challenge was shown.
pub(crate) async fn grant(
    ttl: Duration,
    from: &Invocation,
    approvals: &Arc<Approvals>,
) -> Option<Post> {
    let why = ask(ttl, from, approvals).await.err()?;
    Some(Post::failure(format!("Full-access not requested: {why}.")))
}

pub(crate) async fn revoke(from: &Invocation, approvals: &Approvals) -> Post {
    approvals.narrowings().note_revoke(from.voice.written());
    Post::plain(approvals.apply(Event::Revoked { by: Some(&from.sender().id) }).await.to_string())
}

async fn ask(ttl: Duration, from: &Invocation, approvals: &Arc<Approvals>) -> Result<(), NotAsked> {
    let (shown, requester) = (duration::format(ttl), from.sender().clone());
    let challenge_request = ChallengeRequest {
        kind: ChallengeKind::Grant { requester: requester.clone(), ttl },
        intent: format!("grant ACP full-access for {shown}"),
        details: None,
    };
    let teller = Arc::clone(approvals);
    let issued = approvals.issue(challenge_request, move |Challenge { id, status, .. }| {
        if *status != Outcome::Approved {
            let text = format!("Full-access not granted: challenge `{id}` {status}.");
            teller.tell(&requester, Post::plain(text));
        }
    })?;
    let writes = match from.agent.agent.policy.allow_write {
        true => "",
        false => " File edits still need allow_write, but a shell command can write.",
    };
    let description = format!(
        "Action: Grant ACP full-access for {shown}\n\
         Requester: {}\n\
         Effect: every owner's session moves to the agent's full-access mode, where it runs \
         tools without asking, until the grant expires or `/full-access revoke` is used. \
         Guests gain nothing.{writes}",
        issued.requester(),
    );
    // Post at once, so that this precedes the challenge. If it fails, the challenge's post reports
    // why.
    _ = from.voice.try_say(Post::plain("Full-access grant requested. Confirm via terminal.")).await;
    issued.ending(format!(" Grant TTL: {shown}.")).show(&from.voice, &description).await
}
