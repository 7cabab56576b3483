//! What the preset brings of the user's way of working. No value of a setting is shown.

use std::path::PathBuf;

use serde::Serialize;

use crate::profile::Server;
use crate::tools::server_prefix;
use crate::{Permits, sandbox};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ImportedSettings {
    /// The host's files and folders that are copied.
    pub copied: Vec<PathBuf>,
    /// The keys of the agent's settings that come along.
    pub keys: Vec<String>,
    /// Its other keys, and the files beside them, which stay on the host.
    pub left_behind: Vec<String>,
    pub mcp_servers: Vec<McpServer>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct McpServer {
    pub name: String,
    /// The names of the secrets that the agent can read through this server.
    pub secrets: Vec<String>,
    /// Why this session does not get it.
    pub withheld: Option<String>,
}

impl ImportedSettings {
    pub(super) fn of(imported_settings: &sandbox::ImportedSettings, permits: &Permits) -> Self {
        let told = |server: &Server, withheld| McpServer {
            name: server.name.clone(),
            secrets: server.secrets.iter().cloned().collect(),
            withheld,
        };
        let brought = imported_settings.servers.iter().map(|server| {
            let decision = permits.tools.server(&server_prefix(&server.name));
            told(server, (!decision.allowed).then(|| decision.to_string()))
        });
        Self {
            copied: imported_settings.sources.clone(),
            keys: imported_settings.settings.keys().cloned().collect(),
            left_behind: imported_settings.left_behind.iter().cloned().collect(),
            mcp_servers: brought.collect(),
        }
    }
}
