//! The pauses that forges ask for.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use url::Origin;

use super::reply::{Reply, number};
use crate::lock;

/// In seconds. GitHub asks for a minute where it names no time, and its longest window is an hour.
const USUAL_PAUSE: u64 = 60;
const MAX_PAUSE: u64 = 3600;

/// When each server may be called again, by the clock that runs through a suspend.
#[derive(Default)]
pub(super) struct Pauses(Mutex<HashMap<Origin, Duration>>);

impl Pauses {
    pub(super) fn start(&self, server: Origin, now: Duration, pause: Duration) {
        let mut ends = lock(&self.0);
        ends.retain(|_, end| *end > now);
        let end = ends.entry(server).or_default();
        *end = now.saturating_add(pause).max(*end);
    }

    pub(super) fn left(&self, server: &Origin, now: Duration) -> Option<Duration> {
        let left = lock(&self.0).get(server)?.checked_sub(now).filter(|left| !left.is_zero())?;
        Some(left.max(Duration::from_secs(1)))
    }
}

/// The pause that an answer asks for, if it is a rate limit's refusal.
pub(super) fn pause(reply: &Reply, headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    // GitLab's headers have no prefix.
    let limit = |name: &str| number(headers, &format!("x-{name}")).or(number(headers, name));
    let (after, is_spent) =
        (number(headers, "retry-after"), limit("ratelimit-remaining") == Some(0));
    let is_limited = match reply.status {
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::FORBIDDEN => {
            is_spent || after.is_some() || reply.reason().to_lowercase().contains("rate limit")
        }
        _ => false,
    };
    let reset = limit("ratelimit-reset").filter(|_| is_spent);
    let until_reset = reset.and_then(|at| at.checked_sub(now.as_second().unsigned_abs()));
    let seconds = after.or(until_reset).unwrap_or(USUAL_PAUSE);
    is_limited.then(|| Duration::from_secs(seconds.clamp(1, MAX_PAUSE)))
}
