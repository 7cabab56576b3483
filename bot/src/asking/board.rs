//! The requests that wait for one sender, and which of them an answer is for. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ringclaw_proxy::SessionId;

/// Requests that may wait for one sender in one chat.
pub(super) const MAX_WAITING: usize = 16;

pub(super) struct Board<T> {
    /// Whether a request has gone unanswered. Someone who missed that may still be answering it.
    has_lost_one: bool,
    /// The sessions of which that is so. With `None` it may be any, as after a restart.
    losers: Option<BTreeSet<SessionId>>,
    waiting: BTreeMap<u64, Entry<T>>,
}

struct Entry<T> {
    session: SessionId,
    posted: Option<Timestamp>,
    request: T,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unmatched {
    #[error("Nothing waits for an answer from you here.")]
    Nothing,
    #[error("Request {0} does not wait for an answer from you. These do: {1}.")]
    Unknown(u64, String),
    #[error("Give the request's number, as in /yes N, /no N or /answer N TEXT. These wait: {0}.")]
    Unnumbered(String),
    #[error("You wrote that before request {0} was posted. Read it, and answer again.")]
    Early(u64),
}

impl<T> Board<T> {
    pub(super) fn new(has_lost_one: bool) -> Self {
        Self { has_lost_one, losers: (!has_lost_one).then(BTreeSet::new), waiting: BTreeMap::new() }
    }

    /// Adds a request, and says whether there was room for it.
    pub(super) fn add(&mut self, number: u64, session: SessionId, request: T) -> bool {
        let entry = Entry { session, posted: None, request };
        self.waiting.len() < MAX_WAITING && self.waiting.insert(number, entry).is_none()
    }

    /// With `only`, the answer is known to be for that session.
    pub(super) fn needs_number(&self, only: Option<SessionId>) -> bool {
        let is_loser = |id| self.losers.as_ref().is_none_or(|all| all.contains(&id));
        only.map_or(self.has_lost_one, is_loser) || self.numbers(only).count() > 1
    }

    /// Whether its sender has nothing to answer, and knows that.
    pub(super) fn is_settled(&self) -> bool {
        !self.has_lost_one && self.waiting.is_empty() && self.losers.iter().all(BTreeSet::is_empty)
    }

    pub(super) fn newest(&self) -> Option<(u64, &T)> {
        self.waiting.last_key_value().map(|(number, entry)| (*number, &entry.request))
    }

    pub(super) fn sessions(&self) -> impl Iterator<Item = SessionId> {
        self.waiting.values().map(|entry| entry.session)
    }

    pub(super) fn posted(&mut self, number: u64, at: Timestamp) {
        self.waiting.entry(number).and_modify(|entry| entry.posted = Some(at));
    }

    pub(super) fn is_posting(&self) -> bool {
        self.waiting.values().any(|entry| entry.posted.is_none())
    }

    /// Takes away a request that was not answered, for whatever reason.
    pub(super) fn withdraw(&mut self, number: u64) {
        if let Some(Entry { session, .. }) = self.waiting.remove(&number) {
            self.has_lost_one = true;
            self.losers.iter_mut().for_each(|all| _ = all.insert(session));
        }
    }

    /// Notes that the sender has been told so, if nothing waits.
    pub(super) fn tell_if_empty(&mut self) {
        if self.waiting.is_empty() {
            *self = Self::new(false);
        }
    }

    /// The request that an answer is for. With no number, it must be of the session `only`.
    pub(super) fn find(
        &self,
        number: Option<u64>,
        only: Option<SessionId>,
        at: Timestamp,
    ) -> Result<(u64, &T), Unmatched> {
        self.waiting.keys().next().ok_or(Unmatched::Nothing)?;
        let all = || Vec::from_iter(self.waiting.keys().map(u64::to_string)).join(", ");
        let sole = || self.numbers(only).next().filter(|_| !self.needs_number(only));
        let number = number.or_else(sole).ok_or_else(|| Unmatched::Unnumbered(all()))?;
        match self.waiting.get(&number) {
            Some(Entry { posted: Some(posted), request, .. }) if *posted <= at => {
                Ok((number, request))
            }
            Some(_) => Err(Unmatched::Early(number)),
            None => Err(Unmatched::Unknown(number, all())),
        }
    }

    pub(super) fn answered(&mut self, number: u64) -> Option<T> {
        let Entry { session, request, .. } = self.waiting.remove(&number)?;
        // An answer that is sent twice must not go to a request that already waits.
        self.has_lost_one = !self.waiting.is_empty();
        let has_more = self.numbers(Some(session)).next().is_some();
        let losers =
            self.losers.get_or_insert_with(|| self.waiting.values().map(|it| it.session).collect());
        _ = if has_more { losers.insert(session) } else { losers.remove(&session) };
        Some(request)
    }

    fn numbers(&self, only: Option<SessionId>) -> impl Iterator<Item = u64> {
        let fitting =
            self.waiting.iter().filter(move |it| only.is_none_or(|id| id == it.1.session));
        fitting.map(|(number, _)| *number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn an_answer_counts_only_for_a_request_posted_before_it() {
        let mut board = Board::new(false);
        board.add(1, SessionId(1), "rm");
        assert_eq!(board.find(None, None, at(9)), Err(Unmatched::Early(1)));
        board.posted(1, at(5));
        assert_eq!(board.find(Some(1), None, at(4)), Err(Unmatched::Early(1)));
        assert_eq!(board.find(None, None, at(6)), Ok((1, &"rm")));
    }

    #[test]
    fn with_several_waiting_or_after_one_is_withdrawn_an_answer_needs_its_number() {
        let mut board = Board::new(false);
        for (number, request) in [(1, "ls"), (2, "rm")] {
            board.add(number, SessionId(1), request);
            board.posted(number, at(0));
        }
        assert_eq!(board.find(None, None, at(1)), Err(Unmatched::Unnumbered("1, 2".into())));
        board.withdraw(1);
        assert_eq!(board.find(None, None, at(1)), Err(Unmatched::Unnumbered("2".into())));
        assert_eq!(board.find(Some(1), None, at(1)), Err(Unmatched::Unknown(1, "2".into())));
        assert_eq!(board.find(Some(2), None, at(1)), Ok((2, &"rm")));
        assert_eq!(board.answered(2), Some("rm"));
        assert!(!board.needs_number(None));
        assert_eq!(
            (0..99).filter(|&number| board.add(number, SessionId(1), "ls")).count(),
            MAX_WAITING
        );
    }

    #[test]
    fn an_answer_for_one_session_never_goes_to_anothers_request() {
        let (mut board, of) = (Board::new(false), |id| Some(SessionId(id)));
        for (number, request) in [(1, "ls"), (2, "rm")] {
            board.add(number, SessionId(number), request);
            board.posted(number, at(0));
        }
        assert_eq!(board.find(None, of(1), at(1)), Ok((1, &"ls")));
        board.answered(1);
        assert_eq!(board.find(None, of(1), at(1)), Err(Unmatched::Unnumbered("2".into())));
        assert_eq!(board.find(None, of(2), at(1)), Ok((2, &"rm")));
        board.withdraw(2);
        board.add(3, SessionId(2), "rm -r");
        assert!(board.needs_number(of(2)));
    }
}
