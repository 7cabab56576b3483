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
    modes: ModeIds { restricted: Some("plan"), ..OTHER.modes },
    settings: WorkspaceSettings {
        others: &[".cursor"],
        mcp: Some((".cursor/mcp.json", "mcpServers")),
        ..WorkspaceSettings::NONE
    },
    ..OTHER
};

pub(super) const DROID: Profile = Profile {
    name: "droid",
    known_as: &["droid"],
    on_path: Some(KnownAgent {
        name: "droid",
        program: "droid",
        args: &["exec", "--output-format", "acp"],
        package: None,
    }),
    modes: ModeIds { restricted: Some("spec"), ..OTHER.modes },
    settings: WorkspaceSettings { others: &[".factory"], ..WorkspaceSettings::NONE },
    ..OTHER
};
