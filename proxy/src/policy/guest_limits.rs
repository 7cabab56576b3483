//! The most that a guest may cost.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GuestLimits {
    pub(crate) memory_mb: u64,
    /// Each thread counts as one.
    pub(crate) processes: u64,
    pub(crate) disk_mb: u64,
    pub(crate) turn: Duration,
    pub(crate) calls_per_turn: u64,
    pub(crate) tokens_per_day: u64,
}

impl Default for GuestLimits {
    fn default() -> Self {
        Self {
            memory_mb: 4096,
            processes: 1024,
            disk_mb: 1024,
            turn: Duration::from_secs(30 * 60),
            calls_per_turn: 200,
            tokens_per_day: 20_000_000,
        }
    }
}
