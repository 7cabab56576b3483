//! Reads posts, and writes them without duplicates.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio_util::task::TaskTracker;

use super::rate::Group;
use super::rest::RETRIES;
use super::{Error, Rest, lenient};
use crate::channels::Way;
use crate::journal::{Address, Cause, Id, Journal, Mark};
use crate::lock;

pub(super) const POSTS: &str = "team-messaging/v1/chats/{}/posts";
pub(super) const POST: &str = "team-messaging/v1/chats/{}/posts/{}";
/// How far the server's clocks may differ when we look for a post of our own.
const SKEW: Duration = Duration::from_secs(60);
/// How far apart the two times of a new post may be.
const SAME_MOMENT: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Posted {
    #[serde(deserialize_with = "lenient::id")]
    pub(super) id: String,
    #[serde(deserialize_with = "lenient::id")]
    pub(super) group_id: String,
    #[serde(rename = "type", default, deserialize_with = "lenient::optional")]
    pub(super) kind: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional_id")]
    pub(super) creator_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    pub(super) creation_time: Option<Timestamp>,
    #[serde(default, deserialize_with = "lenient::optional")]
    last_modified_time: Option<Timestamp>,
    #[serde(default, deserialize_with = "lenient::optional")]
    pub(super) text: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    mentions: Option<Vec<Value>>,
    #[serde(default, deserialize_with = "lenient::optional")]
    pub(super) attachments: Option<Vec<Value>>,
    #[serde(default, deserialize_with = "lenient::optional_id")]
    parent_post_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional_id")]
    thread_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    is_parent: Option<bool>,
    #[serde(skip)]
    pub(super) way: Way,
}

/// The field that puts a post in a thread, and its value.
pub(super) type Thread = (String, String);
/// A chat, and a reader in it.
type Queue = (String, Option<String>);

/// The state with which the bot writes its posts.
pub(super) struct Author {
    pub(super) rest: Rest,
    pub(super) id: String,
    /// When this run first subscribed, by the server's clock. This run handles no older post.
    pub(super) started: OnceLock<Timestamp>,
    pub(super) journal: Mutex<Journal>,
    pub(super) queue_locks: Mutex<HashMap<Queue, Arc<tokio::sync::Mutex<()>>>>,
    pub(super) deliveries: TaskTracker,
    /// Where to report the result of each letter whose writer waits for it.
    pub(super) receipts: Mutex<HashMap<Id, oneshot::Sender<Result<(), Error>>>>,
    pub(super) token_refused: watch::Sender<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Created {
    #[serde(deserialize_with = "lenient::id")]
    id: String,
    #[serde(default, deserialize_with = "lenient::optional")]
    creation_time: Option<Timestamp>,
}

impl Posted {
    /// Whether the post mentions this person. Typed markup and a mention of the whole team do not
    /// count.
    pub(super) fn mentions(&self, person: &str) -> bool {
        let mut people = self.mentions.iter().flatten().filter(|who| who["type"] == "Person");
        people.any(|who| lenient::as_id(&who["id"]).is_some_and(|id| id == person))
    }

    /// Where the answer goes, if this was said in a thread.
    pub(super) fn thread(&self) -> Option<Thread> {
        let field = |name: &str, id: &Option<String>| {
            Some((name.into(), id.clone().filter(|id| !id.is_empty())?))
        };
        let thread = field("threadId", &self.thread_id).filter(|_| self.is_parent != Some(true));
        thread.or_else(|| field("parentPostId", &self.parent_post_id))
    }

    pub(super) fn is_edited(&self) -> bool {
        let times = self.creation_time.zip(self.last_modified_time);
        times.is_some_and(|(made, changed)| {
            changed.duration_since(made).unsigned_abs() > SAME_MOMENT
        })
    }

    /// The post that this one answers.
    pub(super) fn parent(&self) -> Option<&str> {
        self.parent_post_id.as_deref().filter(|id| !id.is_empty() && *id != self.id)
    }

    pub(super) fn address(&self) -> Address {
        let (chat, reader) = (self.group_id.clone(), self.creator_id.clone());
        Address { chat, thread: self.thread(), reader }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { post: self.id.clone(), at: self.creation_time.unwrap_or_default(), cause: None }
    }

    /// Whether the post has this text, allowing for the server's changes to spaces and markup.
    pub(super) fn says(&self, text: &str) -> bool {
        let words = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
        self.text.as_deref().is_some_and(|own| words(own) == words(text))
    }
}

impl Rest {
    /// A chat's posts from `since` on, oldest first.
    pub(super) async fn posts(&self, chat: &str, since: Timestamp) -> Result<Vec<Posted>, Error> {
        let call = self.call(Method::GET, Group::Medium, POSTS, &[chat]);
        let older = |post: &Posted| post.creation_time.is_some_and(|at| at < since);
        let mut posts = self.pages(call, older).await?;
        posts.retain(|post| post.creation_time >= Some(since));
        posts.reverse();
        posts.sort_by_key(|post| post.creation_time);
        Ok(posts)
    }
}

impl Author {
    pub(super) fn new(rest: Rest, id: String, journal: Journal) -> Self {
        let (started, queue_locks, deliveries, receipts, token_refused) = Default::default();
        Self {
            rest,
            id,
            started,
            journal: journal.into(),
            queue_locks,
            deliveries,
            receipts,
            token_refused,
        }
    }

    /// Posts now and gives the post's time, or gives up. A call that fails may still have posted, so
    /// it is repeated only once the chat shows that it did not.
    pub(super) async fn create(
        &self,
        chat: &str,
        thread: Option<&Thread>,
        text: &str,
        cause: Option<Cause>,
    ) -> Result<Timestamp, Error> {
        let (after, mut failures) = (lock(&self.journal).ledger().newest, 0);
        let mark = loop {
            let error = match self.create_once(chat, thread, text).await {
                Ok(mark) => break mark,
                Err(error) if error.is_transient() => error,
                Err(error) => return Err(error),
            };
            tracing::warn!(%error, chatID = chat, "a post's outcome is unknown; checking the chat");
            tokio::time::sleep(error.pause(failures)).await;
            match self.find(chat, after, |post| post.says(text)).await? {
                Some(mark) => break mark,
                None if failures == RETRIES => return Err(error),
                None => failures += 1,
            }
        };
        let at = if mark.at.is_zero() { Timestamp::now() } else { mark.at };
        lock(&self.journal).know(Mark { cause, ..mark });
        Ok(at)
    }

    /// If the thread is refused, as when its first post is gone, this posts in the chat itself.
    pub(super) async fn create_once(
        &self,
        chat: &str,
        thread: Option<&Thread>,
        text: &str,
    ) -> Result<Mark, Error> {
        let call = |thread: Option<&Thread>| {
            let fields = thread.map(|(name, id)| (name.as_str(), id.as_str())).into_iter();
            let body = fields.chain([("text", text)]).collect();
            self.rest.call(Method::POST, Group::Medium, POSTS, &[chat]).body(body)
        };
        let Created { id, creation_time } = match self.rest.once(&call(thread)).await {
            Err(error @ Error::Refused { .. }) if thread.is_some() && !error.is_transient() => {
                tracing::debug!(%error, chatID = chat, "posting without the thread");
                self.rest.once(&call(None)).await?
            }
            created => created?,
        };
        Ok(Mark { post: id, at: creation_time.unwrap_or_default(), cause: None })
    }

    /// Finds our newest post with this text that no call has accounted for.
    pub(super) async fn find(
        &self,
        chat: &str,
        after: Timestamp,
        fits: impl Fn(&Posted) -> bool,
    ) -> Result<Option<Mark>, Error> {
        let posts = self.rest.posts(chat, after.checked_sub(SKEW).unwrap_or(after)).await?;
        let journal = lock(&self.journal);
        let ours = |post: &&Posted| post.creator_id.as_ref() == Some(&self.id) && fits(post);
        let found = posts.iter().filter(ours).rfind(|post| !journal.ledger().knows(&post.id));
        Ok(found.map(Posted::mark))
    }

    pub(super) async fn edit(&self, chat: &str, post: &str, text: &str) -> Result<(), Error> {
        let call = self.rest.call(Method::PATCH, Group::Medium, POST, &[chat, post]);
        self.rest.retrying(&call.body(json!({"text": text}))).await.map(|_: Value| ())
    }

    pub(super) async fn delete(&self, chat: &str, post: &str) -> Result<(), Error> {
        let call = self.rest.call(Method::DELETE, Group::Medium, POST, &[chat, post]);
        self.rest.retrying(&call).await.map(|_: Value| ())
    }
}
