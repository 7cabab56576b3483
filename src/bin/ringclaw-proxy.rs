//! `ringclaw-proxy`: enforces policy on an ACP agent.

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use ringclaw::arguments::Proxy as Arguments;
use ringclaw::logging;
use ringclaw::program::{self, Outcome};
use ringclaw_bot::Config;
use ringclaw_bot::config::Logging;
use ringclaw_proxy::{Error, Home, Policy, Proxy, TURNED_AWAY};

const NAME: &str = "ringclaw-proxy";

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
