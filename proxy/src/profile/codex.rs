//! Codex. It has no switch that makes it ask, and runs its commands in a bubblewrap of its own.

use serde_json::Value;

use super::endpoint::Endpoint;
use super::user_settings::{UserSettings, table};
use super::{KnownAgent, Login, ModeIds, OTHER, Profile, Provider, Site, WorkspaceSettings};
use crate::launch::Launch;
use crate::policy::Network;

const PACKAGE: &str = "@agentclientprotocol/codex-acp";
const CONFIG: &str = ".codex/config.toml";
pub(super) const LOGIN: Login = Login {
    args: &["cli", "login", "--device-auth"],
    file: ".codex/auth.json",
    destinations: &["auth.openai.com", "chatgpt.com"],
};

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
    user: UserSettings {
        moved_by: Some(("CODEX_HOME", ".codex")),
        copied: &[
            ".codex/AGENTS.md",
            ".codex/AGENTS.override.md",
            ".codex/rules",
            ".codex/prompts",
            ".codex/agents",
            ".codex/skills",
            ".agents/skills",
        ],
        importing: &[],
        files: &[CONFIG],
        keys: &[
            "model",
            "model_reasoning_effort",
            "model_reasoning_summary",
            "model_verbosity",
            "personality",
            "developer_instructions",
        ],
        server_file: None,
        servers: |all, _| table(all, "mcp_servers"),
        endpoints,
    },
    login: Some(LOGIN),
    providers: &[Provider::OpenAi],
    key_hint: Some("OPENAI_API_KEY"),
    settle_in,
    // Where its own sandbox cannot start, Codex runs commands only with that turned off.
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

fn endpoints(all: &Value) -> Vec<Endpoint> {
    let profile = all.get("profile").and_then(|name| all.get("profiles")?.get(name.as_str()?));
    let chosen = profile.into_iter().chain([all]).find_map(|it| it.get("model_provider")?.as_str());
    let name = chosen.unwrap_or("openai");
    let base = all.get("model_providers").and_then(|all| all.get(name)?.get("base_url"));
    let found = match (name, base) {
        ("openai", None) => Endpoint::at(all, "openai_base_url", Provider::OpenAi),
        _ => {
            let setting = format!("model_provider {name:?}");
            Endpoint::unless_usual(&setting, Provider::OpenAi, base.unwrap_or(&Value::Null))
        }
    };
    found.into_iter().collect()
}

fn settle_in(launch: &mut Launch, site: &Site<'_>) {
    // A TOML table here would swallow the lines that are appended below.
    let mut plain = site.settings.clone();
    plain.retain(|_, value| value.is_string());
    let mut config = toml::to_string(&plain).unwrap_or_default();
    config += "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\nfeatures.apps = false\n";
    if matches!(site.permits.network, Network::WordsOnly) {
        config += "web_search = \"disabled\"\n";
        // Further agents would each call the model, on the operator's bill.
        config += "features.multi_agent = false\nfeatures.multi_agent_v2 = false\n";
    }
    if let Some(base) = launch.env.get("OPENAI_BASE_URL").filter(|_| !site.stand_ins.is_empty()) {
        config += "model_provider = \"gateway\"\n[model_providers.gateway]\nname = \"gateway\"\n";
        config += &format!(
            "base_url = \"{base}\"\nenv_key = \"OPENAI_API_KEY\"\nwire_api = \"responses\"\n"
        );
    }
    launch.suggest_file(site.home.join(CONFIG), config);
}
