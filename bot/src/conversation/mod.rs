//! The conversations: each has a queue, and at most one agent.

mod places;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use ringclaw_proxy::Role;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::places::Place;
use self::worker::{Job, Worker};
use crate::agent::{Identity, Launcher, Monitor};
use crate::channel::{Chat, Voice};

/// Messages that may wait in one conversation.
const MAX_QUEUED: usize = 16;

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
    #[error("Every agent is in use. Try again shortly.")]
    Everywhere,
    #[error("{MAX_QUEUED} of your messages already wait. Let them finish, or send /stop.")]
    Here,
}

/// A conversation as it is now.
pub(crate) struct Snapshot {
    pub(crate) identity: Identity,
    pub(crate) busy: bool,
    pub(crate) monitor: Option<Monitor>,
}

pub(crate) struct Conversations {
    launcher: Arc<Launcher>,
    open: HashMap<Key, Conversation>,
}

/// Dropping it stops its turns and ends its agent.
struct Conversation {
    identity: Identity,
    queue: mpsc::Sender<Job>,
    /// Shared with every unfinished job, so it also counts them.
    stop: Arc<CancellationToken>,
    monitor: watch::Receiver<Option<Monitor>>,
    last_used: Instant,
}

impl Conversations {
    pub(crate) fn new(launcher: Arc<Launcher>) -> Self {
        Self { launcher, open: HashMap::new() }
    }

    /// Queues a prompt, and says whether it has to wait for another.
    pub(crate) fn send(
        &mut self,
        key: &Key,
        identity: Identity,
        text: String,
        voice: Arc<Voice>,
    ) -> Result<bool, Busy> {
        if !self.open.contains_key(key) {
            self.make_room(key.role)?;
        }
        let start = || Conversation::start(&self.launcher, identity);
        let conversation = self.open.entry(key.clone()).or_insert_with(start);
        let waits = conversation.busy();
        let job = Job { text, stop: Arc::clone(&conversation.stop), voice };
        conversation.queue.try_send(job).map_err(|_| Busy::Here)?;
        conversation.last_used = Instant::now();
        Ok(waits)
    }

    /// Cancels the turn and the queue, and says whether there was any.
    pub(crate) fn stop(&mut self, key: &Key) -> bool {
        self.open.get_mut(key).is_some_and(Conversation::stop)
    }

    /// Gives the number that were busy.
    pub(crate) fn stop_all(&mut self) -> usize {
        self.open.values_mut().map(Conversation::stop).filter(|&busy| busy).count()
    }

    pub(crate) fn end(&mut self, key: &Key) {
        self.open.remove(key);
    }

    pub(crate) fn end_all(&mut self) {
        self.open.clear();
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Snapshot> {
        self.open.get(key).map(Conversation::snapshot)
    }

    pub(crate) fn all(&self) -> Vec<Snapshot> {
        self.open.values().map(Conversation::snapshot).collect()
    }

    fn make_room(&mut self, role: Role) -> Result<(), Busy> {
        let places = self.open.iter().map(|(key, other)| {
            let idle_since = (!other.busy()).then_some(other.last_used);
            Place { key: key.clone(), role: key.role, idle_since }
        });
        if let Some(key) = places::to_vacate(places.collect(), role)? {
            self.end(&key);
        }
        Ok(())
    }
}

impl Conversation {
    fn start(launcher: &Arc<Launcher>, identity: Identity) -> Self {
        let (queue, jobs) = mpsc::channel(MAX_QUEUED);
        let (worker, monitor) = Worker::new(Arc::clone(launcher), identity.clone());
        launcher.tasks.spawn(worker.run(jobs));
        Self { identity, queue, stop: Arc::default(), monitor, last_used: Instant::now() }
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
    pub(crate) async fn mode(&self) -> Option<String> {
        self.monitor.as_ref()?.status().await?.mode
    }
}
