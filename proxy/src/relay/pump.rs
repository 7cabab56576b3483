//! The loop that moves bytes between the peers and the gate.
//!
//! It has a thread of its own, which waits in `poll`. A frame then passes through no executor,
//! which saves a third of its cost, and waits for none of the gateway's work.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use nix::unistd::Pid;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::control::ControlSocket;
use super::elevated_keeper::ElevatedKeeper;
use super::signals::{self, Signal};
use super::standalone_audit::StandaloneAudit;
use super::stdio;
use super::streams::{Streams, is_ready_within, wait};
use super::turn_hooks::TurnHooksLink;
use super::wakeup::Wakeup;
use crate::audit::{Event, Kind};
use crate::budget::{Breach, Budget};
use crate::clock;
use crate::gate::{Gate, NewDestination, Output, Peer};
use crate::keeper::Keeper;
use crate::process::{self, Exit, Stop};
use crate::wire::{Outbox, Refusal};

/// Unwritten bytes at which we stop reading from the peer that causes them.
const HIGH_WATER: usize = 256 << 10;
/// This replaces [`HIGH_WATER`] while the agent's answer about a mode may be behind its other output.
const AWAITING_HIGH_WATER: usize = 16 << 20;
/// Our own frames that a peer may leave unread, in bytes.
const MAX_UNREAD: usize = 16 << 20;
/// How long the agent has to finish by itself once its input has ended.
const FINISH_WITHIN: Duration = Duration::from_secs(2);
/// How long the keeper has to end everything, before we do.
const CLEAN_UP_WITHIN: Duration = Duration::from_millis(2600);
/// How long the client may take to read more of the last frames.
const LAST_READ_WITHIN: Duration = Duration::from_secs(2);
/// How long to wait for more of an ended agent's output, which another process may hold open.
const LAST_WORDS_WITHIN: Duration = Duration::from_millis(100);

pub(super) struct Pump {
    gate: Gate,
    /// `None` under the bot, which shows and records its own proxies.
    standalone_audit: Option<StandaloneAudit>,
    /// Events about the whole process, such as the gateway's.
    events: mpsc::Receiver<Kind>,
    new_destinations: Option<mpsc::Receiver<NewDestination>>,
    elevated: Option<ElevatedKeeper>,
    turn_hooks: Option<TurnHooksLink>,
    /// Wakes the loop when any of these channels has a message.
    wakeup: Wakeup,
    control: Option<ControlSocket>,
    /// A guest's budget, and the limit at which the agent was ended.
    budget: Option<Arc<Budget>>,
    breach: Option<Breach>,
    client: Streams,
    agent: Streams,
    keeper: Streams,
    keepers_pid: Pid,
    /// When to tell the keeper to end the agent.
    end_at: Option<Duration>,
    /// When to stop waiting for the keeper.
    give_up_at: Option<Duration>,
    exit: Option<Exit>,
    _restore: stdio::Restore,
}

/// How a run ended: the agent's exit, and the reason if we ended it.
pub(super) struct Ending {
    pub(super) exit: Option<Exit>,
    pub(super) fault: Option<String>,
}

impl Pump {
    pub(super) fn new(
        gate: Gate,
        control: Option<ControlSocket>,
        events: mpsc::Receiver<Kind>,
        new_destinations: Option<mpsc::Receiver<NewDestination>>,
        keeper: Keeper,
        elevated: Option<ElevatedKeeper>,
        turn_hooks: Option<TurnHooksLink>,
    ) -> io::Result<Self> {
        let (client, restore) = stdio::open()?;
        Ok(Self {
            gate,
            standalone_audit: None,
            events,
            new_destinations,
            elevated,
            turn_hooks,
            wakeup: Wakeup::new()?,
            control,
            budget: None,
            breach: None,
            client,
            agent: Streams::new(keeper.agent_output, keeper.agent_input),
            keeper: Streams::of_socket(keeper.socket)?,
            keepers_pid: keeper.pid,
            end_at: None,
            give_up_at: None,
            exit: None,
            _restore: restore,
        })
    }

    pub(super) fn within(self, budget: Option<Arc<Budget>>) -> Self {
        Self { budget, ..self }
    }

    pub(super) fn seen_by(self, standalone_audit: Option<StandaloneAudit>) -> Self {
        Self { standalone_audit, ..self }
    }

    /// To drop this future ends the agent, as a signal does.
    pub(super) async fn run(self, stop: Stop) -> io::Result<Ending> {
        let ((tell, signals), budget) = (mpsc::channel(1), self.budget.clone());
        let ending = spawn_blocking(|| self.until_ended(signals));
        let listened = signals::pass_on(stop, budget.as_deref(), tell).await;
        listened.and(ending.await.map_err(io::Error::other))
    }

    fn until_ended(mut self, mut signals: mpsc::Receiver<Signal>) -> Ending {
        while self.exit.is_none() && self.give_up_at.is_none_or(|at| clock::now() < at) {
            self.step(&mut signals);
            self.follow_up();
        }
        let runtime = Handle::current();
        // If the keeper was killed, its orphans are now our children.
        runtime.block_on(process::end_all(&[], Exit::of(self.keepers_pid, &mut self.exit)));
        self.budget.iter().for_each(|budget| budget.clear_up());
        self.finish(&runtime);
        Ending { exit: self.exit, fault: self.gate.out.stop }
    }

    /// Waits for something to happen. Revokes and signals are handled first, and then one peer is read.
    fn step(&mut self, signals: &mut mpsc::Receiver<Signal>) {
        let has_room = |outbox: &Outbox| outbox.unwritten().len() < HIGH_WATER;
        let (out, elevated) =
            (&self.gate.out, self.elevated.as_ref().and_then(ElevatedKeeper::streams));
        let agent_has_room = has_room(&out.agent);
        let client_has_room = has_room(&out.client)
            || (out.client.unwritten().len() < AWAITING_HIGH_WATER && self.gate.awaits_a_mode());
        let ending_at = self.end_at.or(self.give_up_at);
        let deadline = self.gate.deadline().into_iter().chain(ending_at).min();
        let mut limit = deadline.map(clock::nap);
        // The client is not read meanwhile, so we would miss the end of its input.
        let watches_client = !agent_has_room && ending_at.is_none();
        if watches_client {
            limit = limit.into_iter().chain([stdio::LOOK_EVERY]).min();
        }
        let interests = [
            self.wakeup.woken(),
            self.control.as_ref().and_then(ControlSocket::readable),
            elevated.and_then(|elevated| elevated.readable(agent_has_room)),
            self.client.readable(agent_has_room),
            // Polling a source that can have nothing would slow every frame.
            self.keeper.readable(agent_has_room && self.gate.awaits_the_keeper()),
            self.agent.readable(client_has_room && has_room(&out.keeper)),
            // `follow_up` does the writing.
            self.control.as_ref().and_then(ControlSocket::writable),
            self.client.writable(&out.client),
            self.agent.writable(&out.agent),
            self.keeper.writable(&out.keeper),
            elevated.and_then(|elevated| elevated.writable(&out.elevated)),
        ];
        let [woken, control, elevated, client, keeper, agent, ..] = wait(interests, limit);

        self.gate.advance(clock::now());
        if control {
            self.hear_controller();
        }
        if woken {
            self.wakeup.silence();
            while self.take_news(signals) {
                self.follow_up();
                self.gate.advance(clock::now());
                // A revoke must not wait for the rest, which may start commands on the host.
                if self.control.as_ref().is_some_and(ControlSocket::has_spoken) {
                    self.hear_controller();
                }
            }
        }
        if watches_client && stdio::has_hung_up() {
            self.end_in(FINISH_WITHIN);
        } else if let Some(elevated) = self.elevated.as_mut().filter(|_| elevated) {
            elevated.hear(&mut self.gate);
        } else if client {
            hear(&mut self.client, Peer::Client, &mut self.gate);
        } else if keeper {
            hear(&mut self.keeper, Peer::Keeper, &mut self.gate);
        } else if agent {
            self.hear_agent();
        }
        // This comes after the agent's frames, which may say that the turn which wants this destination
        // is over.
        while let Some(wanted) = self.wakeup.take(self.new_destinations.as_mut().filter(|_| woken))
        {
            self.gate.new_destination(wanted);
        }
    }

    #[cold]
    fn hear_controller(&mut self) {
        self.control.iter_mut().for_each(ControlSocket::hear);
        loop {
            self.report();
            let Some(command) = self.control.as_mut().and_then(|it| it.link.next_command()) else {
                return self.follow_up();
            };
            self.gate.command(command);
        }
    }

    fn hear_agent(&mut self) {
        self.agent.inbox.fill_now();
        // An agent can answer the gateway's refusal before the signal of that breach gets here.
        match self.budget.as_ref().and_then(|budget| budget.breached().now_or_never()) {
            Some(breach) => self.obey(Signal::Breach(breach)),
            None => judge(&mut self.agent, Peer::Agent, &mut self.gate),
        }
    }

    /// Acts on the most urgent message in a channel, and says whether there was one.
    #[cold]
    fn take_news(&mut self, signals: &mut mpsc::Receiver<Signal>) -> bool {
        let Self { wakeup, gate, standalone_audit, elevated, turn_hooks, .. } = self;
        if let Some(call) = wakeup.take(standalone_audit.as_mut().and_then(|it| it.calls.as_mut()))
        {
            gate.oversee(call);
        } else if let Some(signal) = wakeup.take(Some(signals)) {
            self.obey(signal);
        } else if let Some(kind) = wakeup.take(Some(&mut self.events)) {
            self.note(kind);
        } else if let Some(call) =
            wakeup.take(elevated.as_mut().map(|elevated| &mut elevated.calls))
        {
            gate.host_exec(call);
        } else if let Some(report) = wakeup.take(turn_hooks.as_mut().map(|it| &mut it.reports)) {
            report.tell(gate);
        } else {
            signals.is_closed().then(|| self.obey(Signal::Stop));
            return false;
        }
        true
    }

    fn obey(&mut self, signal: Signal) {
        match signal {
            Signal::Stop => self.end_in(Duration::ZERO),
            Signal::ChildEnded => {
                let pid = self.keepers_pid;
                process::reap_beside_threads(pid, Exit::of(pid, &mut self.exit));
            }
            Signal::Breach(breach) => {
                process::kill_all();
                (self.breach, self.gate.out.stop) = (Some(breach), Some(breach.to_string()));
            }
        }
    }

    /// Acts on what the last step left.
    fn follow_up(&mut self) {
        if let Some(budget) = &self.budget {
            budget.follow(if self.gate.out.stop.is_some() { 0 } else { self.gate.open_prompts() });
        }
        if let Some(elevated) = &mut self.elevated {
            elevated.follow(&mut self.gate);
        }
        if let Some(turn_hooks) = &self.turn_hooks {
            turn_hooks.follow(&mut self.gate);
        }
        if !self.gate.out.events.is_empty() {
            self.report();
        }
        self.keeper.write(&mut self.gate.out.keeper);
        self.agent.write(&mut self.gate.out.agent);
        self.client.write(&mut self.gate.out.client);
        if self.control.as_mut().is_some_and(|control| !control.write()) {
            self.control = None;
            self.gate.lose_controller();
            return self.follow_up();
        }
        // Memory is not trimmed within a turn, where the next large frame would have to allocate it again.
        if self.gate.is_idle() {
            self.trim();
        }
        for peer in [Peer::Client, Peer::Agent] {
            if self.gate.out.to(peer).composed() > MAX_UNREAD {
                let fault = format!("the {peer} sends requests and does not read the answers");
                self.gate.out.stop.get_or_insert(fault);
            }
        }
        if self.gate.out.stop.is_some() || !self.client.has_output() {
            (self.client.inbox.open, self.agent.inbox.open) = (false, false);
            self.end_in(Duration::ZERO);
        } else if !self.client.inbox.open || !self.agent.inbox.open {
            self.end_in(FINISH_WITHIN);
        }
        if !self.client.inbox.open
            && self.gate.out.agent.unwritten().is_empty()
            && !self.gate.is_steering()
            && !self.gate.has_errands()
        {
            self.agent.end_output();
        }
        if self.end_at.take_if(|at| *at <= clock::now()).is_some() {
            self.keeper.end_output();
            self.give_up_at = Some(clock::now().saturating_add(CLEAN_UP_WITHIN));
        }
    }

    fn trim(&mut self) {
        let peers = [&mut self.client, &mut self.agent, &mut self.keeper];
        peers.into_iter().for_each(|peer| peer.inbox.trim());
        let Output { client, agent, keeper, elevated, .. } = &mut self.gate.out;
        [client, agent, keeper, elevated].into_iter().for_each(Outbox::trim);
        self.control.iter_mut().for_each(ControlSocket::trim);
    }

    fn note(&mut self, kind: Kind) {
        self.gate.out.events.push(Event { subject: self.gate.subject(), kind });
    }

    fn report(&mut self) {
        for event in self.gate.out.events.drain(..) {
            let is_reported = self.control.as_mut().is_some_and(|it| it.report(&event));
            if let Some(flood) = self.control.as_ref().and_then(|it| it.link.flood()) {
                self.gate.out.stop.get_or_insert(flood);
            }
            match (&self.standalone_audit, is_reported) {
                (Some(standalone_audit), true) => standalone_audit.recorder.record(event),
                (Some(standalone_audit), false) => standalone_audit.recorder.log_and_record(event),
                (None, true) => {}
                (None, false) => event.log(),
            }
        }
    }

    fn end_in(&mut self, wait: Duration) {
        if self.give_up_at.is_none() {
            let at = clock::now().saturating_add(wait);
            self.end_at = Some(self.end_at.map_or(at, |sooner| sooner.min(at)));
        }
    }

    /// Passes on the agent's last frames, and answers the requests that it left.
    fn finish(&mut self, runtime: &Handle) {
        while is_ready_within(self.agent.readable(true), LAST_WORDS_WITHIN) {
            self.gate.advance(clock::now());
            hear(&mut self.agent, Peer::Agent, &mut self.gate);
        }
        let status = self.exit.map_or(1, Exit::status);
        let reason =
            self.gate.out.stop.clone().unwrap_or(format!("the agent ended with status {status}"));
        while let Ok(kind) = self.events.try_recv() {
            self.note(kind);
        }
        match self.breach {
            Some(_) => self.gate.close_with(Refusal { code: crate::OVER_LIMIT, message: reason }),
            None => self.gate.close(&reason),
        }
        self.report();
        self.control.take().into_iter().for_each(ControlSocket::close);
        let last = &mut self.gate.out.client;
        while is_ready_within(self.client.writable(last), LAST_READ_WITHIN) {
            self.client.write(last);
        }
        if self.client.writable(last).is_some() {
            tracing::warn!("the client has stopped reading; its last frames are dropped");
        }
        if let Some(standalone_audit) = self.standalone_audit.take() {
            runtime.block_on(standalone_audit.close());
        }
    }
}

fn hear(streams: &mut Streams, peer: Peer, gate: &mut Gate) {
    streams.inbox.fill_now();
    judge(streams, peer, gate);
}

/// Has the gate judge each whole line that was read from a peer.
fn judge(streams: &mut Streams, peer: Peer, gate: &mut Gate) {
    if let Err(too_long) = streams.inbox.lines(|line| gate.receive(peer, line)) {
        gate.out.stop.get_or_insert(format!("the {peer} sent {too_long}"));
    }
}
