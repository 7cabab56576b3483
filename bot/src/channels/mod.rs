//! All that the bot knows of a chat service.

mod action;
mod arrival;
mod enclosed;
mod history;
pub(crate) mod local;
mod names;
mod registry;
pub mod ringcentral;
mod trust;
mod voice;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use ringclaw_proxy::SessionId;
use serde::{Deserialize, Serialize};

pub use self::action::Action;
pub(crate) use self::action::{Item, NotCarriedOut, Requester};
pub(crate) use self::arrival::{Arrival, Link, Sighting, Way};
pub(crate) use self::enclosed::{Attachment, Enclosed, File, Parent};
pub(crate) use self::history::{Excerpt, History, Said};
pub(crate) use self::names::{Kind, Named, NoMatch, Query, label};
pub(crate) use self::registry::Channels;
pub(crate) use self::trust::{Admitted, Dropped, Standing, Trust};
pub(crate) use self::voice::Voice;
use self::voice::delivered;
use crate::journal::Cause;
use crate::lock;

/// How a placeholder begins.
pub(crate) const WORKING: &str = "Working…";

/// Why messages are dropped when the places to wait in are taken.
pub(crate) const TOO_MANY: &str = "too many already waited";

/// The one notice for a sender's messages that were dropped.
pub(crate) fn not_run(count: usize, why: &str) -> String {
    format!("Not run: {count} of your messages, because {why}. Send again what you still want.")
}

/// A chat service. It drops the bot's own posts and repeats before the bot sees them.
pub(crate) trait Channel: Send + Sync {
    /// The channel's name as it appears in session keys.
    fn name(&self) -> &'static str;

    /// The allowlist, which changes while the bot runs, as when the host approves a guest.
    fn trust(&self) -> &Mutex<Trust>;

    fn admit(&self, message: Message) -> Result<Admitted, Dropped> {
        let (chat, sender) = (message.chat.id.clone(), message.sender.clone());
        let log = |dropped: &Dropped| tracing::debug!(chatID = chat, userID = sender, "{dropped}");
        lock(self.trust()).admit(message).inspect_err(log)
    }

    /// Whether all posts share one rate limit. If so, each guest may cause only a few posts a
    /// minute.
    fn has_rate_limit(&self) -> bool {
        false
    }

    /// Whose turns do not start because their replies could not be posted, and why.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// Lists a guest in the config, by their id or their [`Profile`]'s email.
    fn save_guest(&self, _chat: &str, _id: &str, _identifier: &str) -> io::Result<()> {
        Err(io::Error::other("this channel keeps no guests in the config"))
    }

    /// The most messages in a summary that is asked for in this group.
    fn summary_limit(&self, _group: &str) -> Result<usize, SummariesOff> {
        Err(SummariesOff { key: None })
    }

    /// Returns an outlet into a chat, for a post that answers no message.
    fn outlet(&self, chat: &Chat) -> Box<dyn Outlet>;

    /// Waits until all that was sent has been posted.
    fn flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// The operator's direct chat with the bot, once it is known.
    fn operator_chat(&self) -> Option<Chat> {
        None
    }

    /// Finds every person and chat that a query could mean. Callers use [`Query::one`].
    fn look_up<'a>(&'a self, query: Query<'a>) -> BoxFuture<'a, io::Result<Vec<Named>>>;

    /// The id of the bot's direct chat with a person.
    fn chat_with<'a>(&'a self, person: &'a str) -> BoxFuture<'a, io::Result<String>>;

    /// Carries out an action whose names are resolved.
    fn carry_out<'a>(
        &'a self,
        chat: &'a str,
        action: &'a Action,
        requester: Requester,
    ) -> BoxFuture<'a, Result<(), NotCarriedOut>>;

    /// Whether a reader who copies this code from a post gets exactly this.
    fn copies_exactly(&self, _code: &str) -> bool {
        true
    }

    /// Posts a file now, or says why not.
    fn upload<'a>(&'a self, _chat: &'a Chat, _file: File) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async {
            Err(io::Error::other("this chat takes no files; ask in your chat service"))
        })
    }

    /// A chat's messages, as the operator sees them.
    fn history(&self, _excerpt: Excerpt) -> BoxFuture<'_, io::Result<History>> {
        Box::pin(async {
            Err(io::Error::other("this channel keeps no history; ask in your chat service"))
        })
    }

    /// A person's name, if it is at hand. It never waits, but may fetch the name for a later call.
    fn name_of(&self, _id: &str) -> Option<String> {
        None
    }

    /// What the directory says of a person, as far as it can be found out.
    fn profile<'a>(&'a self, _id: &'a str) -> BoxFuture<'a, Profile> {
        Box::pin(async { Profile::default() })
    }
}

/// A place to post. The channel makes sure that the text triggers no mention there.
pub(crate) trait Outlet: Send + Sync {
    /// The thread that this is in, if any.
    fn thread(&self) -> Option<String> {
        None
    }

    /// How the message that is answered here reached the bot, if a person sent it.
    fn arrival(&self) -> Option<Arrival> {
        None
    }

    /// What the message's place says of the session that it is for.
    fn aim(&self) -> Option<Aim> {
        None
    }

    /// Moves the answers to a message that is in no thread under the post `root`, or else under that
    /// message. Returns the thread's first post, if the channel has threads.
    fn enter_thread(&mut self, _root: Option<&str>) -> Option<String> {
        None
    }

    /// Moves the answers to a message out of its thread, into the chat itself.
    fn leave_thread(&mut self) {}

    /// Says which session the post that comes next is from.
    fn add_label(&self, post: Post, label: String) -> Post {
        Post { text: format!("{label}:\n{}", post.text), ..post }
    }

    /// Posts in the given way. A channel that can be unreachable keeps every post in the journal,
    /// except with [`Delivery::Now`].
    fn post(&self, post: Post, delivery: Delivery) -> BoxFuture<'_, io::Result<()>>;

    /// Posts with [`Delivery::Now`], and returns the post's time by the clock of [`Self::written`].
    fn put(&self, post: Post) -> BoxFuture<'_, io::Result<Timestamp>> {
        let now = Timestamp::now();
        Box::pin(async move { self.post(post, Delivery::Now).await.map(|()| now) })
    }

    /// When the message that is answered here was written.
    fn written(&self) -> Timestamp {
        Timestamp::now()
    }

    /// Records the message's progress, so that its sender can be told if the bot stops now.
    fn note(&self, _step: Step<'_>) {}

    /// Why the reply to a turn could not be posted here now.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// Posts a placeholder or, if there is one, changes its text. It may do neither, and never
    /// waits for room in a rate limit.
    fn progress(&self, _text: String) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// The least time between two showings of progress.
    fn progress_pause(&self) -> Duration {
        Duration::from_secs(15)
    }

    /// Returns an outlet for later posts in the same thread, or `None` if the chat's own outlet
    /// will do.
    fn afterwards(&self) -> Option<Box<dyn Outlet>> {
        None
    }

    /// Adds the line on a turn's changed files to the answer that is posted next.
    fn add_change(&self, post: Post, line: String) -> Post {
        Post { text: format!("{}\n\n{line}", post.text), ..post }
    }
}

pub(crate) enum Aim {
    /// The sender has named the session.
    Session(SessionId),
    /// The message is in a thread. `session` is the one that posted its `root`, if one did.
    Thread { root: String, session: Option<SessionId> },
}

/// Names a post's session, for as long as that could be in doubt.
pub(crate) type Label = Arc<dyn Fn() -> Option<String> + Send + Sync>;

/// How a post reaches its chat. Only `Now` and `Awaited` wait for the chat service.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// Posts at once or fails. Use it when the next step depends on the post.
    Now,
    /// Makes a new post, if need be after an outage or a restart.
    Eventually,
    /// Like `Eventually`, but waits until the post is made or refused. Dropping the wait is safe.
    Awaited,
    /// The first answer to a message, which is also its outcome unless the message was queued.
    FirstAnswer,
    /// The message's outcome, which replaces its placeholder if it has one.
    Outcome,
    /// The message's outcome as a new post, after which its placeholder is removed.
    LateOutcome,
    /// The bot's stop cut the turn short. An outlet may post a notice that names the message instead.
    Interrupted,
}

/// What a message is owed while it waits behind others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    Ordinary,
    /// It may take access away, so it keeps its place and is not dropped for lack of room.
    Kept,
    /// It only takes access away or stops work, so it also runs at once, however late it comes.
    Overtakes,
}

/// What has just happened to a message.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// The message has reached the allowlist.
    Heard,
    /// The message was admitted, with this text.
    Admitted(&'a str),
    /// Who causes the posts that follow. Until this is said, or with `None`, they have no standing.
    CausedBy(Option<&'a Cause>),
    Queued,
    Running,
    /// The bot has handled the message. Unless it was queued, no more posts follow.
    Handled,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "Summaries are off in this group. Ask in your direct chat with the bot{}.",
    key.map(|key| format!(", or set {key}")).unwrap_or_default()
)]
pub(crate) struct SummariesOff {
    /// The setting that would turn summaries on.
    key: Option<&'static str>,
}

#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) name: Option<String>,
    /// Set only if the address names this person and no other, since it may be saved in the config.
    pub(crate) email: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Chat {
    pub(crate) id: String,
    /// Whether only the sender and the bot are in the chat.
    pub(crate) direct: bool,
}

pub(crate) struct Message {
    pub(crate) chat: Chat,
    pub(crate) sender: String,
    pub(crate) mentions_bot: bool,
    /// The text, without the mention of the bot.
    pub(crate) text: String,
    pub(crate) enclosed: Enclosed,
    /// Where replies go. It is dropped once the message is dealt with.
    pub(crate) reply: Box<dyn Outlet>,
}

/// Something that the bot says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub text: String,
    /// Whether the post says why a message was not carried out.
    pub failure: bool,
}

impl Post {
    pub(crate) fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), failure: false }
    }

    pub(crate) fn failure(text: impl ToString) -> Self {
        Self { text: text.to_string(), failure: true }
    }
}
