//! Agents that we know only from their documentation.

use super::{KnownAgent, ModeIds, OTHER, Profile, WorkspaceSettings};

pub(super) const CURSOR: Profile = Profile {
    name: "cursor-agent",
    known_as: &["cursor-agent"],
    on_path: Some(KnownAgent {
        name: "cursor",
        program: "cursor-agent",
        args: &["acp"],
        package: None,
    }),
    modes: ModeIds { restricted: Some("plan"), default: Some("agent"), ..OTHER.modes },
    settings: WorkspaceSettings {
        others: &[".cursor"],
        mcp: Some((".cursor/mcp.json", "mcpServers")),
        ..WorkspaceSettings::NONE
    },
    ..OTHER
};

pub(super) const GOOSE: Profile = Profile {
    name: "goose",
    known_as: &["goose"],
    on_path: Some(KnownAgent { name: "goose", program: "goose", args: &["acp"], package: None }),
    // It starts in `auto`, which asks nothing.
    modes: ModeIds {
        restricted: Some("chat"),
        default: Some("approve"),
        default_writing: None,
        full_access: Some("auto"),
    },
    settings: WorkspaceSettings { others: &[".goose"], ..WorkspaceSettings::NONE },
    ..OTHER
};
