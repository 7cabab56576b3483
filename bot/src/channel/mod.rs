//! All that the bot knows of a chat service.

pub(crate) mod local;

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::secrets::Secrets;
use crate::trust::Trust;

/// A chat service. It drops the bot's own posts and repeats before the bot sees them.
pub(crate) trait Channel: Send + Sync {
    /// As it appears in session keys.
    fn name(&self) -> &'static str;

    fn trust(&self) -> &Trust;

    /// The way into a chat, for a post that answers no message.
    fn outlet(&self, chat: &Chat) -> Box<dyn Outlet>;
}

/// A place to post. The channel sees to it that the text stays text there.
pub(crate) trait Outlet: Send + Sync {
    fn post(&self, post: Post) -> BoxFuture<'_, io::Result<()>>;
}

/// An outlet through which no secret passes. The bot posts in no other way.
pub(crate) struct Voice {
    outlet: Box<dyn Outlet>,
    secrets: Arc<Secrets>,
}

impl Voice {
    pub(crate) fn new(outlet: Box<dyn Outlet>, secrets: Arc<Secrets>) -> Self {
        Self { outlet, secrets }
    }

    /// Says whether the post was delivered.
    pub(crate) async fn say(&self, post: Post) -> bool {
        let posted = self.outlet.post(Post { text: self.secrets.remove(&post.text), ..post }).await;
        posted.inspect_err(|error| tracing::warn!(%error, "post not delivered")).is_ok()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Chat {
    pub(crate) id: String,
    /// Just the sender and the bot.
    pub(crate) direct: bool,
}

pub(crate) struct Message {
    pub(crate) chat: Chat,
    pub(crate) sender: String,
    pub(crate) mentions_bot: bool,
    /// Without the mention.
    pub(crate) text: String,
    /// Dropped once the message is dealt with.
    pub(crate) reply: Box<dyn Outlet>,
}

/// Something that the bot says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub text: String,
    /// It says why a message was not carried out.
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
