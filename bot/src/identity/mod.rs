//! The names by which the bot tells people and conversations apart.

use std::path::PathBuf;

use ringclaw_proxy::{Role, SessionKey};

use crate::channels::Chat;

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

/// One sender's conversation with one agent. The session key alone would not name it, because
/// every operator's direct chat has the same key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Session {
    pub(crate) sender: Sender,
    pub(crate) agent: String,
    pub(crate) key: SessionKey,
    /// Set where each thread is a conversation of its own.
    pub(crate) thread: Option<String>,
    /// Set for the jobs of a folder other than the one that the sender is in now.
    pub(crate) aside: Option<PathBuf>,
}

/// Where a message comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Person,
    Job,
}
