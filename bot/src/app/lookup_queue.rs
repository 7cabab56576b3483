//! Holds a message while the directory may still show that the config lists its sender. Messages
//! from known senders never wait here.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use crate::channels::{Chat, Trust};
use crate::lock;

/// Past either of these limits, a message is judged without waiting for the directory.
const SEATS: usize = 256;
const LOOKUP_WAIT: Duration = Duration::from_secs(300);

pub(super) struct LookupQueue<'a> {
    trust: &'a Mutex<Trust>,
    seats: Semaphore,
    /// This lock is fair, so messages leave in the order in which they came.
    door: tokio::sync::Mutex<()>,
    changed: Notify,
}

impl<'a> LookupQueue<'a> {
    pub(super) fn new(trust: &'a Mutex<Trust>) -> Self {
        let (door, changed) = Default::default();
        Self { trust, seats: Semaphore::new(SEATS), door, changed }
    }

    pub(super) async fn pass(&self, sender: &str, chat: &Chat) {
        let waits = match &*lock(self.trust) {
            // A sender who was just looked up may still have earlier messages here, which go first.
            Trust { unresolved: None, .. } => self.seats.available_permits() < SEATS,
            trust => trust.hears(sender, chat).is_none(),
        };
        if waits && let Ok(_seat) = self.seats.try_acquire() {
            // A reload may have removed the last person whom the queued messages were waiting for.
            self.trust_changed();
            let in_turn = async {
                let _first = self.door.lock().await;
                self.resolved().await;
            };
            _ = timeout(LOOKUP_WAIT, in_turn).await;
        }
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
