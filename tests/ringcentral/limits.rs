//! Rate limits, and faults on demand.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

pub(super) const WINDOW: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Group {
    Light,
    Medium,
    Heavy,
    Auth,
}

impl Group {
    pub(super) fn of(method: &str, path: &[&str]) -> Self {
        match (method, path) {
            (_, ["oauth", ..]) => Self::Auth,
            (_, [.., "search"] | ["files"]) | ("GET", ["chats", _, "tasks" | "notes"]) => {
                Self::Heavy
            }
            ("GET", [.., "extension", _] | ["chats", _, "posts", _])
            | ("GET", ["recent" | "chats" | "conversations" | "persons", _]) => Self::Light,
            _ => Self::Medium,
        }
    }

    fn limit(self) -> usize {
        match self {
            Self::Light => 50,
            Self::Medium => 40,
            Self::Heavy => 10,
            Self::Auth => 5,
        }
    }
}

#[derive(Default)]
pub(crate) struct Limits {
    /// Requests that went over a limit, or came during a penalty.
    pub(crate) breaches: usize,
    /// A limit for every group in place of its own, so that a benchmark does not time the pacing.
    pub(crate) raised: Option<usize>,
    budgets: HashMap<(&'static str, Group), Budget>,
}

#[derive(Default)]
struct Budget {
    spent: VecDeque<Instant>,
    penalised: Option<Instant>,
}

impl Limits {
    pub(super) fn of(&self, group: Group) -> usize {
        self.raised.unwrap_or(group.limit())
    }

    /// Gives what is left, or nothing during a penalty, which each request restarts.
    pub(super) fn spend(&mut self, caller: &'static str, group: Group) -> Option<usize> {
        let limit = self.of(group);
        let budget = self.budgets.entry((caller, group)).or_default();
        budget.spent.retain(|time| time.elapsed() < WINDOW);
        if budget.spent.len() >= limit
            || budget.penalised.is_some_and(|since| since.elapsed() < WINDOW)
        {
            self.breaches += 1;
            self.penalise(caller, group);
            return None;
        }
        budget.spent.push_back(Instant::now());
        Some(limit - budget.spent.len())
    }

    pub(super) fn penalise(&mut self, caller: &'static str, group: Group) {
        self.budgets.entry((caller, group)).or_default().penalised = Some(Instant::now());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// A 429, with its penalty.
    TooMany,
    /// A 503 with `Retry-After`. Nothing is done.
    Unavailable,
    /// A 403. Nothing is done.
    Forbidden,
    /// A 504, although the request was carried out.
    ReplyLost,
    /// The same 504, but nothing is done.
    RequestLost,
    /// A 500. Nothing is done.
    Broken,
    /// The 500 of the daily cap on posts.
    Capped,
    /// A 401, although the token is good.
    Unauthorized,
    /// No answer ever comes, and nothing is done.
    Hangs,
}

#[derive(Default)]
pub(crate) struct Faults {
    once: Vec<(String, Fault)>,
    /// Every request whose `METHOD PATH` holds one of these gets a 503.
    pub(crate) outages: Vec<String>,
    /// Each strikes every request that holds its words, until it is taken out.
    pub(crate) lasting: Vec<(String, Fault)>,
}

impl Faults {
    /// Strikes once, at the next request whose `METHOD PATH` holds these words.
    pub(crate) fn inject(&mut self, words: &str, fault: Fault) {
        self.once.push((words.into(), fault));
    }

    pub(crate) fn are_spent(&self) -> bool {
        self.once.is_empty()
    }

    pub(super) fn take(&mut self, request: &str) -> Option<Fault> {
        if self.outages.iter().any(|words| request.contains(words)) {
            return Some(Fault::Unavailable);
        }
        let strikes = |(words, _): &(String, Fault)| request.contains(words);
        match self.once.iter().position(strikes) {
            Some(index) => Some(self.once.remove(index).1),
            None => self.lasting.iter().find(|it| strikes(it)).map(|(_, fault)| *fault),
        }
    }
}
