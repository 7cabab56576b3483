//! The thread on which the turn hooks run, and its way to the gate.

use std::sync::mpsc::{self as blocking, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::fault::Fault;
use crate::gate::{Edge, Gate};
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
    Run(Value, oneshot::Sender<Result<Value, Refusal>>),
    Done(Result<Told, Fault>),
    Failed(Fault),
}

struct ToGate {
    reports: mpsc::Sender<Report>,
    runtime: tokio::runtime::Handle,
}

impl TurnHooksLink {
    /// The thread ends, and gives the hooks back, once the link is dropped.
    pub(super) fn start(turn_hooks: Box<dyn TurnHooks>) -> (Self, JoinHandle<Box<dyn TurnHooks>>) {
        let ((errands, to_do), (report, reports)) = (blocking::channel(), mpsc::channel(1));
        let gate = ToGate { reports: report, runtime: tokio::runtime::Handle::current() };
        (Self { errands, reports }, thread::spawn(move || serve(turn_hooks, &to_do, &gate)))
    }

    /// Passes on the errands that the gate has for it.
    pub(super) fn follow(&self, gate: &mut Gate) {
        gate.out.errands.drain(..).for_each(|edge| _ = self.errands.send(edge));
    }
}

impl Report {
    pub(super) fn tell(self, gate: &mut Gate) {
        match self {
            Self::Run(params, reply) => gate.run_inside(&params, reply),
            Self::Done(outcome) => gate.errand_done(outcome.map_err(Refusal::policy)),
            Self::Failed(fault) => drop(gate.out.stop.get_or_insert(fault.to_string())),
        }
    }
}

fn serve(
    mut turn_hooks: Box<dyn TurnHooks>,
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
            Ok(Edge::BeforeTurn(request)) => Report::Done(turn_hooks.before_turn(gate, &request)),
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

impl Inside for ToGate {
    fn run(&self, program: &str, args: &[&str]) -> Result<String, Fault> {
        let (reply, answer) = oneshot::channel();
        _ = self
            .reports
            .blocking_send(Report::Run(json!({"command": program, "args": args}), reply));
        let failed = |cause: &str| Fault::new(cause, "send another message, to try again");
        match self.runtime.block_on(async { timeout(RUN_WITHIN, answer).await }) {
            Ok(Ok(Ok(ran))) => {
                Ok(ran.get("output").and_then(Value::as_str).unwrap_or_default().into())
            }
            Ok(Ok(Err(refusal))) => Err(failed(&refusal.message)),
            Ok(Err(_)) => Err(failed("the proxy is ending")),
            Err(_) => Err(failed(&format!("git took over {} minutes", RUN_WITHIN.as_secs() / 60))),
        }
    }
}
