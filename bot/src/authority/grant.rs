//! Full access for a limited time. No I/O; the time is an argument.

use std::time::Duration;

pub(crate) const DEFAULT_TTL: Duration = Duration::from_secs(24 * 60 * 60);
pub(crate) const MAX_TTL: Duration = DEFAULT_TTL.saturating_mul(30);

/// Holds at most one grant. Its `T` says who requested it.
pub(crate) struct Grant<T>(Option<(Duration, T)>);

impl<T> Default for Grant<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Grant<T> {
    /// Starts a grant in place of any other, and gives its deadline.
    pub(crate) fn start(&mut self, ttl: Duration, requester: T, now: Duration) -> Duration {
        let deadline = now.saturating_add(ttl.min(MAX_TTL));
        self.0 = Some((deadline, requester));
        deadline
    }

    pub(crate) fn revoke(&mut self) -> Option<T> {
        self.0.take().map(|(_, requester)| requester)
    }

    /// Ends the grant if its time is up.
    pub(crate) fn expire(&mut self, now: Duration) -> Option<T> {
        self.0.take_if(|(deadline, _)| *deadline <= now).map(|(_, requester)| requester)
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.0.as_ref().map(|(deadline, _)| *deadline)
    }

    pub(crate) fn remaining(&self, now: Duration) -> Option<Duration> {
        self.deadline()?.checked_sub(now).filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_grant_is_over_at_its_deadline_whether_or_not_anyone_looked() {
        let mut grant = Grant::default();
        grant.start(SECOND * 2, "requester", SECOND);
        assert_eq!((grant.remaining(SECOND * 2), grant.expire(SECOND * 2)), (Some(SECOND), None));
        assert_eq!(grant.remaining(SECOND * 3), None);
        assert_eq!((grant.expire(SECOND * 3), grant.expire(SECOND * 3)), (Some("requester"), None));
    }

    #[test]
    fn a_new_grant_replaces_the_old_and_none_outlasts_the_limit() {
        let mut grant = Grant::default();
        assert_eq!(grant.start(Duration::MAX, "first", Duration::ZERO), MAX_TTL);
        assert_eq!(grant.start(SECOND, "second", Duration::ZERO), SECOND);
        assert_eq!((grant.revoke(), grant.remaining(Duration::ZERO)), (Some("second"), None));
    }
}
