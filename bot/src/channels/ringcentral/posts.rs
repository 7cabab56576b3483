//! Reading and writing posts, each written once.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rate::Group;
use super::rest::RETRIES;
use super::seen::Seen;
use super::{Error, Rest, lenient};
use crate::lock;

pub(super) const POSTS: &str = "team-messaging/v1/chats/{}/posts";
const POST: &str = "team-messaging/v1/chats/{}/posts/{}";
/// How far our clock may be ahead of the server's when we look for a post of our own.
const SKEW: Duration = Duration::from_secs(3600);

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
}

/// The field that puts a post in a thread, and its value.
pub(super) type Thread = (&'static str, String);

/// The bot as an author.
pub(super) struct Author {
    pub(super) rest: Rest,
    pub(super) id: String,
    /// When this run first subscribed, by the server's clock. Older posts are not its business.
    pub(super) started: OnceLock<Timestamp>,
    /// Our posts that a call has accounted for.
    claimed: Mutex<Seen>,
}

#[derive(Deserialize)]
struct Created {
    id: String,
}

impl Posted {
    /// Typing the markup, or mentioning the whole team, does not count.
    pub(super) fn mentions(&self, person: &str) -> bool {
        let mut people = self.mentions.iter().flatten().filter(|who| who["type"] == "Person");
        people.any(|who| lenient::as_id(&who["id"]).is_some_and(|id| id == person))
    }

    /// Where the answer goes, if this was said in a thread.
    pub(super) fn thread(&self) -> Option<Thread> {
        let field =
            |name, id: &Option<String>| Some((name, id.clone().filter(|id| !id.is_empty())?));
        let thread = field("threadId", &self.thread_id).filter(|_| self.is_parent != Some(true));
        thread.or_else(|| field("parentPostId", &self.parent_post_id))
    }

    /// The server may tidy spaces and markup.
    fn says(&self, text: &str) -> bool {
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
    pub(super) fn new(rest: Rest, id: String) -> Self {
        Self { rest, id, started: OnceLock::new(), claimed: Mutex::default() }
    }

    /// Gives the new post's id. A call that fails may still have posted, so it is repeated only
    /// once the chat shows that it did not.
    pub(super) async fn create(
        &self,
        chat: &str,
        thread: Option<&Thread>,
        text: &str,
    ) -> Result<String, Error> {
        let fields = thread.map(|(name, id)| (*name, id.as_str())).into_iter();
        let body = fields.chain([("text", text)]).collect();
        let call = self.rest.call(Method::POST, Group::Medium, POSTS, &[chat]).body(body);
        let recently = Timestamp::now().checked_sub(SKEW).unwrap_or_default();
        let since = self.started.get().map_or(recently, |&started| started.max(recently));
        let mut failures = 0;
        loop {
            let error = match self.rest.once(&call).await {
                Ok(Created { id }) => {
                    lock(&self.claimed).insert(&id);
                    return Ok(id);
                }
                Err(error) if error.is_transient() => error,
                Err(error) => return Err(error),
            };
            tracing::warn!(%error, chatID = chat, "a post's outcome is unknown; checking the chat");
            tokio::time::sleep(error.pause(failures)).await;
            let posts = self.rest.posts(chat, since).await?;
            let ours = |post: &Posted| post.creator_id.as_ref() == Some(&self.id);
            let mut alike = posts.into_iter().rev().filter(|post| ours(post) && post.says(text));
            match alike.find(|post| lock(&self.claimed).insert(&post.id)) {
                Some(post) => return Ok(post.id),
                None if failures == RETRIES => return Err(error),
                None => failures += 1,
            }
        }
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
