//! One run of the proxy: its peers, and the gate between them.

mod pump;
mod stdio;

use std::{io, path::PathBuf};

use self::pump::{Ending, Pump};
use crate::control::Link;
use crate::gate::{Gate, Rules};
use crate::keeper::Keeper;
use crate::launch::Launch;
use crate::process::{self, Exit, Stop};
use crate::profile::{Profile, Restraint};
use crate::{Home, Policy, Role};

/// A proxy that has yet to start.
#[non_exhaustive]
pub struct Proxy {
    /// The agent's program and arguments.
    pub command: Vec<String>,
    pub policy: Policy,
    pub home: Home,
    /// The most that any session can be.
    pub role: Role,
    /// The session key.
    pub session: Option<String>,
    /// Where to wait for a controller.
    pub control: Option<PathBuf>,
}

/// Why a proxy did not start, or ended its agent.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot find the agent {0:?}: install it, or give the full path of its program")]
    NoAgent(String),
    #[error("cannot listen on {}: {cause}; give --control a short path that is not in use", path.display())]
    Control { path: PathBuf, cause: io::Error },
    #[error("stopped before a controller connected")]
    NoController,
    #[error("ended the agent, because {0}")]
    Ended(String),
    #[error("cannot start the agent: {0}")]
    Start(#[from] io::Error),
}

impl Proxy {
    /// A proxy for an owner, with no controller.
    pub fn new(command: Vec<String>, policy: Policy, home: Home) -> Self {
        Self { command, policy, home, role: Role::Owner, session: None, control: None }
    }

    /// Stands between our standard streams and the agent, and gives the agent's exit status.
    ///
    /// This starts the current program again with `--keeper FD`, which must call [`crate::keep`],
    /// and collects every child of this process.
    pub async fn run(self) -> Result<u8, Error> {
        let Self { command, policy, home, role, control, .. } = self;
        let profile = Profile::of(&command);
        tracing::debug!(profile = profile.name, %role, "starting");
        let mut launch = Launch { command, env: policy.env.clone() };
        let program = launch.command.first().cloned().unwrap_or_default();
        which::which_in(&program, launch.var("PATH"), ".").map_err(|_| Error::NoAgent(program))?;
        let files = tempfile::Builder::new().prefix("ringclaw-").tempdir()?;
        profile.switches.at_launch(Restraint::of(role, &policy), &mut launch, files.path())?;

        let mut stop = Stop::listen()?;
        let link = match control {
            Some(path) => Some(wait_for_controller(path, &mut stop).await?),
            None => None,
        };
        let gate = Gate::new(Rules {
            policy,
            profile,
            role,
            controlled: link.is_some(),
            guards: Box::new(move |path| home.guards(path)),
            nonce: getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?,
        });
        process::adopt_orphans()?;
        let keeper = Keeper::start(&launch).await?;
        match Pump::new(gate, link, keeper)?.run(&mut stop).await? {
            Ending { fault: Some(fault), .. } => Err(Error::Ended(fault)),
            Ending { exit, .. } => Ok(exit.map_or(1, Exit::status)),
        }
    }
}

async fn wait_for_controller(path: PathBuf, stop: &mut Stop) -> Result<Link, Error> {
    let mut watch = stdio::watch();
    tokio::select! {
        link = Link::accept(&path) => link.map_err(|cause| Error::Control { path: path.clone(), cause }),
        () = stop.asked() => Err(Error::NoController),
        () = stdio::hung_up(&mut watch) => Err(Error::NoController),
    }
}
