//! What each agent needs in a sandbox, where it starts with an empty home.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::Role;
use crate::gateway::{Provider, Route};
use crate::launch::Launch;
use crate::sandbox::Backend;

/// The sandbox that an agent is about to start in.
pub(crate) struct Site<'a> {
    pub(crate) role: Role,
    pub(crate) backend: Backend,
    pub(crate) home: &'a Path,
    pub(crate) routes: &'a [Route],
    /// The one port that it may listen on, if it cannot choose.
    pub(crate) own_port: Option<u16>,
}

pub(super) fn claude(launch: &mut Launch, _: &Site<'_>) {
    launch.suggest("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    launch.suggest("CLAUDE_CODE_TMPDIR", &launch.var("TMPDIR").unwrap_or_default());
}

pub(super) fn codex(launch: &mut Launch, site: &Site<'_>) {
    let mut config = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\nfeatures.apps = false\n".to_owned();
    if site.role == Role::Guest {
        config += "web_search = \"disabled\"\n";
    }
    if let Some(base) = launch.env.get("OPENAI_BASE_URL").filter(|_| !site.routes.is_empty()) {
        config += "model_provider = \"gateway\"\n[model_providers.gateway]\nname = \"gateway\"\n";
        config += &format!(
            "base_url = \"{base}\"\nenv_key = \"OPENAI_API_KEY\"\nwire_api = \"responses\"\n"
        );
    }
    launch.suggest_file(site.home.join(".codex/config.toml"), config);
}

pub(super) fn gemini(launch: &mut Launch, site: &Site<'_>) {
    if site.role == Role::Owner {
        launch.suggest("GEMINI_CLI_TRUST_WORKSPACE", "true");
    }
    launch.suggest_file(site.home.join(".gemini/settings.json"), settings("gemini-api-key", site));
}

pub(super) fn qwen(launch: &mut Launch, site: &Site<'_>) {
    launch.suggest_file(site.home.join(".qwen/settings.json"), settings("openai", site));
}

/// Qwen began as a fork of Gemini, and reads the same.
fn settings(login: &str, site: &Site<'_>) -> String {
    // Under Landlock there are no terminals, since they would be the host's.
    let tools = json!({"shell": {"enableInteractiveShell": site.backend != Backend::Landlock}});
    let quiet = json!({"usageStatisticsEnabled": false});
    let general = json!({"enableAutoUpdate": false, "enableAutoUpdateNotification": false});
    json!({"security": {"auth": {"selectedType": login}}, "privacy": quiet, "general": general, "tools": tools})
        .to_string()
}

pub(super) fn opencode(launch: &mut Launch, site: &Site<'_>) {
    let provider = |route: &Route| {
        let (variable, version) = match route.provider {
            Provider::Anthropic => ("ANTHROPIC_BASE_URL", "/v1"),
            Provider::OpenAi => ("OPENAI_BASE_URL", ""),
            Provider::Google => ("GOOGLE_GEMINI_BASE_URL", "/v1beta"),
        };
        let base = launch.var(variable).unwrap_or_default() + version;
        (
            route.provider.name().into(),
            json!({"options": {"baseURL": base, "apiKey": route.stand_in}}),
        )
    };
    let providers: Map<String, Value> = site.routes.iter().map(provider).collect();
    if !providers.is_empty() {
        let names: Vec<&String> = providers.keys().collect();
        let config =
            json!({"share": "disabled", "enabled_providers": names, "provider": providers});
        launch.suggest("OPENCODE_CONFIG_CONTENT", &config.to_string());
    }
    for off in ["AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH"] {
        launch.suggest(&format!("OPENCODE_DISABLE_{off}"), "1");
    }
    // It talks to a server of its own, which under Landlock is on the host's loopback.
    launch
        .env
        .extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost,127.0.0.1".into())));
    if let Some(port) = site.own_port {
        launch.command.extend(["--port".into(), port.to_string()]);
    }
}
