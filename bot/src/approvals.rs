//! Challenges: requests that wait for the host. No I/O; the time is an argument.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) const TTL: Duration = Duration::from_secs(5 * 60);
const MAX_PENDING: usize = 32;
/// Ended challenges whose outcome can still be looked up.
const MAX_PAST: usize = 256;

/// Who asked for what, and what came of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    pub id: String,
    pub intent: String,
    pub requester_id: String,
    /// In seconds; 0 once it has ended.
    pub expires_in: u64,
    pub status: Outcome,
    /// Lines that say all that an approval would post, and where. They are not kept past the verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pending,
    Approved,
    Denied,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Approve,
    Deny,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("no such challenge; `ringclaw approval list` shows those that wait")]
    Unknown,
    #[error("that challenge has expired; ask again in chat, and approve within 5 minutes")]
    Expired,
    #[error("that challenge was already {0}; ask again in chat for a new one")]
    Used(Outcome),
    #[error("nothing was approved: audit.jsonl cannot be written ({0}); fix that, and try again")]
    Unrecorded(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{MAX_PENDING} challenges already wait. Resolve some with `ringclaw approval`.")]
pub(crate) struct TooMany;

/// Each challenge holds a `T`, what it asks for, and gives it up exactly once.
pub(crate) struct Approvals<T> {
    pending: Vec<Pending<T>>,
    past: VecDeque<Challenge>,
}

struct Pending<T> {
    challenge: Challenge,
    deadline: Duration,
    request: T,
}

impl<T> Pending<T> {
    fn at(&self, now: Duration) -> Challenge {
        let left = self.deadline.saturating_sub(now);
        let status = if left.is_zero() { Outcome::Expired } else { Outcome::Pending };
        Challenge { expires_in: left.as_secs(), status, ..self.challenge.clone() }
    }
}

impl<T> Approvals<T> {
    pub(crate) fn new() -> Self {
        Self { pending: Vec::new(), past: VecDeque::new() }
    }

    pub(crate) fn issue(
        &mut self,
        id: String,
        intent: String,
        details: Option<String>,
        requester_id: String,
        request: T,
        now: Duration,
    ) -> Result<Challenge, TooMany> {
        if self.pending.len() >= MAX_PENDING {
            return Err(TooMany);
        }
        let (expires_in, status) = (TTL.as_secs(), Outcome::Pending);
        let challenge = Challenge { id, intent, requester_id, expires_in, status, details };
        let deadline = now.saturating_add(TTL);
        self.pending.push(Pending { challenge: challenge.clone(), deadline, request });
        Ok(challenge)
    }

    pub(crate) fn resolve(
        &mut self,
        id: &str,
        verdict: Verdict,
        now: Duration,
    ) -> Result<(Challenge, T), Refusal> {
        let live = |pending: &Pending<T>| pending.challenge.id == id && now < pending.deadline;
        let Some(index) = self.pending.iter().position(live) else {
            return Err(match self.find(id, now)?.status {
                Outcome::Expired => Refusal::Expired,
                outcome => Refusal::Used(outcome),
            });
        };
        let pending = self.pending.remove(index);
        Ok(match verdict {
            Verdict::Approve => self.end(pending, Outcome::Approved),
            Verdict::Deny => self.end(pending, Outcome::Denied),
        })
    }

    /// Ends the challenges whose time is up.
    pub(crate) fn expire(&mut self, now: Duration) -> Vec<(Challenge, T)> {
        let due: Vec<_> = self.pending.extract_if(.., |pending| pending.deadline <= now).collect();
        due.into_iter().map(|pending| self.end(pending, Outcome::Expired)).collect()
    }

    /// The ids of the challenges that wait for such a request.
    pub(crate) fn asking(&self, wanted: impl Fn(&T) -> bool) -> Vec<String> {
        let found = self.pending.iter().filter(|pending| wanted(&pending.request));
        found.map(|pending| pending.challenge.id.clone()).collect()
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.pending.iter().map(|pending| pending.deadline).min()
    }

    pub(crate) fn pending(&self, now: Duration) -> Vec<Challenge> {
        let live = self.pending.iter().filter(|pending| now < pending.deadline);
        live.map(|pending| pending.at(now)).collect()
    }

    pub(crate) fn find(&self, id: &str, now: Duration) -> Result<Challenge, Refusal> {
        let pending = self.pending.iter().find(|pending| pending.challenge.id == id);
        let past = || self.past.iter().find(|challenge| challenge.id == id).cloned();
        pending.map(|pending| pending.at(now)).or_else(past).ok_or(Refusal::Unknown)
    }

    fn end(&mut self, pending: Pending<T>, status: Outcome) -> (Challenge, T) {
        let challenge = Challenge { expires_in: 0, status, ..pending.challenge };
        self.past.push_front(Challenge { details: None, ..challenge.clone() });
        self.past.truncate(MAX_PAST);
        (challenge, pending.request)
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn issue(approvals: &mut Approvals<usize>, n: usize, now: Duration) -> bool {
        approvals.issue(n.to_string(), String::new(), None, String::new(), n, now).is_ok()
    }

    #[test]
    fn a_challenge_can_be_approved_until_its_deadline_and_not_at_it() {
        let mut approvals = Approvals::new();
        assert!(
            issue(&mut approvals, 1, Duration::ZERO) && issue(&mut approvals, 2, Duration::ZERO)
        );
        let just_before = TTL - Duration::from_nanos(1);
        assert_eq!(approvals.resolve("1", Verdict::Approve, just_before).unwrap().1, 1);
        assert_eq!(approvals.resolve("2", Verdict::Approve, TTL), Err(Refusal::Expired));
        assert_eq!(approvals.pending(TTL), []);
        assert_eq!(
            approvals.resolve("1", Verdict::Deny, TTL),
            Err(Refusal::Used(Outcome::Approved))
        );
        assert_eq!(approvals.resolve("3", Verdict::Approve, TTL), Err(Refusal::Unknown));
    }

    #[test]
    fn only_so_many_wait() {
        let mut approvals = Approvals::new();
        assert!((0..MAX_PENDING).all(|n| issue(&mut approvals, n, Duration::ZERO)));
        assert!(!issue(&mut approvals, MAX_PENDING, Duration::ZERO));
        assert_eq!(approvals.expire(TTL).len(), MAX_PENDING);
        assert!(issue(&mut approvals, MAX_PENDING, TTL));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_challenge_ends_once_and_none_is_resolved_late(
            steps in prop::collection::vec((0..4, 0..8_usize, 0..120_u64), 0..30),
        ) {
            let (mut approvals, mut now) = (Approvals::new(), Duration::ZERO);
            let (mut issued, mut ended) = (Vec::new(), Vec::new());
            for (step, n, seconds) in steps {
                now += Duration::from_secs(seconds);
                if step == 0 {
                    prop_assert!(issue(&mut approvals, issued.len(), now));
                    issued.push(now);
                } else if step == 1 {
                    ended.extend(approvals.expire(now).into_iter().map(|(_, n)| n));
                } else {
                    let verdict = if step == 2 { Verdict::Approve } else { Verdict::Deny };
                    let open = issued.get(n).is_some_and(|&at| now < at + TTL) && !ended.contains(&n);
                    let resolved = approvals.resolve(&n.to_string(), verdict, now);
                    prop_assert_eq!(resolved.is_ok(), open);
                    ended.extend(resolved.map(|(_, n)| n));
                }
            }
            ended.extend(approvals.expire(now + TTL).into_iter().map(|(_, n)| n));
            ended.sort_unstable();
            prop_assert_eq!(ended, (0..issued.len()).collect::<Vec<_>>());
        }
    }
}
