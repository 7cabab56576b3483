//! Subagents. Each has a session id of its own, and is judged as the session that it descends from.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use super::Gate;
use super::from_agent::Update;
use super::set_up::is_session_id;
use crate::wire::{Frame, Refusal};

/// Subagents of all open sessions together.
const MAX_CHILDREN: usize = 65_536;
/// The longest folder that a subagent may name, in bytes.
const MAX_FOLDER: usize = 4096;

#[derive(Default)]
pub(super) struct Children(HashMap<String, Child>);

struct Child {
    /// The session that the client opened.
    root: String,
    /// `None` if it works in that session's folder.
    cwd: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Announcement {
    #[serde(alias = "subagentSessionId")]
    session_id: String,
    cwd: Option<String>,
}

impl Children {
    fn cwd(&self, asker: &str) -> Option<&str> {
        self.0.get(asker)?.cwd.as_deref()
    }

    pub(super) fn forget(&mut self, root: &str) {
        self.0.retain(|_, child| child.root != root);
    }
}

impl Gate {
    /// The session that a frame is judged as. One that the client opened is never another's child.
    #[inline(always)]
    pub(super) fn session_of<'a>(&self, frame: &'a Frame<'_>) -> Cow<'a, str> {
        let named = frame.session.as_deref().unwrap_or_default();
        match self.children.0.get(named) {
            Some(child) if !self.sessions.contains_key(named) => child.root.clone().into(),
            _ => named.into(),
        }
    }

    /// The folder in which `asker` works, which is the session `root` or one of its subagents.
    pub(super) fn cwd_of(&self, root: &str, asker: &str) -> Option<&str> {
        let of_child = self.children.cwd(asker).filter(|_| asker != root);
        of_child.or_else(|| self.sessions.get(root)?.cwd.as_deref())
    }

    /// Takes in a subagent that the session `root`, or one of its subagents, announces.
    pub(super) fn adopt(&mut self, root: &str, frame: &Frame<'_>) -> Result<(), Refusal> {
        let Announcement { session_id, cwd } = frame.params::<Update<_>>()?.update.0;
        // Later notices report a subagent's progress. They must not move it to a session that may do more.
        if !self.sessions.contains_key(root)
            || self.sessions.contains_key(&session_id)
            || self.children.0.contains_key(&session_id)
        {
            return Ok(());
        } else if !is_session_id(&session_id)
            || cwd.as_ref().is_some_and(|it| it.len() > MAX_FOLDER)
        {
            return Err(Refusal::params("a subagent needs a short id, and a short folder if any"));
        } else if self.children.0.len() >= MAX_CHILDREN {
            return Err(Refusal::failed(format!("{MAX_CHILDREN} subagents: close some sessions")));
        }
        let parent = frame.session.as_deref().unwrap_or_default();
        let cwd = cwd.or_else(|| self.children.cwd(parent).map(Into::into));
        self.children.0.insert(session_id, Child { root: root.into(), cwd });
        Ok(())
    }

    /// A subagent may go on working after the turn that started it.
    pub(super) fn cancel_children(&mut self, root: &str) {
        for (id, _) in self.children.0.iter().filter(|(_, child)| child.root == root) {
            self.out.agent.notify("session/cancel", &json!({"sessionId": id}));
        }
    }
}
