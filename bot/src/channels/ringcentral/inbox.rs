//! Turns events into messages: each once, in order, with the missed ones fetched.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tracing::{info, warn};

use super::error::persist;
use super::outlet::Place;
use super::posts::{Author, Posted};
use super::priority::Priority;
use super::seen::Seen;
use super::session::Event;
use crate::channels::{Channel, Chat, Message};
use crate::lock;

/// How far a catch-up reaches back before the newest post. That may come from a replay, which
/// spans the three minutes in which a connection can be recovered.
const OVERLAP: Duration = Duration::from_secs(300);
/// A missed message older than this would run as a surprise.
const STALE: Duration = Duration::from_secs(3600);
const MAX_CHATS: usize = 10_000;

pub(super) struct Inbox {
    author: Arc<Author>,
    events: mpsc::Receiver<Event>,
    channel: Arc<dyn Channel>,
    /// Whether each chat that we have heard from is direct. A post does not say.
    direct: HashMap<String, bool>,
    seen: Seen,
    newest: Option<Timestamp>,
    missed: VecDeque<Posted>,
}

impl Inbox {
    pub(super) fn new(
        author: Arc<Author>,
        events: mpsc::Receiver<Event>,
        channel: Arc<dyn Channel>,
    ) -> Self {
        let (direct, seen, newest, missed) = Default::default();
        Self { author, events, channel, direct, seen, newest, missed }
    }

    pub(super) async fn next(&mut self) -> Option<Message> {
        loop {
            let event = match self.missed.pop_front() {
                Some(post) => Event::Post(post.into()),
                None => self.events.recv().await?,
            };
            match event {
                Event::Subscribed(at) => {
                    if self.author.started.set(at.unwrap_or_else(Timestamp::now)).is_err() {
                        self.catch_up().await;
                    }
                }
                Event::Gap => self.catch_up().await,
                Event::Post(post) => {
                    if let Some(message) = self.read(*post).await {
                        return Some(message);
                    }
                }
            }
        }
    }

    async fn read(&mut self, post: Posted) -> Option<Message> {
        self.newest = self.newest.max(post.creation_time);
        let bot = self.author.id.clone();
        let sender = post.creator_id.clone().filter(|id| !id.is_empty() && *id != bot)?;
        if post.kind.as_deref().is_some_and(|kind| kind != "TextMessage")
            || !self.seen.insert(&post.id)
        {
            return None;
        }
        let text = post.text.as_deref().unwrap_or_default();
        let chat = self.chat(&post.group_id, &sender).await?;
        if lock(&self.author.journal).ledger().knows(&post.id) {
            return None;
        }
        let priority = Priority::of_sender(&lock(self.channel.trust()), &sender, &chat);
        Some(Message {
            chat,
            sender,
            mentions_bot: post.mentions(&bot),
            text: without_mention(text, &bot),
            attached: post.attachments.as_ref().is_some_and(|all| !all.is_empty()),
            reply: Box::new(Place::answering(&self.author, &post, priority)),
        })
    }

    async fn chat(&mut self, id: &str, sender: &str) -> Option<Chat> {
        // Whatever its kind, the message will be dropped. Asking would let strangers, each in a
        // chat of their own, spend the rate limit while an owner waits.
        if !lock(self.channel.trust()).could_hear(sender, id) {
            return Some(Chat { id: id.into(), direct: false });
        }
        if !self.direct.contains_key(id) {
            let chat = persist(|| self.author.rest.chat(id)).await;
            let log = |error: &_| warn!(%error, chatID = id, "dropping a message: unknown chat");
            let direct = chat.inspect_err(log).ok()?.is_direct();
            if self.direct.len() >= MAX_CHATS {
                self.direct.clear();
            }
            self.direct.insert(id.into(), direct);
        }
        Some(Chat { id: id.into(), direct: *self.direct.get(id)? })
    }

    /// Reads every chat in which someone could be heard, but nothing from before this run.
    async fn catch_up(&mut self) {
        let (rest, Some(&started)) = (&self.author.rest, self.author.started.get()) else { return };
        let overlapping = self.newest.and_then(|at| at.checked_sub(OVERLAP).ok());
        let since = started.max(overlapping.unwrap_or(started));
        let recent = persist(|| rest.recent_direct_chats()).await;
        let recent = recent.inspect_err(|error| warn!(%error, "cannot list direct chats"));
        let known = self.direct.iter().filter(|(_, direct)| **direct).map(|(id, _)| id);
        let recent = recent.iter().flatten().map(|chat| &chat.id);
        let mut listed = lock(self.channel.trust()).chats.clone();
        listed.extend(self.channel.operator_chat().map(|chat| chat.id));
        let chats: BTreeSet<_> = listed.iter().chain(known).chain(recent).collect();
        info!(chats = chats.len(), %since, "catching up on missed messages");

        let mut posts = Vec::new();
        for chat in chats {
            match Priority::Background.over(persist(|| rest.posts(chat, since))).await {
                Ok(found) => posts.extend(found),
                Err(error) => warn!(%error, chatID = chat, "cannot catch up on a chat"),
            }
        }
        posts.sort_by_key(|post| post.creation_time);
        let stale = Timestamp::now().checked_sub(STALE).ok();
        for post in posts {
            if post.creation_time >= stale {
                self.missed.push_back(post);
            } else if post.creator_id.as_ref() != Some(&self.author.id)
                && self.seen.insert(&post.id)
            {
                warn!(chatID = post.group_id, "dropping a message missed over an hour ago");
            }
        }
    }
}

/// People put a comma or a colon after the name that they begin with.
fn without_mention(text: &str, bot: &str) -> String {
    let mention = format!("![:Person]({bot})");
    let after = text.trim_start().strip_prefix(&mention);
    let text = after.map_or(text, |rest| rest.trim_start_matches([',', ':', '，', '：']));
    text.replace(&mention, "").trim().into()
}
