//! How a message reached the bot, which decides whether a code in it counts.

use std::sync::Arc;
use std::time::Duration;

use ringclaw_proxy::clock;
use tokio::sync::watch;

const PING_LIMIT: Duration = Duration::from_secs(10);

/// One of the operator's posts, the moment that the bot sees it in any way.
#[derive(Clone, Copy)]
pub(crate) struct Sighting<'a> {
    pub(crate) post: &'a str,
    pub(crate) text: &'a str,
    pub(crate) is_edited: bool,
}

#[derive(Clone)]
pub(crate) struct Arrival {
    /// No other post has this id, and a post that is delivered twice keeps it.
    pub(crate) post: String,
    pub(crate) way: Way,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Way {
    /// It was typed on the host.
    OnHost,
    /// It was heard as it was made, when the connection had this age.
    Live(Link, Duration),
    /// It was replayed or fetched.
    #[default]
    Late,
}

/// One connection to a chat service. While it holds, no post is missed.
#[derive(Clone, Debug)]
pub(crate) struct Link(Arc<Pings>);

#[derive(Debug)]
struct Pings {
    since: Duration,
    /// The numbers of the last ping that was asked for, and of the last that was answered.
    asked: watch::Sender<u64>,
    answered: watch::Sender<u64>,
}

impl Link {
    /// The connection sends a ping for each number that it receives, and drops the receiver at its end.
    pub(crate) fn open() -> (Self, watch::Receiver<u64>) {
        let (asked, wanted) = watch::channel(0);
        (Self(Arc::new(Pings { since: clock::now(), asked, answered: Default::default() })), wanted)
    }

    /// The way of a post that it brings now.
    pub(crate) fn way(&self) -> Way {
        let age = clock::now().saturating_sub(self.0.since);
        if self.0.asked.is_closed() { Way::Late } else { Way::Live(self.clone(), age) }
    }

    /// Call it once every post before the ping's answer has been seen.
    pub(crate) fn note_answer(&self, number: u64) {
        self.0.answered.send_modify(|last| *last = number.max(*last));
    }

    /// Whether every post up to now has been seen. A connection can die in silence, so this asks it.
    pub(crate) async fn has_held(&self) -> bool {
        self.0.asked.send_modify(|last| *last += 1);
        let (number, mut answered) = (*self.0.asked.borrow(), self.0.answered.subscribe());
        tokio::select! {
            _ = answered.wait_for(|&last| last >= number) => true,
            () = self.0.asked.closed() => false,
            () = tokio::time::sleep(PING_LIMIT) => false,
        }
    }
}

impl PartialEq for Link {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
