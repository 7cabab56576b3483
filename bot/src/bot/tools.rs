//! Tool policy for the tools that the bot itself has: `message` and `cron`.

use ringclaw_proxy::audit::{Event, Kind, Subject};

use super::Bot;
use crate::elevation::Holder;

impl Bot {
    /// Judges by the config as it is now, and audits a denial.
    pub(super) fn use_tool(&self, tool: &str, holder: &Holder) -> Result<(), String> {
        let (roster, Holder { key, agent, session_key }) = (self.roster(), holder);
        let recipe =
            roster.find(agent).and_then(Result::ok).ok_or("the agent has left the config")?;
        let policy = &recipe.agent.policy;
        let sandboxed = policy.is_sandboxed(key.role, Some(session_key));
        let decision = policy.tool(tool, sandboxed);
        if decision.allowed {
            return Ok(());
        }
        let why = decision.to_string();
        let subject = Subject {
            session: None,
            role: Some(key.role),
            sender_id: Some(key.sender.clone()),
            conversation: Some(session_key.clone()),
        };
        let (key, rule) = (decision.key.unwrap_or_default(), decision.rule);
        let kind = Kind::ToolPolicy { tool: tool.into(), key, rule, sandboxed };
        self.launcher.audit.relay(&Event { subject, kind });
        Err(why)
    }
}
