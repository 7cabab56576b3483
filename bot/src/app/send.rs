//! `ringclaw send`: a post that a script on the host makes.

use std::io;
use std::time::Duration;

use ringclaw_proxy::{Caller, Role};

use super::App;
use crate::audit::Record;
use crate::channels::{Channel, Chat, Kind, NoMatch, Post, Query, Step};
use crate::journal::Cause;
use crate::lock;

/// The longest text, in bytes.
const MAX_TEXT: usize = 256 << 10;
/// How long the caller waits for a look-up, and then for the post.
const STEP_LIMIT: Duration = Duration::from_secs(12);

#[derive(Debug, thiserror::Error)]
pub(super) enum Unposted {
    #[error("the text is empty")]
    Empty,
    #[error("the text is over {} KiB; shorten it", MAX_TEXT >> 10)]
    Long,
    #[error("there is no one operator to send to; name a chat with --to")]
    NoOperator,
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
    #[error("the chat service does not answer; see `ringclaw status`, and try again")]
    Unreachable,
    #[error("not posted: {0}")]
    Refused(#[from] io::Error),
}

impl App {
    /// Posts the text, and returns whether it has arrived. If it has not, the bot goes on trying.
    pub(super) async fn send(
        &self,
        channel: &dyn Channel,
        to: Option<&str>,
        text: String,
    ) -> Result<bool, Unposted> {
        if text.trim().is_empty() {
            return Err(Unposted::Empty);
        } else if text.len() > MAX_TEXT {
            return Err(Unposted::Long);
        }
        let found = tokio::time::timeout(STEP_LIMIT, chat_for(channel, to)).await;
        let chat = found.or(Err(Unposted::Unreachable))??;
        self.fleet.audit.record(Record::HostPosted { chat_id: &chat.id });
        let voice = self.channels.voice(channel.outlet(&chat));
        voice.note(Step::CausedBy(Some(&Cause::HOST)));
        match tokio::time::timeout(STEP_LIMIT, voice.say_and_wait(Post::plain(text))).await {
            Ok(posted) => Ok(posted.map(|()| true)?),
            Err(_) => Ok(false),
        }
    }
}

async fn chat_for(channel: &dyn Channel, to: Option<&str>) -> Result<Chat, Unposted> {
    let person = match (to, channel.operator_chat()) {
        (None, Some(chat)) => return Ok(chat),
        (None, None) => lock(channel.trust()).sole_operator().ok_or(Unposted::NoOperator)?.into(),
        (Some(text), _) => {
            let named =
                Query { text, wanted: Kind::Chat, caller: Caller::Operator, reader: Role::Owner }
                    .one(channel)
                    .await?;
            match named.kind {
                Kind::Chat => return Ok(Chat { id: named.id, direct: false }),
                Kind::Person => named.id,
            }
        }
    };
    Ok(Chat { id: channel.chat_with(&person).await?, direct: true })
}
