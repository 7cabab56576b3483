//! `ringclaw doctor`.

use std::process::ExitCode;

use ringclaw::program::{self, Outcome};
use ringclaw_bot::host::doctor::{self, Finding, Verdict};
use ringclaw_proxy::Home;
use serde_json::json;

use super::{print, print_json, progress, sheet};

const ABOUT_PROOFS: &str = "In each proof, a test agent with that session's policy tried to reach \
                            files and\nother targets that doctor had planted.\n";

pub(crate) async fn run(json: bool) -> Outcome {
    let (mut problems, mut warnings, mut sections) = (0, 0, Vec::new());
    let mut has_proofs = false;
    let (proxy, probe) = (program::proxy()?, std::env::current_exe()?);
    let home = Home::locate()?;
    let mut show = |title: &str, findings: &[Finding]| {
        progress::clear();
        let count = |verdict| findings.iter().filter(|found| found.verdict == verdict).count();
        problems += count(Verdict::Problem);
        warnings += count(Verdict::Warning);
        has_proofs |= findings.iter().any(|found| found.label.starts_with("proof: "));
        if json {
            sections.push(json!({"title": title, "findings": findings}));
            return Ok(());
        }
        sheet::section(title, findings)
    };
    progress::during("Checking", doctor::examine(&home, &proxy, &probe, &mut show)).await?;
    if json {
        print_json(&json!({"problems": problems, "warnings": warnings, "sections": sections}))?;
    } else {
        if has_proofs {
            print(ABOUT_PROOFS)?;
        }
        print(format!("{}, {}.", counted(problems, "problem"), counted(warnings, "warning")))?;
    }
    Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
