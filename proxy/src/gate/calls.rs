//! Tool calls. An agent describes each over several frames, and the last may say the least.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Gate;
use super::approved::Deed;
use crate::audit::{Kind, clip};
use crate::profile::conventions::CallMeta;
use crate::wire::{Exact, Frame};

/// Running tool calls that we remember for one session.
const MAX_CALLS: usize = 256;

/// A tool call, as one frame describes it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Described<'a> {
    tool_call_id: String,
    kind: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    title: Option<&'a RawValue>,
    status: Option<String>,
    #[serde(borrow)]
    raw_input: Option<&'a RawValue>,
    #[serde(borrow)]
    locations: Option<Vec<Exact<Input<'a>>>>,
    #[serde(rename = "_meta")]
    meta: Exact<CallMeta>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input<'a> {
    #[serde(borrow)]
    command: Option<&'a RawValue>,
    url: Option<&'a RawValue>,
    #[serde(alias = "workdir", alias = "directory", alias = "dir_path")]
    cwd: Option<&'a RawValue>,
    #[serde(alias = "file_path", alias = "filePath", alias = "filepath")]
    path: Option<&'a RawValue>,
}

/// All that we have heard of one tool call.
#[derive(Clone, Default)]
pub(super) struct Call {
    /// The subagent that makes it, if any, and its own id.
    id: (Option<String>, String),
    pub(super) kind: Option<String>,
    pub(super) name: Option<String>,
    /// Its command, path or address.
    target: Option<String>,
    audited: bool,
}

#[derive(Default)]
pub(super) struct Calls(VecDeque<Call>);

impl Described<'_> {
    /// What a yes to this call covers. It counts only what this one frame shows.
    pub(super) fn deed(&self) -> Option<Deed> {
        let input = self.raw_input.map(|raw| serde_json::from_str::<Input<'_>>(raw.get()));
        let Input { command, path, cwd, .. } = input.transpose().ok()?.unwrap_or_default();
        let located = self.locations.iter().flatten().find_map(|location| location.0.path);
        let text = |raw: &RawValue| serde_json::from_str(raw.get()).ok();
        let deed = match (self.kind.as_deref(), command) {
            (None | Some("execute" | "other"), Some(command)) if cwd.is_none() => {
                Deed::Run(text(command)?)
            }
            (None | Some("edit"), None) => Deed::Write(text(located.or(path)?)?),
            _ => return None,
        };
        deed.is_small().then_some(deed)
    }
}

impl Call {
    fn learn(&mut self, news: &Described<'_>) {
        let name = news.name.as_ref().or(news.meta.0.tool_name());
        let in_id = news.tool_call_id.split_once("__").map(|(name, _)| name);
        self.name = name.map(String::as_str).or(in_id).map(clip).or(self.name.take());
        // `other` says nothing, so it does not replace a kind that we were told before.
        let kind = news.kind.as_deref().filter(|kind| *kind != "other");
        self.kind = kind.map(clip).or(self.kind.take());

        let in_input = news.raw_input.and_then(|raw| match serde_json::from_str(raw.get()) {
            Ok(Input { command, url, path, .. }) => command.or(url).or(path),
            // An odd key must not keep a command out of the audit.
            Err(_) => raw.get().starts_with('{').then_some(raw),
        });
        let otherwise = match self.kind.as_deref() {
            // Where there is no input, the title holds the command or address.
            Some("execute" | "fetch") => news.title.filter(|_| news.raw_input.is_none()),
            _ => news.locations.iter().flatten().find_map(|location| location.0.path),
        };
        self.target = in_input.or(otherwise).map(as_text).or(self.target.take());
    }

    /// Its command, path or address, or else its label.
    pub(super) fn description(&self) -> String {
        self.target.clone().unwrap_or_else(|| self.label())
    }

    pub(super) fn label(&self) -> String {
        self.name.as_deref().or(self.kind.as_deref()).unwrap_or("other").into()
    }
}

impl Gate {
    /// Adds what a frame says to what we know of a tool call, and audits it once it has a target.
    pub(super) fn note_call(&mut self, frame: &Frame<'_>, news: &Described<'_>) -> Call {
        let id = &*self.session_of(frame);
        let grant = self.grant_source(id);
        let Some(session) = self.sessions.get_mut(id) else { return Call::default() };
        // A subagent numbers its calls by itself.
        let child = frame.session.as_deref().filter(|asker| *asker != id).map(String::from);
        let (calls, call_id) = (&mut session.calls.0, (child, clip(&news.tool_call_id)));
        let known =
            calls.iter().position(|call| call.id == call_id).and_then(|at| calls.remove(at));
        let mut call = known.unwrap_or_else(|| Call { id: call_id, ..Call::default() });
        call.learn(news);
        let over = matches!(news.status.as_deref(), Some("completed" | "failed"));
        // A load replays history, which is not news.
        if !call.audited && !session.mode.is_loading() && (over || call.target.is_some()) {
            call.audited = true;
            let (tool, target) = (call.label(), call.target.clone());
            let is_command = call.kind.as_deref() == Some("execute");
            self.out.audit(session, Kind::ToolCall { tool, target, grant, is_command });
        }
        if !over {
            session.calls.0.truncate(MAX_CALLS - 1);
            session.calls.0.push_front(call.clone());
        }
        call
    }

    pub(super) fn end_turn(&mut self, id: &str) {
        if let Some(session) = self.sessions.get_mut(id) {
            session.turns = session.turns.saturating_sub(1);
            if session.turns == 0 {
                session.calls.0.clear();
                session.approved.clear();
                session.stop_by = None;
            }
        }
    }
}

/// A string, clipped. Anything else stays JSON, as does one that JavaScript cut in mid-character.
fn as_text(raw: &RawValue) -> String {
    clip(serde_json::from_str::<String>(raw.get()).as_deref().unwrap_or(raw.get()))
}
