//! One run of the proxy: its peers, and the gate between them.

mod host;
mod pump;
mod signals;
mod stdio;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{io, thread::JoinHandle, time::Duration};

use tokio::{net::TcpListener, sync::mpsc, task::spawn_blocking, time::timeout};

use self::host::HostKeeper;
use self::pump::{Ending, Pump};
use crate::control::Link;
use crate::gate::{Gate, Guard, Host, Placer, Rules};
use crate::gateway::{Gateway, HOST_TOOL_PATH, HostTool};
use crate::home::follow;
use crate::launch::Launch;
use crate::process::{self, Exit, Stop};
use crate::profile::Profile;
use crate::sandbox::{self, Backend, Sandbox, Started, Tenant};
use crate::wire::Refusal;
use crate::{Home, Policy, Role};

/// The gateway's audit events that may wait to be reported.
const MAX_EVENTS: usize = 256;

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
    #[error("a guest cannot be served: {0}")]
    TurnedAway(String),
    #[error("the agent must be sandboxed, and cannot be: {0}")]
    NoSandbox(String),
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
    /// or with `--warden BOUNDS -- COMMAND`, which must call [`crate::ward`]. It collects every child of this process.
    pub async fn run(self) -> Result<u8, Error> {
        let Self { command, policy, home, role, session, control } = self;
        let mut profile = Profile::of(&command);
        tracing::debug!(profile = profile.name, %role, "starting");
        let launch = Launch { command, env: policy.env.clone(), ..Launch::default() };
        let program = launch.command.first().cloned().unwrap_or_default();
        which::which_in(&program, launch.var("PATH"), ".").map_err(|_| Error::NoAgent(program))?;

        let mut stop = Stop::listen()?;
        let link = match control {
            Some(path) => Some(wait_for_controller(path, &mut stop).await?),
            None => None,
        };
        let link = link.map(|link| if policy.under_bot { link.rationed(role) } else { link });
        process::adopt_orphans()?;
        let run = tempfile::Builder::new()
            .prefix("ringclaw-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let workspace = std::env::current_dir()?;
        let tenant = Tenant {
            policy: &policy,
            role,
            session: session.as_deref(),
            home: &home,
            workspace: &workspace,
        };
        let Started { mut keeper, sandbox, events } =
            sandbox::start(tenant, profile, launch, &run.path().canonicalize()?)?;

        let (report, reported) = mpsc::channel(MAX_EVENTS);
        events.into_iter().for_each(|event| _ = report.try_send(event));
        let (mut host, mut host_keeper) = (None, None);
        let (guards, place): (Box<Guard>, _) = match sandbox {
            None => {
                // With no gateway there are no more events, so the pump can stop asking.
                drop(report);
                (Box::new(move |path| home.guards(path)), None)
            }
            Some(Sandbox { backend, gateway: listener, routes, scratch }) => {
                profile = profile
                    .under_landlock
                    .filter(|_| backend == Backend::Landlock)
                    .unwrap_or(profile);
                let allow = policy.sandbox.network_allow.clone();
                let allow_key = policy.key("sandbox.network.allow");
                listener.set_nonblocking(true)?;
                let mut host_tool = None;
                if policy.may_elevate && role == Role::Owner {
                    let (secret, (gate, calls)) =
                        (format!("{:x}{:x}", random()?, random()?), mpsc::channel(1));
                    let tool_url = format!(
                        "http://localhost:{}{HOST_TOOL_PATH}{secret}",
                        listener.local_addr()?.port()
                    );
                    host = Some(Host {
                        tool_url,
                        workspace: workspace.clone(),
                        scratch: scratch.clone(),
                        follow,
                    });
                    host_keeper =
                        Some(HostKeeper::new(policy.clone(), home, calls, report.clone()));
                    host_tool = Some(HostTool { secret, gate });
                }
                let gateway = Gateway { routes, role, allow, allow_key, events: report, host_tool };
                tokio::spawn(gateway.serve(TcpListener::from_std(listener)?));
                // Inside, the kernel decides.
                (Box::new(|_| false), Some(placer(role, workspace, scratch)))
            }
        };
        let gate = Gate::new(Rules {
            policy,
            profile,
            role,
            controlled: link.is_some(),
            guards,
            place,
            host,
            nonce: random()?,
        });

        let errors = keeper.errors.take();
        let ending = Pump::new(gate, link, reported, keeper, host_keeper)?.run(stop).await?;
        // The agent's last words often say why it ended.
        _ = timeout(Duration::from_millis(200), spawn_blocking(|| errors.map(JoinHandle::join)))
            .await;
        match ending {
            Ending { fault: Some(fault), .. } => Err(Error::Ended(fault)),
            Ending { exit, .. } => Ok(exit.map_or(1, Exit::status)),
        }
    }
}

fn random() -> io::Result<u64> {
    getrandom::u64().map_err(|error| io::Error::other(error.to_string()))
}

fn placer(role: Role, workspace: PathBuf, scratch: Option<PathBuf>) -> Box<Placer> {
    Box::new(move |asked| {
        let within = follow(asked).filter(|real| real.starts_with(&workspace));
        let folder = if role == Role::Guest {
            scratch.clone()
        } else {
            within.map(|real| scratch.clone().unwrap_or(real))
        };
        folder.ok_or_else(|| {
            Refusal::policy(format!("a sandboxed session must be within {}: start the proxy in the folder that it needs", workspace.display()))
        })
    })
}

async fn wait_for_controller(path: PathBuf, stop: &mut Stop) -> Result<Link, Error> {
    let mut watch = stdio::watch();
    tokio::select! {
        link = Link::accept(&path) => link.map_err(|cause| Error::Control { path: path.clone(), cause }),
        () = stop.asked() => Err(Error::NoController),
        () = stdio::hung_up(&mut watch) => Err(Error::NoController),
    }
}
