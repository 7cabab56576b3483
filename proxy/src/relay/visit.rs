//! `ringclaw sandbox run`: a command of the user's, in the sandbox that their agent gets.

use std::any::Any;
use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;

use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::console::Console;
use super::folders::SandboxFolders;
use super::project_setup::ProjectSetup;
use super::prompt;
use super::run_folder::RunFolder;
use super::{Error, MAX_EVENTS, Proxy, paths_in, turn_hooks};
use crate::Permits;
use crate::audit::Kind;
use crate::fault::Fault;
use crate::gate::Folders;
use crate::gateway::Gateway;
use crate::keeper::{Keeper, RUN, VISIT, Visit};
use crate::launch::{Launch, Occupant};
use crate::process::{self, Stop};
use crate::profile::Profile;
use crate::repository::BranchSession;
use crate::sandbox::{self, Guard, SandboxRequest, Started};
use crate::turn_hooks::{Inside, TurnHooks};

/// As a shell reports a command that was interrupted.
const INTERRUPTED: u8 = 130;
/// The gateway's refusals that are told at the end.
const MAX_REFUSALS: usize = 8;

/// How a visit ended.
pub struct Visited {
    pub status: u8,
    /// The hosts that were refused, and what became of its work. They may quote the sandbox.
    pub notices: Vec<String>,
}

impl Proxy {
    /// Runs `visitor`, or with none a shell, in place of the agent and on our standard streams.
    ///
    /// It starts the current program again, as [`Self::run`] does.
    pub async fn visit(self, visitor: Vec<String>) -> Result<Visited, Error> {
        self.visit_with(|_| visitor).await
    }

    /// `visitor` is given the command that starts the agent in there.
    pub(super) async fn visit_with(
        self,
        visitor: impl FnOnce(&[String]) -> Vec<String>,
    ) -> Result<Visited, Error> {
        let Self { command, policy, home, context, .. } = self;
        let permits = Arc::new(Permits::of(&policy, &command, &context));
        let refused = |fault: Fault| Error::NoVisit(fault.to_string());
        let no_sandbox = || {
            let fix = format!("set {} to \"all\"", permits.key("sandbox.mode"));
            refused(Fault::new("this agent has no sandbox", fix))
        };
        if !permits.is_sandboxed() {
            return Err(no_sandbox());
        }
        let is_typed = io::stdin().is_terminal();
        let terminal = is_typed && io::stdout().is_terminal() && io::stderr().is_terminal();
        let (profile, occupant) = (Profile::of(&command), Occupant::Visitor { terminal });
        let mut launch = Launch { command, env: permits.env(), occupant, ..Launch::default() };
        if let Some(kind) = launch.var("TERM").filter(|_| terminal) {
            launch.suggest("TERM", &kind);
        }

        let (mut stop, mut resized) = (Stop::listen()?, signal(SignalKind::window_change())?);
        process::adopt_orphans()?;
        let (run, workspace) = (RunFolder::new()?, std::env::current_dir()?);
        let branch = BranchSession::open(&permits, &home, &workspace).map_err(refused)?;
        let clone = branch.as_ref().map(BranchSession::layout);
        let request = SandboxRequest {
            permits: &permits,
            profile,
            home: &home,
            workspace: &workspace,
            clone: clone.as_ref(),
            git: None,
            snapshot: None,
            proxy: &std::env::current_exe()?,
            run: run.path(),
        };
        let Started { keeper, sandbox, .. } = sandbox::start(request, launch)?.map_err(refused)?;
        let mut sandbox = sandbox.ok_or_else(no_sandbox)?;
        let setup = ProjectSetup::of(request, &sandbox, branch.as_ref());
        let mut turn_hooks = turn_hooks(request, &mut sandbox, branch);
        let folder = SandboxFolders::new(request, &sandbox)
            .of_session(&workspace)
            .map_err(|refusal| Error::NoVisit(refusal.message.to_string()))?;

        let Keeper { socket, agent_input, agent_output, errors, terminal, .. } = keeper;
        let mut console = match terminal {
            Some(terminal) => Console::on_terminal(terminal)?,
            None => Console::on_pipes(agent_input, agent_output)?,
        };
        let ask =
            || prompt::start(Arc::clone(&console.floor), permits.key("sandbox.network.allow"));
        let new_destinations = permits.asks_about_destinations().then(ask).flatten();
        let (events, mut reported) = mpsc::channel(MAX_EVENTS);
        let (routes, network) = (sandbox.routes, sandbox.network);
        let gateway = Gateway {
            budget: None,
            downloads: sandbox.downloads,
            routes,
            loopback: sandbox.loopback,
            network,
            events,
            host_tool: None,
            new_destinations,
        };
        tokio::spawn(gateway.serve(sandbox.gateway));

        let shell = || ["bash"].into_iter().chain(is_typed.then_some("-i")).map(Into::into);
        let visitor = visitor(&sandbox.command);
        let command = if visitor.is_empty() { shell().collect() } else { visitor };
        let line = Line(socket.try_clone()?);
        let mut turn = spawn_blocking(move || {
            (line.turn(Visit { command, folder }, setup, &mut turn_hooks), turn_hooks)
        });
        let (mut is_stopped, mut refusals) = (false, BTreeSet::new());
        let (visited, turn_hooks) = loop {
            tokio::select! {
                visited = &mut turn => break visited.map_err(io::Error::other)?,
                () = stop.asked() => is_stopped |= socket.shutdown(Shutdown::Both).is_ok(),
                _ = resized.recv() => console.resize(),
                Some(event) = reported.recv() => note(event, &mut refusals),
            }
        };
        console.floor.close();
        std::iter::from_fn(|| reported.try_recv().ok())
            .for_each(|event| note(event, &mut refusals));
        // The keeper now ends all that is left, which closes the output.
        drop(socket);
        let copies = [console.output.take(), errors].into_iter().flatten();
        tokio::select! {
            _ = spawn_blocking(|| copies.map(JoinHandle::join).count()) => {}
            () = stop.asked() => {}
        }
        // Their last check comes once nothing runs in the sandbox any more.
        drop(turn_hooks);
        match visited {
            Err(_) if is_stopped => Ok(Visited { status: INTERRUPTED, notices: Vec::new() }),
            Err(fault) => Err(refused(fault)),
            Ok(Visited { status, notices }) => {
                Ok(Visited { status, notices: refusals.into_iter().chain(notices).collect() })
            }
        }
    }
}

/// Gives the hooks a last step in a new sandbox, since the agent's has ended with the agent.
pub(super) async fn last_step(
    mut hooks: Box<dyn TurnHooks>,
    request: SandboxRequest<'_>,
    launch: Launch,
) -> Vec<String> {
    let Some(Ok(run)) = hooks.has_last_step().then(RunFolder::new) else { return Vec::new() };
    let launch = Launch { occupant: Occupant::Visitor { terminal: false }, ..launch };
    let git = {
        let _waiting = process::waiting_for_own_children();
        (&mut *hooks as &mut dyn Any).downcast_mut().map(Guard::last_layout)
    };
    let started =
        sandbox::start(SandboxRequest { run: run.path(), git: git.as_ref(), ..request }, launch);
    let Ok(Ok(Started { keeper, sandbox: Some(sandbox), .. })) = started else { return Vec::new() };
    hooks.enter(paths_in(&sandbox, run.path(), request.permits));
    let Keeper { socket, errors, .. } = keeper;
    let step = move || {
        let line = Line(socket);
        let notices = hooks.last_step(&line);
        // The keeper ends once its socket is closed, and only then can the clone be removed.
        drop(line);
        _ = errors.map(JoinHandle::join);
        notices
    };
    spawn_blocking(step).await.unwrap_or_default()
}

/// Few programs show why a proxy refused them.
fn note(event: Kind, refusals: &mut BTreeSet<String>) {
    if let Kind::NetworkDenied { target, reason, .. } = event
        && refusals.len() < MAX_REFUSALS
    {
        refusals.insert(format!("refused {target}: {reason}"));
    }
}

/// The way to the keeper, for one request at a time.
struct Line(UnixStream);

impl Line {
    /// To the turn hooks, a visit is one turn.
    fn turn(
        &self,
        mut visit: Visit,
        setup: Option<ProjectSetup>,
        turn_hooks: &mut Option<Box<dyn TurnHooks>>,
    ) -> Result<Visited, Fault> {
        let before = turn_hooks
            .as_mut()
            .map(|turn_hooks| turn_hooks.before_turn(self, &visit.command.join(" ")));
        let mut notices = before.transpose()?.unwrap_or_default().sender;
        if let Some(setup) = setup {
            visit.command = setup.before(visit.command);
        }
        let status = self.ask(VISIT, &json!(visit), turn_hooks.as_mut());
        notices.extend(turn_hooks.iter_mut().flat_map(|turn_hooks| {
            if turn_hooks.has_last_step() {
                turn_hooks.last_step(self)
            } else {
                turn_hooks.after_turn(self)
            }
        }));
        let status = status?.as_u64().and_then(|status| status.try_into().ok());
        Ok(Visited { status: status.unwrap_or(1), notices })
    }

    /// The hooks patrol until the answer comes.
    fn ask(
        &self,
        method: &str,
        params: &Value,
        mut turn_hooks: Option<&mut Box<dyn TurnHooks>>,
    ) -> Result<Value, Fault> {
        let lost = |error: &dyn std::error::Error| {
            Fault::new(format!("the sandbox has ended ({error})"), "run the command again")
        };
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let period = turn_hooks.as_ref().and_then(|turn_hooks| turn_hooks.period());
        self.0.set_read_timeout(period).map_err(|error| lost(&error))?;
        (&self.0).write_all(format!("{request}\n").as_bytes()).map_err(|error| lost(&error))?;
        let (mut answers, mut line) = (BufReader::new(&self.0), Vec::new());
        while let Err(error) = answers.read_until(b'\n', &mut line) {
            match &mut turn_hooks {
                Some(turn_hooks) if error.kind() == io::ErrorKind::WouldBlock => {
                    turn_hooks.patrol(self).inspect_err(|_| _ = self.0.shutdown(Shutdown::Both))?;
                }
                _ => return Err(lost(&error)),
            }
        }
        let answer: Value = serde_json::from_slice(&line).map_err(|error| lost(&error))?;
        answer.get("result").cloned().ok_or_else(|| {
            let cause = answer.pointer("/error/message").and_then(Value::as_str);
            Fault::new(cause.unwrap_or_default(), "`ringclaw sandbox explain` lists what is there")
        })
    }
}

impl Inside for Line {
    fn run(&self, program: &str, args: &[&str]) -> Result<String, Fault> {
        let ran = self.ask(RUN, &json!({"command": program, "args": args}), None)?;
        Ok(ran.get("output").and_then(Value::as_str).unwrap_or_default().into())
    }
}
