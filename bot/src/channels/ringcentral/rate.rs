//! Keeps each rate group within its budget, and waits out a 429 for the whole group.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::header::HeaderMap;
use reqwest::{Request, Response, StatusCode};
use tokio::time::{Instant, sleep_until};
use tower::{Layer, Service, ServiceExt};

use super::priority::Priority;
use crate::lock;

const MINUTE: Duration = Duration::from_secs(60);
/// The longest wait that a header can ask for.
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// How many times a call is sent again after a 429.
const MAX_PENALTIES: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(super) enum Group {
    Light,
    Medium,
    Heavy,
    Auth,
}

/// The layer. RingCentral counts by user and app, so each credential has its own.
#[derive(Clone)]
pub(super) struct Rates(Arc<[Lane; 4]>);

#[derive(Clone)]
pub(super) struct Limited<S> {
    rates: Rates,
    inner: S,
}

struct Lane {
    /// One call at a time, in order: a second in flight would restart the first one's penalty.
    turn: tokio::sync::Mutex<()>,
    budget: Mutex<Budget>,
}

struct Budget {
    limit: usize,
    window: Duration,
    /// When the calls of the last window were answered, oldest first.
    spent: VecDeque<Instant>,
    paused_until: Option<Instant>,
}

impl Rates {
    /// Starts from the documented limits, until headers give this app's own.
    pub(super) fn new() -> Self {
        let lane = |limit| Lane { turn: Default::default(), budget: Budget::new(limit).into() };
        Self(Arc::new([50, 40, 10, 5].map(lane)))
    }

    /// Whether nothing waits and half the budget is left, so that a nicety delays no reply.
    pub(super) fn has_room(&self, group: Group) -> bool {
        let lane = self.lane(group);
        lane.turn.try_lock().is_ok() && lock(&lane.budget).has_room(Instant::now())
    }

    fn lane(&self, group: Group) -> &Lane {
        let [light, medium, heavy, auth] = &*self.0;
        match group {
            Group::Light => light,
            Group::Medium => medium,
            Group::Heavy => heavy,
            Group::Auth => auth,
        }
    }
}

impl<S> Layer<S> for Rates {
    type Service = Limited<S>;

    fn layer(&self, inner: S) -> Limited<S> {
        Limited { rates: self.clone(), inner }
    }
}

impl<S> Service<(Group, Request)> for Limited<S>
where
    S: Service<Request, Response = Response, Future: Send, Error: Send> + Clone + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (group, mut request): (Group, Request)) -> Self::Future {
        let Self { rates, inner } = self.clone();
        Box::pin(async move {
            let lane = rates.lane(group);
            let _turn = lane.turn.lock().await;
            let mut penalties = 0..MAX_PENALTIES;
            loop {
                let now = Instant::now();
                let opens = lock(&lane.budget).opens(now);
                if opens > now {
                    sleep_until(opens).await;
                }
                let copy = request.try_clone();
                let answer = inner.clone().oneshot(request).await;
                lock(&lane.budget).spend(Instant::now());
                let response = answer?;
                let refused = response.status() == StatusCode::TOO_MANY_REQUESTS;
                lock(&lane.budget).learn(Instant::now(), refused, response.headers());
                match copy {
                    Some(copy) if refused && penalties.next().is_some() => request = copy,
                    _ => return Ok(response),
                }
                tracing::warn!(?group, priority = ?Priority::current(), "rate limited by RingCentral; the group waits");
            }
        })
    }
}

impl Budget {
    fn new(limit: usize) -> Self {
        Self { limit, window: MINUTE, spent: VecDeque::new(), paused_until: None }
    }

    /// When the next call may go.
    fn opens(&self, now: Instant) -> Instant {
        let freed = self.spent.iter().nth_back(self.limit - 1).map(|&at| at + self.window);
        freed.max(self.paused_until).map_or(now, |at| at.max(now))
    }

    fn has_room(&self, now: Instant) -> bool {
        let used = self.spent.iter().filter(|&&at| at + self.window > now).count();
        self.opens(now) == now && used < self.limit / 2
    }

    fn spend(&mut self, now: Instant) {
        self.spent.retain(|&at| at + self.window > now);
        self.spent.push_back(now);
    }

    fn learn(&mut self, now: Instant, refused: bool, headers: &HeaderMap) {
        self.limit = number(headers, "x-rate-limit-limit").unwrap_or(self.limit).max(1);
        self.window = seconds(headers, "x-rate-limit-window").unwrap_or(self.window);
        let exhausted = number(headers, "x-rate-limit-remaining") == Some(0);
        if refused {
            self.paused_until = Some(now + retry_after(headers).unwrap_or(MINUTE));
        } else if exhausted && self.opens(now) == now {
            // Someone else spent part of the budget, and we cannot know when.
            self.paused_until = Some(now + self.window);
        }
    }
}

pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    seconds(headers, "retry-after")
}

fn seconds(headers: &HeaderMap, name: &str) -> Option<Duration> {
    Some(Duration::from_secs(number(headers, name)?.try_into().ok()?).min(MAX_WAIT))
}

fn number(headers: &HeaderMap, name: &str) -> Option<usize> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn header(name: &'static str, value: u32) -> HeaderMap {
        HeaderMap::from_iter([(name.parse().unwrap(), value.into())])
    }

    #[test]
    fn a_full_budget_opens_when_its_oldest_call_leaves_the_window() {
        let (start, mut budget) = (Instant::now(), Budget::new(2));
        budget.spend(start);
        assert_eq!(budget.opens(start), start);
        budget.spend(start + SECOND);
        budget.learn(start + SECOND, false, &header("x-rate-limit-remaining", 0));
        assert_eq!(budget.opens(start + SECOND), start + MINUTE);
    }

    #[test]
    fn a_429_or_a_budget_spent_elsewhere_pauses_the_group() {
        for (refused, headers, wait) in [
            (true, header("retry-after", 7), 7 * SECOND),
            (true, header("retry-after", u32::MAX), MAX_WAIT),
            (true, HeaderMap::new(), MINUTE),
            (false, header("x-rate-limit-remaining", 0), MINUTE),
            (false, header("x-rate-limit-remaining", 30), Duration::ZERO),
        ] {
            let (now, mut budget) = (Instant::now(), Budget::new(40));
            budget.learn(now, refused, &headers);
            assert_eq!((budget.opens(now), budget.has_room(now)), (now + wait, wait.is_zero()));
        }
    }
}
