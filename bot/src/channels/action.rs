//! What an agent may ask a channel to do, besides posting its reply.

use std::io;

use jiff::Timestamp;

use crate::journal::Cause;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    /// The target chat as the agent wrote it. `None` means the chat that the agent is answering.
    pub(crate) chat: Option<String>,
    pub(crate) item: Item,
    pub(crate) body: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Message,
    File {
        path: String,
    },
    Note {
        title: String,
    },
    /// The assignee is as the agent wrote it, until the bot puts an id in its place.
    Task {
        subject: String,
        assignee: Option<String>,
    },
    Event {
        title: String,
        start: Timestamp,
        end: Timestamp,
    },
}

/// For whom an action is carried out.
pub(crate) struct Requester {
    pub(crate) cause: Cause,
    /// Whether it may be done in the operator's name, in a chat that the bot is not in.
    pub(crate) may_act_as_operator: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotCarriedOut {
    #[error("the bot is not in that chat")]
    OnlyAsOperator,
    #[error(transparent)]
    Failed(#[from] io::Error),
}

impl Action {
    pub(crate) fn kind(&self) -> &'static str {
        match self.item {
            Item::Message => "MESSAGE",
            Item::File { .. } => "FILE",
            Item::Note { .. } => "NOTE",
            Item::Task { .. } => "TASK",
            Item::Event { .. } => "EVENT",
        }
    }

    /// Returns the action's whole content as plain lines.
    pub(crate) fn text(&self) -> String {
        let head = match &self.item {
            Item::Message => String::new(),
            Item::File { path } => path.clone(),
            Item::Note { title } | Item::Task { subject: title, .. } => title.clone(),
            Item::Event { title, start, end } => format!("{start} to {end}: {title}"),
        };
        format!("{head}\n{}", self.body).trim().into()
    }
}
