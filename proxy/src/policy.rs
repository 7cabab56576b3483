//! What one proxy enforces, resolved once.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::sandbox::{Mode, Settings};

/// Who a session belongs to. A guest is less than an owner.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Guest,
    Owner,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guest => "guest",
            Self::Owner => "owner",
        })
    }
}

/// The policy for one agent. As JSON it is what `ringclaw-proxy --policy` reads.
///
/// It has no `Debug`, because `env` holds keys.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Policy {
    /// The agent's name in the config, if it has an entry there.
    pub agent: Option<String>,
    pub allow_write: bool,
    /// Static full access: `full_access`, and only with `full_access_ack`.
    pub full_access: bool,
    pub allow_unsandboxed_guests: bool,
    /// Added to the agent's environment.
    pub env: BTreeMap<String, String>,
    /// Set by the bot, whose tokens an unsandboxed agent is then shielded from.
    pub under_bot: bool,
    /// Set by the bot for a sender whom `tools.elevated` admits.
    pub may_elevate: bool,
    pub(crate) sandbox: Settings,
    pub(crate) tools: crate::tools::Settings,
    pub(crate) restricted_mode_id: Option<String>,
    pub(crate) default_mode_id: Option<String>,
    pub(crate) full_access_mode_id: Option<String>,
}

impl Policy {
    /// Whether a session with this key is to be sandboxed. No key means the main session.
    pub fn is_sandboxed(&self, role: Role, session: Option<&str>) -> bool {
        let is_main = |key: &str| match key.split(':').collect::<Vec<_>>()[..] {
            ["main"] => true,
            ["agent", name, "main"] => {
                self.agent.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(name))
            }
            _ => false,
        };
        match self.sandbox.mode {
            _ if role == Role::Guest => true,
            Mode::Off => false,
            Mode::NonMain => !session.is_none_or(is_main),
            Mode::All => true,
        }
    }

    pub(crate) fn main_session(&self) -> String {
        format!("agent:{}:main", self.agent.as_deref().unwrap_or("default"))
    }

    /// The config key of one of this agent's settings, for messages.
    pub fn key(&self, setting: &str) -> String {
        format!("agents.{}.{setting}", self.agent.as_deref().unwrap_or("defaults"))
    }
}
