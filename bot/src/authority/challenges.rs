//! Challenges: requests that wait for the host. No I/O; the time is an argument.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) const TTL: Duration = Duration::from_secs(5 * 60);
/// How many ended challenges are kept, so that their outcome can be looked up.
const MAX_PAST: usize = 256;

/// Who asked for what, and what came of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    pub id: String,
    pub intent: String,
    pub requester_id: String,
    /// The requester's name, as plain text, if the directory has given one. People choose their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requester_name: Option<String>,
    #[serde(skip)]
    pub(crate) channel: String,
    /// The time left in seconds, or 0 once it has ended.
    pub expires_in: u64,
    pub status: Outcome,
    /// The full text and target of what an approval would post. They are dropped at the verdict.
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
pub(crate) enum NotPending {
    #[error("no such challenge; `ringclaw approval list` shows those that wait")]
    Unknown,
    #[error("that challenge has expired; ask again in chat, and approve in time")]
    Expired,
    #[error("that challenge was already {0}; ask again in chat for a new one")]
    Used(Outcome),
}

/// Each challenge holds a `T` that says what it requests, and returns that exactly once, when it
/// ends.
pub(crate) struct Challenges<T> {
    pending: Vec<Pending<T>>,
    past: VecDeque<Challenge>,
}

struct Pending<T> {
    challenge: Challenge,
    deadline: Duration,
    kind: T,
}

impl Challenge {
    pub(crate) fn new(
        id: String,
        intent: String,
        (channel, requester): (&str, &str),
        details: Option<String>,
    ) -> Self {
        let (expires_in, status) = (TTL.as_secs(), Outcome::Pending);
        let (channel, requester_id) = (channel.into(), requester.into());
        Self {
            id,
            intent,
            requester_id,
            requester_name: None,
            channel,
            expires_in,
            status,
            details,
        }
    }

    /// The requester's id, followed by their name if it is known.
    pub fn requester(&self) -> String {
        match &self.requester_name {
            Some(name) => format!("{} ({name})", self.requester_id),
            None => self.requester_id.clone(),
        }
    }
}

impl Outcome {
    pub(crate) fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Approve => Self::Approved,
            Verdict::Deny => Self::Denied,
        }
    }
}

impl<T> Pending<T> {
    fn at(&self, now: Duration) -> Challenge {
        let left = self.deadline.saturating_sub(now);
        let status = if left.is_zero() { Outcome::Expired } else { Outcome::Pending };
        Challenge { expires_in: left.as_secs(), status, ..self.challenge.clone() }
    }
}

impl<T> Default for Challenges<T> {
    fn default() -> Self {
        Self { pending: Vec::new(), past: VecDeque::new() }
    }
}

impl<T> Challenges<T> {
    pub(crate) fn issue(&mut self, challenge: Challenge, kind: T, deadline: Duration) {
        self.pending.push(Pending { challenge, deadline, kind });
    }

    pub(crate) fn resolve(
        &mut self,
        id: &str,
        verdict: Verdict,
        now: Duration,
    ) -> Result<(Challenge, T), NotPending> {
        let live = |pending: &Pending<T>| pending.challenge.id == id && now < pending.deadline;
        let Some(index) = self.pending.iter().position(live) else {
            return Err(match self.find(id, now)?.status {
                Outcome::Expired => NotPending::Expired,
                outcome => NotPending::Used(outcome),
            });
        };
        let pending = self.pending.remove(index);
        Ok(self.end(pending, Outcome::of(verdict)))
    }

    /// Ends the challenges whose time is up.
    pub(crate) fn expire(&mut self, now: Duration) -> Vec<(Challenge, T)> {
        let due: Vec<_> = self.pending.extract_if(.., |pending| pending.deadline <= now).collect();
        due.into_iter().map(|pending| self.end(pending, Outcome::Expired)).collect()
    }

    /// Ends these challenges as denied.
    pub(crate) fn withdraw(&mut self, unwanted: impl Fn(&T) -> bool) -> Vec<Challenge> {
        let ended: Vec<_> =
            self.pending.extract_if(.., |pending| unwanted(&pending.kind)).collect();
        ended.into_iter().map(|pending| self.end(pending, Outcome::Denied).0).collect()
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &T> {
        self.pending.iter().map(|pending| &pending.kind)
    }

    pub(crate) fn kind(&self, id: &str) -> Option<&T> {
        self.pending.iter().find(|pending| pending.challenge.id == id).map(|pending| &pending.kind)
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.pending.iter().map(|pending| pending.deadline).min()
    }

    pub(crate) fn pending(&self, now: Duration) -> Vec<Challenge> {
        let live = self.pending.iter().filter(|pending| now < pending.deadline);
        live.map(|pending| pending.at(now)).collect()
    }

    pub(crate) fn find(&self, id: &str, now: Duration) -> Result<Challenge, NotPending> {
        let pending = self.pending.iter().find(|pending| pending.challenge.id == id);
        let past = || self.past.iter().find(|challenge| challenge.id == id).cloned();
        pending.map(|pending| pending.at(now)).or_else(past).ok_or(NotPending::Unknown)
    }

    fn end(&mut self, pending: Pending<T>, status: Outcome) -> (Challenge, T) {
        let challenge = Challenge { expires_in: 0, status, ..pending.challenge };
        self.past.push_front(Challenge { details: None, ..challenge.clone() });
        self.past.truncate(MAX_PAST);
        (challenge, pending.kind)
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

    fn issue(challenges: &mut Challenges<usize>, n: usize, now: Duration) -> bool {
        challenges.issue(
            Challenge::new(n.to_string(), String::new(), ("", ""), None),
            n,
            now + TTL,
        );
        challenges.find(&n.to_string(), now).is_ok()
    }

    #[test]
    fn a_challenge_can_be_approved_until_its_deadline_and_not_at_it() {
        let mut challenges = Challenges::default();
        assert!(
            issue(&mut challenges, 1, Duration::ZERO) && issue(&mut challenges, 2, Duration::ZERO)
        );
        let just_before = TTL - Duration::from_nanos(1);
        assert_eq!(challenges.resolve("1", Verdict::Approve, just_before).unwrap().1, 1);
        assert_eq!(challenges.resolve("2", Verdict::Approve, TTL), Err(NotPending::Expired));
        assert_eq!(challenges.pending(TTL), []);
        assert_eq!(
            challenges.resolve("1", Verdict::Deny, TTL),
            Err(NotPending::Used(Outcome::Approved))
        );
        assert_eq!(challenges.resolve("3", Verdict::Approve, TTL), Err(NotPending::Unknown));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_challenge_ends_once_and_none_is_resolved_late(
            steps in prop::collection::vec((0..4, 0..8_usize, 0..120_u64), 0..30),
        ) {
            let (mut challenges, mut now) = (Challenges::default(), Duration::ZERO);
            let (mut issued, mut ended) = (Vec::new(), Vec::new());
            for (step, n, seconds) in steps {
                now += Duration::from_secs(seconds);
                if step == 0 {
                    prop_assert!(issue(&mut challenges, issued.len(), now));
                    issued.push(now);
                } else if step == 1 {
                    ended.extend(challenges.expire(now).into_iter().map(|(_, n)| n));
                } else {
                    let verdict = if step == 2 { Verdict::Approve } else { Verdict::Deny };
                    let open = issued.get(n).is_some_and(|&at| now < at + TTL) && !ended.contains(&n);
                    let resolved = challenges.resolve(&n.to_string(), verdict, now);
                    prop_assert_eq!(resolved.is_ok(), open);
                    ended.extend(resolved.map(|(_, n)| n));
                }
            }
            ended.extend(challenges.expire(now + TTL).into_iter().map(|(_, n)| n));
            ended.sort_unstable();
            prop_assert_eq!(ended, (0..issued.len()).collect::<Vec<_>>());
        }
    }
}
