//! Holds a message while the directory may still show that the config lists its sender. Messages
//! from known senders never wait here.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use crate::channels::{Message, Step, Trust};
use crate::lock;

/// The most messages that wait, and the most senders whose further messages are counted.
const SEATS: usize = 256;
/// After this time, a message is judged without the directory.
const LOOKUP_WAIT: Duration = Duration::from_secs(300);

pub(super) struct LookupQueue<'a> {
    trust: &'a Mutex<Trust>,
    seats: Semaphore,
    /// This lock is fair, so messages leave in the order in which they came.
    door: tokio::sync::Mutex<()>,
    changed: Notify,
    /// How many messages found no seat, by sender, chat and whether they mention the bot.
    unseated: Mutex<HashMap<(String, String, bool), usize>>,
}

pub(super) enum Passed {
    Message(Message),
    /// The first of so many dropped messages. If it is admitted, its sender is owed a notice.
    FirstDropped(Message, usize),
    Counted,
}

impl<'a> LookupQueue<'a> {
    pub(super) fn new(trust: &'a Mutex<Trust>) -> Self {
        let (door, changed, unseated) = Default::default();
        Self { trust, seats: Semaphore::new(SEATS), door, changed, unseated }
    }

    /// Returns the message once it can be judged, unless it was dropped for lack of a seat.
    pub(super) async fn pass(&self, message: Message) -> Passed {
        let (is_known, is_resolved) = {
            let trust = lock(self.trust);
            (trust.hears(&message.sender, &message.chat).is_some(), trust.unresolved.is_none())
        };
        // A sender who was just looked up may still have earlier messages here, which go first.
        let waits = if is_resolved { self.seats.available_permits() < SEATS } else { !is_known };
        match waits.then(|| self.seats.try_acquire()) {
            Some(Ok(_seat)) => self.wait_in_turn().await,
            Some(Err(_)) if !is_known && !is_resolved => return self.count(message).await,
            _ => {}
        }
        Passed::Message(message)
    }

    async fn wait_in_turn(&self) {
        // A reload may have removed the last person whom the queued messages were waiting for.
        self.trust_changed();
        let in_turn = async {
            let _first = self.door.lock().await;
            self.resolved().await;
        };
        _ = timeout(LOOKUP_WAIT, in_turn).await;
    }

    /// A sender's first message without a seat waits all the same, to carry the count of the rest.
    async fn count(&self, message: Message) -> Passed {
        let key = (message.sender.clone(), message.chat.id.clone(), message.mentions_bot);
        {
            let mut unseated = lock(&self.unseated);
            if let Some(count) = unseated.get_mut(&key) {
                *count += 1;
                message.reply.note(Step::Heard);
                return Passed::Counted;
            } else if unseated.len() >= SEATS {
                return Passed::Message(message);
            }
            unseated.insert(key.clone(), 1);
        }
        self.wait_in_turn().await;
        Passed::FirstDropped(message, lock(&self.unseated).remove(&key).unwrap_or(1))
    }

    /// Returns once everyone has been looked up, or that has taken too long.
    pub(super) async fn settled(&self) {
        _ = timeout(LOOKUP_WAIT, self.resolved()).await;
    }

    pub(super) fn trust_changed(&self) {
        self.changed.notify_waiters();
    }

    async fn resolved(&self) {
        loop {
            let changed = self.changed.notified();
            if lock(self.trust).unresolved.is_none() {
                return;
            }
            changed.await;
        }
    }
}
