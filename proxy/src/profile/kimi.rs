//! Kimi Code. Its `auto` asks nothing, and so is wider than its `yolo`, which also needs a grant.

use super::{KnownAgent, ModeIds, OTHER, Profile, WorkspaceSettings};

const PACKAGE: &str = "@moonshot-ai/kimi-code";

pub(super) const PROFILE: Profile = Profile {
    name: "kimi",
    known_as: &["kimi", PACKAGE],
    on_path: Some(KnownAgent {
        name: "kimi",
        program: "kimi",
        args: &["acp"],
        package: Some(PACKAGE),
    }),
    modes: ModeIds {
        restricted: Some("plan"),
        default: Some("default"),
        default_writing: None,
        full_access: Some("auto"),
    },
    settings: WorkspaceSettings {
        others: &[".kimi-code"],
        mcp: Some((".kimi-code/mcp.json", "mcpServers")),
        ..WorkspaceSettings::NONE
    },
    ..OTHER
};
