//! Whether each tool is allowed, and what enforces a denial.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Sandbox;
use crate::fault::Fault;
use crate::policy::EDITS;
use crate::profile::Profile;
use crate::tools::core_tools;
use crate::{Denial, Permits};

/// With [`EDITS`], the tools that any coding agent has of its own.
const OTHERS: [&str; 4] = ["read", "exec", "web_fetch", "web_search"];
/// The tools that RingClaw itself serves.
const OURS: [&str; 4] = ["process", "message", "cron", "host_exec"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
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
    /// Whether this agent has such a tool. Policy also knows names that only OpenClaw's agents have.
    #[serde(skip)]
    pub exists: bool,
}

pub(super) fn decide(
    permits: &Permits,
    profile: &Profile,
    sandboxed: bool,
) -> BTreeMap<&'static str, Tool> {
    let by = |kernel: bool, wire: bool| {
        [(kernel && sandboxed).then_some("kernel"), wire.then_some("wire")]
            .into_iter()
            .flatten()
            .collect()
    };
    let decide = |name| {
        let mut known = EDITS.into_iter().chain(OTHERS).filter(|_| !profile.has_switches());
        let exists = OURS.contains(&name)
            || known.any(|tool| tool == name)
            || profile.own_tools().any(|(ours, _)| ours == name);
        let enforced_by = profile.enforced_by(permits, name, sandboxed);
        let allowed =
            Tool { allowed: true, key: None, rule: None, enforced_by, add_to: None, exists };
        let Err(denial) = permits.tool(name) else { return allowed };
        let denied = Tool { allowed: false, ..allowed };
        match denial {
            Denial::Policy(by) => Tool { key: by.key, rule: by.rule, add_to: by.add_to, ..denied },
            Denial::ReadOnly { key } => {
                let enforced_by = by(true, profile.gates_edits_in_full_access);
                Tool { key: Some(key), rule: Some("false".into()), enforced_by, ..denied }
            }
            Denial::Role => {
                let kernel = EDITS.contains(&name) || ["read", "web_fetch"].contains(&name);
                let wire = profile.has_switches() || ["cron", "host_exec"].contains(&name);
                Tool { rule: Some("guest".into()), enforced_by: by(kernel, wire), ..denied }
            }
        }
    };
    core_tools().map(|name| (name, decide(name))).collect()
}

/// Lists what the agent can still do, although the config seems to forbid it.
pub(super) fn gaps(
    permits: &Permits,
    tools: &BTreeMap<&str, Tool>,
    sandbox: &mut Sandbox,
) -> Vec<Fault> {
    let sandboxed = sandbox.session_is_sandboxed;
    if !permits.may_ask_client() {
        return Vec::new();
    }
    let confine = format!("set {} to \"all\"", permits.key("sandbox.mode"));
    let is = |name, test: fn(&Tool) -> bool| tools.get(name).is_some_and(test);
    let has_shell = is("exec", |tool| tool.allowed || tool.enforced_by.is_empty());
    let mut gaps = Vec::new();
    if has_shell && !sandboxed {
        let text = "the agent has a shell on the host: a command can read, change and send whatever you can";
        gaps.push(Fault::new(text, &confine));
    }
    let loose = EDITS.into_iter().chain(OTHERS);
    let loose: Vec<_> = loose
        .filter(|&name| is(name, |tool| !tool.allowed && tool.enforced_by.is_empty()))
        .collect();
    if !loose.is_empty() {
        let text =
            format!("denied, but stopped only if this agent chooses to ask: {}", loose.join(", "));
        let switch =
            format!("use an agent that has a switch for it, such as {}", Profile::strictest().name);
        // The sandbox's own list leaves the web tools out, without anyone having asked for that.
        let list = &sandbox.tools.sources.allow;
        let is_unasked =
            |name| tools.get(name).is_some_and(|tool| tool.key.as_ref() == Some(&list.key));
        let is_inherent = list.source == "default" && loose.iter().all(is_unasked);
        let found = if is_inherent { &mut sandbox.limits } else { &mut gaps };
        found.push(Fault::new(text, if sandboxed { switch } else { confine }));
    }
    let writes_anyway = is("write", |tool| !tool.allowed && !tool.enforced_by.contains(&"kernel"));
    if has_shell && sandboxed && writes_anyway {
        let fix = format!("set {} to \"ro\"", permits.key("sandbox.workspaceAccess"));
        gaps.push(Fault::new("write is denied, but a shell command can still write", fix));
    }
    gaps
}
