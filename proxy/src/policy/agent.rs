//! What `config.json` says of one agent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sandbox::{self, Preset, SandboxMode, WorkspaceAccess};
use super::tools::{self, Decision, SandboxLists, Tools, server_prefix};
use super::{Ask, GuestLimits, ProjectSettings, SessionKey};

/// Where in `agents` an entry is written.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryPlace {
    #[default]
    Named,
    Entries,
    List,
    Defaults,
}

/// It never changes once it is loaded. It has no `Debug`, because `env` holds keys.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentPolicy {
    /// The agent's name in the config, if it has an entry there.
    pub agent: Option<String>,
    /// The name of its profile, if it runs under `agents.defaults` alone.
    pub(crate) found_as: Option<String>,
    pub allow_write: bool,
    /// With `None`, each push is a challenge.
    pub(crate) push: Option<bool>,
    pub ask: Ask,
    /// Static full access needs both `full_access` and `full_access_ack`.
    pub full_access: bool,
    pub allow_unsandboxed_guests: bool,
    pub(crate) guest_limits: GuestLimits,
    /// These are added to the agent's environment.
    pub env: BTreeMap<String, String>,
    pub(crate) sandbox: sandbox::Settings,
    /// The entry whose `sandbox.network.allow` holds, or else the one in which to begin that list.
    pub destinations_in: EntryPlace,
    pub(crate) tools: tools::Settings,
    /// The projects around the session's folder, the outermost first.
    pub(crate) projects: Vec<ProjectSettings>,
    pub(crate) restricted_mode_id: Option<String>,
    pub(crate) default_mode_id: Option<String>,
    pub(crate) full_access_mode_id: Option<String>,
}

impl AgentPolicy {
    /// Applies the proxy's own flags, `--allow-write` and `--sandbox`, as the last step of loading.
    pub fn with_flags(self, allow_write: bool, is_sandboxed: bool) -> Self {
        let sandbox = match is_sandboxed {
            true => sandbox::Settings {
                mode: Some(SandboxMode::All),
                workspace_access: Some(WorkspaceAccess::Rw),
                preset: Preset::Dev,
                ..self.sandbox
            },
            false => self.sandbox,
        };
        Self { allow_write: self.allow_write || allow_write, sandbox, ..self }
    }

    /// Whether `sandbox.network.allow` has this very rule.
    pub fn lists_destination(&self, rule: &str) -> bool {
        rule.parse().is_ok_and(|rule| self.sandbox.network_allow.contains(&rule))
    }

    /// Whether a tool may be used. An MCP tool is named `SERVER__TOOL`.
    pub fn tool(&self, name: &str, sandboxed: bool) -> Decision {
        Tools::of(&self.tools, sandboxed, self.has_preset()).decide(name)
    }

    /// Whether any tool of the MCP server with this name may be used.
    pub fn mcp_server(&self, name: &str, sandboxed: bool) -> Decision {
        Tools::of(&self.tools, sandboxed, self.has_preset()).server(&server_prefix(name))
    }

    /// The lists that apply on top of the others in a sandbox.
    pub(crate) fn sandbox_tools(&self, has_preset: bool) -> SandboxLists {
        self.tools.sandbox_lists(has_preset)
    }

    /// The config key of one of this agent's settings, for messages.
    pub fn key(&self, setting: &str) -> String {
        // Advice to begin a list in any other entry would hide the one that holds.
        let is_list = setting == "sandbox.network.allow";
        match (&self.agent, if is_list { self.destinations_in } else { EntryPlace::Named }) {
            (None, _) | (_, EntryPlace::Defaults) => format!("agents.defaults.{setting}"),
            (Some(name), EntryPlace::Named) => format!("agents.{name}.{setting}"),
            (Some(name), EntryPlace::Entries) => format!("agents.entries.{name}.{setting}"),
            (Some(name), EntryPlace::List) => format!("agents.list[id={name}].{setting}"),
        }
    }

    pub(super) fn has_preset(&self) -> bool {
        self.sandbox.preset == Preset::Dev
    }

    pub(crate) fn main_session(&self) -> SessionKey {
        SessionKey::main(self.name())
    }

    pub(super) fn name(&self) -> &str {
        self.agent.as_deref().or(self.found_as.as_deref()).unwrap_or("default")
    }
}
