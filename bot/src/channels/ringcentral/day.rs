//! Counts the posts of the last day, since RingCentral takes only so many.

use std::collections::VecDeque;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::Error;
use super::priority::Priority;
use crate::lock;

/// The cap that RingCentral documents.
pub(super) const DAILY_POSTS: usize = 2500;
/// RingCentral does not say when its day begins, so the bot counts the last 24 hours.
const DAY: SignedDuration = SignedDuration::from_hours(24);

pub(super) struct Day {
    limit: usize,
    /// Oldest first.
    posts: Mutex<VecDeque<Timestamp>>,
    /// Whether RingCentral has refused the latest post for its cap.
    pub(super) is_capped: watch::Sender<bool>,
}

impl Day {
    pub(super) fn new(limit: usize, earlier: impl IntoIterator<Item = Timestamp>) -> Self {
        let mut posts = Vec::from_iter(earlier);
        posts.sort();
        Self { limit, posts: Mutex::new(posts.into()), is_capped: watch::Sender::new(false) }
    }

    /// Refuses a post that would spend what is kept for others. Only RingCentral refuses the operator's.
    pub(super) fn admit(&self, priority: Priority, now: Timestamp) -> Result<(), Error> {
        let has_room = priority == Priority::Operator || self.left(priority, now) > 0;
        has_room.then_some(()).ok_or(Error::DailyShare)
    }

    /// Why no turn should start. A hundredth of the day is left for replies and for saying so.
    pub(super) fn obstacle(&self, priority: Priority, now: Timestamp) -> Option<Error> {
        if *self.is_capped.borrow() {
            return Some(Error::DailyCap);
        }
        (self.left(priority, now) <= self.limit.div_ceil(100)).then_some(Error::DailyShare)
    }

    pub(super) fn note<T>(&self, outcome: &Result<T, Error>, now: Timestamp) {
        if let Ok(_) | Err(Error::DailyCap) = outcome {
            let is_capped = outcome.is_err();
            self.is_capped.send_if_modified(|was| std::mem::replace(was, is_capped) != is_capped);
            self.forget_before(now);
            lock(&self.posts).extend((!is_capped).then_some(now));
        }
    }

    fn left(&self, priority: Priority, now: Timestamp) -> usize {
        self.forget_before(now);
        // Background posts are a few notices that must arrive, so they get an owner's share.
        let priority = if priority == Priority::Background { Priority::Owner } else { priority };
        priority.share(self.limit).saturating_sub(lock(&self.posts).len())
    }

    fn forget_before(&self, now: Timestamp) {
        let mut posts = lock(&self.posts);
        let old = posts.partition_point(|&at| now.duration_since(at) >= DAY);
        posts.drain(..old);
    }
}

#[test]
fn guests_run_out_first_and_a_day_later_there_is_room_again() {
    let (start, ranks) =
        (Timestamp::UNIX_EPOCH, [Priority::Guest(0), Priority::Owner, Priority::Operator]);
    for (posts, may_start, may_post) in [
        (1849, [true, true, true], [true, true, true]),
        (1850, [false, true, true], [true, true, true]),
        (1875, [false, true, true], [false, true, true]),
        (2250, [false, false, true], [false, false, true]),
        (2475, [false, false, false], [false, false, true]),
    ] {
        let day = Day::new(DAILY_POSTS, vec![start; posts]);
        assert_eq!(ranks.map(|it| day.obstacle(it, start).is_none()), may_start, "{posts}");
        assert_eq!(ranks.map(|it| day.admit(it, start).is_ok()), may_post, "{posts}");
        assert!(ranks.iter().all(|&it| day.obstacle(it, start + DAY).is_none()));
    }
}
