//! The switches that take a denied tool away from an agent that would use it unasked.

use std::{io, path::Path};

use serde_json::{Map, Value, json};

use super::Switches;
use super::switches::{extend, object, opencode_permissions};
use crate::launch::Launch;
use crate::tools::{Tools, UNNAMED};
use crate::wire::Refusal;

/// Claude's tools that only steer the conversation.
const CLAUDE_STEERING: [&str; 4] =
    ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ToolSearch"];

impl Switches {
    /// The agent's names for its tools that are allowed, or for those that are not.
    fn names(self, tools: &Tools, allowed: bool) -> Vec<&'static str> {
        let chosen = self.own_tools().filter(|(ours, _)| tools.decide(ours).allowed == allowed);
        chosen.map(|(_, theirs)| theirs).collect()
    }

    /// For an owner's agent at its start. Files go in `folder`.
    pub(crate) fn withhold_at_launch(
        self,
        tools: &Tools,
        launch: &mut Launch,
        folder: &Path,
    ) -> io::Result<()> {
        let denied = self.names(tools, false);
        match self {
            _ if denied.is_empty() => {}
            Self::Opencode => opencode_permissions(launch, &denied, "deny")?,
            Self::Qwen => {
                let settings = json!({"permissions": {"deny": denied}}).to_string();
                let path = launch.add_file(folder.join("qwen-settings.json"), &settings);
                launch.env.insert("QWEN_CODE_SYSTEM_SETTINGS_PATH".into(), path);
            }
            Self::Gemini => {
                let names = json!(denied);
                let rule =
                    format!("[[rule]]\ntoolName = {names}\ndecision = \"deny\"\npriority = 999\n");
                let path = launch.add_file(folder.join("gemini-policy.toml"), &rule);
                launch.command.extend(["--policy".into(), path]);
            }
            Self::Claude | Self::ClaudeOld | Self::None => {}
        }
        Ok(())
    }

    /// For an owner's session at its set-up.
    pub(crate) fn withhold_at_set_up(
        self,
        tools: &Tools,
        params: &mut Map<String, Value>,
    ) -> Result<(), Refusal> {
        if !matches!(self, Self::Claude | Self::ClaudeOld) || !tools.restricts() {
            return Ok(());
        }
        let mut denied = self.names(tools, false);
        let options = object(object(object(params, "_meta")?, "claudeCode")?, "options")?;
        extend(options, "disallowedTools", &denied)?;
        if self == Self::ClaudeOld {
            return Ok(());
        }
        // An allow list must also hold for the tools that we do not know of.
        if !tools.decide(UNNAMED).allowed {
            let mut allowed = [self.names(tools, true), CLAUDE_STEERING.into()].concat();
            if let Some(Value::Array(theirs)) = options.get("tools") {
                allowed.retain(|name| theirs.iter().any(|other| other == name));
            }
            options.insert("tools".into(), allowed.into());
        }
        denied.extend(tools.restricts_mcp().then_some("mcp__*"));
        extend(object(object(options, "settings")?, "permissions")?, "ask", &denied)
    }
}
