//! What agents call their own tools, and what can stop each.

use super::{Profile, Switches};
use crate::Policy;
use crate::sandbox::WorkspaceAccess;

/// Our name for a tool, and the agent's names for it.
type Names = &'static [(&'static str, &'static str)];

const CLAUDE: Names = &[
    ("read", "Read Glob Grep LS NotebookRead LSP mcp__acp__Read"),
    ("write", "Write mcp__acp__Write"),
    ("edit", "Edit MultiEdit NotebookEdit mcp__acp__Edit"),
    ("exec", "Bash PowerShell Monitor mcp__acp__Bash"),
    (
        "process",
        "BashOutput KillShell TaskOutput TaskStop mcp__acp__BashOutput mcp__acp__KillShell",
    ),
    ("web_fetch", "WebFetch"),
    ("web_search", "WebSearch"),
    ("sessions_spawn", "Agent Task"),
    ("cron", "CronCreate CronDelete CronList ScheduleWakeup"),
    ("agents_list", "ListAgents"),
    ("workflow", "Workflow"),
    ("update_plan", "TodoWrite TaskCreate TaskGet TaskList TaskUpdate"),
    ("skill", "Skill"),
];
const GEMINI: Names = &[
    ("read", "read_file read_many_files list_directory glob grep_search"),
    ("write", "write_file"),
    ("edit", "replace"),
    ("exec", "run_shell_command"),
    ("web_fetch", "web_fetch"),
    ("process", "list_background_processes read_background_output"),
    ("web_search", "google_web_search"),
    ("sessions_spawn", "invoke_agent"),
    ("update_plan", "write_todos update_topic"),
];
const QWEN: Names = &[
    ("read", "read_file list_directory glob grep_search"),
    ("write", "write_file"),
    ("edit", "edit notebook_edit"),
    ("exec", "run_shell_command monitor"),
    ("web_fetch", "web_fetch"),
    ("web_search", "web_search"),
    ("sessions_spawn", "agent"),
    ("update_plan", "todo_write"),
];
/// These name permissions, and one of them covers all editing.
const OPENCODE: Names = &[
    ("read", "read glob grep list lsp"),
    ("write", "edit"),
    ("edit", "edit"),
    ("apply_patch", "edit"),
    ("exec", "bash"),
    ("web_fetch", "webfetch"),
    ("web_search", "websearch codesearch"),
    ("sessions_spawn", "task"),
    ("update_plan", "todowrite"),
    ("skill", "skill"),
];

impl Switches {
    /// Each of the agent's tools that we know: our name, and its own.
    pub(crate) fn own_tools(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let names = match self {
            Self::Claude | Self::ClaudeOld => CLAUDE,
            Self::Gemini => GEMINI,
            Self::Qwen => QWEN,
            Self::Opencode => OPENCODE,
            Self::None => &[],
        };
        names.iter().flat_map(|(ours, theirs)| theirs.split(' ').map(move |name| (*ours, name)))
    }
}

impl Profile {
    /// Which of `kernel`, `wire` and `agent` make a denial of this tool hold, in every mode.
    pub(crate) fn enforced_by(
        &self,
        policy: &Policy,
        tool: &str,
        sandboxed: bool,
    ) -> Vec<&'static str> {
        let sandbox = &policy.sandbox;
        let kernel = match tool {
            "write" | "edit" | "apply_patch" => {
                sandbox.workspace_access != WorkspaceAccess::Rw || !policy.allow_write
            }
            "web_fetch" => sandbox.network_allow.is_empty(),
            _ => false,
        };
        let agent = self.switches.own_tools().any(|(ours, _)| ours == tool);
        let wire = match (self.switches, tool) {
            (_, "message" | "cron" | "host_exec") => true,
            (_, mcp) if mcp.ends_with("__*") => true,
            (Switches::Claude, _) => agent || tool.contains("__"),
            (Switches::ClaudeOld, "write" | "exec" | "process") => true,
            (Switches::Gemini | Switches::Qwen, "write") => true,
            _ => false,
        };
        let layers = [("kernel", kernel && sandboxed), ("wire", wire), ("agent", agent)];
        layers.into_iter().filter_map(|(name, holds)| holds.then_some(name)).collect()
    }
}
