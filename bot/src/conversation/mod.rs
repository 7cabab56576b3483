//! The conversations: each has a queue, and at most one agent.

mod allowance;
mod bookmarks;
mod pace;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt};
use ringclaw_proxy::Role;
use ringclaw_proxy::control::SessionStatus;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::allowance::Allowance;
pub(crate) use self::bookmarks::Bookmarks;
use self::worker::{Job, Worker};
use crate::agent::{Confinement, Identity, Launcher, Monitor, Pool};
use crate::bot::Actor;
use crate::channels::{Chat, Voice};
use crate::config::Limits;

/// Messages that may wait in one conversation.
const MAX_QUEUED: usize = 16;
/// Conversations of one role that may have an agent or wait for one.
const MAX_OPEN: usize = 256;

/// A conversation's name. A change of role makes it another conversation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) channel: &'static str,
    pub(crate) chat: Chat,
    pub(crate) sender: String,
    pub(crate) role: Role,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Busy {
    #[error("Too many conversations wait for an agent. Try again shortly.")]
    Everywhere,
    #[error("{MAX_QUEUED} of your messages already wait. Let them finish, or send /stop.")]
    Here,
    #[error("You have used your {limit} turns for this hour. Try again in {minutes}m.")]
    Spent { limit: usize, minutes: u64 },
}

/// A conversation as it is now.
pub(crate) struct Snapshot {
    pub(crate) identity: Identity,
    pub(crate) busy: bool,
    pub(crate) monitor: Option<Monitor>,
}

pub(crate) struct Conversations {
    shared: Arc<Shared>,
    allowance: Allowance,
    /// One for each agent that the sender talks to, by its name.
    open: HashMap<(Key, String), Conversation>,
}

/// What every worker uses.
struct Shared {
    launcher: Arc<Launcher>,
    pool: Arc<Pool>,
    bookmarks: Bookmarks,
}

/// Dropping it stops its turns and ends its agent.
struct Conversation {
    identity: Identity,
    queue: mpsc::Sender<Job>,
    /// Shared with every unfinished job, so it also counts them.
    stop: Arc<CancellationToken>,
    monitor: watch::Receiver<Option<Monitor>>,
}

impl Conversations {
    pub(crate) fn new(launcher: Arc<Launcher>, bookmarks: Bookmarks, limits: Limits) -> Self {
        let pool = Arc::new(Pool::new(limits.max_agents, limits.agent_idle_timeout));
        Self {
            shared: Arc::new(Shared { launcher, pool, bookmarks }),
            allowance: Allowance::new(limits.guest_turns_per_hour),
            open: HashMap::new(),
        }
    }

    /// Queues a prompt, and says whether it has to wait for another.
    pub(crate) fn send(
        &mut self,
        key: &Key,
        identity: Identity,
        text: String,
        voice: Arc<Voice>,
        actor: Option<Actor>,
    ) -> Result<bool, Busy> {
        self.open.retain(|_, open| open.is_live());
        let name = name(key, &identity);
        let others = self.open.keys().filter(|&other| other.0.role == key.role && *other != name);
        if others.count() >= MAX_OPEN {
            return Err(Busy::Everywhere);
        }
        let start = || Conversation::start(&self.shared, identity);
        let conversation = self.open.entry(name).or_insert_with(start);
        let slot = conversation.queue.try_reserve().map_err(|_| Busy::Here)?;
        if key.role == Role::Guest {
            self.allowance.spend((key.channel, key.sender.clone()))?;
        }
        let waits = conversation.busy();
        slot.send(Job { text, stop: Arc::clone(&conversation.stop), voice, actor });
        Ok(waits)
    }

    /// Cancels the turn and the queue with every agent, and says whether there was any.
    pub(crate) fn stop(&mut self, key: &Key) -> bool {
        let theirs = self.open.iter_mut().filter(|((other, _), _)| other == key);
        theirs.map(|(_, open)| open.stop()).filter(|&busy| busy).count() > 0
    }

    /// Gives the number that were busy.
    pub(crate) fn stop_all(&mut self) -> usize {
        self.open.values_mut().map(Conversation::stop).filter(|&busy| busy).count()
    }

    /// Ends the conversation for good: nothing of it is restored.
    pub(crate) fn forget(&mut self, key: &Key, identity: &Identity) {
        self.open.remove(&name(key, identity));
        self.shared.bookmarks.set(identity, None);
    }

    /// Ends these agents at once, where `/stop` would ask first. Each future waits for one to go.
    pub(crate) fn end_if(
        &mut self,
        ends: impl Fn(&Key, &Identity) -> bool,
    ) -> Vec<BoxFuture<'static, ()>> {
        let ended = self.open.extract_if(|(key, _), open| ends(key, &open.identity));
        let monitors = ended.filter_map(|(_, open)| open.snapshot().monitor);
        monitors.map(|monitor| monitor.end().boxed()).collect()
    }

    pub(crate) fn end_all(&mut self) {
        self.open.clear();
    }

    pub(crate) fn get(&self, key: &Key, identity: &Identity) -> Option<Snapshot> {
        self.open.get(&name(key, identity)).map(Conversation::snapshot)
    }

    pub(crate) fn all(&self) -> Vec<Snapshot> {
        self.open.values().filter(|open| open.is_live()).map(Conversation::snapshot).collect()
    }
}

fn name(key: &Key, identity: &Identity) -> (Key, String) {
    let name = if identity.throw_away { &identity.key } else { &identity.recipe.agent.name };
    (key.clone(), name.clone())
}

impl Conversation {
    fn start(shared: &Arc<Shared>, identity: Identity) -> Self {
        let (queue, jobs) = mpsc::channel(MAX_QUEUED);
        let (worker, monitor) = Worker::new(Arc::clone(shared), identity.clone(), jobs);
        shared.launcher.tasks.spawn(worker.run());
        Self { identity, queue, stop: Arc::default(), monitor }
    }

    /// With no message and no agent, its bookmark is all there is to it.
    fn is_live(&self) -> bool {
        self.busy() || self.monitor.borrow().is_some()
    }

    fn busy(&self) -> bool {
        Arc::strong_count(&self.stop) > 1
    }

    fn stop(&mut self) -> bool {
        let busy = self.busy();
        std::mem::take(&mut self.stop).cancel();
        busy
    }

    fn snapshot(&self) -> Snapshot {
        let monitor = self.monitor.borrow().clone();
        Snapshot { identity: self.identity.clone(), busy: self.busy(), monitor }
    }
}

impl Drop for Conversation {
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
