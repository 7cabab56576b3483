//! Checks one agent: whether it starts, its modes, and what its policy leaves open or hides.

use std::collections::BTreeSet;
use std::path::Path;

use ringclaw_proxy::config::{Document, mcp_files};
use ringclaw_proxy::explain::{Case, Credential, Explanation, Modes};
use ringclaw_proxy::secrets::{Secrets, in_variables};
use ringclaw_proxy::{Ask, Home, Project, Purpose, Role, SessionContext, SessionKey};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::subject::Subject;
use super::trial::{Trial, TrialError};
use super::{Finding, Verdict, proof};

/// `probe` is `ringclaw`. `has_guests` says whether the config admits any.
pub(super) async fn check(
    subject: &Subject,
    home: &Home,
    proxy: &Path,
    probe: &Path,
    has_guests: bool,
) -> Vec<Finding> {
    let (owner, guest) =
        (subject.case(home, proxy, Role::Owner), subject.case(home, proxy, Role::Guest));
    let mut in_group = owner.clone();
    in_group.context.key = Some(SessionKey::named(&subject.name, "doctor"));
    let mut findings = vec![Finding::good("program", subject.command.join(" "))];

    let mut sessions = vec![("owner", owner.clone())];
    let sandboxed_in_group = in_group.permits().is_sandboxed();
    if sandboxed_in_group != owner.permits().is_sandboxed() {
        sessions.push(("owner in a team", in_group));
    }
    sessions.push(("guest", guest));
    let (mut said, mut is_restricted) = (BTreeSet::new(), None);
    for (who, case) in &sessions {
        let told = Explanation::of(case);
        let is_guest = case.context.role() == Role::Guest;
        // The line on modes has said that guests are turned away.
        if !(is_guest && is_restricted == Some(false)) {
            let (found, opened) = start(who, case, &told).await;
            findings.push(if is_guest && !has_guests { unused(found) } else { found });
            if let Some(opened) = opened.filter(|_| is_restricted.is_none()) {
                let modes = modes(case, &opened);
                is_restricted = Some(modes.verdict == Verdict::Good);
                findings.push(modes);
            }
        }
        for caveat in told.caveats.into_iter().filter(|caveat| said.insert(caveat.text.clone())) {
            let found = Finding::warning(who, caveat.text, caveat.fix);
            findings.push(if caveat.is_inherent { found.noted() } else { found });
        }
    }
    if !owner.permits().is_sandboxed() && owner.permits().ask() == Ask::Never {
        let text = "the agent runs on the host, and the bot says yes to all that it asks";
        let fix = format!("set {} to \"commands\"", subject.policy.key("ask"));
        findings.push(Finding::warning("ask", text, fix));
    }
    if sandboxed_in_group {
        findings.extend(hidden_servers(subject));
    }
    let command = [probe.to_string_lossy().into(), "probe-agent".into()];
    for (who, case) in sessions {
        let case = Case { command: &command, ..case };
        findings.push(proof::prove(&format!("proof: {who}"), &case).await);
    }
    findings
}

/// Runs the same checks for a guest who reads `project`. The proof's canaries go in the project's
/// checkout.
pub(super) async fn check_project(
    subject: &Subject,
    project: &Project,
    home: &Home,
    proxy: &Path,
    probe: &Path,
) -> Vec<Finding> {
    let (who, guest) =
        (format!("guest in {}", project.name), subject.case(home, proxy, Role::Guest));
    let context = SessionContext { project: Some(project.clone()), ..guest.context.clone() };
    let checkout = project.path.canonicalize().unwrap_or_else(|_| project.path.clone());
    let case = Case { context, workspace: &checkout, ..guest };
    let (told, said) = (Explanation::of(&case), Explanation::of(&guest).caveats);
    let mut findings = vec![start(&who, &case, &told).await.0];
    for caveat in told.caveats.iter().filter(|new| said.iter().all(|old| old.text != new.text)) {
        let found = Finding::warning(&who, &caveat.text, &caveat.fix);
        findings.push(if caveat.is_inherent { found.noted() } else { found });
    }
    if told.sandbox.obstacle.is_none() {
        let command = [probe.to_string_lossy().into(), "probe-agent".into()];
        findings.push(
            proof::prove(&format!("proof: {who}"), &Case { command: &command, ..case }).await,
        );
    }
    findings
}

/// While the config admits no guests, a problem with a guest's session is only a note.
fn unused(found: Finding) -> Finding {
    match found.verdict {
        Verdict::Good => found,
        _ => Finding { text: format!("none is admitted yet; {}", found.text), ..found }.noted(),
    }
}

/// Starts the real agent as `case` confines it, and opens a session. It sends no prompt.
///
/// Also gives the agent's answer to `session/new`.
pub(super) async fn start(
    who: &str,
    case: &Case<'_>,
    told: &Explanation,
) -> (Finding, Option<Value>) {
    if let Some(obstacle) = &told.sandbox.obstacle {
        return (
            Finding::problem(who, format!("cannot start: {}", obstacle.text), &obstacle.fix),
            None,
        );
    }
    // Some agents open a session all the same, and fail at its first prompt.
    if let Credential::Missing(lack) = &told.credential {
        return (Finding::problem(who, &lack.text, &lack.fix), None);
    }
    let opened = async {
        let mut trial = Trial::start(case, Purpose::Trial, &[])?;
        let opened = trial.open(case.workspace).await;
        trial.end().await;
        opened
    };
    let (opened, sandbox): (Result<_, TrialError>, _) = (opened.await, &told.sandbox);
    let backend = sandbox.backend.as_deref().filter(|_| sandbox.session_is_sandboxed);
    let place = backend.map_or("on the host".into(), |backend| format!("in {backend}"));
    match opened {
        Ok(opened) => (Finding::good(who, format!("a session opens {place}")), Some(opened)),
        Err(why) => {
            // An agent's last words may quote its key.
            let secrets = Secrets::new(in_variables([case.policy]));
            let text = format!("no session opens {place}: {}", secrets.remove(&why.to_string()));
            let command = case.policy.key("command");
            let first = match backend {
                Some(_) => "see what the sandbox lacks with `ringclaw sandbox explain`",
                None => "run the agent by hand and log in",
            };
            (Finding::problem(who, text, format!("{first}, or correct {command}")), None)
        }
    }
}

fn modes(case: &Case<'_>, opened: &Value) -> Finding {
    let context = SessionContext { purpose: Purpose::Trial, ..case.context.clone() };
    match Modes::offered(&Case { context, ..*case }, opened) {
        modes if modes.restricted.is_some() => Finding::good("modes", modes),
        Modes { offered, .. } => Finding::warning(
            "modes",
            format!("no restricted mode among {offered:?}, so guests are turned away"),
            format!("name its read-only mode in {}", case.policy.key("restricted_mode_id")),
        ),
    }
}

fn hidden_servers(subject: &Subject) -> Vec<Finding> {
    let names = |(file, key): (&str, &str)| {
        // Read only a regular file, since reading a pipe would block for ever.
        let path = Some(subject.workspace.join(file)).filter(|path| path.is_file())?;
        let servers: std::collections::BTreeMap<String, IgnoredAny> =
            Document::open(&path).ok()?.take(key).ok()?;
        Some(servers.into_keys())
    };
    let servers: BTreeSet<_> = mcp_files().filter_map(names).flatten().collect();
    let hidden = |name: &String| {
        let [outside, inside] =
            [false, true].map(|sandboxed| subject.policy.mcp_server(name, sandboxed));
        let (key, tools) = (inside.key.filter(|_| outside.allowed)?, inside.tool);
        let fix = match inside.add_to {
            Some(list) => format!("add {tools:?} or \"bundle-mcp\" to {list}"),
            None => format!("remove {:?} from {key}", inside.rule.unwrap_or_default()),
        };
        Some(Finding::warning("MCP", format!("in a sandbox, {key} hides the server {name:?}"), fix))
    };
    servers.iter().filter_map(hidden).collect()
}
