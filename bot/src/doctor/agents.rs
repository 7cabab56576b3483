//! One agent: whether it starts, its modes, and what its policy leaves open or hides.

use std::collections::BTreeSet;
use std::path::Path;

use ringclaw_proxy::config::{Document, mcp_files};
use ringclaw_proxy::explain::{Case, Explanation, Modes};
use ringclaw_proxy::{Home, Role, SessionKey};
use serde::de::IgnoredAny;

use super::subject::{Subject, permits};
use super::trial::{Trial, TrialError};
use super::{Finding, proof};

/// `probe` is `ringclaw`.
pub(super) async fn check(
    subject: &Subject,
    home: &Home,
    proxy: &Path,
    probe: &Path,
) -> Vec<Finding> {
    let (owner, guest) =
        (subject.case(home, proxy, Role::Owner), subject.case(home, proxy, Role::Guest));
    let key = SessionKey::named(&subject.name, "doctor");
    let in_group = Case { session: Some(key.as_str()), ..owner };
    let mut findings = vec![Finding::good("program", subject.command.join(" "))];
    findings.push(modes(&owner).await);

    let mut sessions = vec![("guest", guest), ("owner", owner)];
    let sandboxed_in_group = permits(&in_group).is_sandboxed();
    if sandboxed_in_group != permits(&owner).is_sandboxed() {
        sessions.push(("owner in a team", in_group));
    }
    let mut said = BTreeSet::new();
    for (who, case) in &sessions {
        let told = Explanation::of(case);
        let refusal = told.sandbox.refusal;
        findings.extend(refusal.map(|why| match case.role {
            Role::Guest => Finding::warning(who, "is turned away", why),
            Role::Owner => Finding::problem(who, "cannot start", why),
        }));
        let new = told.caveats.into_iter().filter(|caveat| said.insert(caveat.text.clone()));
        findings.extend(new.map(|caveat| Finding::warning(who, caveat.text, caveat.fix)));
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

/// Opens a session, and sends it no prompt.
async fn modes(case: &Case<'_>) -> Finding {
    let mut policy = case.policy.clone();
    policy.full_access = false;
    let opened = async {
        let mut trial = Trial::start(&Case { policy: &policy, ..*case }, &[])?;
        let opened = trial.open(case.workspace).await;
        trial.end().await;
        Ok::<_, TrialError>(Modes::offered(case, &opened?))
    };
    match opened.await {
        Ok(modes) if modes.restricted.is_some() => Finding::good("modes", modes),
        Ok(Modes { offered, .. }) => Finding::warning(
            "modes",
            format!("no restricted mode among {offered:?}, so guests are turned away"),
            format!("name its read-only mode in {}", policy.key("restricted_mode_id")),
        ),
        Err(why) => {
            // An agent's last words may quote its key.
            let keys = policy.env.iter().filter(|(name, _)| crate::secrets::is_secret(name));
            let secrets = crate::secrets::Secrets::new(keys.map(|(_, key)| key.clone()));
            let text = format!("no session opens: {}", secrets.remove(&why.to_string()));
            let fix =
                format!("run the agent by hand and log in, or correct {}", policy.key("command"));
            Finding::problem("modes", text, fix)
        }
    }
}

fn hidden_servers(subject: &Subject) -> Vec<Finding> {
    let names = |(file, key): (&str, &str)| {
        // A pipe in its place would never answer.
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
