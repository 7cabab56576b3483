//! `ringclaw status`.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use ringclaw::program::Outcome;
use ringclaw_bot::api::{Client, Error, Status};
use ringclaw_bot::words::duration;
use ringclaw_proxy::Home;
use ringclaw_proxy::control::oversight::{self, Answer, Report, SessionReport};
use serde::Serialize;

use super::{nothing_runs, print, print_json, print_table, unlisted};

#[derive(Serialize)]
struct Everything<'a> {
    #[serde(flatten)]
    bot: Option<&'a Status>,
    proxies: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    pid: u32,
    #[serde(flatten)]
    report: Option<&'a Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub(crate) async fn run(json: bool) -> Outcome<()> {
    let home = Home::locate()?;
    let bot = async { Client::find(&home)?.status().await };
    let (bot, proxies) = tokio::join!(bot, oversight::status(&home));
    let (proxies, unlisted) = match proxies {
        Ok(proxies) => (proxies, None),
        Err(error) => (Vec::new(), Some(unlisted(&home, &error).into())),
    };
    let is_silent = bot.as_ref().is_err_and(|error| !matches!(error, Error::NotRunning(_)));
    // Whatever did answer is shown before a failure is reported.
    let (bot, failure) = match bot {
        Ok(status) => (Some(status), unlisted),
        // Where a bot has run, a script may be asking whether it does now.
        Err(error @ Error::NotRunning(_)) if Client::has_run(&home) => (None, Some(error.into())),
        Err(Error::NotRunning(_)) => (None, unlisted),
        Err(error) => (None, Some(error.into())),
    };
    if bot.is_none() && proxies.is_empty() {
        return Err(failure.unwrap_or_else(|| nothing_runs(&home)));
    } else if json {
        let proxies = proxies.iter().map(|Answer { pid, outcome, .. }| {
            let error = outcome.as_ref().err().map(ToString::to_string);
            Listed { pid: *pid, report: outcome.as_ref().ok(), error }
        });
        print_json(&Everything { bot: bot.as_ref(), proxies: proxies.collect() })?;
    } else {
        match bot {
            Some(status) => show_bot(status)?,
            None if is_silent => print("Bot  not answering")?,
            None => print("Bot  not running")?,
        }
        show_proxies(&proxies)?;
    }
    failure.map_or(Ok(()), Err)
}

fn show_proxies(proxies: &[Answer<Report>]) -> io::Result<()> {
    if proxies.is_empty() {
        return Ok(());
    }
    let heading = ["PROXY", "AGENT", "SANDBOX", "SESSION", "MODE", "GRANT", "STATE", "FOLDER"];
    let mut rows = vec![heading.map(String::from)];
    for Answer { pid, outcome, .. } in proxies {
        let pid = &pid.to_string();
        let Ok(Report { agent, folder, sandbox, sessions, .. }) = outcome else {
            rows.push([pid, "-", "-", "-", "-", "-", "not answering", "-"].map(String::from));
            continue;
        };
        let mut row = |session: &str, mode: &str, grant: &str, state: &str| {
            let sandbox = sandbox.as_deref().unwrap_or("none");
            rows.push([pid, agent, sandbox, session, mode, grant, state, folder].map(String::from));
        };
        if sessions.is_empty() {
            row("-", "-", "-", "idle");
        }
        for SessionReport { session_id, mode, grant_expires_in, busy, .. } in sessions {
            let left = |seconds| duration::format(Duration::from_secs(seconds)) + " left";
            let grant = grant_expires_in.map_or("-".into(), left);
            let state = if *busy { "busy" } else { "idle" };
            row(session_id, mode.as_deref().unwrap_or("-"), &grant, state);
        }
    }
    print("")?;
    print_table(rows)
}

fn show_bot(status: Status) -> io::Result<()> {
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
        .chain(status.posting.map(|why| ["Posting".into(), why]))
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
