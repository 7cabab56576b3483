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

/// The ids that agents give to the mode in which they work and ask, the likeliest first.
pub(crate) const USUAL_DEFAULTS: [&str; 4] = ["default", "normal", "approve", "manual"];

/// How a slash command that an agent serves by itself gets round the gate.
#[derive(Clone, Copy)]
pub(crate) enum Bypass {
    /// It ends the agent's requests for permission.
    ApprovesAll,
    /// It installs hooks and MCP servers, with no request.
    LoadsCode,
    /// It lets turns start that are no prompts of the client's.
    StartsTurns,
}

/// Claude and Copilot have these.
const BYPASSES: [(Bypass, &str); 3] = [
    (Bypass::ApprovesAll, "allow-all autopilot permissions yolo"),
    (Bypass::LoadsCode, "marketplace plugin plugins"),
    (Bypass::StartsTurns, "after every rc remote remote-control"),
];

/// The command with which a text starts, if it is one of those.
pub(crate) fn bypass_in(text: &str) -> Option<(&'static str, Bypass)> {
    // JavaScript takes a byte order mark for white space.
    let words = text.split(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
    let mut words = words.filter(|word| !word.is_empty());
    let typed = words.next()?.strip_prefix('/')?;
    let typed = if typed.is_empty() { words.next()? } else { typed };
    let narrows = matches!((words.next(), words.next()), (Some("off" | "show" | "default"), None));
    let all = BYPASSES.iter().flat_map(|&(kind, names)| names.split(' ').map(move |it| (it, kind)));
    all.filter(|_| !narrows).find(|(name, _)| name.eq_ignore_ascii_case(typed))
}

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

/// Whether a mode only talks, or asks before each change.
pub(crate) fn approves_nothing(mode: &str) -> bool {
    ["ask", "chat", "approve", "manual"].contains(&mode)
}

/// Claude writes these names in camel case, and the others in snake case.
fn is(tool: &str, name: &str) -> bool {
    tool.replace('_', "").eq_ignore_ascii_case(name)
}
