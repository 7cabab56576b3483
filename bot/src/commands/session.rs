//! A sender's turns: a prompt, and `/stop`.

use std::sync::{Arc, Mutex};

use ringclaw_proxy::{Role, SessionId};

use super::invocation::Invocation;
use crate::actions::Performer;
use crate::approvals::Approvals;
use crate::authority::Event;
use crate::authority::elevations::Exec;
use crate::channels::{Enclosed, Post};
use crate::identity::{Session, Source};
use crate::journal::excerpt;
use crate::lock;
use crate::session_list::{SessionList, State};
use crate::sessions::{Queued, Sessions, Steer};

/// The longest message, in bytes.
const MAX_TEXT: usize = 256 << 10;

/// Queues a prompt, and gives anything that the sender must hear at once.
pub(crate) fn prompt(
    mut text: String,
    enclosed: Enclosed,
    steer: Option<Steer>,
    from: &Invocation,
    performer: Performer,
    sessions: &Mutex<Sessions>,
) -> Option<Post> {
    if text.trim().is_empty() && !enclosed.files.is_empty() {
        text = "See what is attached.".into();
    } else if text.trim().is_empty() && enclosed.has_others {
        return Some(Post::failure("The agent sees no card, note, task or event. Paste its text."));
    }
    let first_word = text.split_whitespace().next().unwrap_or_default();
    if first_word.is_empty() && steer.is_none() {
        return Some(Post::failure("The message is empty. /help says what you can do."));
    } else if first_word.eq_ignore_ascii_case("/model") && !from.agent.keeps_policy_with(None) {
        return Some(Post::failure(
            "Use /model with one slash: tool policy here depends on the model.",
        ));
    } else if text.len() > MAX_TEXT {
        let limit = MAX_TEXT >> 10;
        return Some(Post::failure(format!("The message is over {limit} KiB. Shorten it.")));
    }
    let title =
        Some(excerpt(&performer.dispatch.secrets.remove(&text))).filter(|it| !it.is_empty());
    let (spec, voice) = (from.session_spec(), Arc::clone(&from.voice));
    let mut sessions = lock(sessions);
    let queued = sessions.send(spec, (text, enclosed), voice, Some(performer), from.source, steer);
    if queued.is_ok() && from.sender().role == Role::Owner {
        note_use(title, from, sessions.list());
    }
    match queued {
        Ok(Queued::First) => None,
        Ok(Queued::Behind) if from.source == Source::Job => None,
        Ok(Queued::Behind) => Some(Post::plain("Queued behind your earlier message.")),
        Err(busy) => Some(Post::failure(busy)),
    }
}

fn note_use(title: Option<String>, from: &Invocation, list: &SessionList) {
    let (ask, exec) = (list.ask(&from.session), list.seat(&from.session.seat()).exec);
    list.keep(&from.session, |record| {
        record.title = record.title.take().or(title);
        record.choices.ask = ask;
        if record.choices.exec.narrowing() == Exec::default() {
            record.choices.exec = exec;
        }
        record.enter(&from.sender().chat);
        if record.state == State::Unlisted {
            record.state = State::Aside;
        }
    });
    list.touch(from.session.id, None);
    // Where each thread is a conversation of its own, it needs no record to lead to its session.
    if let Some(thread) = from.thread.as_ref().filter(|_| from.session.thread.is_none())
        && list.in_thread(thread, from.sender()).is_none()
    {
        list.give_thread(thread, from.sender(), &from.session);
    }
}

/// What `/stop` is to stop.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Current,
    Numbered(SessionId),
    All,
}

pub(crate) fn stop(
    what: Stop,
    from: &Invocation,
    list: &SessionList,
    approvals: &Approvals,
    sessions: &Mutex<Sessions>,
) -> Post {
    let (sender, current) = (from.sender(), &from.session);
    let is_theirs = |it: &Session| it.sender == *sender || list.theirs(it.id, sender).is_some();
    let is_here = |it: &Session| {
        it.sender == *sender && (current.thread.is_none() || it.thread == current.thread)
    };
    let is_job = |it: &Session| list.get(it.id).is_some_and(|record| record.job.is_some());
    let stop = |goes: &dyn Fn(&Session) -> bool| {
        let (stopped, were_busy) = lock(sessions).stop(goes);
        stopped.iter().for_each(|session| drop(approvals.apply(Event::Stopped(session))));
        were_busy > 0
    };
    let has_stopped = match what {
        Stop::All => stop(&is_theirs),
        Stop::Numbered(id) => stop(&|it| it.id == id && is_theirs(it)),
        Stop::Current if list.stands_apart(current.id) => stop(&|it| it.id == current.id),
        // Someone who has picked no session means whatever they have running, with any agent.
        Stop::Current => {
            stop(&|it| it.id == current.id || (is_here(it) && !list.stands_apart(it.id)))
                || stop(&|it| is_here(it) && is_job(it))
        }
    };
    Post::plain(match at_work(from, list, sessions) {
        _ if has_stopped => "Stopping.".into(),
        None => "Nothing of yours is running.".into(),
        Some(others) => format!(
            "Nothing was stopped. These sessions are at work: {others}. Send /stop N or /stop all."
        ),
    })
}

/// The numbers of the sender's other sessions that are at work.
pub(super) fn at_work(
    from: &Invocation,
    list: &SessionList,
    sessions: &Mutex<Sessions>,
) -> Option<String> {
    let mut ids = lock(sessions).at_work();
    ids.retain(|&id| id != from.session.id && list.theirs(id, from.sender()).is_some());
    ids.iter().map(SessionId::to_string).reduce(|a, b| format!("{a}, {b}"))
}
