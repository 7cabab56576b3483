//! Keeps each rate group within its budget, spends that by priority, and waits out a 429 for the
//! whole group.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::header::HeaderMap;
use reqwest::{Request, Response, StatusCode};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tower::{Layer, Service, ServiceExt};

use super::priority::Priority;
use super::queue::{Queue, Ticket};
use crate::lock;

const MINUTE: Duration = Duration::from_secs(60);
/// The longest wait that a header can ask for.
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// How many times a call is sent again after a 429.
const MAX_PENALTIES: usize = 10;
/// Calls go one at a time, since a second in flight would restart the first one's penalty. A call
/// with no answer after this long stops holding up the next.
const OVERDUE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(super) enum Group {
    Light,
    Medium,
    Heavy,
    Auth,
}

/// The rate-limiting layer. RingCentral counts by user and app, so each credential has its own.
#[derive(Clone)]
pub(super) struct Rates(Arc<[Mutex<Lane>; 4]>);

#[derive(Clone)]
pub(super) struct Limited<S> {
    rates: Rates,
    inner: S,
}

struct Lane {
    queue: Queue,
    budget: Budget,
    /// The call that went last and has no answer yet, and when it is overdue.
    latest: Option<(Ticket, Instant)>,
}

/// One call's way through a lane. Dropping it at any point makes way for the next.
struct Passage<'a> {
    lane: &'a Mutex<Lane>,
    priority: Priority,
    ticket: Ticket,
    wakeup: Arc<Notify>,
    in_flight: bool,
}

struct Budget {
    limit: usize,
    window: Duration,
    /// When the calls of the last window were answered, oldest first.
    spent: VecDeque<Instant>,
    /// Calls that have no answer yet.
    in_flight: usize,
    paused_until: Option<Instant>,
}

impl Rates {
    /// Starts from the documented limits, until headers give this app's own.
    pub(super) fn new() -> Self {
        let lane = |limit| {
            Mutex::new(Lane { queue: Queue::default(), budget: Budget::new(limit), latest: None })
        };
        Self(Arc::new([50, 40, 10, 5].map(lane)))
    }

    /// Whether nothing waits and half the budget is left, so that an optional call delays no reply.
    pub(super) fn has_room(&self, group: Group) -> bool {
        let lane = lock(self.lane(group));
        lane.queue.first().is_none() && lane.budget.has_room(Instant::now())
    }

    fn lane(&self, group: Group) -> &Mutex<Lane> {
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
            // Every caller needs the tokens that the Auth group issues, so those calls ignore the
            // caller's priority.
            let priority = match group {
                Group::Auth => Priority::Operator,
                _ => Priority::current(),
            };
            let (mut passage, mut penalties) =
                (Passage::join(rates.lane(group), priority), 0..MAX_PENALTIES);
            loop {
                passage.begin().await;
                let copy = request.try_clone();
                let response = inner.clone().oneshot(request).await?;
                let refused = response.status() == StatusCode::TOO_MANY_REQUESTS;
                passage.answered(refused, response.headers());
                match copy {
                    Some(copy) if refused && penalties.next().is_some() => request = copy,
                    _ => return Ok(response),
                }
                tracing::warn!(?group, "rate limited by RingCentral; the group waits");
            }
        })
    }
}

impl<'a> Passage<'a> {
    fn join(lane: &'a Mutex<Lane>, priority: Priority) -> Self {
        let wakeup = Arc::default();
        let ticket = lock(lane).queue.join(priority, Arc::clone(&wakeup));
        Self { lane, priority, ticket, wakeup, in_flight: false }
    }

    /// Returns when the call may go.
    async fn begin(&mut self) {
        while let Err(opens) = self.try_begin(Instant::now()) {
            match opens {
                Some(opens) => drop(timeout_at(opens, self.wakeup.notified()).await),
                None => self.wakeup.notified().await,
            }
        }
    }

    /// Lets the call go if it may. If it is first in the queue but must wait, the error says until
    /// when.
    fn try_begin(&mut self, now: Instant) -> Result<(), Option<Instant>> {
        let mut lane = lock(self.lane);
        if lane.queue.first() != Some(self.ticket) {
            return Err(None);
        }
        let overdue = lane.latest.map_or(now, |(_, overdue)| overdue);
        let opens = lane.budget.opens_for(self.priority, now).max(overdue);
        if opens > now {
            return Err(Some(opens));
        }
        lane.queue.serve(self.ticket);
        lane.budget.in_flight += 1;
        (lane.latest, self.in_flight) = (Some((self.ticket, now + OVERDUE)), true);
        Ok(())
    }

    /// Records the answer, and gives the call its place back in case it is sent again.
    fn answered(&mut self, refused: bool, headers: &HeaderMap) {
        let mut lane = lock(self.lane);
        self.land(&mut lane);
        lane.budget.learn(Instant::now(), refused, headers);
        lane.queue.leave(self.ticket);
        lane.queue.rejoin(self.ticket, self.priority, Arc::clone(&self.wakeup));
    }

    fn land(&mut self, lane: &mut Lane) {
        if std::mem::take(&mut self.in_flight) {
            lane.budget.in_flight -= 1;
            lane.budget.spend(Instant::now());
            lane.latest.take_if(|(latest, _)| *latest == self.ticket);
        }
    }
}

impl Drop for Passage<'_> {
    fn drop(&mut self) {
        let mut lane = lock(self.lane);
        self.land(&mut lane);
        lane.queue.leave(self.ticket);
    }
}

impl Budget {
    fn new(limit: usize) -> Self {
        Self { limit, window: MINUTE, spent: VecDeque::new(), in_flight: 0, paused_until: None }
    }

    /// When the next call may go.
    fn opens(&self, now: Instant) -> Instant {
        self.opens_for(Priority::Operator, now)
    }

    fn opens_for(&self, priority: Priority, now: Instant) -> Instant {
        let freed = match priority.share(self.limit).checked_sub(self.in_flight + 1) {
            Some(others) => self.spent.iter().nth_back(others).map(|&at| at + self.window),
            None => Some(now + self.window),
        };
        freed.max(self.paused_until).map_or(now, |at| at.max(now))
    }

    fn has_room(&self, now: Instant) -> bool {
        let used = self.spent.iter().filter(|&&at| at + self.window > now).count();
        self.opens(now) == now && used + self.in_flight < self.limit / 2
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
    fn each_priority_leaves_part_of_the_budget_to_those_above_it() {
        let (now, mut budget) = (Instant::now(), Budget::new(40));
        let order = [Priority::Background, Priority::Guest(1), Priority::Owner, Priority::Operator];
        let spent = order.map(|priority| {
            while budget.opens_for(priority, now) == now {
                budget.spend(now);
            }
            budget.spent.len()
        });
        assert_eq!(spent, [16, 30, 36, 40]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_hangs_holds_up_the_next_for_a_second_and_one_given_up_not_at_all() {
        let (rates, start) = (Rates::new(), Instant::now());
        let join = |priority| Passage::join(rates.lane(Group::Medium), priority);
        let (mut hanging, mut next) = (join(Priority::Owner), join(Priority::Owner));
        hanging.begin().await;
        drop(join(Priority::Operator));
        next.begin().await;
        assert_eq!(start.elapsed(), OVERDUE);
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
