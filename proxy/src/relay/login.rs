//! The agent logs in by itself: for `ringclaw sandbox login`, or on a terminal of the client's.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Error, Proxy, Visited};
use crate::launch::Launch;
use crate::profile::Profile;
use crate::sandbox::logins;
use crate::{Launcher, Permits, Purpose, SessionContext, TerminalLogin};

impl Proxy {
    /// Runs the agent's own login command on our standard streams, as [`Self::visit`] does.
    pub async fn log_in(self) -> Result<(), Error> {
        let profile = Profile::of(&self.command);
        let login = profile.login.as_ref().ok_or_else(|| {
            let permits = Permits::of(&self.policy, &self.command, &self.context);
            let fix = logins::lack(&permits, profile).fix;
            Error::NoLogin(format!("RingClaw knows of no login for this agent: {fix}"))
        })?;
        let login = TerminalLogin {
            command: Profile::program_in(&self.command).map(Into::into),
            args: login.args.iter().map(|&arg| arg.into()).collect(),
            ..TerminalLogin::default()
        };
        match self.log_in_sandboxed(&login).await?.status {
            0 => Ok(()),
            status => Err(Error::NoLogin(format!(
                "the agent did not log in, and ended with status {status}: run the command again"
            ))),
        }
    }

    /// Runs a login that the client has started, where the agent's sessions run. With no sandbox,
    /// this process becomes the login.
    pub async fn log_in_for_client(self, login: &TerminalLogin) -> Result<Visited, Error> {
        let permits = Permits::of(&self.policy, &self.command, &self.context);
        if !permits.confinement.is_operators
            || self.context.launcher == Launcher::Bot
            || self.control.is_some()
        {
            let why = "a login is for the host's own user, and not for a guest or a chat";
            return Err(Error::NoLogin(format!("{why}: put a key in {}", permits.key("env"))));
        } else if permits.is_sandboxed() || login.is_confined {
            let mut visited = self.log_in_sandboxed(login).await?;
            let next = "logged in, inside the sandbox: start the agent again to use the login";
            visited.notices.extend((visited.status == 0).then(|| next.into()));
            return Ok(visited);
        }
        let command = command_line(login, &self.command, &self.command);
        let launch = Launch { command, env: self.policy.env, ..Launch::default() }.on_host()?;
        let (program, args) =
            launch.command.split_first().ok_or_else(|| Error::NoAgent(String::new()))?;
        Err(Command::new(program).args(args).envs(&launch.env).exec().into())
    }

    async fn log_in_sandboxed(mut self, login: &TerminalLogin) -> Result<Visited, Error> {
        self.context = SessionContext { purpose: Purpose::Login, ..self.context };
        let permits = Permits::of(&self.policy, &self.command, &self.context);
        let (agent, home) = (self.command.clone(), self.home.clone());
        let visited = self.visit_with(|inside| command_line(login, &agent, inside)).await?;
        let profile = Profile::of(&agent);
        match &profile.login {
            Some(known) if visited.status == 0 && !logins::adopt(&permits, profile, &home)? => {
                let (file, fix) = (known.file, logins::lack(&permits, profile).fix);
                Err(Error::NoLogin(format!(
                    "the agent did not log in, as it left no ~/{file}: {fix}"
                )))
            }
            _ => Ok(visited),
        }
    }
}

/// `agent` is the agent's command as it was given, and `inside` is how that starts where it runs.
fn command_line(login: &TerminalLogin, agent: &[String], inside: &[String]) -> Vec<String> {
    // The variables go to the login alone, and never to the proxy, which finds programs and sends keys
    // by its own.
    let variables = login.env.iter().map(|(name, value)| format!("{name}={value}"));
    let env =
        ["/usr/bin/env", "--"].map(String::from).into_iter().filter(|_| !login.env.is_empty());
    let program = match &login.command {
        None => inside,
        Some(program) => Profile::arguments_after(agent, program)
            .and_then(|own| inside.get(..inside.len().checked_sub(own)?))
            .unwrap_or(std::slice::from_ref(program)),
    };
    env.chain(variables).chain(program.iter().chain(&login.args).cloned()).collect()
}
