//! Gemini CLI. It edits through `fs/write_text_file` in every mode.

use std::{io, path::Path};

use serde_json::{Map, Value, json};

use super::endpoint::Endpoint;
use super::switches::{Restraint, asked, denied};
use super::user_settings::{UserSettings, lists, table};
use super::{
    Cloud, KEEP_DAYS, KnownAgent, Login, ModeIds, OTHER, Profile, Provider, Site, ToolNames,
    WorkspaceSettings,
};
use crate::Permits;
use crate::launch::Launch;
use crate::policy::ClientTrust;

const PACKAGE: &str = "@google/gemini-cli";

pub(super) const PROFILE: Profile = Profile {
    name: "gemini",
    known_as: &["gemini", PACKAGE],
    on_path: Some(KnownAgent {
        name: "gemini",
        program: "gemini",
        args: &["--acp"],
        package: Some(PACKAGE),
    }),
    modes: ModeIds {
        restricted: Some("plan"),
        default: Some("default"),
        default_writing: None,
        full_access: Some("yolo"),
    },
    plan_exits: &[("proceed_once", "default"), ("proceed_always", "autoEdit")],
    mode_text: Some("[MODE_UPDATE] "),
    gates_edits_in_full_access: true,
    reads_before_creating: true,
    own_tools: TOOLS,
    always_asks: |tool| tool == "write",
    at_launch,
    settings: WorkspaceSettings {
        folder: Some(".gemini"),
        mcp: Some((".gemini/settings.json", "mcpServers")),
        ..WorkspaceSettings::NONE
    },
    user: UserSettings {
        copied: &[
            ".gemini/GEMINI.md",
            ".gemini/policies",
            ".gemini/commands",
            ".gemini/agents",
            ".gemini/skills",
            ".agents/skills",
        ],
        importing: &[".gemini/GEMINI.md"],
        files: &[".gemini/settings.json"],
        keys: &[
            "model.name",
            "context.fileName",
            "skills.disabled",
            "tools.allowed",
            "tools.confirmationRequired",
            "tools.core",
            "tools.exclude",
        ],
        servers,
        endpoints,
        ..UserSettings::NONE
    },
    login: Some(Login {
        args: &[],
        file: ".gemini/oauth_creds.json",
        destinations: &["oauth2.googleapis.com", "cloudcode-pa.googleapis.com"],
    }),
    providers: &[Provider::Google],
    clouds: &[Cloud { switch: "GOOGLE_GENAI_USE_VERTEXAI", provider: None, unsigned: "Vertex AI" }],
    key_hint: Some("GEMINI_API_KEY"),
    variables: &["GEMINI_MODEL"],
    settle_in,
    ..OTHER
};

const TOOLS: ToolNames = &[
    ("read", "read_file read_many_files list_directory glob grep_search"),
    ("write", "write_file"),
    ("edit", "replace"),
    ("exec", "run_shell_command"),
    ("web_fetch", "web_fetch"),
    ("process", "list_background_processes read_background_output"),
    ("web_search", "google_web_search"),
    ("sessions_spawn", "invoke_agent"),
    ("update_plan", "write_todos update_topic"),
    ("skill", "activate_skill"),
];
/// The tools that a reading guest keeps. They refuse a path outside the session's folder.
const READS: &[&str] = &["read_file", "read_many_files", "list_directory", "glob", "grep_search"];

fn at_launch(permits: &Permits, launch: &mut Launch, folder: &Path) -> io::Result<()> {
    let rule = |names: Value, decision: &str, priority: u16| match names == json!([]) {
        true => String::new(),
        false => format!(
            "[[rule]]\ntoolName = {names}\ndecision = \"{decision}\"\npriority = {priority}\n"
        ),
    };
    let rule = match Restraint::of(permits) {
        Restraint::Everything if permits.project().is_some() => {
            rule(json!(READS), "allow", 999) + &rule(json!("*"), "deny", 998)
        }
        Restraint::Everything => rule(json!("*"), "ask_user", 999),
        _ => {
            rule(json!(denied(TOOLS, permits)), "deny", 999)
                + &rule(json!(asked(TOOLS, permits)), "ask_user", 998)
        }
    };
    if rule.is_empty() {
        return Ok(());
    }
    let path = launch.add_file(folder.join("gemini-policy.toml"), &rule);
    launch.command.extend(["--policy".into(), path]);
    Ok(())
}

fn settle_in(launch: &mut Launch, site: &Site<'_>) {
    if site.permits.client == ClientTrust::AsSent {
        launch.suggest("GEMINI_CLI_TRUST_WORKSPACE", "true");
    }
    if site.has_login {
        launch.suggest("NO_BROWSER", "true");
    }
    let login = if site.has_login { "oauth-personal" } else { "gemini-api-key" };
    launch.suggest_file(site.home.join(".gemini/settings.json"), settings(login, site));
}

fn endpoints(all: &Value) -> Vec<Endpoint> {
    let is_vertex = all.pointer("/security/auth/selectedType").is_some_and(|it| it == "vertex-ai");
    let setting = "security.auth.selectedType".into();
    is_vertex.then_some(Endpoint { setting, provider: Provider::Google }).into_iter().collect()
}

pub(super) fn servers(all: &Value, _: &str) -> Map<String, Value> {
    let mut servers = table(all, "mcpServers");
    servers.retain(|name, _| {
        lists(all.pointer("/mcp/allowed"), name) != Some(false)
            && lists(all.pointer("/mcp/excluded"), name) != Some(true)
    });
    servers
}

/// The text of `settings.json` in a sandbox.
pub(super) fn settings(login: &str, site: &Site<'_>) -> String {
    let mut all = site.settings.clone();
    let mut tools = all.get("tools").and_then(Value::as_object).cloned().unwrap_or_default();
    tools.insert("shell".into(), json!({"enableInteractiveShell": site.has_terminals}));
    let quiet = json!({"usageStatisticsEnabled": false});
    let general = json!({
        "enableAutoUpdate": false,
        "enableAutoUpdateNotification": false,
        // Otherwise it deletes a session after 30 days.
        "sessionRetention": {"enabled": false},
        // This is Qwen's key, for its subagents' transcripts.
        "cleanupPeriodDays": KEEP_DAYS,
    });
    let security = json!({"auth": {"selectedType": login}});
    let ours =
        [("security", security), ("privacy", quiet), ("general", general), ("tools", tools.into())];
    all.extend(ours.map(|(key, value)| (key.into(), value)));
    Value::from(all).to_string()
}
