//! One run of the proxy: its peers, and the gate between them.

mod console;
mod control;
mod elevated_keeper;
mod folders;
mod login;
mod project_setup;
mod prompt;
mod pump;
mod run_folder;
mod signals;
mod standalone_audit;
mod stdio;
mod streams;
mod turn_hooks;
mod visit;
mod wakeup;

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, thread::JoinHandle, time::Duration};

use tokio::{sync::mpsc, task::spawn_blocking, time::timeout};

use self::control::ControlSocket;
use self::elevated_keeper::ElevatedKeeper;
use self::folders::SandboxFolders;
use self::project_setup::ProjectSetup;
use self::pump::{Ending, Pump};
use self::run_folder::RunFolder;
use self::standalone_audit::Announced;
use self::turn_hooks::{NoHooks, TurnHooksLink};
pub use self::visit::Visited;
use crate::audit::Kind;
use crate::budget::Budget;
use crate::control::oversight::Report;
use crate::control::{Forwards, Link, accept};
use crate::fault::Fault;
use crate::gate::{ClientGrants, ElevationSetup, Gate, NewDestination, Rules};
use crate::gateway::{Gateway, HOST_TOOL_PATH, HostTool};
use crate::home::follow;
use crate::launch::Launch;
use crate::process::{self, Exit, Stop};
use crate::profile::Profile;
use crate::repository::{BranchSession, Snapshot};
use crate::sandbox::{self, Sandbox, SandboxRequest, Started};
use crate::secrets::in_variables;
use crate::terminal_login::Invocation;
use crate::turn_hooks::{SandboxPaths, TurnHooks};
use crate::{AgentPolicy, Home, Launcher, Permits, Role, SessionContext};

/// The gateway's audit events that may wait to be reported.
const MAX_EVENTS: usize = 256;

/// How long a hook that is under way has to finish. The next start saves what it leaves.
const HOOKS_END_WITHIN: Duration = Duration::from_secs(5);

/// A proxy that has yet to start.
pub struct Proxy {
    /// The agent's program and arguments.
    pub command: Vec<String>,
    pub policy: AgentPolicy,
    pub home: Home,
    /// No session gets more than this caller may have.
    pub context: SessionContext,
    /// Where to wait for a controller.
    pub control: Option<PathBuf>,
    /// Whether the client may start a grant. Behind a controller it never may.
    pub client_grants: ClientGrants,
    /// Kept out of the audit log, as are the secrets in the agent's variables.
    pub secrets: Vec<String>,
}

/// Why a proxy did not start, or ended its agent.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find the agent {0:?}: install it, or give the full path of its program")]
    NoAgent(String),
    #[error("cannot listen on {}: {cause}; give --control a short path that is not in use", path.display())]
    Control { path: PathBuf, cause: io::Error },
    #[error("a guest cannot be served: {0}")]
    TurnedAway(String),
    #[error("the agent must be sandboxed, and cannot be: {0}")]
    NoSandbox(String),
    #[error("the current folder is gone ({0}): start the proxy in the project's folder")]
    NoFolder(io::Error),
    #[error("{0}")]
    NoVisit(String),
    #[error("{0}")]
    NoLogin(String),
    #[error("stopped before a controller connected")]
    NoController,
    #[error("ended the agent, because {0}")]
    Ended(String),
    #[error("cannot start the agent: {0}")]
    Start(#[from] io::Error),
}

impl Proxy {
    /// A proxy with no controller.
    pub fn new(
        command: Vec<String>,
        policy: AgentPolicy,
        context: SessionContext,
        home: Home,
    ) -> Self {
        Self {
            command,
            policy,
            home,
            context,
            control: None,
            client_grants: ClientGrants::NotAllowed,
            secrets: Vec::new(),
        }
    }

    /// Stands between our standard streams and the agent, and gives the agent's exit status.
    ///
    /// This starts the current program again with `--keeper FD`, which must call [`crate::keep`],
    /// or with `--warden BOUNDS -- COMMAND`, which must call [`crate::ward`]. On a branch it also runs
    /// `--clone-step ORDER`, which must call [`crate::repository::step`], and in a container `--bridge`,
    /// which must call [`crate::bridge()`]. It collects every child of this process.
    pub async fn run(self) -> Result<u8, Error> {
        let Self { command, policy, home, context, control, client_grants, secrets } = self;
        // The bot and doctor report on the proxies that they start.
        let (is_by_hand, role) = (context.launcher != Launcher::Bot, context.role());
        let permits = Arc::new(Permits::of(&policy, &command, &context));
        let profile = Profile::of(&command);
        tracing::debug!(profile = profile.name, %role, "starting");
        let account = Budget::account(&home, &context);
        let secrets = is_by_hand.then(|| [secrets, in_variables([&policy])].concat());
        let launch = Launch { command, env: permits.env(), ..Launch::default() };
        let program = launch.command.first().cloned().unwrap_or_default();
        if !permits.confinement.needs_an_image() {
            crate::programs::find(&program, launch.var("PATH").as_deref()).map_err(
                |why| match why.kind() {
                    io::ErrorKind::NotFound => Error::NoAgent(program),
                    _ => Error::Start(why),
                },
            )?;
        }

        let mut stop = Stop::listen()?;
        let socket = match control {
            Some(path) => Some(wait_for_controller(path, &mut stop).await?),
            None => None,
        };
        let control = socket.map(|it| ControlSocket::new(it, Link::new(&permits))).transpose()?;
        let nonce = random()? as u32;
        let announced = secrets.map(|secrets| Announced::new(&home, secrets, nonce));
        process::adopt_orphans()?;
        let run = RunFolder::new()?;
        let workspace = std::env::current_dir().map_err(Error::NoFolder)?;
        let refused = |fault: Fault| match role {
            Role::Guest => Error::TurnedAway(fault.to_string()),
            Role::Owner => Error::NoSandbox(sandbox::with_way_out(&permits, fault).to_string()),
        };
        let branch = BranchSession::open(&permits, &home, &workspace).map_err(refused)?;
        let clone = branch.as_ref().map(BranchSession::layout);
        let snapshot = permits.project().map(|project| Snapshot::open(&home, project));
        let snapshot = snapshot.transpose().map_err(|why| refused(why.into()))?;
        let request = SandboxRequest {
            permits: &permits,
            profile,
            home: &home,
            workspace: &workspace,
            clone: clone.as_ref(),
            git: None,
            snapshot: snapshot.as_ref().map(|snapshot| &*snapshot.folder),
            proxy: &std::env::current_exe()?,
            run: run.path(),
        };
        let Started { mut keeper, mut sandbox, events } =
            sandbox::start(request, launch.clone())?.map_err(refused)?;
        let budget = (role == Role::Guest).then(|| {
            let folders = sandbox.iter().flat_map(|it| it.own_folders.clone()).collect();
            Budget::watch(policy.guest_limits, account, folders)
        });
        let setup = sandbox.as_ref().and_then(|it| ProjectSetup::of(request, it, branch.as_ref()));
        let turn_hooks = sandbox.as_mut().and_then(|sandbox| turn_hooks(request, sandbox, branch));
        let turn_hooks = turn_hooks.or_else(|| setup.as_ref().map(|_| Box::new(NoHooks) as _));
        let (turn_hooks, hooks_thread) =
            turn_hooks.map(|it| TurnHooksLink::start(it, setup)).unzip();

        let (report, reported) = mpsc::channel(MAX_EVENTS);
        events.into_iter().for_each(|event| _ = report.try_send(event));
        let (guarded, attachments) = (home.clone(), permits.attachments());
        let mut rules = Rules {
            permits: Arc::clone(&permits),
            profile,
            controlled: control.is_some(),
            guards: Box::new(move |path| guarded.guards_but(attachments.as_deref(), path)),
            folders: None,
            elevation: None,
            servers: Vec::new(),
            has_turn_hooks: turn_hooks.is_some(),
            invocation: Invocation::ours()?,
            nonce: random()?,
        };
        let (ask, new_destinations) =
            permits.asks_about_destinations().then(|| mpsc::channel(1)).unzip();
        let backend = sandbox.as_ref().map(|sandbox| sandbox.backend.name());
        if let Some((control, sandbox)) = control.as_ref().zip(sandbox.as_ref()) {
            let (loopback, port) = (sandbox.loopback.clone(), sandbox.gateway.address.port());
            _ = control.link.forwards.set(Forwards::new(loopback, port, sandbox.network.clone()));
        }
        let elevated_keeper = match sandbox {
            Some(sandbox) => {
                open_sandbox(sandbox, &mut rules, request, report, ask, budget.clone())?
            }
            None => None,
        };
        let mut gate = Gate::new(rules);
        if control.is_none() {
            gate.client_grants = client_grants;
        }

        let about = || Report {
            agent: permits.agent().into(),
            folder: workspace.to_string_lossy().into(),
            sandbox: backend.map(|name| name.to_string()),
            sessions: Vec::new(),
        };
        let errors = keeper.errors.take();
        let ending = Pump::new(
            gate,
            control,
            reported,
            new_destinations,
            keeper,
            elevated_keeper,
            turn_hooks,
        )?
        .within(budget)
        .seen_by(announced.map(|announced| announced.begin(about())).transpose()?)
        .run(stop)
        .await?;
        let hooks = timeout(HOOKS_END_WITHIN, spawn_blocking(|| hooks_thread?.join().ok())).await;
        if let Ok(Ok(Some(hooks))) = hooks {
            visit::last_step(hooks, request, launch)
                .await
                .iter()
                .for_each(|notice| tracing::info!("{notice}"));
        }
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
    getrandom::u64().map_err(io::Error::other)
}

/// Who looks after a sandbox's workspace around each turn.
fn turn_hooks(
    request: SandboxRequest<'_>,
    sandbox: &mut Sandbox,
    branch: Option<BranchSession>,
) -> Option<Box<dyn TurnHooks>> {
    let mut hooks = match sandbox.guard.take() {
        Some(guard) => guard,
        None => Box::new(branch?),
    };
    hooks.enter(paths_in(sandbox, request.run, request.permits));
    Some(hooks)
}

fn paths_in(sandbox: &Sandbox, run: &Path, permits: &Permits) -> SandboxPaths {
    SandboxPaths {
        program: sandbox.keeper.clone(),
        checkout: sandbox.folder.clone(),
        temporary: sandbox.temporary.clone(),
        temporary_on_host: run.join("tmp"),
        runs_programs: permits.ask() < crate::Ask::Commands,
    }
}

/// Starts a sandbox's gateway, and tells the gate what the sandbox changes. Gives the keeper of
/// host commands, if the session may be elevated.
fn open_sandbox(
    sandbox: Sandbox,
    rules: &mut Rules,
    request: SandboxRequest<'_>,
    events: mpsc::Sender<Kind>,
    new_destinations: Option<mpsc::Sender<NewDestination>>,
    budget: Option<Arc<Budget>>,
) -> io::Result<Option<ElevatedKeeper>> {
    rules.folders = Some(Box::new(SandboxFolders::new(request, &sandbox)));
    let Sandbox {
        backend,
        gateway: entrance,
        loopback,
        routes,
        network,
        downloads,
        servers,
        scratch,
        ..
    } = sandbox;
    let permits = Arc::clone(&rules.permits);
    rules.profile = backend.adapt(rules.profile.for_preset(&permits));
    rules.servers = servers;
    // Inside, the kernel decides.
    rules.guards = Box::new(|_| false);
    let (mut host_tool, mut elevated_keeper) = (None, None);
    if permits.elevatable {
        let (secret, (gate, calls)) = (format!("{:x}{:x}", random()?, random()?), mpsc::channel(1));
        let port = entrance.address.port();
        let tool_url = format!("http://localhost:{port}{HOST_TOOL_PATH}{secret}");
        rules.elevation = Some(ElevationSetup {
            tool_url,
            workspace: request.workspace.into(),
            scratch,
            clone: request.clone.cloned(),
            follow,
        });
        elevated_keeper = Some(ElevatedKeeper::new(
            Arc::clone(&permits),
            request.home.clone(),
            request.clone.cloned(),
            calls,
            events.clone(),
        ));
        host_tool = Some(HostTool { secret, gate });
    }
    let gateway = Gateway {
        routes,
        network,
        downloads,
        events,
        host_tool,
        new_destinations,
        loopback,
        budget,
    };
    tokio::spawn(gateway.serve(entrance));
    Ok(elevated_keeper)
}

async fn wait_for_controller(path: PathBuf, stop: &mut Stop) -> Result<UnixStream, Error> {
    tokio::select! {
        socket = accept(&path) => socket.map_err(|cause| Error::Control { path: path.clone(), cause }),
        () = stop.asked() => Err(Error::NoController),
        () = stdio::hung_up() => Err(Error::NoController),
    }
}
