//! One prompt, as the events that follow from it.

use serde_json::{Value, json};
use tokio::sync::mpsc::{self, OwnedPermit};

use super::frame::{Content, Permission, Update, read};

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the agent's output has ended")]
    Closed,
    #[error("{message} ({code})")]
    Refused { code: i64, message: String },
}

pub(crate) enum Event {
    /// A piece of the reply.
    Text(String),
    ToolStarted {
        id: String,
    },
    ToolEnded {
        id: String,
    },
    Permission(Responder),
    /// The last event of every turn.
    Ended(Result<StopReason, Failure>),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum StopReason {
    Finished,
    Cancelled,
    /// Any other reason, in the agent's word for it.
    Early(String),
}

pub(crate) struct Turn {
    pub(super) outbox: mpsc::Sender<Value>,
    /// The prompt, until there is room to send it.
    pub(super) unsent: Option<Value>,
    pub(super) events: mpsc::Receiver<Event>,
}

/// Answers a request for permission. Dropping it is a no, so no way out leaves the agent waiting.
pub(crate) struct Responder {
    id: Value,
    /// The option that allows just this call. `allow_always` would hide others from the proxy.
    once: Option<String>,
    room: Option<OwnedPermit<Value>>,
}

impl Turn {
    /// No event is lost if the future is dropped.
    pub(crate) async fn next(&mut self) -> Event {
        if self.unsent.is_some()
            && let Ok(room) = self.outbox.reserve().await
            && let Some(prompt) = self.unsent.take()
        {
            room.send(prompt);
        }
        self.events.recv().await.unwrap_or(Event::Ended(Err(Failure::Closed)))
    }
}

impl Event {
    /// What the `update` of a `session/update` means, if it is of a kind that we read.
    pub(super) fn of(update: Update<'_>) -> Option<Self> {
        let id = update.tool_call_id.unwrap_or_default();
        match (update.session_update.as_str(), update.status.as_deref()) {
            ("agent_message_chunk", _) => Some(Self::Text(read::<Content>(update.content).text.0)),
            ("tool_call" | "tool_call_update", Some("completed" | "failed")) => {
                Some(Self::ToolEnded { id })
            }
            ("tool_call", _) => Some(Self::ToolStarted { id }),
            _ => None,
        }
    }
}

impl StopReason {
    pub(super) fn of(word: Option<String>) -> Self {
        match word {
            Some(word) if word == "cancelled" => Self::Cancelled,
            Some(word) if word != "end_turn" => Self::Early(word),
            _ => Self::Finished,
        }
    }
}

impl Responder {
    pub(super) fn new(id: Value, asked: Permission, room: OwnedPermit<Value>) -> Self {
        let once = asked.options.into_iter().find(|option| option.kind == "allow_once");
        Self { id, once: once.map(|option| option.option_id), room: Some(room) }
    }

    /// It is still a no if the agent offers no way to allow just this call.
    pub(crate) fn allow_once(mut self) {
        if let Some(option) = self.once.take() {
            self.answer(json!({"outcome": "selected", "optionId": option}));
        }
    }

    fn answer(&mut self, outcome: Value) {
        if let Some(room) = self.room.take() {
            room.send(json!({"jsonrpc": "2.0", "id": self.id, "result": {"outcome": outcome}}));
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.answer(json!({"outcome": "cancelled"}));
    }
}
