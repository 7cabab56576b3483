//! How many turns each guest may still take.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60 * 60);

/// A channel and a sender. The limit is shared across all of that sender's chats.
type Guest = (&'static str, String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("You have used your {limit} turns for this hour. Try again in {minutes}m.")]
pub(crate) struct Spent {
    limit: usize,
    minutes: u64,
}

pub(super) struct Allowance {
    limit: usize,
    /// When each turn of the last hour stops counting.
    turns: HashMap<Guest, VecDeque<Instant>>,
}

impl Allowance {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, turns: HashMap::new() }
    }

    pub(super) fn spend(&mut self, guest: Guest) -> Result<(), Spent> {
        let now = Instant::now();
        self.turns.retain(|_, turns| {
            turns.retain(|&lapses| lapses > now);
            !turns.is_empty()
        });
        let turns = self.turns.entry(guest).or_default();
        if let Some(&first) = turns.front().filter(|_| turns.len() >= self.limit) {
            let minutes = (first - now).as_secs().div_ceil(60).max(1);
            return Err(Spent { limit: self.limit, minutes });
        }
        turns.push_back(now + WINDOW);
        Ok(())
    }
}
