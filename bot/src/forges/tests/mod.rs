//! The client, against stand-ins for GitHub and GitLab and against a real Gitea.
#![cfg(test)]

mod addresses;
mod both;
mod gitea;
mod github;
mod gitlab;
mod limits;
mod openapi;
#[path = "../../../../tests/forges/stand_in/mod.rs"]
mod stand_in;
mod tokens;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use ringclaw_proxy::config::Document;
use ringclaw_proxy::secrets::Secrets;

use self::stand_in::{Answer as Scripted, HEAD, Outcome, Say, StandIn, TOKEN};
use super::*;

const BRANCH: &str = "ringclaw/1";

fn settings(section: &str) -> Result<Settings, String> {
    let document = Document::parse("config.json".as_ref(), &format!("{{forges: {section}}}"));
    Settings::take(&mut document.unwrap()).map_err(|problem| problem.to_string())
}

fn forges() -> Forges {
    Forges::new(Arc::new(Secrets::new([])))
}

/// The server has to show what kind it is.
async fn reach(remote: &str, token: &str) -> Arc<dyn Forge> {
    let settings = settings(&format!("{{'127.0.0.1': {{token: '{token}'}}}}")).unwrap();
    forges().of(remote, Path::new("/"), &settings).await.unwrap()
}

/// A stand-in with one open pull request.
async fn opened(server: StandIn) -> (StandIn, Arc<dyn Forge>, PullRequest) {
    let forge = reach(&server.remote(), TOKEN).await;
    server.world().exchanges.clear();
    let pull = forge.create(&proposal("Fix", false)).await.unwrap();
    (server, forge, pull)
}

fn proposal(title: &str, is_draft: bool) -> Proposal {
    let (branch, base) = (BRANCH.into(), "main".into());
    Proposal { branch, base, title: title.into(), body: format!("About {title}"), is_draft }
}

#[track_caller]
fn refusal<T>(outcome: Result<T, Error>) -> String {
    outcome.err().expect("it succeeded").to_string()
}

fn results(checks: &[Check]) -> Vec<(&str, CheckResult)> {
    checks.iter().map(|check| (&*check.name, check.result)).collect()
}

/// Each remark on a line: who, what kind, where, and whether it is settled.
fn told(remarks: &[Remark]) -> Vec<String> {
    let line = |it: &Remark| {
        let place = it.place.as_ref().map(|at| format!(" {}:{}", at.path, at.line.unwrap()));
        let settled = if it.is_settled { " settled" } else { "" };
        format!("{} {:?}{}{settled}", it.author.name, it.kind, place.unwrap_or_default())
    };
    remarks.iter().map(line).collect()
}

/// Something that a test needs. If it is missing, that is said aloud, and CI fails.
fn needs<T>(what: &str, found: Option<T>) -> Option<T> {
    assert!(found.is_some() || std::env::var_os("CI").is_none(), "CI needs {what}");
    if found.is_none() {
        // Past the test harness, which would swallow it.
        _ = writeln!(std::io::stderr(), "SKIPPED: a test needs {what}, which this machine lacks");
    }
    found
}
