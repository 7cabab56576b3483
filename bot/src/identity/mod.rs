//! The values by which the bot tells people and sessions apart.

use std::fmt::Display;
use std::path::PathBuf;

use ringclaw_proxy::repository::StartPoint;
use ringclaw_proxy::{
    Caller, ChatKind, ChatPlace, FolderKind, Launcher, Person, Place, Role, SessionContext,
    SessionId, SessionKey,
};
use serde::{Deserialize, Serialize};

use crate::channels::Chat;
use crate::journal::Cause;

/// One person in one chat. A change of role makes them another sender.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sender {
    pub(crate) channel: &'static str,
    pub(crate) chat: Chat,
    pub(crate) id: String,
    pub(crate) role: Role,
    /// Whether the host's login and secrets are theirs, as the channel's only operator.
    pub(crate) is_sole_operator: bool,
}

/// One person in one chat, or in one thread where each is a conversation of its own. It outlasts a restart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SeatId {
    channel: String,
    chat: String,
    sender: String,
    thread: Option<String>,
}

/// One piece of work. Its queue, history, branch, checkpoints and attachments all follow its id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) key: SessionKey,
    pub(crate) sender: Sender,
    pub(crate) agent: String,
    pub(crate) thread: Option<String>,
    pub(crate) folder: PathBuf,
    pub(crate) folder_kind: FolderKind,
    pub(crate) start_from: Option<Box<StartPoint>>,
    /// The name of the folder that holds its attachments.
    pub(crate) attachments: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Person,
    Job,
}

impl Sender {
    pub(crate) fn caller(&self) -> Caller {
        match self.role {
            Role::Guest => Caller::Guest,
            Role::Owner if self.is_sole_operator => Caller::Operator,
            Role::Owner => Caller::Owner,
        }
    }

    /// Their name in the records of usage and commands: `CHANNEL:ID`.
    pub(crate) fn person(&self) -> String {
        format!("{}:{}", self.channel, self.id)
    }

    pub(crate) fn seat(&self, thread: Option<String>) -> SeatId {
        let Self { channel, chat, id, .. } = self.clone();
        SeatId { channel: channel.into(), chat: chat.id, sender: id, thread }
    }

    pub(crate) fn place(&self, kind: ChatKind, thread: Option<String>) -> Place {
        let Self { channel, chat, id, .. } = self.clone();
        Place::Chat(ChatPlace { channel: channel.into(), kind, chat: chat.id, sender: id, thread })
    }

    /// Describes them as the cause of a post.
    pub(crate) fn cause(&self) -> Cause {
        Cause { caller: self.caller(), person: Some(self.id.clone()), session: None }
    }

    /// The role for which answers in their chat are worded. Anyone may join a group or read its
    /// history later, so a group always counts as having a guest.
    pub(crate) fn reader(&self) -> Role {
        if self.chat.direct { self.role } else { Role::Guest }
    }

    /// Words a failure that may name files or the host's folders. A group's goes to the log instead.
    pub(crate) fn detail(&self, failure: impl Display) -> String {
        if self.reader() == Role::Owner {
            return failure.to_string();
        }
        tracing::warn!(chat = self.chat.id, error = %failure, "kept from a group");
        "the bot's log says why, since a group is not shown that".into()
    }
}

impl Session {
    pub(crate) fn seat(&self) -> SeatId {
        self.sender.seat(self.thread.clone())
    }

    /// Describes the session for its proxy.
    pub(crate) fn context(&self) -> SessionContext {
        let Sender { channel, id, .. } = self.sender.clone();
        SessionContext {
            id: Some(self.id),
            folder: self.folder_kind,
            start_from: self.start_from.as_deref().cloned(),
            person: Some(Person { channel: channel.into(), id }),
            ..SessionContext::new(Launcher::Bot, self.sender.caller(), Some(self.key.clone()))
        }
    }

    #[cfg(test)]
    pub(crate) fn main_of(sender: Sender) -> Self {
        let (thread, folder, attachments) = Default::default();
        let (id, key, agent) = (SessionId(1), SessionKey::main("a"), "a".into());
        Self {
            id,
            key,
            sender,
            agent,
            thread,
            folder,
            folder_kind: FolderKind::UNKNOWN,
            start_from: None,
            attachments,
        }
    }
}
