//! When to look at which pull request. No I/O; the time is an argument.

use std::collections::HashMap;
use std::time::Duration;

use ringclaw_proxy::SessionId;

/// Each call costs this much of the budget, which with the burst is under 500 calls in any hour.
const CALL: Duration = Duration::from_millis(8500);
const BURST: Duration = CALL.saturating_mul(40);
/// A pull request rests for an eighth of the time since it last changed, within these bounds.
const MIN_REST: Duration = Duration::from_secs(10);
const MAX_REST: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub(crate) struct Pace {
    /// When all calls so far will have been paid for.
    paid_at: Duration,
    watches: HashMap<SessionId, Watch>,
}

#[derive(Clone, Copy)]
struct Watch {
    changed: Duration,
    looked: Duration,
}

impl Watch {
    fn rest(self) -> Duration {
        (self.looked.saturating_sub(self.changed) / 8).clamp(MIN_REST, MAX_REST)
    }
}

impl Pace {
    /// The one of those `open` to look at next, and when.
    pub(crate) fn next(
        &mut self,
        open: &[SessionId],
        now: Duration,
    ) -> Option<(SessionId, Duration)> {
        self.watches.retain(|id, _| open.contains(id));
        for &id in open {
            self.watches.entry(id).or_insert(Watch { changed: now, looked: now });
        }
        let due = |watch: &Watch| watch.looked.saturating_add(watch.rest());
        let at = self.watches.values().map(due).min()?.max(self.paid_at.saturating_sub(BURST));
        // When calls are scarce, each waits in proportion to its rest, so none starves.
        let urge = |watch: &Watch| {
            at.saturating_sub(watch.looked).as_millis() * 1000 / watch.rest().as_millis()
        };
        self.watches.iter().max_by_key(|(id, watch)| (urge(watch), **id)).map(|(id, _)| (*id, at))
    }

    pub(crate) fn looked(&mut self, id: SessionId, calls: u64, now: Duration) {
        let cost = CALL.saturating_mul(calls.try_into().unwrap_or(u32::MAX));
        self.paid_at = self.paid_at.max(now).saturating_add(cost);
        self.watches.entry(id).and_modify(|watch| watch.looked = now);
    }

    /// Something has happened to it, so more is likely to.
    pub(crate) fn stir(&mut self, id: SessionId, now: Duration) {
        self.watches.insert(id, Watch { changed: now, looked: now });
    }
}

#[test]
fn fifty_pull_requests_stay_within_the_budget_and_a_busy_one_comes_first() {
    let (open, hour) = (Vec::from_iter((0..50).map(SessionId)), Duration::from_secs(3600));
    let (mut pace, mut now, mut looks) = (Pace::default(), Duration::ZERO, Vec::new());
    assert_eq!(pace.next(&[], now), None);
    while now < hour * 8 {
        let (id, at) = pace.next(&open, now).unwrap();
        now = now.max(at);
        pace.looked(id, 3, now);
        (id == SessionId(0)).then(|| pace.stir(id, now));
        looks.push((id, now));
    }
    let within =
        |from: Duration| looks.iter().filter(move |(_, at)| (from..from + hour).contains(at));
    assert!(looks.iter().all(|&(_, at)| within(at).count() * 3 < 500));
    assert!(open.iter().all(|id| looks.iter().any(|it| it.0 == *id && it.1 > hour * 4)));
    assert!(within(hour * 6).filter(|it| it.0 == SessionId(0)).count() > 30);
}
