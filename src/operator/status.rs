//! `ringclaw status`.

use std::collections::BTreeSet;

use ringclaw::program::Outcome;

use super::{bot, print, print_json, print_table};

pub(crate) async fn run(json: bool) -> Outcome<()> {
    let status = bot()?.status().await?;
    if json {
        return Ok(print_json(&status)?);
    }
    let full_access = match status.grant {
        _ if status.static_full_access => "always on, by full_access in the config".into(),
        Some(grant) => grant.to_string(),
        None => "off".into(),
    };
    print_table(
        [
            ["Bot".into(), format!("running (version {}, pid {})", status.version, status.pid)],
            ["Channels".into(), status.channels.join(", ")],
            ["RingCentral".into(), status.ringcentral.to_string()],
            ["Agent".into(), status.agent],
            ["Full access".into(), full_access],
            ["Challenges".into(), format!("{} waiting", status.pending_challenges)],
        ]
        .into_iter()
        .chain(status.elevations.iter().map(|lift| ["Elevated".into(), lift.to_string()])),
    )?;
    if !status.sessions.is_empty() {
        let heading =
            ["CONVERSATION", "ROLE", "MODE", "SANDBOX", "ELEVATED", "STATE"].map(String::from);
        let rows = status.sessions.iter().map(|session| {
            let state = if session.busy { "busy" } else { "idle" };
            let mode = session.mode.as_deref().unwrap_or("-");
            let sandbox = session.sandbox.as_ref().map_or("-", |sandbox| &sandbox.by);
            let elevated = session.elevated.map_or("-".into(), |level| level.to_string());
            [&session.conversation, &session.role.to_string(), mode, sandbox, &elevated, state]
                .map(String::from)
        });
        print("")?;
        print_table([heading].into_iter().chain(rows))?;
    }
    let warnings = status.sessions.into_iter().filter_map(|session| session.sandbox?.warning);
    for warning in BTreeSet::from_iter(warnings) {
        print(format!("\nWarning: {warning}"))?;
    }
    Ok(())
}
