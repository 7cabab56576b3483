//! `ringclaw doctor`.

use std::process::ExitCode;

use ringclaw::program::{self, Outcome};
use ringclaw_bot::doctor::{self, Verdict};
use ringclaw_proxy::Home;

use super::{print, sheet};

pub(crate) async fn run() -> Outcome {
    let (mut problems, mut warnings) = (0, 0);
    let (proxy, probe) = (program::proxy()?, std::env::current_exe()?);
    doctor::examine(&Home::locate()?, &proxy, &probe, &mut |title, findings| {
        let count = |verdict| findings.iter().filter(|found| found.verdict == verdict).count();
        problems += count(Verdict::Problem);
        warnings += count(Verdict::Warning);
        sheet::section(title, findings)
    })
    .await?;
    print(format!("{}, {}.", counted(problems, "problem"), counted(warnings, "warning")))?;
    Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
