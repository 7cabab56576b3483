//! How much the person who sent a prompt is asked.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Which of an agent's requests go to the sender. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ask {
    #[default]
    Never,
    /// Only requests to leave plan mode, and the agent's questions, go to the sender.
    Plans,
    /// Everything but reads and edits goes to the sender.
    Commands,
    Always,
}

impl Ask {
    pub const ALL: [Self; 4] = [Self::Never, Self::Plans, Self::Commands, Self::Always];

    /// Whether the agent must be made to ask before it uses this tool of ours.
    pub(crate) fn covers(self, tool: &str) -> bool {
        match tool {
            "read" | "write" | "edit" | "apply_patch" => self == Self::Always,
            // These only arrange work, and each step of that work is asked for.
            "update_plan" | "sessions_spawn" | "agents_list" | "skill" | "process" => false,
            _ => self >= Self::Commands,
        }
    }
}

impl fmt::Display for Ask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Never => "never",
            Self::Plans => "plans",
            Self::Commands => "commands",
            Self::Always => "always",
        })
    }
}
