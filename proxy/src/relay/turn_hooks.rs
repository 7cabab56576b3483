//! The thread on which the turn hooks run, and its way to the gate.

use std::sync::mpsc::{self as blocking, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::project_setup::{ProjectSetup, Stage};
use crate::fault::Fault;
use crate::gate::{Edge, Gate, HeldPrompt};
use crate::keeper::RUN;
use crate::process;
use crate::turn_hooks::{Inside, Told, TurnHooks};
use crate::wire::Refusal;

/// How long a hook's command may take in the sandbox, where the agent can make it hang.
const RUN_WITHIN: Duration = Duration::from_secs(5 * 60);

pub(super) struct TurnHooksLink {
    errands: blocking::Sender<Edge>,
    pub(super) reports: mpsc::Receiver<Report>,
}

pub(super) enum Report {
    Ask(&'static str, Value, oneshot::Sender<Result<Value, Refusal>>),
    Show(Option<Value>, oneshot::Sender<HeldPrompt>),
    Done(Result<Told, Fault>),
    Failed(Fault),
}

struct ToGate {
    reports: mpsc::Sender<Report>,
    runtime: tokio::runtime::Handle,
}

impl TurnHooksLink {
    /// The thread ends, and gives the hooks back, once the link is dropped.
    pub(super) fn start(
        turn_hooks: Box<dyn TurnHooks>,
        setup: Option<ProjectSetup>,
    ) -> (Self, JoinHandle<Box<dyn TurnHooks>>) {
        let ((errands, to_do), (report, reports)) = (blocking::channel(), mpsc::channel(1));
        let gate = ToGate { reports: report, runtime: tokio::runtime::Handle::current() };
        (Self { errands, reports }, thread::spawn(move || serve(turn_hooks, setup, &to_do, &gate)))
    }

    /// Passes on the errands that the gate has for it.
    pub(super) fn follow(&self, gate: &mut Gate) {
        gate.out.errands.drain(..).for_each(|edge| _ = self.errands.send(edge));
    }
}

impl Report {
    pub(super) fn tell(self, gate: &mut Gate) {
        match self {
            Self::Ask(method, params, reply) => gate.ask_keeper(method, &params, reply),
            Self::Show(update, reply) => _ = reply.send(gate.show_errand(update)),
            Self::Done(outcome) => gate.errand_done(outcome.map_err(Refusal::policy)),
            Self::Failed(fault) => drop(gate.out.stop.get_or_insert(fault.to_string())),
        }
    }
}

fn serve(
    mut turn_hooks: Box<dyn TurnHooks>,
    mut setup: Option<ProjectSetup>,
    errands: &blocking::Receiver<Edge>,
    gate: &ToGate,
) -> Box<dyn TurnHooks> {
    let mut patrolled = Instant::now();
    loop {
        let pause = turn_hooks
            .period()
            .map_or(Duration::MAX, |period| period.saturating_sub(patrolled.elapsed()));
        let errand = if pause.is_zero() {
            Err(RecvTimeoutError::Timeout)
        } else {
            errands.recv_timeout(pause)
        };
        let _waiting = process::waiting_for_own_children();
        let report = match errand {
            Ok(Edge::BeforeTurn(request)) => match turn_hooks.before_turn(gate, &request) {
                Ok(mut told) => match set_up(&mut setup, &mut *turn_hooks, gate, &mut told) {
                    Ok(()) => Report::Done(Ok(told)),
                    Err(fault) => Report::Failed(fault),
                },
                refused => Report::Done(refused),
            },
            Ok(Edge::AfterTurn) => {
                let sender = turn_hooks.after_turn(gate);
                patrolled = Instant::now();
                Report::Done(Ok(Told { sender, agent: Vec::new() }))
            }
            Err(RecvTimeoutError::Disconnected) => return turn_hooks,
            Err(RecvTimeoutError::Timeout) => {
                let patrol = turn_hooks.patrol(gate);
                patrolled = Instant::now();
                let Err(fault) = patrol else { continue };
                Report::Failed(fault)
            }
        };
        _ = gate.reports.blocking_send(report);
    }
}

/// The hooks patrol meanwhile, since the command can do whatever the agent can.
fn set_up(
    setup: &mut Option<ProjectSetup>,
    turn_hooks: &mut dyn TurnHooks,
    gate: &ToGate,
    told: &mut Told,
) -> Result<(), Fault> {
    let mut patrolled = Instant::now();
    let mut patrol = || {
        if turn_hooks.period().is_some_and(|period| patrolled.elapsed() >= period) {
            turn_hooks.patrol(gate)?;
            patrolled = Instant::now();
        }
        Ok(())
    };
    *setup = setup.take().map(|it| it.run(gate, told, &mut patrol)).transpose()?.flatten();
    Ok(())
}

/// The hooks of a workspace that needs no care, for a session that has only a setup to wait for.
pub(super) struct NoHooks;

impl TurnHooks for NoHooks {
    fn before_turn(&mut self, _: &dyn Inside, _: &str) -> Result<Told, Fault> {
        Ok(Told::default())
    }
}

impl Inside for ToGate {
    fn run(&self, program: &str, args: &[&str]) -> Result<String, Fault> {
        let ran = self.ask(RUN, json!({"command": program, "args": args}))?;
        Ok(ran.get("output").and_then(Value::as_str).unwrap_or_default().into())
    }
}

impl Stage for ToGate {
    fn show(&self, update: Option<Value>) -> HeldPrompt {
        let (reply, answer) = oneshot::channel();
        _ = self.reports.blocking_send(Report::Show(update, reply));
        answer.blocking_recv().unwrap_or(HeldPrompt::Gone)
    }

    fn ask(&self, method: &'static str, params: Value) -> Result<Value, Fault> {
        let (reply, answer) = oneshot::channel();
        _ = self.reports.blocking_send(Report::Ask(method, params, reply));
        let failed = |cause: &str| Fault::new(cause, "send another message, to try again");
        match self.runtime.block_on(async { timeout(RUN_WITHIN, answer).await }) {
            Ok(Ok(Ok(answer))) => Ok(answer),
            Ok(Ok(Err(refusal))) => Err(failed(&refusal.message)),
            Ok(Err(_)) => Err(failed("the proxy is ending")),
            Err(_) => Err(failed(&format!("git took over {} minutes", RUN_WITHIN.as_secs() / 60))),
        }
    }
}
