//! Tool policy for the tools that the bot itself has: `message` and `cron`.

use super::Bot;
use crate::audit::Record;
use crate::elevation::Holder;

impl Bot {
    /// Judges by the config as it is now, and audits a denial.
    pub(super) fn use_tool(&self, tool: &str, holder: &Holder) -> Result<(), String> {
        let (roster, Holder { key, agent, session_key }) = (self.roster(), holder);
        let recipe =
            roster.find(agent).and_then(Result::ok).ok_or("the agent has left the config")?;
        let policy = &recipe.agent.policy;
        let decision = policy.tool(tool, policy.is_sandboxed(key.role, Some(session_key)));
        if decision.allowed {
            return Ok(());
        }
        self.launcher.audit.record(Record::ToolDenied {
            tool,
            key: decision.key.as_deref(),
            rule: decision.rule.as_deref(),
            sender_id: &key.sender,
            conversation: session_key,
        });
        Err(decision.to_string())
    }
}
