//! The requests that wait for one sender, and which of them an answer is for. It does no I/O.

use std::collections::BTreeMap;

use jiff::Timestamp;

/// Requests that may wait for one sender in one chat.
pub(super) const MAX_WAITING: usize = 16;

pub(super) struct Board<T> {
    last_number: u32,
    /// Whether a request has expired. Someone who missed that may still be answering it.
    has_expired: bool,
    waiting: BTreeMap<u32, (Option<Timestamp>, T)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unmatched {
    #[error("Nothing waits for an answer from you here.")]
    Nothing,
    #[error("Request {0} does not wait for an answer from you. These do: {1}.")]
    Unknown(u32, String),
    #[error("Give the request's number, as in /yes N, /no N or /answer N TEXT. These wait: {0}.")]
    Unnumbered(String),
    #[error("You wrote that before request {0} was posted. Read it, and answer again.")]
    Early(u32),
}

impl<T> Default for Board<T> {
    fn default() -> Self {
        Self { last_number: 0, has_expired: false, waiting: BTreeMap::new() }
    }
}

impl<T> Board<T> {
    /// Adds a request and returns its number, unless too many wait.
    pub(super) fn add(&mut self, request: T) -> Option<u32> {
        (self.waiting.len() < MAX_WAITING).then(|| {
            self.last_number += 1;
            self.waiting.insert(self.last_number, (None, request));
            self.last_number
        })
    }

    pub(super) fn needs_number(&self) -> bool {
        self.has_expired || self.waiting.len() > 1
    }

    pub(super) fn posted(&mut self, number: u32, at: Timestamp) {
        self.waiting.entry(number).and_modify(|(posted, _)| *posted = Some(at));
    }

    pub(super) fn is_posting(&self) -> bool {
        self.waiting.values().any(|(posted, _)| posted.is_none())
    }

    pub(super) fn withdraw(&mut self, number: u32) {
        self.waiting.remove(&number);
    }

    pub(super) fn expire(&mut self, number: u32) {
        self.has_expired |= self.waiting.remove(&number).is_some();
    }

    /// The request that an answer is for.
    pub(super) fn find(&self, number: Option<u32>, at: Timestamp) -> Result<(u32, &T), Unmatched> {
        let first = *self.waiting.keys().next().ok_or(Unmatched::Nothing)?;
        let all = || Vec::from_iter(self.waiting.keys().map(u32::to_string)).join(", ");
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

    pub(super) fn answered(&mut self, number: u32) -> Option<T> {
        self.has_expired = false;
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
        let mut board = Board::default();
        board.add("rm");
        assert_eq!(board.find(None, at(9)), Err(Unmatched::Early(1)));
        board.posted(1, at(5));
        assert_eq!(board.find(Some(1), at(4)), Err(Unmatched::Early(1)));
        assert_eq!(board.find(None, at(6)), Ok((1, &"rm")));
    }

    #[test]
    fn with_several_waiting_or_after_an_expiry_an_answer_needs_its_number() {
        let mut board = Board::default();
        for request in ["ls", "rm"] {
            let number = board.add(request).unwrap();
            board.posted(number, at(0));
        }
        assert_eq!(board.find(None, at(1)), Err(Unmatched::Unnumbered("1, 2".into())));
        board.expire(1);
        assert_eq!(board.find(None, at(1)), Err(Unmatched::Unnumbered("2".into())));
        assert_eq!(board.find(Some(1), at(1)), Err(Unmatched::Unknown(1, "2".into())));
        assert_eq!(board.find(Some(2), at(1)), Ok((2, &"rm")));
        assert_eq!(board.answered(2), Some("rm"));
        assert!(!board.needs_number());
        assert_eq!((0..99).filter_map(|_| board.add("ls")).count(), MAX_WAITING);
    }
}
