//! The answer to a command that was run before the kind of its chat was known.

use std::io;
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::channels::{Delivery, Outlet, Post, Step};

/// How long the answer waits for the look-up. The command itself does not wait.
const LOOKUP_WAIT: Duration = Duration::from_secs(2);

/// Posts unless the chat turns out to be of another kind than was assumed.
pub(super) struct Tentative {
    pub(super) place: Box<dyn Outlet>,
    pub(super) assumed_direct: bool,
    pub(super) direct: watch::Receiver<Option<bool>>,
}

/// Discards posts, for a command that has been answered already.
pub(super) struct Silent {
    thread: Option<String>,
    written: Timestamp,
}

impl Silent {
    /// The command must act on the same conversation as it did the first time.
    pub(super) fn in_place_of(place: &dyn Outlet) -> Self {
        Self { thread: place.thread(), written: place.written() }
    }
}

impl Outlet for Tentative {
    fn thread(&self) -> Option<String> {
        self.place.thread()
    }

    fn post(&self, post: Post, delivery: Delivery) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            let mut direct = self.direct.clone();
            drop(timeout(LOOKUP_WAIT, direct.wait_for(Option::is_some)).await);
            if *direct.borrow() == Some(!self.assumed_direct) {
                return Ok(());
            }
            self.place.post(post, delivery).await
        })
    }

    fn written(&self) -> Timestamp {
        self.place.written()
    }

    fn note(&self, step: Step<'_>) {
        self.place.note(step);
    }
}

impl Outlet for Silent {
    fn thread(&self) -> Option<String> {
        self.thread.clone()
    }

    fn written(&self) -> Timestamp {
        self.written
    }

    fn post(&self, _: Post, _: Delivery) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async { Ok(()) })
    }
}
