//! Tells those who wrote while the bot was down that it did not run their messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use super::error::persist;
use super::posts::{Author, Posted};
use super::priority::Priority;
use super::rate::Group;
use super::text::render;
use super::{Connection, Error};
use crate::channels::{Channel, Chat};
use crate::journal::{Address, Mark, excerpt};
use crate::lock;

/// How far back missed messages are looked for. Nobody still waits for an answer to an older one.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A message may be heard this much later than a newer one, as in a catch-up.
const LAG: SignedDuration = SignedDuration::from_hours(1);
const SETTLE_EVERY: Duration = Duration::from_secs(60);
const GLANCE: Duration = Duration::from_millis(100);
/// How many of a sender's messages the notice quotes.
const MAX_NAMED: usize = 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Recent {
    id: String,
    last_modified_time: Option<Timestamp>,
}

/// Sends the notices, then keeps recording how far back the next start has to look. Never returns.
pub(super) async fn account_for(
    author: &Arc<Author>,
    channel: &dyn Channel,
    state: &watch::Sender<Connection>,
) {
    let started = loop {
        match author.started.get() {
            Some(started) => break *started,
            None => sleep(GLANCE / 10).await,
        }
    };
    let settled = lock(&author.journal).ledger().settled_until;
    if let Some(settled) = settled {
        let since = settled.max(started.checked_sub(LOOK_BACK).unwrap_or(settled));
        let downtime = Downtime { author, channel, since, until: started };
        let (chats, reading) = (downtime.chats().await, tokio::sync::Mutex::new(()));
        join_all(chats.iter().map(|chat| async {
            // Read one chat at a time, on budget that no reply needs. A chat that fails lets the
            // others go first.
            let told = persist(|| async {
                let _reading = reading.lock().await;
                while !author.rest.rates.has_room(Group::Medium) {
                    sleep(GLANCE).await;
                }
                downtime.tell(chat).await
            });
            if let Err(error) = told.await {
                warn!(%error, chatID = *chat, "cannot read what was written while the bot was down");
            }
        }))
        .await;
    }
    lock(&author.journal).settle_until(started);
    loop {
        sleep(SETTLE_EVERY).await;
        if *state.borrow() == Connection::Connected {
            let mut journal = lock(&author.journal);
            let until = journal.ledger().newest.checked_sub(LAG).unwrap_or(started);
            journal.settle_until(until);
        }
    }
}

struct Downtime<'a> {
    author: &'a Arc<Author>,
    channel: &'a dyn Channel,
    since: Timestamp,
    until: Timestamp,
}

impl Downtime<'_> {
    /// The listed chats, and the direct chats that have changed.
    async fn chats(&self) -> BTreeSet<String> {
        let rest = &self.author.rest;
        let recent = persist(|| {
            let call = rest.call(Method::GET, Group::Light, "team-messaging/v1/recent/chats", &[]);
            rest.pages(call.query("type", "Direct"), |_: &Recent| true)
        });
        let recent = recent.await.inspect_err(|error| warn!(%error, "cannot list direct chats"));
        let changed = |chat: &Recent| chat.last_modified_time.is_none_or(|at| at >= self.since);
        let direct = recent.into_iter().flatten().filter(changed).map(|chat| chat.id);
        direct.chain(lock(self.channel.trust()).chats.iter().cloned()).collect()
    }

    async fn tell(&self, id: &str) -> Result<(), Error> {
        let Author { rest, journal, id: bot, .. } = &**self.author;
        let mut posts = rest.posts(id, self.since).await?;
        posts.retain(|post| {
            let sender = post.creator_id.as_ref().filter(|&sender| sender != bot);
            post.creation_time < Some(self.until)
                && post.kind.as_deref().is_none_or(|kind| kind == "TextMessage")
                && sender.is_some_and(|sender| lock(self.channel.trust()).could_hear(sender, id))
                && !lock(journal).ledger().knows(&post.id)
        });
        if posts.is_empty() {
            return Ok(());
        }
        let chat = Chat { id: id.into(), direct: rest.chat(id).await?.is_direct() };
        tell_each(self.author, self.channel, &chat, &posts, |posts| self.notice(posts));
        Ok(())
    }

    fn notice(&self, posts: &[&Posted]) -> String {
        let mention = format!("![:Person]({})", self.author.id);
        let quote = |post: &&Posted| {
            let text = post.text.as_deref().unwrap_or_default().replace(&mention, "");
            format!("“{}”", excerpt(&text))
        };
        let mut named: Vec<_> = posts.iter().take(MAX_NAMED).map(quote).collect();
        if posts.len() > MAX_NAMED {
            named.push(format!("and {} more", posts.len() - MAX_NAMED));
        }
        let named = named.join(", ");
        format!("Not run: the bot was down when you wrote {named}. Send again what you still want.")
    }
}

/// Sends one notice to each admitted sender of these posts, which were not run.
pub(super) fn tell_each(
    author: &Arc<Author>,
    channel: &dyn Channel,
    chat: &Chat,
    posts: &[Posted],
    notice: impl Fn(&[&Posted]) -> String,
) {
    let mut missed: BTreeMap<&str, Vec<&Posted>> = BTreeMap::new();
    for post in posts {
        let (trust, sender) = (lock(channel.trust()), post.creator_id.as_deref());
        let addressed = chat.direct || !trust.group_mention_only || post.mentions(&author.id);
        if let Some(sender) = sender.filter(|who| addressed && trust.hears(who, chat).is_some()) {
            missed.entry(sender).or_default().push(post);
        }
    }
    for posts in missed.values() {
        let Some(last) = posts.last() else { continue };
        let marks = posts.iter().map(|post| post.mark()).collect();
        tell(author, channel, chat, last.address(), marks, &notice(posts));
    }
}

/// Sends the one notice that is the outcome of all the posts in `marks`.
pub(super) fn tell(
    author: &Arc<Author>,
    channel: &dyn Channel,
    chat: &Chat,
    to: Address,
    marks: Vec<Mark>,
    notice: &str,
) {
    let sender = to.reader.as_deref().unwrap_or_default();
    let priority = Priority::of_sender(&lock(channel.trust()), sender, chat);
    match lock(&author.journal).write(to.clone(), render(notice), marks) {
        Ok(_) => author.dispatch(&to, priority),
        Err(error) => warn!(%error, chatID = chat.id, "post not delivered"),
    }
}
