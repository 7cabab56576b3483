//! What one proxy enforces, resolved once.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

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
    pub(crate) restricted_mode_id: Option<String>,
    pub(crate) default_mode_id: Option<String>,
    pub(crate) full_access_mode_id: Option<String>,
}

impl Policy {
    /// The config key of one of this agent's settings, for messages.
    pub fn key(&self, setting: &str) -> String {
        format!("agents.{}.{setting}", self.agent.as_deref().unwrap_or("defaults"))
    }
}
