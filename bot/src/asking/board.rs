//! The requests that wait for one sender, and which of them an answer is for. It does no I/O.

use std::collections::BTreeMap;

use jiff::Timestamp;

/// Requests that may wait for one sender in one chat.
pub(super) const MAX_WAITING: usize = 16;

pub(super) struct Board<T> {
    /// Whether a request has gone unanswered. Someone who missed that may still be answering it.
    has_lost_one: bool,
    waiting: BTreeMap<u64, (Option<Timestamp>, T)>,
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
        Self { has_lost_one, waiting: BTreeMap::new() }
    }

    /// Adds a request, and says whether there was room for it.
    pub(super) fn add(&mut self, number: u64, request: T) -> bool {
        self.waiting.len() < MAX_WAITING && self.waiting.insert(number, (None, request)).is_none()
    }

    pub(super) fn needs_number(&self) -> bool {
        self.has_lost_one || self.waiting.len() > 1
    }

    /// Whether its sender has nothing to answer, and knows that.
    pub(super) fn is_settled(&self) -> bool {
        !self.has_lost_one && self.waiting.is_empty()
    }

    pub(super) fn newest(&self) -> Option<(u64, &T)> {
        self.waiting.last_key_value().map(|(number, (_, request))| (*number, request))
    }

    pub(super) fn posted(&mut self, number: u64, at: Timestamp) {
        self.waiting.entry(number).and_modify(|(posted, _)| *posted = Some(at));
    }

    pub(super) fn is_posting(&self) -> bool {
        self.waiting.values().any(|(posted, _)| posted.is_none())
    }

    /// Takes away a request that was not answered, for whatever reason.
    pub(super) fn withdraw(&mut self, number: u64) {
        self.has_lost_one |= self.waiting.remove(&number).is_some();
    }

    /// Notes that the sender has been told so, if nothing waits.
    pub(super) fn tell_if_empty(&mut self) {
        self.has_lost_one &= !self.waiting.is_empty();
    }

    /// The request that an answer is for.
    pub(super) fn find(&self, number: Option<u64>, at: Timestamp) -> Result<(u64, &T), Unmatched> {
        let first = *self.waiting.keys().next().ok_or(Unmatched::Nothing)?;
        let all = || Vec::from_iter(self.waiting.keys().map(u64::to_string)).join(", ");
        if number.is_none() && self.needs_number() {
            return Err(Unmatched::Unnumbered(all()));
        }
        let number = number.unwrap_or(first);
        match self.waiting.get(&number) {
            Some((Some(posted), request)) if *posted <= at => Ok((number, request)),
            Some(_) => Err(Unmatched::Early(number)),
            None => Err(Unmatched::Unknown(number, all())),
        }
    }

    pub(super) fn answered(&mut self, number: u64) -> Option<T> {
        // An answer that is sent twice must not go to a request that already waits.
        self.has_lost_one = self.waiting.len() > 1;
        self.waiting.remove(&number).map(|(_, request)| request)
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
        board.add(1, "rm");
        assert_eq!(board.find(None, at(9)), Err(Unmatched::Early(1)));
        board.posted(1, at(5));
        assert_eq!(board.find(Some(1), at(4)), Err(Unmatched::Early(1)));
        assert_eq!(board.find(None, at(6)), Ok((1, &"rm")));
    }

    #[test]
    fn with_several_waiting_or_after_one_is_withdrawn_an_answer_needs_its_number() {
        let mut board = Board::new(false);
        for (number, request) in [(1, "ls"), (2, "rm")] {
            board.add(number, request);
            board.posted(number, at(0));
        }
        assert_eq!(board.find(None, at(1)), Err(Unmatched::Unnumbered("1, 2".into())));
        board.withdraw(1);
        assert_eq!(board.find(None, at(1)), Err(Unmatched::Unnumbered("2".into())));
        assert_eq!(board.find(Some(1), at(1)), Err(Unmatched::Unknown(1, "2".into())));
        assert_eq!(board.find(Some(2), at(1)), Ok((2, &"rm")));
        assert_eq!(board.answered(2), Some("rm"));
        assert!(!board.needs_number());
        assert_eq!((0..99).filter(|&number| board.add(number, "ls")).count(), MAX_WAITING);
    }
}
