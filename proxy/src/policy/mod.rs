//! What the config says of an agent ([`AgentPolicy`]), and what follows for one session ([`Permits`]).
//!
//! It imports no other module, and looks at the disk only in `Permits::attachments`.

mod ask;
mod container;
mod destinations;
mod guest_limits;
mod paths;
mod permits;
mod project;
pub(crate) mod sandbox;
pub mod sensitive;
mod session_key;
pub mod tools;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

pub use self::ask::Ask;
pub(crate) use self::container::{Container, Name as ImageName};
pub(crate) use self::destinations::{DestinationRule, host_of, is_public, parse_host};
pub(crate) use self::guest_limits::GuestLimits;
pub use self::paths::expand_tilde;
pub(crate) use self::paths::fold;
pub(crate) use self::permits::{
    BranchRules, Ceiling, ClientTrust, EDITS, HomeName, Network, Workspace,
};
pub use self::permits::{Denial, NoElevation, NoPush, Permits};
pub use self::project::Project;
pub use self::session_key::{ChatKind, SessionKey};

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
pub struct AgentPolicy {
    /// The agent's name in the config, if it has an entry there.
    pub agent: Option<String>,
    pub allow_write: bool,
    pub(crate) push: bool,
    pub ask: Ask,
    /// Static full access: `full_access`, and only with `full_access_ack`.
    pub full_access: bool,
    pub allow_unsandboxed_guests: bool,
    pub(crate) guest_limits: GuestLimits,
    /// Added to the agent's environment.
    pub env: BTreeMap<String, String>,
    /// Set by the bot, whose tokens an unsandboxed agent is then shielded from.
    pub under_bot: bool,
    /// Set by the bot for a sender whom `tools.elevated` admits.
    pub may_elevate: bool,
    /// Set by the bot. Senders who share a session key each get a branch of their own.
    pub sender: Option<String>,
    /// Set by the bot: the folder of the files that an owner has sent, which their agent may read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachments: Option<std::path::PathBuf>,
    /// Set by the bot, if `sender` is the one operator. With no sender, it is the host's own user.
    pub sender_is_operator: bool,
    /// Set behind a controller that may bring anyone.
    #[serde(skip)]
    pub(crate) serves_others: bool,
    /// Set while `ringclaw sandbox login` runs.
    #[serde(skip)]
    pub(crate) logs_in: bool,
    /// Set for a guest who may read this project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
    /// Set by doctor. Nothing that the agent does on a branch is kept.
    pub is_trial: bool,
    /// Set by the bot, for a session that may never get a message. A new branch lasts only if it does.
    pub is_ahead: bool,
    /// Set for an agent that has no entry.
    pub(crate) found: Option<Found>,
    pub(crate) sandbox: sandbox::Settings,
    pub(crate) tools: tools::Settings,
    pub(crate) restricted_mode_id: Option<String>,
    pub(crate) default_mode_id: Option<String>,
    pub(crate) full_access_mode_id: Option<String>,
}

/// An agent that runs under `agents.defaults` alone.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Found {
    pub(crate) name: String,
    /// Whether it is the one that keeps the sandbox home called `default`.
    pub(crate) is_heir: bool,
}

impl AgentPolicy {
    /// Stands for the name of an agent that has none.
    const NAMELESS: &str = "default";

    /// Whether a session with this key is to be sandboxed. No key means the main session.
    pub fn is_sandboxed(&self, role: Role, session: Option<&str>) -> bool {
        permits::Confinement::resolve(self, role, session.map(Into::into).as_ref()).sandboxed
    }

    /// As `ringclaw-proxy --sandbox` has it: always sandboxed, with the preset, in a writable workspace.
    pub fn use_dev_sandbox(&mut self) {
        let settings = &mut self.sandbox;
        settings.mode = sandbox::SandboxMode::All;
        settings.workspace_access = sandbox::WorkspaceAccess::Rw;
        settings.preset = sandbox::Preset::Dev;
    }

    /// Whether `sandbox.network.allow` has this very rule.
    pub fn lists_destination(&self, rule: &str) -> bool {
        rule.parse().is_ok_and(|rule| self.sandbox.network_allow.contains(&rule))
    }

    /// Whether a session is the operator's own, and so may have their login and their secrets.
    fn is_operators(&self, role: Role) -> bool {
        let is_by_hand = self.sender.is_none() && !self.serves_others;
        role == Role::Owner && (is_by_hand || self.sender_is_operator)
    }

    fn has_preset(&self) -> bool {
        self.sandbox.preset == sandbox::Preset::Dev
    }

    pub(crate) fn main_session(&self) -> SessionKey {
        SessionKey::main(self.name())
    }

    fn name(&self) -> &str {
        let found = self.found.as_ref().map(|found| found.name.as_str());
        self.agent.as_deref().or(found).unwrap_or(Self::NAMELESS)
    }

    /// The config key of one of this agent's settings, for messages.
    pub fn key(&self, setting: &str) -> String {
        format!("agents.{}.{setting}", self.agent.as_deref().unwrap_or("defaults"))
    }
}
