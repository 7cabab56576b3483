//! A turn: one prompt, and the stream of events that it causes.

use serde_json::{Map, Value, json};
use tokio::sync::mpsc::{self, OwnedPermit};

use super::frame::{Content, Permission, PlanEntry, Update, read};
use super::request::Request;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the agent's output has ended")]
    Closed,
    #[error("{message} ({code})")]
    Refused { code: i64, message: String },
}

pub(crate) enum Event {
    /// A piece of the reply, and the id of its message if the agent gives one.
    Text(String, Option<String>),
    /// The turn has failed, whatever its end will say.
    Failed,
    /// An image in the reply, in base64.
    Image(String),
    Tool(ToolNews),
    Plan(Vec<PlanEntry>),
    Permission(Responder),
    /// The end of the turn. What the agent says and asks after it follows, until the next prompt.
    Ended(Result<StopReason, Failure>),
}

#[derive(Clone)]
pub(crate) struct ToolNews {
    pub(super) id: String,
    /// Whether this announces the call, rather than updating it.
    pub(super) is_new: bool,
    pub(super) by_subagent: bool,
    /// Whether the work goes on in the background after the call ends.
    pub(super) detaches: bool,
    pub(super) title: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) state: CallState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CallState {
    Open,
    Completed,
    Failed,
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

/// Answers a request for permission. Dropping it refuses the request, so the agent is never left
/// waiting.
pub(crate) struct Responder {
    id: Value,
    /// The option that allows just this call. `allow_always` would hide later calls from the proxy.
    once: Option<String>,
    reject: Option<String>,
    request: Request,
    room: Option<OwnedPermit<Value>>,
}

impl Turn {
    /// Adds content blocks after the prompt's text.
    pub(crate) fn enclose(&mut self, blocks: Vec<Value>) {
        let prompt = self.unsent.as_mut().and_then(|frame| frame.pointer_mut("/params/prompt"));
        if let Some(Value::Array(prompt)) = prompt {
            prompt.extend(blocks);
        }
    }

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
        let by_subagent = update.is_by_subagent();
        match update.session_update.as_str() {
            "agent_message_chunk" | "plan" if by_subagent => None,
            "agent_message_chunk" => Some(match read(update.content) {
                Content { kind, data, .. } if kind == "image" => Self::Image(data),
                Content { text, .. } => Self::Text(text.0, update.message_id),
            }),
            "session_info_update" if update.reports_failure() => Some(Self::Failed),
            "plan" => Some(Self::Plan(update.entries.0)),
            kind @ ("tool_call" | "tool_call_update") => Some(Self::Tool(ToolNews {
                id: update.tool_call_id.unwrap_or_default(),
                is_new: kind == "tool_call",
                by_subagent,
                detaches: update.raw_input.run_in_background,
                title: update.title,
                kind: update.kind,
                state: match update.status.as_deref() {
                    Some("completed") => CallState::Completed,
                    Some("failed") => CallState::Failed,
                    _ => CallState::Open,
                },
            })),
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
    pub(super) fn new(
        id: Value,
        asked: Permission,
        request: Request,
        room: OwnedPermit<Value>,
    ) -> Self {
        let [once, reject] = ["allow_once", "reject_once"].map(|kind| {
            let option = asked.options.iter().find(|option| option.kind == kind);
            option.map(|option| option.option_id.clone())
        });
        Self { id, once, reject, request, room: Some(room) }
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    /// Allows this one call, or refuses it if the agent offers no such option.
    pub(crate) fn allow_once(mut self) {
        let option = self.once.take();
        self.select(option);
    }

    /// Refuses the request, but lets the agent go on with its turn.
    pub(crate) fn refuse(mut self) {
        match (self.reject.take(), &self.request) {
            (option, Request::Call(_)) => self.select(option),
            (_, Request::Form(_)) => self.answer(json!({"action": "decline"})),
        }
    }

    pub(crate) fn fill(mut self, content: Map<String, Value>) {
        self.answer(json!({"action": "accept", "content": content}));
    }

    fn select(&mut self, option: Option<String>) {
        if let Some(option) = option {
            self.answer(json!({"outcome": {"outcome": "selected", "optionId": option}}));
        }
    }

    fn answer(&mut self, result: Value) {
        if let Some(room) = self.room.take() {
            room.send(json!({"jsonrpc": "2.0", "id": self.id, "result": result}));
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.answer(match self.request {
            Request::Call(_) => json!({"outcome": {"outcome": "cancelled"}}),
            Request::Form(_) => json!({"action": "cancel"}),
        });
    }
}
