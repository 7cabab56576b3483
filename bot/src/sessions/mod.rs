//! The sessions: each has a queue, and at most one agent.

mod accounting;
mod activity;
mod afterwards;
mod ahead;
mod allowance;
mod circumstances;
mod old_runs;
mod pace;
mod pool;
mod recovery;
mod reloading;
mod shared_folders;
mod steering;
mod traces;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, OptionFuture};
use ringclaw_proxy::control::SessionStatus;
use ringclaw_proxy::{Role, SessionId, SessionKey};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::activity::Activity;
use self::ahead::Ahead;
use self::allowance::{Allowance, Spent};

pub(crate) use self::old_runs::forget_old_runs;
use self::pool::Pool;
use self::reloading::Reloaded;
pub(crate) use self::steering::Steer;
use self::steering::Steering;
use self::traces::Traces;
pub(crate) use self::traces::{Access, Unknown};
use self::worker::{Prompt, Shared, Worker};
use crate::actions::Performer;
use crate::channels::{Enclosed, Step, Voice};
use crate::checkpoint::{Checkpoints, Trail};
use crate::config::Limits;
use crate::fleet::{Confinement, Fleet, Monitor, SessionSpec};
use crate::identity::{Sender, Session, Source};
use crate::session_list::SessionList;

/// The most messages from a person that may wait in one session.
const MAX_QUEUED: usize = 16;
/// The most jobs. A queue has room for one run of each, besides a person's messages.
pub(crate) const MAX_JOBS: usize = 100;
/// The most sessions of one role that may have an agent or wait for one.
const MAX_OPEN: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queued {
    First,
    /// The message waits for an earlier one of the same session.
    Behind,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Busy {
    #[error("Too many conversations wait for an agent. Try again shortly.")]
    Everywhere,
    #[error("{MAX_QUEUED} of your messages already wait. Let them finish, or send /stop.")]
    Here,
    #[error("This session is at work in another chat of yours. Let that turn finish first.")]
    InAnotherChat,
    #[error(transparent)]
    Spent(#[from] Spent),
    #[error("The bot is stopping. Send that again once it is back.")]
    Stopping,
}

pub(crate) struct Snapshot {
    pub(crate) spec: SessionSpec,
    pub(crate) busy: bool,
    pub(crate) monitor: Option<Monitor>,
}

pub(crate) struct Sessions {
    shared: Arc<Shared>,
    allowance: Allowance,
    activity: Arc<Activity>,
    open: HashMap<SessionId, Queue>,
}

/// One session's queue. Dropping it stops the session's turns and ends its agent.
struct Queue {
    spec: SessionSpec,
    queue: mpsc::Sender<Prompt>,
    /// The places in the queue for a person's messages.
    places: Arc<Semaphore>,
    /// Every unfinished prompt holds a clone, so the reference count tells whether the session is
    /// busy.
    stop: Arc<CancellationToken>,
    /// Is cancelled once the last prompt so far is done with.
    last_done: CancellationToken,
    monitor: watch::Receiver<Option<Monitor>>,
    reloaded: watch::Sender<Reloaded>,
}

impl Sessions {
    pub(crate) fn new(fleet: Arc<Fleet>, limits: Limits) -> Self {
        let pool = Arc::new(Pool::new(limits.max_agents, limits.agent_idle_timeout));
        let checkpoints = Checkpoints::new(fleet.home.clone());
        Self {
            shared: Arc::new(Shared {
                traces: Traces::new(fleet.home.clone()),
                ahead: Ahead::new(Arc::clone(&fleet), Arc::clone(&pool)),
                steering: Steering::new(Arc::clone(&fleet.list)),
                fleet,
                pool,
                checkpoints,
                folders: Default::default(),
                failing: Default::default(),
            }),
            allowance: Allowance::new(limits.guest_turns_per_hour),
            activity: Arc::default(),
            open: HashMap::new(),
        }
    }

    pub(crate) fn list(&self) -> &SessionList {
        &self.shared.fleet.list
    }

    pub(crate) fn activity(&self) -> &Arc<Activity> {
        &self.activity
    }

    pub(crate) fn send(
        &mut self,
        spec: SessionSpec,
        (text, enclosed): (String, Enclosed),
        voice: Arc<Voice>,
        performer: Option<Performer>,
        source: Source,
        steer: Option<Steer>,
    ) -> Result<Queued, Busy> {
        if self.shared.fleet.tasks.is_closed() {
            return Err(Busy::Stopping);
        }
        self.open.retain(|_, open| open.is_live());
        let (id, Sender { channel, id: sender, role, .. }) =
            (spec.session.id, spec.session.sender.clone());
        // An agent's policy is for one sender in one chat, so a session that moves to another chat
        // needs a new agent.
        if let Some(open) = self.open.get(&id).filter(|open| open.spec.session != spec.session) {
            if !open.busy() {
                self.open.remove(&id);
            } else if open.spec.session.sender.chat != spec.session.sender.chat {
                return Err(Busy::InAnotherChat);
            }
        }
        let others = self.open.values().map(|open| &open.spec.session);
        let others = others.filter(|other| other.sender.role == role && other.id != id);
        if others.count() >= MAX_OPEN {
            return Err(Busy::Everywhere);
        }
        let is_owners_work = source == Source::Person && spec.role() == Role::Owner;
        let job_line = (source == Source::Job).then(|| self.activity.job_line(&spec.session));
        let session = is_owners_work.then(|| spec.session.clone());
        let start = || Queue::start(&self.shared, spec);
        let open = self.open.entry(id).or_insert_with(start);
        let room = open.queue.try_reserve().map_err(|_| Busy::Here)?;
        let take_place = || Arc::clone(&open.places).try_acquire_owned().or(Err(Busy::Here));
        let place = (source == Source::Person).then(take_place).transpose()?;
        if role == Role::Guest {
            self.allowance.spend((channel, sender))?;
        }
        let queued = if open.busy() { Queued::Behind } else { Queued::First };
        voice.note(Step::Queued);
        open.last_done = CancellationToken::new();
        room.send(Prompt {
            text,
            enclosed,
            stop: Arc::clone(&open.stop),
            voice,
            performer,
            place,
            source,
            job_line,
            _done: open.last_done.clone().drop_guard(),
            _unfinished: session.map(|session| self.activity.begin(&session)),
            steer,
        });
        Ok(queued)
    }

    /// Starts an operator's agent before their next message, unless it runs or is about to.
    pub(crate) fn start_ahead(&self, spec: SessionSpec) {
        let is_live = self.open.get(&spec.session.id).is_some_and(Queue::is_live);
        if !is_live && !self.shared.fleet.tasks.is_closed() {
            let earlier = self.shared.fleet.list.acp_id(spec.session.id);
            self.shared.ahead.start(spec, earlier);
        }
    }

    /// The session whose agent has been started ahead, and still waits.
    pub(crate) fn ahead(&self) -> Option<Session> {
        self.shared.ahead.session()
    }

    pub(crate) fn discard_ahead(&self) {
        self.shared.ahead.discard_if(|_| true);
    }

    /// Cancels these sessions' turns, queues and background work. Returns them, and how many were busy.
    pub(crate) fn stop(&mut self, goes: impl Fn(&Session) -> bool) -> (Vec<Session>, usize) {
        let mut stopped =
            Vec::from_iter(self.open.values_mut().filter(|open| goes(&open.spec.session)));
        let were_busy = stopped.iter_mut().map(|open| open.stop()).filter(|&busy| busy).count();
        (stopped.iter().map(|open| open.spec.session.clone()).collect(), were_busy)
    }

    /// Ends once the messages that the session has now are answered.
    pub(crate) fn finished(&self, id: SessionId) -> impl Future<Output = ()> + use<> {
        let last = self.open.get(&id).map(|open| open.last_done.clone());
        async {
            OptionFuture::from(last.map(CancellationToken::cancelled_owned)).await.unwrap_or(())
        }
    }

    /// The sessions that have a message or background work, in order.
    pub(crate) fn at_work(&self) -> Vec<SessionId> {
        let mut ids =
            Vec::from_iter(self.open.iter().filter(|it| it.1.is_at_work()).map(|it| *it.0));
        ids.sort();
        ids
    }

    /// Ends these agents at once, without the cancel that `/stop` sends first. Each future waits
    /// for one agent to exit.
    pub(crate) fn end_if(
        &mut self,
        ends: impl Fn(&SessionSpec) -> bool,
    ) -> Vec<BoxFuture<'static, ()>> {
        self.shared.ahead.discard_if(&ends);
        let ended = self.open.extract_if(|_, open| ends(&open.spec));
        let monitors = ended.filter_map(|(_, open)| open.snapshot().monitor);
        monitors.map(|monitor| monitor.end().boxed()).collect()
    }

    /// Removes the home and the session of each guest who has lost access, or has long been idle.
    pub(crate) fn sweep(
        &self,
        access: impl Fn(&SessionKey) -> Result<Option<Access>, Unknown> + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let shared = Arc::clone(&self.shared);
        tokio::task::spawn_blocking(move || shared.traces.sweep(&shared.fleet.list, access))
    }

    pub(crate) fn end_all(&mut self) {
        self.open.clear();
        self.discard_ahead();
    }

    pub(crate) fn trail(&self, spec: &SessionSpec) -> Trail {
        self.shared.checkpoints.of(spec)
    }

    pub(crate) fn get(&self, session: &Session) -> Option<Snapshot> {
        self.open.get(&session.id).map(Queue::snapshot)
    }

    pub(crate) fn all(&self) -> Vec<Snapshot> {
        self.open.values().filter(|open| open.is_live()).map(Queue::snapshot).collect()
    }
}

impl Queue {
    fn start(shared: &Arc<Shared>, spec: SessionSpec) -> Self {
        let (queue, prompts) = mpsc::channel(MAX_QUEUED + MAX_JOBS);
        let (reloaded, reloads) = watch::channel(Reloaded::Runs(Arc::clone(&spec.agent)));
        let (worker, monitor) = Worker::new(Arc::clone(shared), spec.clone(), prompts, reloads);
        shared.fleet.tasks.spawn(worker.run());
        Self {
            spec,
            queue,
            places: Semaphore::new(MAX_QUEUED).into(),
            stop: Arc::default(),
            last_done: CancellationToken::new(),
            monitor,
            reloaded,
        }
    }

    /// Whether the queue has a message or an agent. An empty one can be dropped, since the list
    /// keeps its session.
    fn is_live(&self) -> bool {
        self.busy() || self.monitor.borrow().is_some()
    }

    fn busy(&self) -> bool {
        Arc::strong_count(&self.stop) > 1
    }

    fn is_at_work(&self) -> bool {
        self.busy() || self.monitor.borrow().as_ref().is_some_and(Monitor::has_work)
    }

    fn stop(&mut self) -> bool {
        let busy = self.is_at_work();
        std::mem::take(&mut self.stop).cancel();
        busy
    }

    fn snapshot(&self) -> Snapshot {
        let monitor = self.monitor.borrow().clone();
        Snapshot { spec: self.spec.clone(), busy: self.busy(), monitor }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl Snapshot {
    pub(crate) fn confinement(&self) -> Option<Confinement> {
        self.monitor.as_ref()?.confinement()
    }

    pub(crate) async fn status(&self) -> Option<SessionStatus> {
        self.monitor.as_ref()?.status().await
    }
}
