//! Each tool's fate: tool policy first, then the ceilings that apply on top.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Case, Caveat};
use crate::profile::{Profile, Switches};
use crate::tools::core_tools;
use crate::{Policy, Role};

const EDITS: [&str; 3] = ["write", "edit", "apply_patch"];
/// With [`EDITS`], the tools that a coding agent has of its own.
const OTHERS: [&str; 4] = ["read", "exec", "web_fetch", "web_search"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Tool {
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// What makes a denial hold in every mode: `kernel`, `wire`, `agent`.
    pub enforced_by: Vec<&'static str>,
    /// The key to add it to, where that lifts the denial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add_to: Option<String>,
}

pub(super) fn decide(case: &Case<'_>, sandboxed: bool) -> BTreeMap<&'static str, Tool> {
    let Case { policy, command, role, .. } = *case;
    let profile = Profile::of(command);
    let capped = |key, rule: &str, kernel: bool, wire: bool| {
        let layers = [(kernel && sandboxed).then_some("kernel"), wire.then_some("wire")];
        let enforced_by = layers.into_iter().flatten().collect();
        Tool { allowed: false, key, rule: Some(rule.into()), enforced_by, add_to: None }
    };
    let decide = |name| {
        let decision = policy.tool(name, sandboxed);
        let edits = EDITS.contains(&name);
        // A guest's actions are the bot's to judge, and need no tool of the agent's.
        if role == Role::Guest && name != "message" {
            let asks = profile.switches != Switches::None || ["cron", "host_exec"].contains(&name);
            capped(None, "guest", edits || ["read", "web_fetch"].contains(&name), asks)
        } else if decision.allowed && edits && !policy.allow_write {
            capped(
                Some(policy.key("allow_write")),
                "false",
                true,
                profile.gates_edits_in_full_access,
            )
        } else {
            Tool {
                allowed: decision.allowed,
                key: decision.key,
                rule: decision.rule,
                enforced_by: policy.enforced_by(command, name, sandboxed),
                add_to: decision.add_to,
            }
        }
    };
    core_tools().map(|name| (name, decide(name))).collect()
}

/// What an owner's agent can do in spite of how the config reads.
pub(super) fn caveats(
    policy: &Policy,
    tools: &BTreeMap<&str, Tool>,
    sandboxed: bool,
) -> Vec<Caveat> {
    let confine = format!("set {} to \"all\"", policy.key("sandbox.mode"));
    let is = |name, test: fn(&Tool) -> bool| tools.get(name).is_some_and(test);
    let has_shell = is("exec", |tool| tool.allowed || tool.enforced_by.is_empty());
    let mut caveats = Vec::new();
    if has_shell && !sandboxed {
        let text = "the agent has a shell on the host: a command can read, change and send whatever you can";
        caveats.push(Caveat::new(text, &confine));
    }
    let loose = EDITS.into_iter().chain(OTHERS);
    let loose: Vec<_> = loose
        .filter(|&name| is(name, |tool| !tool.allowed && tool.enforced_by.is_empty()))
        .collect();
    if !loose.is_empty() {
        let text =
            format!("denied, but stopped only if this agent chooses to ask: {}", loose.join(", "));
        let switch = "use an agent that has a switch for it, such as claude".into();
        caveats.push(Caveat::new(text, if sandboxed { switch } else { confine }));
    }
    let writes_anyway = is("write", |tool| !tool.allowed && !tool.enforced_by.contains(&"kernel"));
    if has_shell && sandboxed && writes_anyway {
        let fix = format!("set {} to \"ro\"", policy.key("sandbox.workspaceAccess"));
        caveats.push(Caveat::new("write is denied, but a shell command can still write", fix));
    }
    caveats
}
