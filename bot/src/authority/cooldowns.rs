//! The strangers whom the host has turned down, and who may not ask again yet.

use std::collections::HashMap;
use std::time::Duration;

use super::challenge_kind::Knock;

pub(super) const COOLDOWN: Duration = Duration::from_secs(24 * 60 * 60);

/// When each cooldown ends.
#[derive(Default)]
pub(super) struct Cooldowns(HashMap<Knock, Duration>);

impl Cooldowns {
    pub(super) fn start(&mut self, knock: Knock, now: Duration) {
        self.0.retain(|_, end| now < *end);
        self.0.insert(knock, now.saturating_add(COOLDOWN));
    }

    pub(super) fn holds(&self, knock: &Knock, now: Duration) -> bool {
        self.0.get(knock).is_some_and(|end| now < *end)
    }
}
