//! `ringclaw-proxy`: enforces policy on an ACP agent.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use ringclaw::arguments::Proxy as Arguments;
use ringclaw::logging;
use ringclaw::program::{self, Outcome};
use ringclaw_bot::Config;
use ringclaw_bot::config::{LogLevel, Logging};
use ringclaw_bot::host::visit::Visit;
use ringclaw_proxy::config::{Agents, Document};
use ringclaw_proxy::{
    AgentPolicy, Caller, ClientGrants, Error, Home, Launcher, Person, PolicyFile, Proxy, Role,
    SessionContext, TURNED_AWAY, TerminalLogin,
};

const NAME: &str = "ringclaw-proxy";

fn main() -> ExitCode {
    program::run(NAME, run(Arguments::parse()))
}

async fn run(mut arguments: Arguments) -> Outcome {
    if let Some(socket) = arguments.keeper {
        return Ok(ringclaw_proxy::keep(socket).await?.into());
    } else if arguments.bridge {
        return Ok(ringclaw_proxy::bridge().await?.into());
    } else if let Some(order) = &arguments.clone_step {
        return Ok(ringclaw_proxy::repository::step(order).map(|()| ExitCode::SUCCESS)?);
    } else if let Some(bounds) = &arguments.warden {
        return Ok(ringclaw_proxy::ward(bounds, &arguments.command).await?.into());
    } else if let Some(order) = &arguments.visit {
        return Ok(program::finish("ringclaw", visit(serde_json::from_str(order)?).await));
    }
    // First, so that a login's arguments have no part in choosing the policy.
    let login = TerminalLogin::take(&mut arguments.command, std::io::stdin().is_terminal())?;
    let (home, client_grants) = (Home::locate()?, client_grants(&arguments)?);
    let (policy, context, secrets) = match &arguments.policy {
        Some(file) => {
            let (policy, context) = from_file(file, &arguments)?;
            (policy, context, Vec::new())
        }
        None => {
            let (agents, secrets) = agents(&home)?;
            let project =
                arguments.project.as_ref().map(|name| agents.read_by(arguments.role, name));
            let (project, policy) = (project.transpose()?, of_agent(&agents, &home, &arguments)?);
            let policy = agents.folder_settings().apply(policy, Path::new("."));
            let context = SessionContext { project, ..context(&arguments, &policy) };
            (policy, context, [secrets, agents.folder_settings().secrets()].concat())
        }
    };
    let policy = policy.with_flags(arguments.allow_write, arguments.sandbox);
    let mut proxy = Proxy::new(arguments.command, policy, context, home);
    proxy.control = arguments.control;
    (proxy.client_grants, proxy.secrets) = (client_grants, secrets);
    if let Some(login) = login {
        let visited = proxy.log_in_for_client(&login).await?;
        visited.notices.iter().for_each(|notice| program::complain(NAME, notice));
        return Ok(visited.status.into());
    }
    match proxy.run().await {
        Err(error @ Error::TurnedAway(_)) => {
            program::complain(NAME, &error);
            Ok(TURNED_AWAY.into())
        }
        status => Ok(status?.into()),
    }
}

fn client_grants(arguments: &Arguments) -> Outcome<ClientGrants> {
    let is_chat =
        arguments.role == Role::Guest || arguments.control.is_some() || arguments.policy.is_some();
    match (arguments.allow_grant, is_chat) {
        (None, true) => Ok(ClientGrants::Impossible),
        (None, false) => Ok(ClientGrants::NotAllowed),
        (Some(length), false) => Ok(ClientGrants::Allowed(length)),
        (Some(_), true) => {
            Err("--allow-grant cannot be used with --role guest: a guest gets no grant".into())
        }
    }
}

async fn visit(visit: Visit) -> Outcome {
    let home = Home::locate()?;
    let (proxy, workspace) =
        ringclaw_bot::host::visit::proxy(&home, &Config::load(&home)?, &visit)?;
    logging::init(Logging { level: LogLevel::Error, ..Logging::default() });
    std::env::set_current_dir(workspace)?;
    if visit.logs_in {
        proxy.log_in().await?;
        program::complain(
            "ringclaw",
            &"logged in, for your own sandboxed sessions from their next start",
        );
        return Ok(ExitCode::SUCCESS);
    }
    let visited = proxy.visit(visit.command).await?;
    visited.notices.iter().for_each(|notice| program::complain("ringclaw", notice));
    Ok(visited.status.into())
}

/// Who calls, as far as the flags say.
fn context(arguments: &Arguments, policy: &AgentPolicy) -> SessionContext {
    let key = arguments.session.as_deref().map(Into::into);
    let mut context = SessionContext { key, ..SessionContext::at_host(arguments.role) };
    // A controller may bring anyone, unless it names the main session.
    if arguments.control.is_some() && !(context.key.is_some() && context.is_main(policy)) {
        context.caller = context.caller.min(Caller::Owner);
    }
    context
}

fn from_file(path: &Path, arguments: &Arguments) -> Outcome<(AgentPolicy, SessionContext)> {
    logging::init(Logging::default());
    let read = || -> Outcome<_> { Ok(PolicyFile::decode(&std::fs::read(path)?)?) };
    let file =
        read().map_err(|error| format!("cannot read the policy {}: {error}", path.display()))?;
    let mut context = file.context.unwrap_or_else(|| SessionContext {
        launcher: Launcher::User { may_elevate: file.may_elevate },
        ..context(arguments, &file.policy)
    });
    if let Some(id) = file.sender {
        context.caller = context.caller.min(Caller::Owner);
        context.person = Some(Person { channel: "controller".into(), id });
    }
    context.caller = context.caller.min(Caller::at_host(arguments.role));
    Ok((file.policy, context))
}

fn of_agent(agents: &Agents, home: &Home, arguments: &Arguments) -> Outcome<AgentPolicy> {
    let Some(name) = &arguments.agent else {
        let (program, args) = arguments.command.split_first().ok_or("give the agent's command")?;
        return Ok(agents.running(program, program, args).policy);
    };
    let agent = agents.find(name).ok_or_else(|| {
        let known: Vec<_> = agents.iter().map(|agent| &agent.name).collect();
        format!("{} has no agent {name:?}; it has {known:?}", home.config().display())
    })?;
    Ok(agent.policy)
}

/// Reads the config's policy and secrets, and starts the log. An error in a key that only the bot reads is a warning.
fn agents(home: &Home) -> Outcome<(Agents, Vec<String>)> {
    match Config::load(home) {
        Ok(config) => {
            logging::init(config.logging);
            config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            ringclaw_bot::migrate::without_the_bot(home, &config);
            let secrets = config.secrets().map(String::from).collect();
            Ok((config.agents, secrets))
        }
        Err(problem) => {
            let mut document = Document::open(&home.config())?;
            let agents = Agents::take(&mut document)?;
            logging::init(Logging {
                level: document.take("log_level").unwrap_or_default(),
                format: document.take("log_format").unwrap_or_default(),
            });
            tracing::warn!("{problem} (this stops the bot, and not the proxy)");
            let ours = document
                .finish()
                .into_iter()
                .filter(|warning| warning.key().starts_with("agents."));
            ours.for_each(|warning| tracing::warn!("{warning}"));
            Ok((agents, Vec::new()))
        }
    }
}
