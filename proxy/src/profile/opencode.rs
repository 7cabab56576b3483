//! opencode. It speaks to any provider, and its switches are permissions in a variable.

use std::{io, path::Path};

use serde_json::{Map, Value, json};

use super::endpoint::Endpoint;
use super::switches::{Restraint, asked, denied};
use super::user_settings::{UserSettings, table};
use super::{
    KnownAgent, Login, ModeIds, OTHER, Profile, Provider, Site, ToolNames, WorkspaceSettings, codex,
};
use crate::Permits;
use crate::launch::Launch;

const PACKAGE: &str = "opencode-ai";
const CONFIG: &str = ".config/opencode/opencode.json";
const PERMISSIONS: &str = "OPENCODE_PERMISSION";

pub(super) const PROFILE: Profile = Profile {
    name: "opencode",
    known_as: &["opencode", PACKAGE],
    on_path: Some(KnownAgent {
        name: "opencode",
        program: "opencode",
        args: &["acp"],
        package: Some(PACKAGE),
    }),
    modes: ModeIds { restricted: Some("plan"), default: Some("build"), ..OTHER.modes },
    gates_edits_in_full_access: true,
    own_tools: TOOLS,
    at_launch,
    settings: WorkspaceSettings {
        folder: Some(".opencode"),
        needs: Some((
            ".gitignore",
            "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n",
        )),
        others: &["opencode.json", "opencode.jsonc"],
        mcp: Some(("opencode.json", "mcp")),
    },
    user: UserSettings {
        moved_by: Some(("XDG_CONFIG_HOME", ".config")),
        copied: &[
            ".config/opencode/AGENTS.md",
            ".config/opencode/command",
            ".config/opencode/commands",
            ".config/opencode/agent",
            ".config/opencode/agents",
            ".config/opencode/skill",
            ".config/opencode/skills",
            ".claude/CLAUDE.md",
            ".claude/skills",
            ".agents/skills",
        ],
        importing: &[],
        files: &[CONFIG, ".config/opencode/opencode.jsonc"],
        keys: &[
            "model",
            "small_model",
            "permission",
            "command",
            "agent.*.description",
            "agent.*.disable",
            "agent.*.mode",
            "agent.*.model",
            "agent.*.permission",
            "agent.*.prompt",
            "agent.*.tools",
        ],
        server_file: None,
        servers: |all, _| table(all, "mcp"),
        endpoints,
    },
    login: Some(Login {
        args: &["auth", "login"],
        file: ".local/share/opencode/auth.json",
        // The user must list the destinations of its other providers.
        destinations: codex::LOGIN.destinations,
    }),
    providers: &[Provider::Anthropic, Provider::OpenAi, Provider::Google, Provider::OpenRouter],
    key_hint: Some("ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY"),
    listens: true,
    reads_proc: true,
    searches_with: Some("rg"),
    settle_in,
    ..OTHER
};

/// These name permissions, and one of them covers all editing.
const TOOLS: ToolNames = &[
    ("read", "read glob grep list lsp"),
    ("write", "edit"),
    ("edit", "edit"),
    ("apply_patch", "edit"),
    ("exec", "bash"),
    ("web_fetch", "webfetch"),
    ("web_search", "websearch codesearch"),
    ("sessions_spawn", "task"),
    ("update_plan", "todowrite"),
    ("skill", "skill"),
];

fn at_launch(permits: &Permits, launch: &mut Launch, _: &Path) -> io::Result<()> {
    let mut ours = Vec::from_iter(asked(TOOLS, permits).into_iter().map(|name| (name, "ask")));
    match Restraint::of(permits) {
        Restraint::Nothing => {}
        Restraint::Edits => ours.push(("edit", "ask")),
        Restraint::Everything => {
            // The last rule that matches wins. A path outside the folder needs one more permission.
            let rules = match permits.project() {
                Some(_) => {
                    json!({"*": "deny", "glob": "allow", "grep": "allow", "list": "allow", "read": "allow"})
                }
                None => json!({"*": "ask"}),
            };
            launch.env.insert(PERMISSIONS.into(), rules.to_string());
            return Ok(());
        }
    }
    ours.extend(denied(TOOLS, permits).into_iter().map(|name| (name, "deny")));
    if !ours.is_empty() {
        // The user's other permissions stay.
        let theirs = launch.var(PERMISSIONS).unwrap_or_else(|| "{}".into());
        let mut rules: Map<String, Value> = serde_json::from_str(&theirs)
            .map_err(|error| io::Error::other(format!("{PERMISSIONS}: {error}")))?;
        rules.extend(ours.into_iter().map(|(name, action)| (name.into(), action.into())));
        launch.env.insert(PERMISSIONS.into(), Value::from(rules).to_string());
    }
    Ok(())
}

/// An entry concerns the provider whose name or key it has. That of the chosen model concerns them
/// all, since opencode would fall back on any.
fn endpoints(all: &Value) -> Vec<Endpoint> {
    let model = all.get("model").and_then(Value::as_str).unwrap_or_default();
    let mut found = Vec::new();
    for (name, entry) in table(all, "provider") {
        let Some(base) = entry.pointer("/options/baseURL") else { continue };
        let is_own = PROFILE.providers.iter().all(|it| it.name() != name);
        let is_chosen = is_own && model.split('/').next() == Some(&name);
        let (setting, text) = (format!("provider {name:?}"), entry.to_string());
        let concerned = PROFILE.providers.iter().filter(|it| {
            is_chosen
                || it.name() == name
                || it.key_variables().iter().any(|key| text.contains(key))
        });
        found.extend(concerned.filter_map(|&it| Endpoint::unless_usual(&setting, it, base)));
    }
    found
}

fn settle_in(launch: &mut Launch, site: &Site<'_>) {
    if !site.settings.is_empty() {
        launch.suggest_file(site.home.join(CONFIG), json!(site.settings).to_string());
    }
    let entry = |&(provider, stand_in): &(Provider, &str)| {
        let version = match provider {
            Provider::Anthropic => "/v1",
            Provider::OpenAi | Provider::OpenRouter | Provider::Bedrock => "",
            Provider::Google => "/v1beta",
        };
        let base = launch.var(provider.base_variable()).unwrap_or_default() + version;
        (provider.name().into(), json!({"options": {"baseURL": base, "apiKey": stand_in}}))
    };
    let providers: Map<String, Value> = site.stand_ins.iter().map(entry).collect();
    if !providers.is_empty() {
        let names: Vec<&String> = providers.keys().collect();
        let mut config =
            json!({"share": "disabled", "enabled_providers": names, "provider": providers});
        if let Some(config) = config.as_object_mut().filter(|_| site.permits.project().is_some()) {
            // Reading a file would start a language server, which may run the project's code.
            config.insert("lsp".into(), false.into());
        }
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
        // Any user of the host can call that port.
        if let Ok(password) = crate::secrets::random::<16>() {
            launch.env.insert("OPENCODE_SERVER_PASSWORD".into(), password);
        }
        launch.command.extend(["--port".into(), port.to_string()]);
    }
}
