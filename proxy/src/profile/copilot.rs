//! GitHub Copilot CLI. Its autopilot turns on the option `allow_all`, which a client can also set alone.

use super::{KnownAgent, ModeIds, OTHER, Profile, WorkspaceSettings};

const PACKAGE: &str = "@github/copilot";

pub(super) const PROFILE: Profile = Profile {
    name: "copilot",
    known_as: &["copilot", PACKAGE],
    on_path: Some(KnownAgent {
        name: "copilot",
        program: "copilot",
        args: &["--acp"],
        package: Some(PACKAGE),
    }),
    modes: ModeIds {
        restricted: Some("https://agentclientprotocol.com/protocol/session-modes#plan"),
        default: Some("https://agentclientprotocol.com/protocol/session-modes#agent"),
        default_writing: None,
        full_access: Some("https://agentclientprotocol.com/protocol/session-modes#autopilot"),
    },
    settings: WorkspaceSettings {
        others: &[".github/copilot", ".github/hooks", ".github/mcp.json"],
        mcp: Some((".github/mcp.json", "mcpServers")),
        ..WorkspaceSettings::NONE
    },
    ..OTHER
};
