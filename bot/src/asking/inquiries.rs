//! Every request that waits, by its sender.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use ringclaw_proxy::SessionId;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::board::{Board, Unmatched};
use super::tally::Tally;
use super::words;
use crate::acp::Question;
use crate::identity::{Sender, Session};
use crate::lock;

/// How long an answer waits to learn when its request was posted. A person can answer before the
/// chat service confirms the post.
const POSTING: Duration = Duration::from_secs(2);

pub(crate) struct Inquiries {
    tally: Mutex<Tally>,
    boards: Mutex<HashMap<Sender, Board<Waiting>>>,
    changed: Notify,
}

pub(super) struct Waiting {
    pub(super) session: Session,
    pub(super) question: Option<Question>,
    pub(super) settle: oneshot::Sender<Decision>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Yes,
    YesToAll,
    /// A refusal with its reason, which may be empty.
    No(String),
    Words(String),
}

pub(super) enum Decision {
    Yes,
    YesToAll,
    No,
    Filled(String, Value),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unanswered {
    #[error(transparent)]
    Unmatched(#[from] Unmatched),
    #[error("Request {0} was not asked in this thread. Answer it there, or give its number.")]
    Elsewhere(u64),
    #[error("Request {0} is no question. Answer it with /yes or /no.")]
    NoQuestion(u64),
    #[error("Request {0} is a question. Answer with {1}, or /no.")]
    Unfit(u64, &'static str),
}

impl Inquiries {
    pub(crate) fn open(file: PathBuf) -> Self {
        let (boards, changed) = Default::default();
        Self { tally: Mutex::new(Tally::open(file)), boards, changed }
    }

    /// Settles one of this sender's requests, and returns its number and whose request it was.
    pub(crate) async fn answer(
        &self,
        from: &Session,
        only: Option<SessionId>,
        named: Option<u64>,
        answer: &Answer,
        written: Timestamp,
    ) -> Result<(u64, Session), Unanswered> {
        let sender = &from.sender;
        let posted = async {
            let mut changed = self.changed.notified();
            while lock(&self.boards).get(sender).is_some_and(Board::is_posting) {
                changed.await;
                changed = self.changed.notified();
            }
        };
        _ = timeout(POSTING, posted).await;
        self.with(sender, |board| {
            board.tell_if_empty();
            let (number, waiting) = board.find(named, only, written)?;
            if named.is_none() && waiting.session.thread != from.thread {
                return Err(Unanswered::Elsewhere(number));
            }
            let decision = match (answer, &waiting.question) {
                (Answer::No(_), _) => Decision::No,
                (Answer::Yes, None) => Decision::Yes,
                (Answer::YesToAll, None) => Decision::YesToAll,
                (Answer::Words(_), None) => return Err(Unanswered::NoQuestion(number)),
                (Answer::Words(text), Some(it)) => {
                    let unfit = Unanswered::Unfit(number, words::takes(it));
                    let (key, value) = words::fill(it, text).ok_or(unfit)?;
                    Decision::Filled(key, value)
                }
                (_, Some(it)) => return Err(Unanswered::Unfit(number, words::takes(it))),
            };
            let waiting = board.answered(number).ok_or(Unmatched::Nothing)?;
            waiting.settle.send(decision).or(Err(Unmatched::Nothing))?;
            Ok((number, waiting.session))
        })
    }

    /// Finds whose question a plain message, written at this time, could answer.
    pub(crate) fn awaiting_words(
        &self,
        sender: &Sender,
        only: Option<SessionId>,
        written: Timestamp,
    ) -> Option<Session> {
        let boards = lock(&self.boards);
        let (_, waiting) = boards.get(sender)?.find(None, only, written).ok()?;
        waiting.question.is_some().then(|| waiting.session.clone())
    }

    pub(crate) fn waiting_sessions(&self) -> Vec<SessionId> {
        lock(&self.boards).values().flat_map(Board::sessions).collect()
    }

    /// Says how to answer, if a request waits for this sender.
    pub(crate) fn reminder(&self, sender: &Sender) -> Option<String> {
        let boards = lock(&self.boards);
        let (number, waiting) = boards.get(sender)?.newest()?;
        let how = match waiting.question {
            Some(_) => format!("/answer {number} TEXT"),
            None => format!("/yes {number}"),
        };
        Some(format!("Request {number} still waits. To answer it, send {how} or /no {number}."))
    }

    pub(super) fn next_number(&self) -> (u64, impl Future<Output = io::Result<()>> + use<>) {
        lock(&self.tally).next()
    }

    pub(super) fn with<T>(&self, sender: &Sender, act: impl FnOnce(&mut Board<Waiting>) -> T) -> T {
        let (mut boards, mut tally) = (lock(&self.boards), lock(&self.tally));
        let new = || Board::new(tally.was_left_open());
        let result = act(boards.entry(sender.clone()).or_insert_with(new));
        tally.note_open(!boards.values().all(Board::is_settled));
        self.changed.notify_waiters();
        result
    }
}
