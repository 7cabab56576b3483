//! `/elevated` and `/exec`.

use std::sync::{Arc, Mutex};

use ringclaw_proxy::NoElevation;
use ringclaw_proxy::control::Level;

use super::invocation::Invocation;
use crate::approvals::{Approvals, ChallengeRequest, NotAsked, approver};
use crate::audit::Audit;
use crate::authority::elevations::{Exec, TTL};
use crate::authority::{Challenge, ChallengeKind, Event, Outcome};
use crate::channels::Post;
use crate::identity::Session;
use crate::lock;
use crate::session_list::SessionList;
use crate::sessions::Sessions;
use crate::words::duration;

/// Reads a level, in any of OpenClaw's spellings.
pub(super) fn read_level(word: &str) -> Option<Level> {
    match word {
        "off" | "false" | "no" | "0" => Some(Level::Off),
        "on" | "true" | "yes" | "1" | "ask" | "prompt" | "approval" | "approve" => Some(Level::Ask),
        "full" | "auto" | "auto-approve" | "autoapprove" => Some(Level::Full),
        _ => None,
    }
}

/// Sets the level or, without one, shows the current level.
pub(crate) async fn set_level(
    wanted: Option<Level>,
    from: &Invocation,
    approvals: &Arc<Approvals>,
    sessions: &Mutex<Sessions>,
    audit: &Audit,
) -> Post {
    let (ours, available) = (&from.session, available(from));
    let written = from.voice.written();
    let is_overruled = approvals.narrowings().overrule(ours, written);
    match (wanted, &available) {
        (None, _) => {}
        (Some(Level::Off), _) => {
            approvals.narrowings().note_elevated_off(ours, written);
            approvals.apply(Event::ElevatedOff(ours)).await;
        }
        (Some(_), Err(why)) => return refuse(why, from, audit),
        (Some(_), Ok(())) if is_overruled => {
            return Post::failure(
                "Not elevated: a revoke or /elevated off came after this message. Send it again if \
                 you still want it.",
            );
        }
        (Some(Level::Ask), Ok(())) => _ = approvals.apply(Event::ElevatedOn(ours)).await,
        (Some(Level::Full), Ok(())) => {
            return match ask_for_full(from, approvals).await {
                Ok(()) => Post::plain("Full elevation waits for approval on the host."),
                Err(why) => Post::failure(format!("Full elevation not requested: {why}.")),
            };
        }
    }
    let level = level(from, approvals, sessions).await;
    let effect = match (available, approvals.elevation(ours)) {
        (Err(why), _) => format!("It is not available: {why}."),
        (_, None) => "Commands stay in the sandbox.".into(),
        (_, Some(Level::Full)) => "Host commands run unasked.".into(),
        (_, Some(_)) => "Each host command waits for `ringclaw approval`.".into(),
    };
    let exec = Some(approvals.exec(ours)).filter(|exec| *exec != Exec::default());
    let exec = exec.map(|exec| format!("\nExec: {exec}")).unwrap_or_default();
    Post::plain(format!("Elevated: {level}\n{effect}{exec}"))
}

pub(crate) async fn set_exec(
    change: Exec,
    from: &Invocation,
    approvals: &Approvals,
    sessions: &Mutex<Sessions>,
    list: &SessionList,
    audit: &Audit,
) -> Post {
    let mut unsaved = "";
    if change != Exec::default() {
        if let Err(why) = available(from) {
            return refuse(&why, from, audit);
        }
        approvals.apply(Event::ExecChanged(&from.session, change)).await;
        let exec = approvals.exec(&from.session);
        list.change(from.session.id, |record| record.choices.exec = exec);
        unsaved = list.change_seat(from.session.seat(), |seat| seat.exec = exec).warning().await;
    }
    let (exec, level) = (approvals.exec(&from.session), level(from, approvals, sessions).await);
    Post::plain(format!("Exec: {exec}{unsaved}\nElevated: {level}"))
}

/// Returns the level that the proxy reports, if one runs, so that the answer matches what is
/// enforced.
pub(super) async fn level(
    from: &Invocation,
    approvals: &Approvals,
    sessions: &Mutex<Sessions>,
) -> String {
    let snapshot = lock(sessions).get(&from.session);
    if let Some(snapshot) = snapshot
        && let Some(status) = snapshot.status().await
    {
        return status.elevated.to_string();
    }
    match approvals.elevation(&from.session) {
        Some(level) => format!("{level}, once your agent starts"),
        None => Level::Off.to_string(),
    }
}

fn available(from: &Invocation) -> Result<(), NoElevation> {
    from.permits().elevation_for(from.sender().channel, &from.sender().id)
}

fn refuse(why: &NoElevation, from: &Invocation, audit: &Audit) -> Post {
    from.refuse(format!("Elevation is not available: {why}."), audit)
}

async fn ask_for_full(from: &Invocation, approvals: &Arc<Approvals>) -> Result<(), NotAsked> {
    let (Session { sender, key, .. }, ttl) = (&from.session, duration::format(TTL));
    let operator = approver(&*from.channel, sender)?;
    let challenge_request = ChallengeRequest {
        kind: ChallengeKind::Elevation(from.session.clone()),
        intent: format!("run any command on the host for {ttl}, from {key}"),
        details: None,
    };
    let (teller, requester) = (Arc::clone(approvals), sender.clone());
    let issued = approvals.issue(challenge_request, move |Challenge { id, status, .. }| {
        if *status != Outcome::Approved {
            let text = format!("Full elevation not granted: challenge `{id}` {status}.");
            teller.tell(&requester, Post::plain(text));
        }
    })?;
    let description = format!(
        "Action: Full elevation of {key}\n\
         Requester: {}\n\
         Effect: this session's agent runs any command on the host without asking, for {ttl} \
         or until `/elevated off`, `/new`, a revoke or a restart.",
        issued.requester(),
    );
    match operator == sender.chat {
        true => issued.show(&from.voice, &description).await,
        false => issued.show(&from.voice.to(from.channel.outlet(&operator)), &description).await,
    }
}
