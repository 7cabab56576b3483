//! Factory's Droid. Its list of modes was measured, and no turn was, since it needs Factory's servers.

use super::{KnownAgent, ModeIds, OTHER, Profile, WorkspaceSettings};

pub(super) const PROFILE: Profile = Profile {
    name: "droid",
    known_as: &["droid"],
    on_path: Some(KnownAgent {
        name: "droid",
        program: "droid",
        args: &["exec", "--output-format", "acp"],
        package: None,
    }),
    modes: ModeIds {
        restricted: Some("spec"),
        default: Some("normal"),
        default_writing: None,
        full_access: Some("auto-high"),
    },
    settings: WorkspaceSettings { others: &[".factory"], ..WorkspaceSettings::NONE },
    ..OTHER
};
