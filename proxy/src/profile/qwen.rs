//! Qwen Code. It began as a fork of Gemini CLI, and has the same modes and settings.

use std::{io, path::Path};

use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::switches::{Restraint, all_but, asked, denied};
use super::user_settings::{UserSettings, table};
use super::{KnownAgent, OTHER, Profile, Provider, Site, ToolNames, WorkspaceSettings, gemini};
use crate::Permits;
use crate::launch::Launch;

const PACKAGE: &str = "@qwen-code/qwen-code";

pub(super) const PROFILE: Profile = Profile {
    name: "qwen",
    known_as: &["qwen", PACKAGE],
    on_path: Some(KnownAgent {
        name: "qwen",
        program: "qwen",
        args: &["--acp"],
        package: Some(PACKAGE),
    }),
    modes: gemini::PROFILE.modes,
    plan_exits: &[("proceed_once", "default"), ("proceed_always", "auto-edit")],
    mode_notice: Some("qwen/notify/session/mode-update"),
    gates_edits_in_full_access: true,
    own_tools: TOOLS,
    always_asks: |tool| tool == "write",
    at_launch,
    settings: WorkspaceSettings {
        folder: Some(".qwen"),
        mcp: Some((".qwen/settings.json", "mcpServers")),
        ..WorkspaceSettings::NONE
    },
    user: UserSettings {
        copied: &[
            ".qwen/QWEN.md",
            ".qwen/output-language.md",
            ".qwen/commands",
            ".qwen/agents",
            ".qwen/skills",
            ".agents/skills",
        ],
        importing: &[".qwen/QWEN.md"],
        files: &[".qwen/settings.json"],
        keys: &[
            "model.name",
            "context.fileName",
            "permissions.allow",
            "permissions.ask",
            "permissions.deny",
            "tools.allowed",
            "tools.core",
            "tools.exclude",
        ],
        servers: gemini::servers,
        endpoints,
        ..UserSettings::NONE
    },
    providers: &[Provider::OpenAi],
    goes_by_host: true,
    key_hint: Some("OPENAI_API_KEY, with OPENAI_BASE_URL and OPENAI_MODEL,"),
    variables: &["OPENAI_MODEL"],
    settle_in,
    ..OTHER
};

const TOOLS: ToolNames = &[
    ("read", "read_file list_directory glob grep_search"),
    ("write", "write_file"),
    ("edit", "edit notebook_edit"),
    ("exec", "run_shell_command monitor"),
    ("web_fetch", "web_fetch"),
    ("web_search", "web_search"),
    ("sessions_spawn", "agent"),
    ("update_plan", "todo_write"),
];
/// The tools that a reading guest keeps. Outside the session's folder they ask, and are refused.
const READS: &[&str] = &["read_file", "list_directory", "glob", "grep_search"];

fn at_launch(permits: &Permits, launch: &mut Launch, folder: &Path) -> io::Result<()> {
    let asked = asked(TOOLS, permits);
    let permissions = match denied(TOOLS, permits) {
        _ if permits.project().is_some() => json!({"deny": all_but(TOOLS, READS)}),
        _ if Restraint::of(permits) == Restraint::Everything => {
            json!({"ask": ["Read", "Bash", "Edit", "WebFetch"]})
        }
        denied if !asked.is_empty() => json!({"deny": denied, "ask": asked}),
        denied if denied.is_empty() => return Ok(()),
        denied => json!({"deny": denied}),
    };
    let settings = json!({"permissions": permissions}).to_string();
    let path = launch.add_file(folder.join("qwen-settings.json"), &settings);
    launch.env.insert("QWEN_CODE_SYSTEM_SETTINGS_PATH".into(), path);
    Ok(())
}

fn endpoints(all: &Value) -> Vec<Endpoint> {
    let at = |setting| Endpoint::at(all, setting, Provider::OpenAi);
    let lists = table(all, "modelProviders");
    let chosen = all.pointer("/model/name");
    let models = lists.values().filter_map(Value::as_array).flatten();
    let listed =
        models.filter(|model| chosen.is_none() || model.get("id") == chosen).filter_map(|model| {
            Endpoint::unless_usual("modelProviders", Provider::OpenAi, model.get("baseUrl")?)
        });
    let plain = ["security.auth.baseUrl", "model.baseUrl"].into_iter().filter_map(at);
    plain.chain(listed).chain(Endpoint::in_env(all, Provider::OpenAi, &[])).collect()
}

fn settle_in(launch: &mut Launch, site: &Site<'_>) {
    launch.suggest_file(site.home.join(".qwen/settings.json"), gemini::settings("openai", site));
}
