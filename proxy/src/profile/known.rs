//! The agents that we know. All but the last two were measured, at the versions that the rig pins.

use super::{Profile, Switches, inside};
use crate::gateway::Provider::{Anthropic, Google, OpenAi};

pub(super) const OTHER: Profile = Profile {
    name: "other",
    known_as: &[],
    restricted: None,
    default: None,
    default_writing: None,
    full_access: None,
    plan_exits: &[],
    mode_notice: None,
    mode_text: None,
    gates_edits_in_full_access: false,
    reads_before_creating: false,
    switches: Switches::None,
    providers: &[Anthropic, OpenAi, Google],
    key_hint: None,
    variables: &[],
    listens: false,
    reads_proc: false,
    under_landlock: None,
    settle_in: |_, _| {},
};

const CLAUDE: Profile = Profile {
    name: "claude",
    known_as: &[
        "claude-agent-acp",
        "@agentclientprotocol/claude-agent-acp",
        "@zed-industries/claude-agent-acp",
    ],
    restricted: Some("plan"),
    default: Some("default"),
    full_access: Some("bypassPermissions"),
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
    switches: Switches::Claude,
    providers: &[Anthropic],
    key_hint: Some("ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`,"),
    variables: &[
        "ANTHROPIC_MODEL",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
        "ANTHROPIC_DEFAULT_OPUS_MODEL",
        "ANTHROPIC_DEFAULT_SONNET_MODEL",
    ],
    settle_in: inside::claude,
    ..OTHER
};

pub(super) static ALL: [Profile; 8] = [
    CLAUDE,
    Profile {
        name: "claude-old",
        known_as: &["claude-code-acp", "@zed-industries/claude-code-acp"],
        switches: Switches::ClaudeOld,
        ..CLAUDE
    },
    Profile {
        name: "codex",
        known_as: &["codex-acp", "@agentclientprotocol/codex-acp", "@zed-industries/codex-acp"],
        restricted: Some("read-only"),
        default: Some("read-only"),
        default_writing: Some("workspace-write"),
        full_access: Some("agent-full-access"),
        providers: &[OpenAi],
        key_hint: Some("OPENAI_API_KEY"),
        settle_in: inside::codex,
        // Its own bubblewrap cannot mount there, so it runs commands only with that turned off.
        under_landlock: Some(&Profile {
            name: "codex",
            restricted: Some("read-only"),
            default: Some("agent-full-access"),
            ..OTHER
        }),
        ..OTHER
    },
    Profile {
        name: "gemini",
        known_as: &["gemini", "@google/gemini-cli"],
        restricted: Some("plan"),
        default: Some("default"),
        full_access: Some("yolo"),
        plan_exits: &[("proceed_once", "default"), ("proceed_always", "autoEdit")],
        mode_text: Some("[MODE_UPDATE] "),
        gates_edits_in_full_access: true,
        reads_before_creating: true,
        switches: Switches::Gemini,
        providers: &[Google],
        key_hint: Some("GEMINI_API_KEY"),
        variables: &["GEMINI_MODEL"],
        settle_in: inside::gemini,
        ..OTHER
    },
    Profile {
        name: "qwen",
        known_as: &["qwen", "@qwen-code/qwen-code"],
        restricted: Some("plan"),
        default: Some("default"),
        full_access: Some("yolo"),
        plan_exits: &[("proceed_once", "default"), ("proceed_always", "auto-edit")],
        mode_notice: Some("qwen/notify/session/mode-update"),
        gates_edits_in_full_access: true,
        switches: Switches::Qwen,
        providers: &[OpenAi],
        key_hint: Some("OPENAI_API_KEY, with OPENAI_BASE_URL and OPENAI_MODEL,"),
        variables: &["OPENAI_MODEL"],
        settle_in: inside::qwen,
        ..OTHER
    },
    Profile {
        name: "opencode",
        known_as: &["opencode", "opencode-ai"],
        restricted: Some("plan"),
        default: Some("build"),
        gates_edits_in_full_access: true,
        switches: Switches::Opencode,
        key_hint: Some("ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY"),
        listens: true,
        reads_proc: true,
        settle_in: inside::opencode,
        ..OTHER
    },
    Profile { name: "droid", known_as: &["droid"], restricted: Some("spec"), ..OTHER },
    Profile {
        name: "cursor-agent",
        known_as: &["cursor-agent"],
        restricted: Some("plan"),
        ..OTHER
    },
];
