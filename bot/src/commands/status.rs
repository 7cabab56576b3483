//! `/status`.

use std::sync::Mutex;

use tokio::task::spawn_blocking;

use super::invocation::Invocation;
use super::{elevated, full_access, session};
use crate::acp::Facts;
use crate::agents::AgentSpec;
use crate::approvals::Approvals;
use crate::channels::{Post, Standing, WORKING};
use crate::fleet::Monitor;
use crate::lock;
use crate::routing::Router;
use crate::sessions::{Sessions, Snapshot};
use crate::words::code::span;
use crate::words::duration;

pub(crate) async fn show(
    from: &Invocation,
    approvals: &Approvals,
    sessions: &Mutex<Sessions>,
    Router { list, home, .. }: &Router,
) -> Post {
    let AgentSpec { agent, .. } = &*from.agent;
    let sandboxed = from.permits().is_sandboxed();
    let snapshot = lock(sessions).get(&from.session);
    let (mode, confinement) = match &snapshot {
        Some(snapshot) => {
            (snapshot.status().await.and_then(|status| status.mode), snapshot.confinement())
        }
        None => (None, None),
    };
    let sandbox = match &confinement {
        Some(confinement) => &confinement.to_string(),
        None if sandboxed => "required, once your agent starts",
        None => "none",
    };
    let mut lines = vec![
        format!("Agent: {}", agent.name),
        format!("Role: {}", from.standing),
        format!("Mode: {}", mode.as_deref().unwrap_or("none yet").escape_debug()),
        format!("Sandbox: {sandbox}"),
    ];
    // Only owners see the model and the cost: a local model's name can be a path on the host.
    let is_owner = from.standing >= Standing::Owner;
    if is_owner {
        lines.extend(list.get(from.session.id).map(|record| format!("Session: {}", record.id)));
        let warning = confinement.and_then(|confinement| confinement.warning);
        lines.extend(warning.map(|warning| format!("Warning: {}", from.sender().detail(warning))));
        lines.push(format!("Workspace: {}", folder(from)));
        if from.permits().is_on_branch() {
            let branch = from.session_spec().branch(home).filter(|it| !it.is_unused());
            let name = branch.as_ref().map(|branch| branch.name.clone());
            lines.push(format!("Branch: {}", name.as_deref().unwrap_or("none yet")));
            let behind = spawn_blocking(move || branch?.behind()).await.ok().flatten();
            lines.extend(
                behind.map(|(count, base)| format!("Commits behind {}: {count}", span(&base))),
            );
        }
        lines.push(format!("allow_write: {}", agent.policy.allow_write));
        lines.push(format!("Full-access: {}", full_access::describe(from, approvals)));
        if sandboxed {
            lines.push(format!("Elevated: {}", elevated::level(from, approvals, sessions).await));
        }
    }
    if let Some(project) = from.permits().project() {
        lines.push(format!("Project: {} (read-only)", project.name));
    }
    let facts = snapshot.as_ref().and_then(|it| it.monitor.as_ref()).map(Monitor::facts);
    let Facts { models, context, cost, .. } = facts.unwrap_or_default();
    lines.extend(models.current.map(|model| format!("Model: `{model}`")).filter(|_| is_owner));
    lines.extend(context.map(|(used, size)| format!("Context: {used} of {size} tokens")));
    lines.extend(
        cost.map(|(amount, unit)| format!("Cost: {amount:.2} {unit}")).filter(|_| is_owner),
    );
    lines.extend(
        session::at_work(from, list, sessions)
            .map(|ids| format!("Your other sessions at work: {ids}")),
    );
    lines.extend(snapshot.iter().flat_map(work));
    Post::plain(lines.join("\n"))
}

/// What the agent is doing, as its placeholder shows it.
fn work(snapshot: &Snapshot) -> Vec<String> {
    let Some(monitor) = &snapshot.monitor else { return Vec::new() };
    let what = match (snapshot.busy, monitor.has_work()) {
        (true, _) => WORKING,
        (false, true) => "Working in the background…",
        (false, false) => return Vec::new(),
    };
    let head = format!("{what} ({})", duration::format(monitor.elapsed()));
    [head].into_iter().chain(monitor.progress(snapshot.spec.reader())).collect()
}

/// The folder that the agent really has.
fn folder(from: &Invocation) -> String {
    let (path, permits) = (from.shown(&from.agent.workspace), from.permits());
    if !permits.is_sandboxed() {
        return path;
    } else if !permits.has_workspace() {
        let key = from.agent.agent.policy.key("sandbox.workspaceAccess");
        return format!("a scratch folder, because {key} is \"none\"");
    }
    let clone = if permits.is_on_branch() { "a private clone of " } else { "" };
    let limit = if permits.has_writable_workspace() { "" } else { " (read-only)" };
    format!("{clone}{path}{limit}")
}
