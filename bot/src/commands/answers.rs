//! `/yes`, `/no`, `/answer` and `/ask`.

use std::sync::Mutex;

use ringclaw_proxy::{Ask, SessionId};

use super::invocation::Invocation;
use super::session;
use crate::actions::Performer;
use crate::asking::{Answer, Inquiries};
use crate::audit::{Audit, Record};
use crate::channels::Post;
use crate::identity::Source;
use crate::lock;
use crate::session_list::SessionList;
use crate::sessions::Sessions;

const YES_OR_NO: [&str; 14] =
    ["yes", "y", "yeah", "yep", "ok", "okay", "sure", "no", "n", "nope", "是", "好", "不", "否"];

/// An answer, and the number of the request that it names.
pub(crate) type Numbered = (Option<u64>, Answer);

fn number(word: &str) -> Option<u64> {
    word.trim_start_matches('#').trim_end_matches(['.', ',', ':']).parse().ok()
}

fn numbered(text: &str) -> (Option<u64>, String) {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    number(first).map_or((None, text.into()), |number| (Some(number), rest.trim().into()))
}

/// Accepts no other words after `/yes`: they may state a condition, which the agent would never
/// see.
pub(super) fn read_yes(tidied: &str) -> Option<Numbered> {
    Some(match tidied.split_whitespace().collect::<Vec<_>>()[..] {
        [] => (None, Answer::Yes),
        ["all"] => (None, Answer::YesToAll),
        ["all", word] | [word, "all"] => (Some(number(word)?), Answer::YesToAll),
        [word] => (Some(number(word)?), Answer::Yes),
        _ => return None,
    })
}

pub(super) fn read_no(text: &str) -> Numbered {
    let (number, reason) = numbered(text);
    (number, Answer::No(reason))
}

pub(super) fn read_words(text: &str) -> Option<Numbered> {
    let (number, words) = numbered(text);
    (number.is_some() && !words.is_empty()).then_some((number, Answer::Words(words)))
}

/// Reads a plain message as the answer to a waiting question. A quotation does not count, nor does
/// a message in another thread or one that names another agent.
pub(crate) fn overhear(
    text: &str,
    names_agent: bool,
    from: &Invocation,
    inquiries: &Inquiries,
    list: &SessionList,
) -> Option<Numbered> {
    let is_plain = text.trim_start().starts_with(|first| first != '/' && first != '>');
    let is_awaited = inquiries
        .awaiting_words(from.sender(), only(from, list), from.voice.written())
        .is_some_and(|asked_in| {
            let here = &from.session;
            let is_meant = asked_in.id == here.id || !list.stands_apart(asked_in.id);
            is_meant
                && asked_in.thread == here.thread
                && (!names_agent || asked_in.agent == here.agent)
        });
    (is_plain && is_awaited && from.source == Source::Person)
        .then(|| (None, Answer::Words(text.into())))
}

/// The one session that an answer with no number can be for, if the sender has singled one out.
fn only(from: &Invocation, list: &SessionList) -> Option<SessionId> {
    Some(from.session.id).filter(|&id| list.stands_apart(id))
}

/// Gives a reminder for a plain yes or no while a request waits. Such a word would queue behind the
/// turn that waits for it, and approves nothing because it may have been meant for someone else.
pub(crate) fn remind(text: &str, from: &Invocation, inquiries: &Inquiries) -> Option<Post> {
    let text = text.to_lowercase();
    let mut words = text
        .split(|c: char| c.is_whitespace() || ".,!。！".contains(c))
        .filter(|word| !word.is_empty());
    let is_bare = words.next().is_some_and(|word| YES_OR_NO.contains(&word))
        && words.all(|word| ["all", "please", "thanks"].contains(&word) || number(word).is_some());
    let counts = is_bare && from.source == Source::Person;
    inquiries.reminder(from.sender()).filter(|_| counts).map(Post::failure)
}

pub(crate) async fn answer(
    (number, answer): Numbered,
    from: &Invocation,
    inquiries: &Inquiries,
    performer: Performer,
    sessions: &Mutex<Sessions>,
    audit: &Audit,
) -> Post {
    let only = only(from, lock(sessions).list());
    let answered =
        inquiries.answer(&from.session, only, number, &answer, from.voice.written()).await;
    let (request, asked_in) = match answered {
        Ok(answered) => answered,
        Err(why) => return Post::failure(why),
    };
    let (word, text) = match &answer {
        Answer::Yes => ("yes", format!("Yes to request {request}.")),
        Answer::YesToAll => ("all", format!("Yes to request {request} and the rest of this turn.")),
        Answer::No(_) => ("no", format!("No to request {request}.")),
        Answer::Words(_) => ("words", format!("Request {request} is answered.")),
    };
    let (conversation, sender_id) = (&*asked_in.key.to_string(), &from.sender().id);
    audit.record(Record::RequestAnswered { conversation, sender_id, request, answer: word });
    match answer {
        Answer::No(reason) if reason.is_empty() => Post::plain(text),
        Answer::No(_) if asked_in.thread != from.session.thread => {
            Post::plain(format!("{text} Send your reason where it was asked."))
        }
        Answer::No(_) if asked_in != from.session && asked_in.agent == from.session.agent => {
            Post::plain(format!("{text} Send your reason after /resume {}.", asked_in.id))
        }
        Answer::No(_) if asked_in != from.session => {
            Post::plain(format!("{text} Send your reason with /{} TEXT.", asked_in.agent))
        }
        // An ACP refusal cannot carry a reason, so the reason follows as a prompt.
        Answer::No(reason) => {
            let reason = format!("I said no to your request:\n{reason}");
            match session::prompt(reason, Default::default(), None, from, performer, sessions) {
                Some(busy) if busy.failure => Post::failure(format!("{text} {}", busy.text)),
                _ => Post::plain(format!("{text} Your reason is the agent's next message.")),
            }
        }
        _ => Post::plain(text),
    }
}

/// Sets the `ask` level or, without one, shows the current level.
pub(crate) async fn set_level(to: Option<Ask>, from: &Invocation, list: &SessionList) -> Post {
    let (configured, key) = (from.permits().ask(), from.agent.agent.policy.key("ask"));
    let unsaved = match to {
        Some(level) if level < configured => {
            return Post::failure(format!("/ask can only tighten {key}, which is {configured}."));
        }
        Some(level) => {
            list.change(from.session.id, |record| record.choices.ask = level).warning().await;
            list.change_seat(from.session.seat(), |seat| seat.ask = level).warning().await
        }
        None => "",
    };
    let level = configured.max(list.ask(&from.session));
    let what = match level {
        Ask::Never => "nothing but changes in a restricted mode",
        Ask::Plans => "plans and the agent's questions",
        Ask::Commands => "everything but reads and edits",
        Ask::Always => "everything",
    };
    let when = if to.is_some() { ", from your next message on" } else { "" };
    let gap = from.agent.agent.policy.ask_gap(&from.agent.command(), level);
    let gap = gap.map(|gap| format!(" But {gap}.")).unwrap_or_default();
    Post::plain(format!("Ask is {level}: you are asked about {what}{when}.{gap}{unsaved}"))
}
