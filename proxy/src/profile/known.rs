//! The agents that we know. All but the last two were measured, at the versions that the rig pins.

use super::{Profile, Switches};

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
        ..OTHER
    },
    Profile {
        name: "opencode",
        known_as: &["opencode", "opencode-ai"],
        restricted: Some("plan"),
        default: Some("build"),
        gates_edits_in_full_access: true,
        switches: Switches::Opencode,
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
