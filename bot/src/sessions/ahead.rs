//! The one agent that is started before its session's next message.
//!
//! Its session is not stored yet, and it has no lease and cannot post. A message gets this agent
//! only if a fresh start would give the same one.

use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::info;

use super::circumstances::Circumstances;
use super::pool::{Pool, Slot};
use crate::fleet::{AgentError, Fleet, RunningAgent, SessionSpec, Start};
use crate::identity::Session;
use crate::lock;

pub(super) struct Ahead {
    fleet: Arc<Fleet>,
    pool: Arc<Pool>,
    latest: Mutex<Option<Latest>>,
}

struct Latest {
    spec: SessionSpec,
    /// The ACP id of the history that the agent restores.
    earlier: Option<String>,
    /// `None` once it has been taken or discarded.
    offer: Option<Offer>,
    /// Cancelled once its agent has been handed over, or has gone along with its clone.
    settled: CancellationToken,
}

/// Dropping it discards the agent.
struct Offer {
    wanted: oneshot::Sender<()>,
    task: JoinHandle<Option<(RunningAgent, Slot)>>,
    end: DropGuard,
}

/// Why no message got the agent.
#[derive(Debug, thiserror::Error)]
enum Unused {
    #[error("it was discarded")]
    Discarded,
    #[error("no message came")]
    Idle,
    #[error("the pool had no place to spare")]
    NoPlace,
    #[error("it ended, or had a question")]
    Ended,
    #[error("the repository, a setting or a program has changed")]
    Stale,
    #[error("its circumstances cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it did not start: {0}")]
    Failed(#[from] AgentError),
}

/// What the task that keeps the agent works with.
struct Standby {
    fleet: Arc<Fleet>,
    pool: Arc<Pool>,
    spec: SessionSpec,
    earlier: Option<String>,
}

impl Ahead {
    pub(super) fn new(fleet: Arc<Fleet>, pool: Arc<Pool>) -> Self {
        Self { fleet, pool, latest: Mutex::default() }
    }

    /// Starts an agent ahead in place of the one that waits, unless that is the same one.
    pub(super) fn start(&self, spec: SessionSpec, earlier: Option<String>) {
        let mut latest = lock(&self.latest);
        if latest.as_ref().is_some_and(|it| it.waits() && it.fits(&spec, earlier.as_deref())) {
            return;
        }
        let before = latest.take().map(|it| it.settled);
        let (end, settled) = (CancellationToken::new(), CancellationToken::new());
        let (wanted, is_wanted) = oneshot::channel();
        let (fleet, pool) = (Arc::clone(&self.fleet), Arc::clone(&self.pool));
        let standby = Standby { fleet, pool, spec: spec.clone(), earlier: earlier.clone() };
        let (ended, settles) = (end.clone(), settled.clone().drop_guard());
        let task = self.fleet.tasks.spawn(async move {
            let _settles = settles;
            if let Some(before) = before {
                before.cancelled().await;
            }
            standby.run(is_wanted, &ended).await
        });
        let offer = Some(Offer { wanted, task, end: end.drop_guard() });
        *latest = Some(Latest { spec, earlier, offer, settled });
    }

    pub(super) fn session(&self) -> Option<Session> {
        lock(&self.latest).as_ref().filter(|it| it.waits()).map(|it| it.spec.session.clone())
    }

    pub(super) fn discard_if(&self, ends: impl Fn(&SessionSpec) -> bool) {
        if let Some(latest) = lock(&self.latest).as_mut().filter(|it| ends(&it.spec)) {
            latest.offer = None;
        }
    }

    /// Takes this session's agent, and waits if it is still starting. After `None`, no agent is
    /// left waiting.
    pub(super) async fn take(
        &self,
        spec: &SessionSpec,
        earlier: Option<&str>,
    ) -> Option<(RunningAgent, Slot)> {
        let (offer, settled) = {
            let mut latest = lock(&self.latest);
            let latest = latest.as_mut().filter(|it| it.spec.session.id == spec.session.id)?;
            (latest.offer.take().filter(|_| latest.fits(spec, earlier)), latest.settled.clone())
        };
        let Some(Offer { wanted, task, end: _end }) = offer else {
            settled.cancelled().await;
            return None;
        };
        _ = wanted.send(());
        let (running, slot) = task.await.ok()??;
        self.fleet.put_to_use(spec, &running).await;
        Some((running, slot))
    }
}

impl Latest {
    fn waits(&self) -> bool {
        self.offer.as_ref().is_some_and(|offer| !offer.task.is_finished())
    }

    fn fits(&self, spec: &SessionSpec, earlier: Option<&str>) -> bool {
        let ours = &self.spec;
        (&ours.session, &ours.agent, self.earlier.as_deref())
            == (&spec.session, &spec.agent, earlier)
    }
}

impl Standby {
    /// With `None`, its proxy has exited.
    async fn run(
        &self,
        wanted: oneshot::Receiver<()>,
        end: &CancellationToken,
    ) -> Option<(RunningAgent, Slot)> {
        let gone = CancellationToken::new();
        let held = self.hold(wanted, gone.clone().drop_guard());
        let outcome = tokio::select! {
            biased;
            () = end.cancelled() => Err(Unused::Discarded),
            outcome = held => outcome,
        };
        if let Err(why) = &outcome {
            gone.cancelled().await;
            let why = self.fleet.secrets.remove(&why.to_string());
            info!(conversation = %self.spec.session.key, why, "the agent that was started ahead is not used");
        }
        outcome.ok()
    }

    /// `gone` is dropped once there is no proxy.
    async fn hold(
        &self,
        mut wanted: oneshot::Receiver<()>,
        gone: DropGuard,
    ) -> Result<(RunningAgent, Slot), Unused> {
        let Self { fleet, pool, spec, earlier } = self;
        let slot = tokio::select! {
            biased;
            slot = pool.spare() => slot,
            _ = &mut wanted => return Err(Unused::NoPlace),
            () = sleep(pool.idle_limit()) => return Err(Unused::NoPlace),
        };
        let reservation = Arc::new((slot.reservation(), gone));
        let ready = async {
            let before = Circumstances::before_start(spec, fleet).await?;
            let running = fleet.open(spec, reservation, earlier.as_deref(), Start::Ahead).await?;
            let then = before.and_settings(spec).await?;
            info!(conversation = %self.spec.session.key, "agent started ahead");
            let is_alike = async {
                tokio::select! {
                    wanted = wanted => wanted.or(Err(Unused::Discarded))?,
                    () = sleep(pool.idle_limit()) => return Err(Unused::Idle),
                }
                let now = Circumstances::before_start(spec, fleet).await?;
                Ok(now.and_settings(spec).await? == then && running.ask == fleet.ask(spec))
            };
            let is_alike = tokio::select! {
                biased;
                () = running.ending() => Err(Unused::Ended),
                is_alike = is_alike => is_alike,
            };
            is_alike?.then_some(running).ok_or(Unused::Stale)
        };
        let running = tokio::select! {
            () = slot.given_away() => return Err(Unused::NoPlace),
            running = ready => running?,
        };
        // The proxy reports no session if the agent did not confirm its mode.
        running.monitor().status().await.ok_or(Unused::Ended)?;
        slot.reclaim().then_some((running, slot)).ok_or(Unused::NoPlace)
    }
}
