//! `ringclaw-proxy`: enforces policy on an ACP agent.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use ringclaw::logging;
use ringclaw::program::{self, Outcome};
use ringclaw_bot::Config;
use ringclaw_bot::config::Logging;
use ringclaw_proxy::{Error, Home, Policy, Proxy, Role, TURNED_AWAY};

const NAME: &str = "ringclaw-proxy";

/// Wraps an Agent Client Protocol agent and enforces policy on it.
///
/// Put it wherever a client expects the agent's command. Policy comes from config.json in
/// ~/.ringclaw, or in RINGCLAW_HOME, and it needs none.
#[derive(Parser)]
#[command(name = NAME, version)]
struct Arguments {
    /// The config's entry to use [default: the one with the same command, else the defaults]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The most that any session can be
    #[arg(long, value_enum, default_value = "owner", ignore_case = true)]
    role: Role,
    /// Let an owner's agent edit files
    #[arg(long)]
    allow_write: bool,
    /// The session key [default: the main one]
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// Wait here for a controller, which gives sessions their roles
    #[arg(long, value_name = "SOCKET")]
    control: Option<PathBuf>,
    /// A resolved policy as JSON, in place of the config
    #[arg(long, value_name = "FILE", conflicts_with = "agent")]
    policy: Option<PathBuf>,
    #[arg(long, hide = true, exclusive = true)]
    keeper: Option<i32>,
    #[arg(long, hide = true)]
    warden: Option<String>,
    /// The agent's program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn main() -> ExitCode {
    program::run(NAME, run(Arguments::parse()))
}

async fn run(arguments: Arguments) -> Outcome {
    if let Some(socket) = arguments.keeper {
        return Ok(ringclaw_proxy::keep(socket).await?.into());
    } else if let Some(bounds) = &arguments.warden {
        return Ok(ringclaw_proxy::ward(bounds, &arguments.command).await?.into());
    }
    let home = Home::locate()?;
    let mut policy = match &arguments.policy {
        Some(file) => resolved(file)?,
        None => configured(&home, &arguments)?,
    };
    policy.allow_write |= arguments.allow_write;
    let mut proxy = Proxy::new(arguments.command, policy, home);
    (proxy.role, proxy.session, proxy.control) =
        (arguments.role, arguments.session, arguments.control);
    match proxy.run().await {
        Err(error @ Error::TurnedAway(_)) => {
            program::complain(NAME, &error);
            Ok(TURNED_AWAY.into())
        }
        status => Ok(status?.into()),
    }
}

fn resolved(file: &Path) -> Outcome<Policy> {
    logging::init(Logging::default());
    let read = || -> Outcome<_> { Ok(serde_json::from_slice(&std::fs::read(file)?)?) };
    read().map_err(|error| format!("cannot read the policy {}: {error}", file.display()).into())
}

fn configured(home: &Home, arguments: &Arguments) -> Outcome<Policy> {
    let config = Config::load(home)?;
    logging::init(config.logging);
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
    let Some(name) = &arguments.agent else {
        let (program, args) = arguments.command.split_first().ok_or("give the agent's command")?;
        return Ok(config.agents.running(program, program, args).policy);
    };
    let agent = config.agents.named(name).ok_or_else(|| {
        let known: Vec<_> = config.agents.iter().map(|agent| &agent.name).collect();
        format!("{} has no agent {name:?}; it has {known:?}", home.config().display())
    })?;
    Ok(agent.policy.clone())
}
