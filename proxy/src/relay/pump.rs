//! The loop that moves bytes between the peers and the gate.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::sync::mpsc;
use tokio::time::{Interval, timeout};

use super::host::HostKeeper;
use super::signals::{self, Signal};
use super::steward::StewardLink;
use super::witness::Witness;
use super::{stdio, write};
use crate::audit::{Event, Kind};
use crate::budget::{Breach, Budget};
use crate::clock::{self, Alarm};
use crate::control::Link;
use crate::gate::{Gate, NewHost, Output, Peer};
use crate::keeper::Keeper;
use crate::process::{self, Exit, Stop};
use crate::wire::{Inbox, Outbox, Refusal};

/// Unwritten bytes at which we stop reading from the peer that causes them.
const HIGH_WATER: usize = 256 << 10;
/// The same while the answer about a mode may be behind the agent's other output.
const AWAITING_HIGH_WATER: usize = 16 << 20;
/// Our own frames that a peer may leave unread, in bytes.
const MAX_UNREAD: usize = 16 << 20;
/// How long the agent has to finish by itself once its input has ended.
const FINISH_WITHIN: Duration = Duration::from_secs(2);
/// How long the keeper has to end everything, before we do.
const CLEAN_UP_WITHIN: Duration = Duration::from_millis(2600);
/// How long the client may take to read more of the last frames.
const LAST_READ_WITHIN: Duration = Duration::from_secs(2);

pub(super) struct Pump {
    gate: Gate,
    link: Option<Link>,
    /// `None` under the bot, which shows and records its own proxies.
    witness: Option<Witness>,
    /// Events about the whole process, such as the gateway's.
    events: mpsc::Receiver<Kind>,
    new_hosts: Option<mpsc::Receiver<NewHost>>,
    keeper: Pid,
    host: Option<HostKeeper>,
    steward: Option<StewardLink>,
    /// A guest's, and the limit at which the agent was ended.
    budget: Option<Arc<Budget>>,
    breach: Option<Breach>,
    from_client: Inbox<stdio::Input>,
    from_agent: Inbox<pipe::Receiver>,
    from_keeper: Inbox<OwnedReadHalf>,
    to_client: Option<stdio::Output>,
    to_agent: Option<pipe::Sender>,
    to_keeper: Option<OwnedWriteHalf>,
    /// When to tell the keeper to end the agent.
    end_at: Option<Duration>,
    /// When to stop waiting for the keeper.
    give_up_at: Option<Duration>,
    alarm: Alarm,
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
        link: Option<Link>,
        events: mpsc::Receiver<Kind>,
        new_hosts: Option<mpsc::Receiver<NewHost>>,
        keeper: Keeper,
        host: Option<HostKeeper>,
        steward: Option<StewardLink>,
    ) -> io::Result<Self> {
        let (input, output, restore) = stdio::open()?;
        keeper.socket.set_nonblocking(true)?;
        let (from_keeper, to_keeper) = UnixStream::from_std(keeper.socket)?.into_split();
        Ok(Self {
            gate,
            link,
            witness: None,
            events,
            new_hosts,
            keeper: keeper.pid,
            host,
            steward,
            budget: None,
            breach: None,
            from_client: Inbox::new(input),
            from_agent: Inbox::new(pipe::Receiver::from_owned_fd(keeper.agent_output)?),
            from_keeper: Inbox::new(from_keeper),
            to_client: Some(output),
            to_agent: Some(pipe::Sender::from_owned_fd(keeper.agent_input)?),
            to_keeper: Some(to_keeper),
            end_at: None,
            give_up_at: None,
            alarm: Alarm::default(),
            exit: None,
            _restore: restore,
        })
    }

    pub(super) fn within(self, budget: Option<Arc<Budget>>) -> Self {
        Self { budget, ..self }
    }

    pub(super) fn seen_by(self, witness: Option<Witness>) -> Self {
        Self { witness, ..self }
    }

    /// Boxed, so that the loop is compiled in this crate, which is optimised for speed.
    #[inline(never)]
    pub(super) fn run(self, stop: Stop) -> LocalBoxFuture<'static, io::Result<Ending>> {
        Box::pin(self.until_ended(stop))
    }

    async fn until_ended(mut self, stop: Stop) -> io::Result<Ending> {
        let (mut signals, mut watch) = (signals::listen(stop)?, stdio::watch());
        // It may have ended before we listened.
        self.reap();
        while self.exit.is_none() && self.give_up_at.is_none_or(|at| clock::now() < at) {
            self.step(&mut signals, &mut watch).await;
            self.follow_up();
        }
        // If the keeper was killed, its orphans are ours.
        process::end_all(&[], Exit::of(self.keeper, &mut self.exit)).await;
        self.budget.iter().for_each(|budget| budget.clear_up());
        self.finish().await;
        Ok(Ending { exit: self.exit, fault: self.gate.out.stop })
    }

    /// Waits for one thing to happen. What guards the machine goes first, and writes before reads.
    async fn step(&mut self, signals: &mut mpsc::Receiver<Signal>, watch: &mut Interval) {
        let has_room = |outbox: &Outbox| outbox.unwritten().len() < HIGH_WATER;
        let out = &self.gate.out;
        let agent_has_room = has_room(&out.agent);
        let client_has_room = has_room(&out.client)
            || (out.client.unwritten().len() < AWAITING_HIGH_WATER && self.gate.awaits_a_mode());
        let hear_agent = self.from_agent.open && client_has_room && has_room(&out.keeper);
        // Asking a source that can have nothing would cost every frame.
        let hear_keeper = self.from_keeper.open && agent_has_room && self.gate.awaits_the_keeper();
        let hear_events = !self.events.is_closed() || !self.events.is_empty();
        let deadline =
            [self.gate.deadline(), self.end_at, self.give_up_at].into_iter().flatten().min();

        let Output { client, agent, keeper, host, .. } = &mut self.gate.out;
        tokio::select! {
            biased;
            command = async { self.link.as_mut()?.commands.recv().await }, if self.link.is_some() => {
                self.gate.advance(clock::now());
                match command {
                    Some(command) => self.gate.command(command),
                    None => {
                        self.link = None;
                        self.gate.lose_controller();
                    }
                }
            }
            Some(call) = async { self.witness.as_mut()?.calls.as_mut()?.recv().await }, if self.witness.is_some() => {
                self.gate.advance(clock::now());
                self.gate.oversee(call);
            }
            Some(breach) = async { Some(self.budget.as_ref()?.breached().await) }, if self.budget.is_some() && self.breach.is_none() => {
                process::kill_all();
                self.breach = Some(breach);
                self.gate.out.stop = Some(breach.to_string());
            }
            () = write(&mut self.to_agent, agent), if !agent.unwritten().is_empty() => {}
            () = write(&mut self.to_client, client), if !client.unwritten().is_empty() => {}
            () = write(&mut self.to_keeper, keeper), if !keeper.unwritten().is_empty() => {}
            Some(kind) = self.events.recv(), if hear_events => self.note(kind),
            Some(news) = async { self.host.as_mut()?.next(host, agent_has_room).await } => {
                self.gate.advance(clock::now());
                if let Some(host) = &mut self.host {
                    host.hear(news, &mut self.gate);
                }
            }
            Some(report) = async { self.steward.as_mut()?.next().await }, if self.steward.is_some() => {
                self.gate.advance(clock::now());
                report.tell(&mut self.gate);
            }
            Some(signal) = signals.recv() => match signal {
                Signal::Stop => self.end_in(Duration::ZERO),
                Signal::ChildEnded => self.reap(),
            },
            () = self.from_client.fill(), if self.from_client.open && agent_has_room => hear(&mut self.from_client, Peer::Client, &mut self.gate),
            () = self.from_keeper.fill(), if hear_keeper => hear(&mut self.from_keeper, Peer::Keeper, &mut self.gate),
            () = self.from_agent.fill(), if hear_agent => hear(&mut self.from_agent, Peer::Agent, &mut self.gate),
            Some(host) = async { self.new_hosts.as_mut()?.recv().await }, if self.new_hosts.is_some() => {
                self.gate.advance(clock::now());
                self.gate.new_host(host);
            }
            () = stdio::hung_up(watch), if !agent_has_room && self.end_at.is_none() => self.end_in(FINISH_WITHIN),
            () = self.alarm.approach(deadline) => self.gate.advance(clock::now()),
        }
    }

    /// Acts on what the last step left.
    fn follow_up(&mut self) {
        if let Some(budget) = &self.budget {
            budget.follow(if self.gate.out.stop.is_some() { 0 } else { self.gate.open_prompts() });
        }
        if let Some(host) = &mut self.host {
            host.follow(&mut self.gate);
        }
        if let Some(steward) = &self.steward {
            steward.follow(&mut self.gate);
        }
        self.report();
        write_now(&mut self.to_agent, &mut self.gate.out.agent);
        write_now(&mut self.to_client, &mut self.gate.out.client);
        // Not within a turn, where the next large frame would pay for every page again.
        if self.gate.is_idle() {
            self.trim();
        }
        for peer in [Peer::Client, Peer::Agent] {
            if self.gate.out.to(peer).composed() > MAX_UNREAD {
                let fault = format!("the {peer} sends requests and does not read the answers");
                self.gate.out.stop.get_or_insert(fault);
            }
        }
        if self.gate.out.stop.is_some() || self.to_client.is_none() {
            (self.from_client.open, self.from_agent.open) = (false, false);
            self.end_in(Duration::ZERO);
        } else if !self.from_client.open || !self.from_agent.open {
            self.end_in(FINISH_WITHIN);
        }
        if !self.from_client.open
            && self.gate.out.agent.unwritten().is_empty()
            && !self.gate.is_steering()
            && !self.gate.has_errands()
        {
            self.to_agent = None;
        }
        if self.end_at.take_if(|at| *at <= clock::now()).is_some() {
            self.to_keeper = None;
            self.give_up_at = Some(clock::now().saturating_add(CLEAN_UP_WITHIN));
        }
    }

    fn trim(&mut self) {
        self.from_client.trim();
        self.from_agent.trim();
        self.from_keeper.trim();
        let Output { client, agent, keeper, host, .. } = &mut self.gate.out;
        [client, agent, keeper, host].into_iter().for_each(Outbox::trim);
    }

    fn note(&mut self, kind: Kind) {
        self.gate.out.events.push(Event { subject: self.gate.subject(), kind });
    }

    fn report(&mut self) {
        for event in self.gate.out.events.drain(..) {
            let is_reported = self.link.as_mut().is_some_and(|link| link.report(&event));
            if let Some(flood) = self.link.as_ref().and_then(Link::flood) {
                self.gate.out.stop.get_or_insert(flood);
            }
            match (&self.witness, is_reported) {
                (Some(witness), true) => witness.recorder.record(event),
                (Some(witness), false) => witness.recorder.log_and_record(event),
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

    fn reap(&mut self) {
        process::reap_beside_threads(self.keeper, Exit::of(self.keeper, &mut self.exit));
    }

    /// Passes on the agent's last frames, and answers the requests that it left.
    async fn finish(&mut self) {
        while self.from_agent.open
            && timeout(Duration::from_millis(100), self.from_agent.fill()).await.is_ok()
        {
            hear(&mut self.from_agent, Peer::Agent, &mut self.gate);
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
        if let Some(link) = self.link.take() {
            link.close().await;
        }
        let last = &mut self.gate.out.client;
        while !last.unwritten().is_empty()
            && timeout(LAST_READ_WITHIN, write(&mut self.to_client, last)).await.is_ok()
        {}
        if !last.unwritten().is_empty() {
            tracing::warn!("the client has stopped reading; its last frames are dropped");
        }
        if let Some(output) = &mut self.to_client {
            _ = output.flush().await;
        }
        if let Some(witness) = self.witness.take() {
            witness.close().await;
        }
    }
}

/// Has the gate judge each whole line that a peer has sent.
fn hear(inbox: &mut Inbox<impl AsyncRead + Unpin>, peer: Peer, gate: &mut Gate) {
    gate.advance(clock::now());
    if let Err(too_long) = inbox.lines(|line| gate.receive(peer, line)) {
        gate.out.stop.get_or_insert(format!("the {peer} sent {too_long}"));
    }
}

/// Writes if the peer has room, as it nearly always does, which spares a whole step.
fn write_now(peer: &mut Option<impl AsyncWrite + Unpin>, outbox: &mut Outbox) {
    if !outbox.unwritten().is_empty() {
        write(peer, outbox).now_or_never();
    }
}
