//! What the bot runs with now: the catalog of agents, and the default one.

use std::sync::{Arc, Mutex};

use ringclaw_proxy::Denial;
use ringclaw_proxy::audit::{Event, Subject};

use super::catalog::{AgentCatalog, AgentSpec};
use crate::audit::Audit;
use crate::identity::{Sender, Session};
use crate::lock;

pub(crate) struct AgentSelection {
    state: Mutex<State>,
    audit: Arc<Audit>,
}

struct State {
    catalog: Arc<AgentCatalog>,
    /// The agent that the operator has made the default since the config was last read.
    switched_to: Option<String>,
    default: Arc<AgentSpec>,
}

/// Why the bot may not use one of its own tools, `message` or `cron`, for a session.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ToolBarred {
    #[error("the agent has left the config")]
    AgentGone,
    #[error("{0}")]
    Denied(Box<Denial>),
}

impl AgentSelection {
    pub(crate) fn new(catalog: Arc<AgentCatalog>, audit: Arc<Audit>) -> Self {
        let default = Arc::clone(&catalog.default);
        let state = State { catalog, switched_to: None, default };
        Self { state: Mutex::new(state), audit }
    }

    pub(crate) fn catalog(&self) -> Arc<AgentCatalog> {
        Arc::clone(&lock(&self.state).catalog)
    }

    pub(crate) fn default_agent(&self) -> Arc<AgentSpec> {
        Arc::clone(&lock(&self.state).default)
    }

    pub(crate) fn switch(&self, to: &Arc<AgentSpec>) {
        let mut state = lock(&self.state);
        (state.switched_to, state.default) = (Some(to.agent.name.clone()), Arc::clone(to));
    }

    /// Places the agent in the project of the sender's chat, if that has one.
    pub(crate) fn in_chat_of(&self, sender: &Sender, agent: &Arc<AgentSpec>) -> Arc<AgentSpec> {
        match lock(&self.state).catalog.config.project_of(&sender.chat.id) {
            Some(project) => agent.in_project(project, sender.role),
            None => Arc::clone(agent),
        }
    }

    /// Call it just before the config is read. A switch after this outlasts [`Self::replace`].
    pub(crate) fn begin_reload(&self) {
        lock(&self.state).switched_to = None;
    }

    pub(crate) fn replace(&self, catalog: Arc<AgentCatalog>) {
        let state = &mut *lock(&self.state);
        let switched = state.switched_to.as_ref().and_then(|name| catalog.find(name)?.ok());
        state.default = Arc::clone(switched.unwrap_or(&catalog.default));
        state.catalog = catalog;
    }

    /// Checks a tool against the current config, and audits a denial.
    pub(crate) fn use_tool(&self, tool: &str, of: &Session) -> Result<(), ToolBarred> {
        let (catalog, Session { sender, agent, key, .. }) = (self.catalog(), of);
        let agent = catalog.find(agent).and_then(Result::ok).ok_or(ToolBarred::AgentGone)?;
        let permits = agent.permits(&of.context());
        // Check only tool policy: a job whose creator has become a guest still runs, as a guest.
        let decision = agent.agent.policy.tool(tool, permits.is_sandboxed());
        if decision.allowed {
            return Ok(());
        }
        let denial = Denial::Policy(decision);
        if let Some(kind) = permits.tool_event(&denial) {
            let subject = Subject {
                session: None,
                role: Some(sender.role),
                sender_id: Some(sender.id.clone()),
                conversation: Some(key.to_string()),
            };
            self.audit.relay(&Event { subject, kind });
        }
        Err(ToolBarred::Denied(denial.into()))
    }
}
