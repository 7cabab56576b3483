//! Quirks of some agents. The gate allows for them in every agent, since a wrapper may hide which one runs.

use serde::Deserialize;

use crate::policy::Ask;
use crate::wire::Exact;

/// These tools only steer the conversation, so the mode's ceiling governs them and tool policy does not.
pub(super) const STEERING: [&str; 4] = ["AskUserQuestion", ENTER_PLAN, EXIT_PLAN, "ToolSearch"];
const ENTER_PLAN: &str = "EnterPlanMode";
const EXIT_PLAN: &str = "ExitPlanMode";
/// The MCP server in which claude-code-acp keeps its own tools.
pub(crate) const AGENTS_OWN_SERVER: &str = "acp";

/// A tool call's `_meta`, where Qwen and Claude put the tool's name.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CallMeta {
    tool_name: Option<String>,
    claude_code: Option<Box<Exact<CallMeta>>>,
}

impl CallMeta {
    pub(crate) fn tool_name(&self) -> Option<&String> {
        self.tool_name.as_ref().or_else(|| self.claude_code.as_ref()?.0.tool_name.as_ref())
    }
}

impl Ask {
    /// The lowest level at which a request goes to the sender, by ACP's `kind` and the tool's name.
    pub fn needed_for(kind: &str, tool: &str) -> Self {
        match kind {
            _ if enters_plan_mode(tool) => Self::Always,
            _ if leaves_plan_mode(tool) => Self::Plans,
            "switch_mode" => Self::Plans,
            "read" | "search" | "edit" => Self::Always,
            _ => Self::Commands,
        }
    }
}

pub(crate) fn only_steers(tool: &str) -> bool {
    STEERING.iter().any(|name| is(tool, name))
}

pub(crate) fn enters_plan_mode(tool: &str) -> bool {
    is(tool, ENTER_PLAN)
}

pub(crate) fn leaves_plan_mode(tool: &str) -> bool {
    is(tool, EXIT_PLAN)
}

/// Whether this is what agents call a mode that changes nothing.
pub(crate) fn only_plans(mode: &str) -> bool {
    ["plan", "read-only"].contains(&mode)
}

/// Whether this is the variable by which claude-code-acp marks every command as its own.
pub(crate) fn is_agents_own_mark(name: &str, value: &str) -> bool {
    (name, value) == ("CLAUDECODE", "1")
}

/// Whether a mode approves edits by itself, and nothing else.
pub(crate) fn only_edits(mode: &str) -> bool {
    ["acceptEdits", "autoEdit", "auto-edit"].iter().any(|name| is(mode, name))
}

/// Claude writes these names in camel case, and the others in snake case.
fn is(tool: &str, name: &str) -> bool {
    tool.replace('_', "").eq_ignore_ascii_case(name)
}
