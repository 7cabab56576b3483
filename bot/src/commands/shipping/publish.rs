//! `/push` and `/pr`.

use std::sync::Arc;

use ringclaw_proxy::Pushing;
use ringclaw_proxy::repository::{Branch, NotPushed, Outgoing};

use super::shipment::{Destination, NotShipped, Shipment};
use crate::approvals::ChallengeRequest;
use crate::audit::Record;
use crate::authority::ChallengeKind;
use crate::checkpoint::off_branch;
use crate::forges::{self, Proposal, PullRequest, State};
use crate::pull_requests::Description;
use crate::words::code::{span, visible, visible_block};

/// The most of a change to CI that a post shows, in characters, and the most files that it names.
const MAX_PATCH: usize = 3000;
const MAX_NAMED: usize = 20;

pub(super) async fn push(shipment: &mut Shipment<'_>) -> Result<String, NotShipped> {
    shipment.pushing()?;
    let branch = shipment.branch()?;
    let outgoing = outgoing(shipment, &branch).await?;
    let (name, remote) = (&branch.name, &outgoing.remote.name);
    if outgoing.is_there {
        return Ok(format!("{remote} has {name} already.{}", lacking(shipment, &branch).await));
    }
    get_approval(shipment, &branch, &outgoing, None).await?;
    let said = format!("Pushed {name} to {remote}.");
    let link = send(shipment, &branch, outgoing).await?.map(|link| format!("\n{link}"));
    shipment.parts.watcher.stir(shipment.from.session.id);
    Ok(said + &link.unwrap_or_default() + &lacking(shipment, &branch).await)
}

/// `/pr`.
pub(super) async fn propose(
    is_draft: bool,
    shipment: &mut Shipment<'_>,
) -> Result<String, NotShipped> {
    shipment.pushing()?;
    let Destination { branch, remote, forge } = shipment.destination().await?;
    let old = forge.find(&branch.name).await?;
    let merged = match shipment.last_followed().filter(|it| it.remote == remote.address()) {
        Some(last) if old.is_none() => match forge.get(last.number).await {
            // It may have been deleted.
            Err(forges::Error::Access(_) | forges::Error::Refused(_)) => None,
            found => Some(found?),
        },
        _ => None,
    };
    let merged = merged.filter(|it| it.state == State::Merged);
    if merged.is_some() {
        shipment.fetch(&branch, &remote).await?;
    }
    let mut outgoing = after_turns(shipment, &branch).await?;
    if let Some(merged) = merged {
        refuse_to_repeat(shipment, &branch, merged, &outgoing).await?;
    }
    let no_base =
        || NotShipped::Other("the remote has no branch to merge it into; push yours first".into());
    let base =
        old.as_ref().map(|it| it.base.clone()).or(outgoing.base.clone()).ok_or_else(no_base)?;
    let kept = old.as_ref().and_then(|old| text_to_keep(old, &outgoing, shipment));
    if let Some(old) = old.as_ref().filter(|old| outgoing.is_there && old.is_draft == is_draft) {
        shipment.follow(old, &remote, |_| {});
        return Ok(format!(
            "Pull request {} has all of {} already.\n{}",
            old.number, branch.name, old.url
        ));
    }
    let is_ours = kept.is_none();
    let description = match kept {
        Some(kept) => kept,
        None => {
            let written = describe(shipment, &base, outgoing.template.as_deref()).await?;
            // The agent may have changed something after all.
            if branch.tip().as_ref() != Some(&outgoing.commit) {
                outgoing = self::outgoing(shipment, &branch).await?;
            }
            written
        }
    };
    let state = if is_draft { "a draft" } else { "ready for review" };
    let what = match &old {
        Some(old) => format!("update pull request {}, as {state}", old.number),
        None => format!("open a pull request into {}, as {state}", span(&base)),
    };
    get_approval(shipment, &branch, &outgoing, Some((&what, &description))).await?;
    let commit = outgoing.commit.clone();
    send(shipment, &branch, outgoing).await?;

    let (digest, Description { title, body }) = (description.digest(), description);
    let proposal = Proposal { branch: branch.name.clone(), base, title, body, is_draft };
    // It may have been opened, closed or edited during the wait.
    let saved = async {
        Ok::<_, NotShipped>(match forge.find(&branch.name).await? {
            None => (forge.create(&proposal).await?, "Opened"),
            Some(now)
                if is_ours
                    && old
                        .is_some_and(|old| (&old.title, &old.body) == (&now.title, &now.body)) =>
            {
                (forge.update(&now, &proposal).await?, "Updated")
            }
            Some(now) if now.is_draft == is_draft => (now, "Updated"),
            Some(now) => {
                let (title, body) = (now.title.clone(), now.body.clone());
                (forge.update(&now, &Proposal { title, body, ..proposal }).await?, "Updated")
            }
        })
    };
    let (saved, how) = saved
        .await
        .map_err(|why| NotShipped::Other(format!("{} is pushed, but {why}", branch.name)))?;
    let (sender_id, url) = (&shipment.from.sender().id, &saved.url);
    shipment.parts.fleet.audit.record(Record::PullRequestSaved { sender_id, url, commit: &commit });
    shipment.follow(&saved, &remote, |it| {
        it.checks = None;
        it.written = is_ours.then_some(digest).or(it.written.take());
    });
    Ok(format!(
        "{how} pull request {}, as {state}.\n{url}{}",
        saved.number,
        lacking(shipment, &branch).await
    ))
}

/// A second pull request must not propose what the first has merged.
async fn refuse_to_repeat(
    shipment: &Shipment<'_>,
    branch: &Branch,
    PullRequest { number, head, base, .. }: PullRequest,
    outgoing: &Outgoing,
) -> Result<(), NotShipped> {
    let rebase = span(&format!("git rebase --onto {}/{base} {head:.12}", outgoing.remote.name));
    let (is_all_merged, outgoing) = (outgoing.commit == head, outgoing.clone());
    let why = if is_all_merged {
        format!("pull request {number} has merged all of this session's work")
    } else if shipment.with(branch, move |branch, _| branch.repeats(&head, &outgoing)).await? {
        format!(
            "it would repeat the work that pull request {number} has merged; have the agent run \
             {rebase}, and send /pr again"
        )
    } else {
        return Ok(());
    };
    Err(NotShipped::Other(why))
}

/// The agent writes nothing over a person's text, and nothing anew for the same commit.
fn text_to_keep(
    old: &PullRequest,
    outgoing: &Outgoing,
    shipment: &Shipment<'_>,
) -> Option<Description> {
    let own = Description { title: old.title.clone(), body: old.body.clone() };
    let is_ours = shipment.followed(old).is_some_and(|it| it.written == Some(own.digest()));
    (outgoing.is_there || !is_ours).then_some(own)
}

async fn describe(
    shipment: &Shipment<'_>,
    base: &str,
    template: Option<&str>,
) -> Result<Description, NotShipped> {
    let (voice, mut reply) = shipment.from.voice.diverted();
    shipment.queue(&Description::request(base, template), Arc::new(voice))?;
    match reply.recv().await {
        Some(post) if post.failure => Err(NotShipped::Other(format!(
            "the agent did not describe it. {}",
            post.text.trim_end_matches('.')
        ))),
        post => post
            .and_then(|it| Description::read(&it.text))
            .ok_or(NotShipped::Other("the agent gave no title; send /pr again".into())),
    }
}

/// What is under way must not be left out, nor be described and then not pushed.
async fn after_turns(shipment: &Shipment<'_>, branch: &Branch) -> Result<Outgoing, NotShipped> {
    let finished = crate::lock(shipment.parts.sessions).finished(shipment.from.session.id);
    finished.await;
    outgoing(shipment, branch).await
}

async fn outgoing(shipment: &Shipment<'_>, branch: &Branch) -> Result<Outgoing, NotShipped> {
    shipment.with(branch, Branch::outgoing).await?.map_err(|why| refusal(why, shipment))
}

async fn send(
    shipment: &Shipment<'_>,
    branch: &Branch,
    outgoing: Outgoing,
) -> Result<Option<String>, NotShipped> {
    let (commit, remote) = (&outgoing.commit.clone(), &outgoing.remote.name.clone());
    let pushed = shipment.with(branch, move |branch, home| branch.push(home, &outgoing)).await?;
    let (link, sender_id) =
        (pushed.map_err(|why| refusal(why, shipment))?, &shipment.from.sender().id);
    shipment.parts.fleet.audit.record(Record::BranchPushed {
        sender_id,
        branch: &branch.name,
        commit,
        remote,
    });
    Ok(link)
}

fn refusal(why: NotPushed, shipment: &Shipment<'_>) -> NotShipped {
    match why {
        NotPushed::Git(_) | NotPushed::Io(_) => shipment.failure_of_git(why),
        why => NotShipped::Other(why.to_string()),
    }
}

/// A line on the session's work that its branch lacks, or nothing.
async fn lacking(shipment: &Shipment<'_>, branch: &Branch) -> String {
    let hidden = shipment.from.session_spec().hidden_paths();
    let words = shipment.with(branch, move |branch, _| off_branch(branch, &hidden).ok()?).await;
    words.ok().flatten().map(|words| format!("\n{words}")).unwrap_or_default()
}

/// `proposal` is what is done with a pull request, and its text.
async fn get_approval(
    shipment: &mut Shipment<'_>,
    branch: &Branch,
    outgoing: &Outgoing,
    proposal: Option<(&str, &Description)>,
) -> Result<(), NotShipped> {
    let Outgoing { remote, commit, size, ci_files, ci_patch, build_files, .. } = outgoing;
    if shipment.pushing()? == Pushing::Freely && ci_files.is_empty() {
        return Ok(());
    }
    let mut facts = format!("Remote: {}\nChange: {size}\n", span(&remote.address()));
    if ci_files.is_empty() {
        facts += "CI: its own files are unchanged.\n";
    } else {
        let shown = String::from_iter(ci_patch.chars().take(MAX_PATCH));
        facts += &format!(
            "CI: its own files change: {}\n{}\n",
            names(ci_files),
            visible_block("diff", &shown)
        );
        if shown.len() < ci_patch.len() {
            facts += "That is only the start. /diff PATH shows each file's change.\n";
        }
    }
    if !build_files.is_empty() {
        facts += &format!("Changed files that CI or a build may run: {}\n", names(build_files));
    }
    let text = proposal.map(|(_, text)| text.shown());
    facts.extend(text.iter().map(|text| format!("Title and body:\n{}\n", visible_block("", text))));
    facts += "Effect: that one commit is published with your credentials, and the remote's CI runs its code.";
    let also = proposal.map(|(what, _)| format!(", and {what}")).unwrap_or_default();
    let details = [Some(format!("Change: {size}")), Some(ci_patch.clone()), text];
    let details =
        Vec::from_iter(details.into_iter().flatten().filter(|it| !it.is_empty())).join("\n");
    let request = ChallengeRequest {
        kind: ChallengeKind::Push(shipment.from.session.clone()),
        intent: format!("push {} at {commit:.12} to {}{also}", branch.name, remote.name),
        details: Some(visible(&shipment.parts.channels.without_secrets(&details))),
    };
    shipment.challenge(request, &facts).await
}

fn names(files: &[String]) -> String {
    let named = Vec::from_iter(files.iter().take(MAX_NAMED).map(|it| span(it))).join(", ");
    match files.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named}, and {more} more"),
    }
}
