//! Claude Code, through its present adapter and through the older one.

use serde_json::{Map, Value, json};

use super::conventions::STEERING;
use super::endpoint::Endpoint;
use super::switches::{Restraint, all_but, allowed, asked, denied, extend, object};
use super::user_settings::{UserSettings, lists, table};
use super::{
    Cloud, KEEP_DAYS, KnownAgent, Login, ModeIds, OTHER, Profile, Provider, Site, ToolNames,
    WorkspaceSettings,
};
use crate::Permits;
use crate::launch::Launch;
use crate::tools::UNNAMED;
use crate::wire::Refusal;

const PACKAGE: &str = "@agentclientprotocol/claude-agent-acp";
const SETTINGS: &str = ".claude/settings.json";

pub(super) const CURRENT: Profile = Profile {
    name: "claude",
    known_as: &["claude-agent-acp", PACKAGE, "@zed-industries/claude-agent-acp"],
    on_path: Some(KnownAgent {
        name: "claude",
        program: "claude-agent-acp",
        args: &[],
        package: Some(PACKAGE),
    }),
    modes: ModeIds {
        restricted: Some("plan"),
        default: Some("default"),
        default_writing: None,
        full_access: Some("bypassPermissions"),
    },
    plan_exits: &[
        ("exit-plan-default", "default"),
        ("exit-plan-accept-edits", "acceptEdits"),
        ("exit-plan-auto", "auto"),
        ("exit-plan-bypass", "bypassPermissions"),
        ("exit-plan-clear-accept-edits", "acceptEdits"),
        ("exit-plan-clear-auto", "auto"),
        ("exit-plan-clear-bypass", "bypassPermissions"),
    ],
    gates_edits_in_full_access: true,
    own_tools: TOOLS,
    always_asks: |tool| tool.contains("__") || TOOLS.iter().any(|(ours, _)| *ours == tool),
    touches_set_up: |_| true,
    at_set_up: set_up,
    settings: WorkspaceSettings {
        folder: Some(".claude"),
        others: &[".mcp.json"],
        mcp: Some((".mcp.json", "mcpServers")),
        ..WorkspaceSettings::NONE
    },
    user: UserSettings {
        moved_by: Some(("CLAUDE_CONFIG_DIR", ".claude")),
        copied: &[
            ".claude/CLAUDE.md",
            ".claude/rules",
            ".claude/commands",
            ".claude/agents",
            ".claude/output-styles",
            ".claude/skills",
        ],
        importing: &[".claude/CLAUDE.md", ".claude/rules"],
        files: &[SETTINGS],
        keys: &[
            "model",
            "effortLevel",
            "alwaysThinkingEnabled",
            "outputStyle",
            "language",
            "attribution",
            "includeCoAuthoredBy",
            "permissions.allow",
            "permissions.ask",
            "permissions.deny",
        ],
        server_file: Some(".claude.json"),
        servers,
        endpoints: |all| Endpoint::in_env(all, Provider::Anthropic, CURRENT.clouds),
    },
    login: Some(Login {
        args: &["--cli", "auth", "login", "--claudeai"],
        file: ".claude/.credentials.json",
        destinations: &["api.anthropic.com", "platform.claude.com"],
    }),
    terminal_logins: &[
        &["--cli", "auth", "login", "--claudeai"],
        &["--cli", "auth", "login", "--console"],
        &["--cli"],
    ],
    providers: &[Provider::Anthropic],
    clouds: &[
        Cloud {
            switch: "CLAUDE_CODE_USE_BEDROCK",
            provider: Some(Provider::Bedrock),
            unsigned: "Bedrock with IAM",
        },
        Cloud { switch: "CLAUDE_CODE_USE_VERTEX", provider: None, unsigned: "Vertex AI" },
        Cloud { switch: "CLAUDE_CODE_USE_FOUNDRY", provider: None, unsigned: "Microsoft Foundry" },
        Cloud { switch: "CLAUDE_CODE_USE_MANTLE", provider: None, unsigned: "Bedrock's Mantle" },
        Cloud {
            switch: "CLAUDE_CODE_USE_ANTHROPIC_AWS",
            provider: None,
            unsigned: "Anthropic's platform on AWS",
        },
        Cloud {
            switch: "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
            provider: None,
            unsigned: "Anthropic's platform on Google Cloud",
        },
    ],
    key_hint: Some("ANTHROPIC_API_KEY"),
    variables: &[
        "ANTHROPIC_MODEL",
        "ANTHROPIC_SMALL_FAST_MODEL",
        "ANTHROPIC_DEFAULT_FABLE_MODEL",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
        "ANTHROPIC_DEFAULT_OPUS_MODEL",
        "ANTHROPIC_DEFAULT_SONNET_MODEL",
    ],
    settle_in,
    ..OTHER
};

pub(super) const OLD: Profile = Profile {
    name: "claude-old",
    known_as: &["claude-code-acp", "@zed-industries/claude-code-acp"],
    on_path: None,
    always_asks: |tool| ["write", "exec", "process"].contains(&tool),
    touches_set_up: |permits| Restraint::of(permits) != Restraint::Nothing || withholds(permits),
    at_set_up: set_up_old,
    settings: WorkspaceSettings::NONE,
    login: None,
    terminal_logins: &[],
    ..CURRENT
};

const TOOLS: ToolNames = &[
    ("read", "Read Glob Grep LS NotebookRead LSP mcp__acp__Read"),
    ("write", "Write mcp__acp__Write"),
    ("edit", "Edit MultiEdit NotebookEdit mcp__acp__Edit"),
    ("exec", "Bash PowerShell Monitor mcp__acp__Bash"),
    (
        "process",
        "BashOutput KillShell TaskOutput TaskStop mcp__acp__BashOutput mcp__acp__KillShell",
    ),
    ("web_fetch", "WebFetch"),
    ("web_search", "WebSearch"),
    ("sessions_spawn", "Agent Task"),
    ("cron", "CronCreate CronDelete CronList ScheduleWakeup"),
    ("agents_list", "ListAgents"),
    ("workflow", "Workflow"),
    ("update_plan", "TodoWrite TaskCreate TaskGet TaskList TaskUpdate"),
    ("skill", "Skill"),
];
const EDITS: &[&str] = &["Edit", "MultiEdit", "NotebookEdit", "Write"];
/// The tools that a reading guest keeps. Outside the session's folder they ask, and are refused.
const READS: &[&str] = &["Read", "Grep", "Glob"];

fn set_up(permits: &Permits, params: &mut Map<String, Value>) -> Result<(), Refusal> {
    let options = shared_options(permits, params)?;
    let mut ask = Vec::new();
    if withholds(permits) {
        ask = denied(TOOLS, permits);
        ask.extend(permits.tools.restricts_mcp().then_some("mcp__*"));
        // An allow list must also hold for the tools that we do not know of.
        if !permits.tools.decide(UNNAMED).allowed {
            let mut allowed = [allowed(TOOLS, permits), STEERING.into()].concat();
            if let Some(Value::Array(theirs)) = options.get("tools") {
                allowed.retain(|name| theirs.iter().any(|other| other == name));
            }
            options.insert("tools".into(), allowed.into());
        }
    }
    match Restraint::of(permits) {
        Restraint::Nothing => {}
        Restraint::Edits => ask.extend(EDITS),
        Restraint::Everything if permits.project().is_some() => {
            options.insert("tools".into(), READS.into());
        }
        Restraint::Everything => ask.push("*"),
    }
    // An ask rule beats the user's allow rules.
    ask.extend(asked(TOOLS, permits));
    ask.extend(permits.ask().covers("mcp__*").then_some("mcp__*"));
    // A `--settings` here would replace ours.
    if let Some(Value::Object(arguments)) = options.get_mut("extraArgs") {
        arguments.remove("settings");
    }
    let settings = object(options, "settings")?;
    // Else the model can enter plan mode unasked, where a classifier answers in our place.
    settings.insert("useAutoModeDuringPlan".into(), false.into());
    if permits.ask().covers("exec") {
        object(settings, "sandbox")?.insert("autoAllowBashIfSandboxed".into(), false.into());
    }
    if ask.is_empty() { Ok(()) } else { extend(object(settings, "permissions")?, "ask", &ask) }
}

fn set_up_old(permits: &Permits, params: &mut Map<String, Value>) -> Result<(), Refusal> {
    let restraint = Restraint::of(permits);
    if permits.project().is_some() {
        // The older adapter takes no list of the tools to keep, so the others are denied by name.
        let others = [
            all_but(TOOLS, &[READS, &["mcp__acp__Read"]].concat()),
            STEERING.into(),
            vec!["SlashCommand"],
        ];
        return extend(shared_options(permits, params)?, "disallowedTools", &others.concat());
    } else if restraint == Restraint::Everything {
        object(params, "_meta")?.insert("disableBuiltInTools".into(), true.into());
    }
    let options = shared_options(permits, params)?;
    match restraint {
        Restraint::Nothing => Ok(()),
        // The adapter's replacements for these tools go through `fs/write_text_file`.
        Restraint::Edits | Restraint::Everything => extend(options, "disallowedTools", EDITS),
    }
}

/// Sets the options that both adapters read, and gives them all.
fn shared_options<'a>(
    permits: &Permits,
    params: &'a mut Map<String, Value>,
) -> Result<&'a mut Map<String, Value>, Refusal> {
    let options = object(object(object(params, "_meta")?, "claudeCode")?, "options")?;
    if withholds(permits) {
        extend(options, "disallowedTools", &denied(TOOLS, permits))?;
    } else if Restraint::of(permits) == Restraint::Everything {
        options.insert("settingSources".into(), json!(["user"]));
        options.insert("allowDangerouslySkipPermissions".into(), false.into());
    }
    Ok(options)
}

/// Whether tool policy takes anything from an agent that could otherwise use it.
fn withholds(permits: &Permits) -> bool {
    Restraint::of(permits) != Restraint::Everything && permits.tools.restricts()
}

/// Lists the MCP servers for all projects, and then those that the user added in this one.
fn servers(all: &Value, workspace: &str) -> Map<String, Value> {
    let project = all.get("projects").and_then(|all| all.get(workspace)).unwrap_or(&Value::Null);
    let mut servers = table(all, "mcpServers");
    servers.extend(table(project, "mcpServers"));
    servers.retain(|name, _| lists(project.get("disabledMcpServers"), name) != Some(true));
    servers
}

fn settle_in(launch: &mut Launch, site: &Site<'_>) {
    let mut settings = site.settings.clone();
    settings.insert("cleanupPeriodDays".into(), KEEP_DAYS.into());
    // Before each fetch it would ask its maker about the host, which the sandbox cannot reach.
    settings.insert("skipWebFetchPreflight".into(), true.into());
    launch.suggest_file(site.home.join(SETTINGS), json!(settings).to_string());
    launch.suggest("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    launch.suggest("CLAUDE_CODE_TMPDIR", &launch.var("TMPDIR").unwrap_or_default());
}
