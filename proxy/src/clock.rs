//! The clock that leases run on.

use std::time::Duration;

use nix::time::ClockId;

// `Instant` stands still while a laptop sleeps, which would stretch a grant.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
// On macOS this clock "will continue to increment while the system is asleep", says clock_gettime(3).
#[cfg(target_os = "macos")]
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// The time since boot, time suspended included. Should the clock fail, every lease is over.
pub fn now() -> Duration {
    CLOCK.now().map_or(Duration::MAX, Duration::from)
}

/// Waits until `deadline` or for a second, whichever is first, and for ever without one.
///
/// Timers stand still during a suspend too, so the caller looks at the clock again.
pub async fn approach(deadline: Option<Duration>) {
    match deadline {
        Some(deadline) => tokio::time::sleep(nap(deadline)).await,
        None => std::future::pending().await,
    }
}

/// How long [`approach`] waits.
pub(crate) fn nap(deadline: Duration) -> Duration {
    deadline.saturating_sub(now()).min(Duration::from_secs(1))
}
