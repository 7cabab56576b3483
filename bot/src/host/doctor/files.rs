//! What the config says, and who else can read or change RingClaw's files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ringclaw_proxy::Home;
use ringclaw_proxy::config::Problem;

use super::Finding;
use crate::Config;

/// `channel` judges the warnings about a channel's own section.
pub(super) fn check(
    home: &Home,
    config: &Config,
    channel: fn(&Problem) -> Option<Finding>,
) -> Vec<Finding> {
    let path = home.config();
    let state = if path.exists() { "loads" } else { "is absent, so the defaults hold" };
    let mut findings = vec![Finding::good("config", format!("{} {state}", path.display()))];
    findings.extend(config.warnings.iter().map(|it| channel(it).unwrap_or_else(|| warning(it))));
    findings.extend(mode(home.path(), 0o022, "700"));
    for private in [path, crate::audit_files(home).0] {
        findings.extend(mode(&private, 0o066, "600"));
    }
    findings
}

/// Reports a config warning. It counts as a problem if a setting does not get what it requests.
fn warning(problem: &Problem) -> Finding {
    let key = problem.key().to_lowercase();
    if key.starts_with("agents.") && key.ends_with(".full_access") {
        let fix = "set \"full_access_ack\": true at the top level, or remove full_access";
        Finding::problem("config", problem, fix)
    } else {
        Finding::warning("config", problem, "correct that key, or remove it")
    }
}

fn mode(path: &Path, forbidden: u32, wanted: &str) -> Option<Finding> {
    let mode = fs::metadata(path).ok()?.mode() & 0o777;
    let verb = if mode & 0o022 == 0 { "read" } else { "change" };
    let text = format!("other users can {verb} {} (mode {mode:o})", path.display());
    let fix = format!("chmod {wanted} '{}'", path.to_string_lossy().replace('\'', r"'\''"));
    (mode & forbidden != 0).then(|| Finding::problem("file modes", text, fix))
}
