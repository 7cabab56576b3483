//! `/summarize`: gives a chat's history to a throw-away agent that runs as a guest.

mod period;
mod scope;
mod transcript;

use std::io;
use std::sync::{Arc, Mutex};

use jiff::ZonedDateTime;
use ringclaw_proxy::ChatKind;

pub(crate) use self::scope::Scope;
use self::scope::Target;
use super::invocation::Invocation;
use crate::channels::{Excerpt, Kind, Named, NoMatch, Post, Query, Step, SummariesOff};
use crate::fleet::{Fleet, SessionSpec};
use crate::identity::Sender;
use crate::lock;
use crate::routing::{self, Router};
use crate::sessions::{Busy, Queued, Sessions};

/// The most messages in a summary that is asked for in a direct chat.
const MAX_MESSAGES: usize = 1000;

#[derive(Debug, thiserror::Error)]
enum NoSummary {
    #[error(transparent)]
    Off(#[from] SummariesOff),
    #[error("No summary: {0}.\nUsage: {usage}", usage = Scope::USAGE)]
    Name(NoMatch),
    #[error(
        "In a group, only the group itself can be summarized. Ask in your direct chat with the bot."
    )]
    OtherChat,
    #[error("That period is too long.")]
    Period,
    #[error("Cannot read that chat: {0}.")]
    Unreadable(#[from] io::Error),
    #[error("No summary: the agent has left the config.")]
    AgentGone,
    #[error(transparent)]
    Busy(#[from] Busy),
}

/// Returns once the history is read and queued, with anything that the sender must hear at once.
pub(crate) async fn summarize(
    scope: Scope,
    from: &Invocation,
    router: &Router,
    sessions: &Mutex<Sessions>,
    fleet: &Fleet,
) -> Option<Post> {
    queue(scope, from, router, sessions, fleet).await.unwrap_or_else(|why| Some(Post::failure(why)))
}

async fn queue(
    scope: Scope,
    from: &Invocation,
    router: &Router,
    sessions: &Mutex<Sessions>,
    fleet: &Fleet,
) -> Result<Option<Post>, NoSummary> {
    let Sender { chat, .. } = from.sender();
    let limit = if chat.direct { MAX_MESSAGES } else { from.channel.summary_limit(&chat.id)? };
    let Named { kind, id, .. } = subject(scope.target, from).await?;
    let now = ZonedDateTime::now();
    let (since, until) = scope.period.bounds(&now).map_err(|_| NoSummary::Period)?;
    let excerpt = Excerpt { kind, id, since: since.timestamp(), until, limit };
    let mut history = from.channel.history(excerpt).await?;
    let prompt = transcript::prompt(&mut history, now.time_zone());
    if history.messages.is_empty() {
        return Ok(Some(Post::plain("There are no messages in that period.")));
    } else if history.cut {
        let count = history.messages.len();
        let text = format!("The summary covers only the period's newest {count} messages.");
        from.voice.say(Post::plain(text)).await;
    }

    // Use the sender's agent, but with no project and no folder from `/cwd`.
    let (catalog, name) = (router.selection.catalog(), &from.session.agent);
    let agent = Arc::clone(catalog.find(name).and_then(Result::ok).ok_or(NoSummary::AgentGone)?);
    let place = from.sender().place(ChatKind::Summary, from.at.thread.clone());
    let routing::Target { agent, session } = router.usual_in(place, &from.at, agent);
    let spec = SessionSpec { session, agent, throw_away: true, briefing: None };
    // The summary repeats other people's words, so it has nobody's standing.
    let voice = from.voice.removing(fleet.secrets_of(&spec));
    voice.note(Step::CausedBy(None));
    let queued = lock(sessions).send(
        spec,
        (prompt, Default::default()),
        Arc::new(voice),
        None,
        from.source,
        None,
    )?;
    Ok((queued == Queued::Behind).then(|| Post::plain("Queued behind your earlier summary.")))
}

async fn subject(target: Target, from: &Invocation) -> Result<Named, NoSummary> {
    let chat = &from.sender().chat;
    let here = Named { kind: Kind::Chat, id: chat.id.clone(), name: None };
    let (wanted, text) = match &target {
        Target::Here => return Ok(here),
        Target::Chat(name) => (Kind::Chat, name),
        Target::Person(name) => (Kind::Person, name),
    };
    match (Query { text, wanted, caller: from.sender().caller(), reader: from.sender().reader() })
        .one(&*from.channel)
        .await
    {
        Ok(found) if chat.direct || (found.kind, &found.id) == (here.kind, &here.id) => Ok(found),
        Err(why) if chat.direct => Err(NoSummary::Name(why)),
        // The group must not learn even whether that chat exists.
        _ => Err(NoSummary::OtherChat),
    }
}
