//! Codex. It has no switch that makes it ask, and runs its commands in a bubblewrap of its own.

use super::{KnownAgent, ModeIds, OTHER, Profile, Provider, Site, WorkspaceSettings};
use crate::launch::Launch;
use crate::policy::Network;

const PACKAGE: &str = "@agentclientprotocol/codex-acp";

pub(super) const PROFILE: Profile = Profile {
    name: "codex",
    known_as: &["codex-acp", PACKAGE, "@zed-industries/codex-acp"],
    on_path: Some(KnownAgent {
        name: "codex",
        program: "codex-acp",
        args: &[],
        package: Some(PACKAGE),
    }),
    modes: ModeIds {
        restricted: Some("read-only"),
        default: Some("read-only"),
        default_writing: Some("workspace-write"),
        full_access: Some("agent-full-access"),
    },
    settings: WorkspaceSettings { folder: Some(".codex"), ..WorkspaceSettings::NONE },
    providers: &[Provider::OpenAi],
    key_hint: Some("OPENAI_API_KEY"),
    settle_in,
    // It then runs commands only with its own sandbox turned off.
    without_nesting: Some(&Profile {
        name: "codex",
        modes: ModeIds {
            restricted: Some("read-only"),
            default: Some("agent-full-access"),
            ..OTHER.modes
        },
        ..OTHER
    }),
    ..OTHER
};

fn settle_in(launch: &mut Launch, site: &Site<'_>) {
    let mut config = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\nfeatures.apps = false\n".to_owned();
    if matches!(site.permits.network, Network::WordsOnly) {
        config += "web_search = \"disabled\"\n";
    }
    if let Some(base) = launch.env.get("OPENAI_BASE_URL").filter(|_| !site.stand_ins.is_empty()) {
        config += "model_provider = \"gateway\"\n[model_providers.gateway]\nname = \"gateway\"\n";
        config += &format!(
            "base_url = \"{base}\"\nenv_key = \"OPENAI_API_KEY\"\nwire_api = \"responses\"\n"
        );
    }
    launch.suggest_file(site.home.join(".codex/config.toml"), config);
}
