//! The channel behind `ringclaw chat`: four people, each with a direct chat, and one group.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use clap::ValueEnum;
use futures_util::future::BoxFuture;
use ringclaw_proxy::SessionId;
use ringclaw_proxy::secrets::random;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::{
    Action, Aim, Arrival, Channel, Chat, Delivery, Item, Kind, Message, Named, NotCarriedOut,
    Outlet, Post, Query, Requester, Trust, Way,
};
use crate::lock;

const GROUP: &str = "group";
/// The most posts that are kept for a chat that nobody reads. Past that, the oldest is dropped.
const MAX_UNREAD: usize = 32;
/// The room for replies to one message, which is more than the bot ever posts.
const MAX_REPLIES: usize = 8;

/// Whom to speak as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    #[default]
    Operator,
    Owner,
    Guest,
    Stranger,
}

/// Who speaks, and where.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Seat {
    #[serde(rename = "as")]
    pub speaker: Speaker,
    pub group: bool,
    /// The session to go on with, in place of the chat's current one.
    pub session: Option<u64>,
}

/// A post that answers a message. Its text stays the agent's own, for scripts to read.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    #[serde(flatten)]
    pub(crate) post: Post,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) change: Option<String>,
    /// Names its session, where that could be in doubt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    /// Whether this only shows progress. Such a reply goes only to a client that requested
    /// progress.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) progress: bool,
}

type Unread = watch::Sender<HashMap<String, VecDeque<Post>>>;

pub(crate) struct Local {
    trust: Mutex<Trust>,
    unread: Unread,
}

impl Speaker {
    fn id(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Seat {
    fn chat(self) -> Chat {
        let id = if self.group { GROUP.into() } else { self.speaker.id() };
        Chat { id, direct: !self.group }
    }

    pub(crate) fn query(self) -> String {
        let session = self.session.map(|id| format!("&session={id}")).unwrap_or_default();
        format!("as={}&group={}{session}", self.speaker.id(), self.group)
    }

    /// Makes a message from this seat, and a stream of its replies that ends once it is handled.
    pub(crate) fn says(self, text: String) -> (Message, mpsc::Receiver<Reply>) {
        let (reply, replies) = mpsc::channel(MAX_REPLIES);
        let (chat, sender) = (self.chat(), self.speaker.id());
        let reply = Box::new(Caller {
            reply,
            post: random::<8>().ok(),
            session: self.session.map(SessionId),
            change: Mutex::default(),
            label: Mutex::default(),
        });
        (
            Message { chat, sender, mentions_bot: true, text, enclosed: Default::default(), reply },
            replies,
        )
    }
}

impl Local {
    pub(crate) fn new() -> Self {
        let guest = Speaker::Guest.id();
        let chats = [GROUP.to_owned(), guest.clone()];
        let trust = Trust {
            operator: Some(Speaker::Operator.id()),
            owners: [Speaker::Owner.id()].into(),
            guests: chats.iter().map(|chat| (chat.clone(), [guest.clone()].into())).collect(),
            chats: chats.into(),
            group_mention_only: true,
            ..Trust::default()
        };
        Self { trust: Mutex::new(trust), unread: Unread::default() }
    }

    /// Takes the posts in this seat's chat that answered no message.
    pub(crate) fn take_unread(&self, seat: Seat) -> Vec<Post> {
        let mut posts = None;
        self.unread.send_modify(|unread| posts = unread.remove(&seat.chat().id));
        posts.unwrap_or_default().into()
    }

    pub(crate) async fn wait_for_unread(&self, seat: Seat) {
        let chat = seat.chat().id;
        // The wait cannot fail, since we hold the watch's sender.
        let _ = self.unread.subscribe().wait_for(|unread| unread.contains_key(&chat)).await;
    }
}

impl Channel for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn trust(&self) -> &Mutex<Trust> {
        &self.trust
    }

    fn look_up<'a>(&'a self, query: Query<'a>) -> BoxFuture<'a, io::Result<Vec<Named>>> {
        let people = Speaker::value_variants().iter().map(|speaker| (Kind::Person, speaker.id()));
        let found = people.chain([(Kind::Chat, GROUP.into())]).filter(move |(_, id)| query.is(id));
        Box::pin(async { Ok(found.map(|(kind, id)| Named { kind, id, name: None }).collect()) })
    }

    fn operator_chat(&self) -> Option<Chat> {
        Some(Seat::default().chat())
    }

    fn chat_with<'a>(&'a self, person: &'a str) -> BoxFuture<'a, io::Result<String>> {
        Box::pin(async { Ok(person.into()) })
    }

    fn carry_out<'a>(
        &'a self,
        chat: &'a str,
        action: &'a Action,
        _: Requester,
    ) -> BoxFuture<'a, Result<(), NotCarriedOut>> {
        let text = match &action.item {
            Item::Message => action.text(),
            Item::Task { assignee: Some(id), .. } => format!("[TASK for {id}] {}", action.text()),
            _ => format!("[{}] {}", action.kind(), action.text()),
        };
        let mailbox = Mailbox { chat: chat.into(), unread: self.unread.clone() };
        Box::pin(async move { Ok(mailbox.post(Post::plain(text), Delivery::Now).await?) })
    }

    fn outlet(&self, chat: &Chat) -> Box<dyn Outlet> {
        Box::new(Mailbox { chat: chat.id.clone(), unread: self.unread.clone() })
    }
}

struct Caller {
    reply: mpsc::Sender<Reply>,
    post: Option<String>,
    /// The line on changed files, which goes with the next reply.
    change: Mutex<Option<String>>,
    /// So does the name of its session.
    label: Mutex<Option<String>>,
    session: Option<SessionId>,
}

impl Outlet for Caller {
    fn arrival(&self) -> Option<Arrival> {
        Some(Arrival { post: self.post.clone()?, way: Way::OnHost })
    }

    fn aim(&self) -> Option<Aim> {
        self.session.map(Aim::Session)
    }

    fn add_label(&self, post: Post, label: String) -> Post {
        *lock(&self.label) = Some(label);
        post
    }

    fn post(&self, post: Post, _: Delivery) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async {
            let reply = Reply {
                post,
                change: lock(&self.change).take(),
                label: lock(&self.label).take(),
                progress: false,
            };
            self.reply.try_send(reply).map_err(|_| io::Error::other("the sender has left"))
        })
    }

    /// Progress is sent only while the queue is empty, so it never displaces a reply.
    fn progress(&self, text: String) -> BoxFuture<'_, ()> {
        if self.reply.capacity() == MAX_REPLIES {
            _ = self.reply.try_send(Reply {
                post: Post::plain(text),
                change: None,
                label: None,
                progress: true,
            });
        }
        Box::pin(async {})
    }

    fn progress_pause(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn add_change(&self, post: Post, line: String) -> Post {
        *lock(&self.change) = Some(line);
        post
    }
}

struct Mailbox {
    chat: String,
    unread: Unread,
}

impl Outlet for Mailbox {
    fn post(&self, post: Post, _: Delivery) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async {
            self.unread.send_modify(|unread| {
                let posts = unread.entry(self.chat.clone()).or_default();
                if posts.len() == MAX_UNREAD {
                    posts.pop_front();
                }
                posts.push_back(post);
            });
            Ok(())
        })
    }
}
