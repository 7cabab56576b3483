//! The values by which the bot tells people and sessions apart.

use std::path::PathBuf;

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

/// One sender talking to one agent. What they narrow or choose there outlasts a change of session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conversation {
    pub(crate) sender: Sender,
    pub(crate) agent: String,
    /// Set where each thread is a conversation of its own.
    pub(crate) thread: Option<String>,
}

/// Names a conversation across restarts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ConversationId {
    key: SessionKey,
    /// The key may lack it, since every operator's direct chat has the same key.
    sender: String,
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

    /// Describes them as the cause of a post.
    pub(crate) fn cause(&self) -> Cause {
        Cause { caller: self.caller(), person: Some(self.id.clone()) }
    }

    /// The role for which answers in their chat are worded. Anyone may join a group or read its
    /// history later, so a group always counts as having a guest.
    pub(crate) fn reader(&self) -> Role {
        if self.chat.direct { self.role } else { Role::Guest }
    }
}

impl Conversation {
    pub(crate) fn place(&self, kind: ChatKind) -> Place {
        let Sender { channel, chat, id, .. } = self.sender.clone();
        let (channel, thread) = (channel.into(), self.thread.clone());
        Place::Chat(ChatPlace { channel, kind, chat: chat.id, sender: id, thread })
    }
}

impl Session {
    pub(crate) fn conversation(&self) -> Conversation {
        let Self { sender, agent, thread, .. } = self.clone();
        Conversation { sender, agent, thread }
    }

    pub(crate) fn conversation_id(&self) -> ConversationId {
        ConversationId { key: self.key.unnumbered(), sender: self.sender.id.clone() }
    }

    /// Describes the session for its proxy.
    pub(crate) fn context(&self) -> SessionContext {
        let Sender { channel, id, .. } = self.sender.clone();
        SessionContext {
            id: Some(self.id),
            folder: self.folder_kind,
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
            attachments,
        }
    }
}
