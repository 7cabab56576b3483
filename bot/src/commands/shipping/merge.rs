//! `/merge`.

use super::shipment::{Destination, NotShipped, Shipment};
use crate::approvals::ChallengeRequest;
use crate::audit::Record;
use crate::authority::ChallengeKind;
use crate::commands::picking::Picker;
use crate::forges::{Error, PullRequest, RemarkKind, State};
use crate::pull_requests::{checks_in_words, from_writers, reviews_in_words};
use crate::words::code::span;

/// The most reviewers whose access is looked up.
const MAX_REVIEWERS: usize = 50;

pub(super) async fn merge(shipment: &mut Shipment<'_>) -> Result<String, NotShipped> {
    shipment.pushing()?;
    let Destination { branch, remote, forge } = shipment.destination().await?;
    let found = forge.find(&branch.name).await?.ok_or(NotShipped::NoPullRequest)?;
    let shown = forge.get(found.number).await?;
    shipment.follow(&shown, &remote, |_| {});
    let PullRequest { number, url, title, base, head, .. } = &shown;
    let tip = branch.tip().unwrap_or_default();
    let has_others = *head != tip && branch.has_pushed(&tip) && !branch.has_pushed(head);
    let obstacles = [
        (shown.is_draft, "it is a draft; /pr marks it as ready"),
        (shown.conflicts, "it conflicts with its base; /fix has the agent resolve that"),
        (shipment.is_at_work(), "the agent is at work; let it finish, or send /stop"),
        (*head != tip && !has_others, "it lacks the session's latest work; send /pr first"),
    ];
    if let Some((_, why)) = obstacles.iter().find(|it| it.0) {
        return Err(NotShipped::Other((*why).into()));
    }
    let (checks, mut remarks) = tokio::try_join!(forge.checks(&shown), forge.remarks(&shown))?;
    remarks.sort_by_key(|it| it.kind == RemarkKind::Comment);
    let (reviews, _) = from_writers(&*forge, remarks, MAX_REVIEWERS).await?;
    let others = if has_others {
        shipment.fetch(&branch, &remote).await?;
        let head = head.clone();
        match shipment.with(&branch, move |it, _| it.leads_to(&head)).await? {
            true => ", which someone else has pushed",
            false => ", which someone else has pushed in place of the session's commits",
        }
    } else {
        ""
    };
    let facts = format!(
        "Pull request: {} {url}\nInto: {}\nCommit: {head}{others}\n{}\n{}",
        span(title),
        span(base),
        checks_in_words(&checks),
        reviews_in_words(&reviews),
    );
    let request = ChallengeRequest {
        kind: ChallengeKind::Merge(shipment.from.session.clone()),
        intent: format!("merge pull request {number} at {head:.12}"),
        details: Some(facts.clone()),
    };
    let effect = "Effect: the forge merges that one commit in your name, and the session closes.";
    shipment.challenge(request, &format!("{facts}\n{effect}")).await?;

    let now = forge.get(*number).await?;
    if now.head != *head {
        return Err(Error::HeadMoved.into());
    } else if now.base != *base {
        return Err(NotShipped::Other("it has another base now; send /merge again".into()));
    } else if shipment.is_at_work() || branch.tip().unwrap_or_default() != tip {
        return Err(NotShipped::Other(
            "the session's work has changed since; send /pr first".into(),
        ));
    }
    forge.merge(&now).await?;
    let (sender_id, parts) = (&shipment.from.sender().id, shipment.parts);
    parts.fleet.audit.record(Record::PullRequestMerged { sender_id, url, commit: head });
    shipment.follow(&now, &remote, |it| it.end(State::Merged));
    // If this fails, the next session's own fetch says why.
    _ = shipment.fetch(&branch, &remote).await;
    let picker =
        Picker { router: parts.router, approvals: parts.approvals, sessions: parts.sessions };
    let closed = picker.close(Some(shipment.from.session.id), &shipment.from).await;
    Ok(format!("Merged pull request {number} into {}. {}", span(base), closed.text))
}
