//! The clock that leases run on.

use std::{pin::Pin, time::Duration};

use nix::time::ClockId;
use tokio::time::{Sleep, sleep};

// `Instant` stands still while a laptop sleeps, which would stretch a grant.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
// Apple's "will continue to increment while the system is asleep", says clock_gettime(3).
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
    Alarm::default().approach(deadline).await;
}

/// [`approach`] for a busy loop. It keeps its timer, since setting one costs a system call.
#[derive(Default)]
pub(crate) struct Alarm(Option<(Duration, Pin<Box<Sleep>>)>);

impl Alarm {
    /// Cancel safe.
    pub(crate) async fn approach(&mut self, deadline: Option<Duration>) {
        self.0.take_if(|(set, _)| Some(*set) != deadline);
        let Some(at) = deadline else { return std::future::pending().await };
        let nap = || sleep(at.saturating_sub(now()).min(Duration::from_secs(1)));
        self.0.get_or_insert_with(|| (at, Box::pin(nap()))).1.as_mut().await;
        self.0 = None;
    }
}
