//! Shows a keeper's terminal in a tool call. The client does not know that terminal, so it gets the
//! output as text.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Gate, Peer};
use crate::keeper::{ELEVATED_TERMINAL, OUTPUT};
use crate::wire::{Frame, Refusal};

/// Terminals whose output we remember. An agent may name one after it has released it.
const MAX_MIRRORS: usize = 192;
/// Bytes that the client has yet to read, past which it gets only a command's final output.
const MAX_BACKLOG: usize = 1 << 20;

/// The newest comes first.
#[derive(Default)]
pub(super) struct Mirrors(VecDeque<Mirror>);

/// What a keeper last said of one terminal.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mirror {
    session_id: String,
    terminal_id: String,
    output: String,
    is_running: bool,
    /// The tool call that shows the terminal while it runs, and that call's content as the agent sent it.
    #[serde(skip)]
    shown_in: Option<(Value, Vec<Value>)>,
}

impl Mirror {
    fn is(&self, session: &str, item: &Value) -> bool {
        item.get("type").is_some_and(|kind| kind == "terminal")
            && item.get("terminalId").is_some_and(|id| *id == *self.terminal_id)
            && self.session_id == session
    }

    fn as_content(&self) -> Value {
        json!({"type": "content", "content": {"type": "text", "text": fenced(&self.output)}})
    }
}

/// Puts a command's output in a Markdown fence that nothing in it can close.
pub(crate) fn fenced(output: &str) -> String {
    let longest = output.split(|letter| letter != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or_default().max(2) + 1);
    format!("{fence}\n{}\n{fence}", output.trim_end())
}

impl Mirrors {
    /// The agent's frame with our terminals' output in place of their ids, if it names any.
    pub(super) fn fill_in(&mut self, frame: &Frame<'_>) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        let key = match (frame.update.as_deref(), frame.method.as_deref()) {
            (Some("tool_call" | "tool_call_update"), _) => "update",
            (_, Some("session/request_permission")) => "toolCall",
            _ => return None,
        };
        if self.0.iter().all(|it| it.shown_in.is_none()) && !frame.line.contains("terminalId") {
            return None;
        }
        let (session, mut names_one) = (frame.session.as_deref()?, false);
        let edited = frame.edit(|params| {
            let call = params.get_mut(key).and_then(Value::as_object_mut);
            names_one = call.is_some_and(|call| self.fill_in_call(session, call));
            Ok(())
        });
        edited.ok().filter(|_| names_one)
    }

    fn fill_in_call(&mut self, session: &str, call: &mut Map<String, Value>) -> bool {
        let id = call.get("toolCallId").cloned().unwrap_or_default();
        let Some(Value::Array(content)) = call.get_mut("content") else { return false };
        let mut names_one = false;
        for mirror in self.0.iter_mut().filter(|mirror| mirror.session_id == session) {
            // New content replaces the old, so an update of ours must not bring that back.
            mirror.shown_in.take_if(|(call, _)| *call == id);
            if content.iter().any(|item| mirror.is(session, item)) {
                mirror.shown_in = mirror.is_running.then(|| (id.clone(), content.clone()));
                names_one = true;
            }
        }
        *content = self.as_text(session, content);
        names_one
    }

    /// Some agents name a terminal that exists only in the client, for display. That one stays.
    fn as_text(&self, session: &str, content: &[Value]) -> Vec<Value> {
        let ours = |item| self.0.iter().find(|mirror| mirror.is(session, item));
        content
            .iter()
            .map(|item| ours(item).map_or_else(|| item.clone(), Mirror::as_content))
            .collect()
    }

    /// Marks the elevated keeper's terminals as ended, since the next one will use the same ids.
    pub(super) fn end_elevated(&mut self) {
        for mirror in self.0.iter_mut().filter(|it| it.terminal_id.starts_with(ELEVATED_TERMINAL)) {
            (mirror.is_running, mirror.shown_in) = (false, None);
        }
    }

    pub(super) fn any_running(&self) -> bool {
        self.0.iter().any(|mirror| mirror.is_running)
    }
}

impl Gate {
    /// A keeper's notice of a terminal's output.
    pub(super) fn keeper_call(&mut self, name: &str, frame: &Frame<'_>) -> Result<(), Refusal> {
        if name != OUTPUT || frame.id.is_some() {
            return Err(Refusal::invalid("the keeper only answers"));
        }
        let (mut news, mirrors) = (frame.params::<Mirror>()?, &mut self.mirrors.0);
        let is_same = |old: &Mirror| {
            (&old.session_id, &old.terminal_id) == (&news.session_id, &news.terminal_id)
        };
        let old = mirrors.iter().position(is_same).and_then(|at| mirrors.remove(at));
        let shown_in = old.and_then(|old| old.shown_in);
        news.shown_in = shown_in.clone().filter(|_| news.is_running);
        let (session, is_running) = (news.session_id.clone(), news.is_running);
        mirrors.truncate(MAX_MIRRORS - 1);
        mirrors.push_front(news);

        let is_behind = self.out.to(Peer::Client).unwritten().len() > MAX_BACKLOG;
        if let Some((call, content)) = shown_in.filter(|_| !(is_running && is_behind)) {
            let content = self.mirrors.as_text(&session, &content);
            let update = json!({"sessionUpdate": "tool_call_update", "toolCallId": call, "content": content});
            self.out
                .client
                .notify("session/update", &json!({"sessionId": session, "update": update}));
        }
        Ok(())
    }
}
