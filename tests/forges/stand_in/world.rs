//! What the forge holds, which a test reads and changes.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::{Answer, Exchange, git};

pub(crate) const TOKEN: &str = "stand-in-forge-token-0123456789";
/// The head of a new pull request, unless there is a repository on disk.
pub(crate) const HEAD: &str = "1111111111111111111111111111111111111111";
/// Each one's id is their place here, from 1. The token is Alice's.
pub(crate) const PEOPLE: [(&str, Access); 4] = [
    ("alice", Access::Write),
    ("bob", Access::Write),
    ("rita", Access::Read),
    ("stranger", Access::None),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Brand {
    GitHub,
    GitLab,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Write,
    Read,
    None,
}

#[derive(Default)]
pub(crate) struct World {
    pub(crate) url: String,
    pub(super) is_gitlab: bool,
    /// The one token that it takes. To revoke it is to change it.
    pub(crate) token: String,
    /// A bare repository, which it serves to git with no login, takes heads from and merges in.
    pub(crate) repository: Option<PathBuf>,
    pub(crate) pulls: Vec<Pull>,
    pub(crate) checks: Vec<Run>,
    /// The ways to merge that the repository allows, in GitHub's words.
    pub(crate) methods: Vec<&'static str>,
    /// GitHub's rules for every branch.
    pub(crate) rules: Vec<serde_json::Value>,
    /// The most items on a page.
    pub(crate) page_size: usize,
    /// Where GitHub sends a client for a log.
    pub(crate) store: String,
    pub(crate) has_graphql: bool,

    /// While this is set, each new request gets no answer, ever.
    pub(crate) hangs: bool,
    /// While this is set, each request is told to wait that many seconds.
    pub(crate) rate_limit: Option<u64>,
    /// The next change, such as "create", is made, and its connection is then cut.
    pub(crate) loses_next_answer: bool,
    /// The next requests get these, whatever they ask.
    pub(crate) scripted: VecDeque<Answer>,

    /// Every request but git's, those that hang included.
    pub(crate) calls: usize,
    pub(crate) exchanges: Vec<Exchange>,
}

pub(crate) struct Pull {
    pub(crate) number: u64,
    pub(crate) branch: String,
    pub(crate) base: String,
    /// As the forge has it, so on GitLab with a draft's prefix.
    pub(crate) title: String,
    pub(crate) body: String,
    pub(crate) head: String,
    pub(crate) is_draft: bool,
    pub(crate) is_open: bool,
    pub(crate) is_from_fork: bool,
    /// The method by which it was merged.
    pub(crate) merged: Option<String>,
    /// GitHub's `mergeable_state`: `clean`, `blocked`, `behind`, `dirty` or `unknown`.
    pub(crate) mergeable: &'static str,
    pub(crate) remarks: Vec<Said>,
}

pub(crate) struct Said {
    /// Its place among the pull request's remarks, from 1. It is also its time, in seconds.
    pub(crate) id: u64,
    pub(crate) author: &'static str,
    pub(crate) kind: Say,
    pub(crate) text: String,
    pub(crate) is_resolved: bool,
    pub(crate) reply_to: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Say {
    Comment,
    /// A comment on a line of a file.
    Line(&'static str, u64),
    Approval,
    RequestForChanges,
    /// A review that is not submitted, with a comment on a line.
    Pending,
}

pub(crate) struct Run {
    pub(crate) id: u64,
    pub(crate) commit: String,
    pub(crate) name: String,
    pub(crate) outcome: Outcome,
    pub(crate) log: String,
    pub(crate) suite: u64,
    /// Another service has set it, so it is no job.
    pub(crate) is_status: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Passed,
    Cancelled,
    Failed,
    Running,
}

impl World {
    pub(super) fn new(brand: Brand, url: &str) -> Self {
        Self {
            url: url.into(),
            is_gitlab: brand == Brand::GitLab,
            token: TOKEN.into(),
            methods: vec!["merge", "squash", "rebase"],
            page_size: 100,
            store: url.into(),
            has_graphql: true,
            ..Self::default()
        }
    }

    /// Opens a pull request into `main`.
    pub(crate) fn open(&mut self, branch: &str) -> &mut Pull {
        let number = self.pulls.len() as u64 + 1;
        self.pulls.push(Pull {
            number,
            branch: branch.into(),
            base: "main".into(),
            title: "A change".into(),
            body: String::new(),
            head: HEAD.into(),
            is_draft: false,
            is_open: true,
            is_from_fork: false,
            merged: None,
            mergeable: "clean",
            remarks: Vec::new(),
        });
        self.pull(number)
    }

    pub(crate) fn pull(&mut self, number: u64) -> &mut Pull {
        self.follow_branches();
        &mut self.pulls[number as usize - 1]
    }

    /// Sets a check on a pull request's head, in place of any of that name.
    pub(crate) fn check(&mut self, number: u64, name: &str, outcome: Outcome) -> &mut Run {
        let commit = self.pull(number).head.clone();
        let id = self.checks.last().map_or(1, |run| run.id + 1);
        self.checks.retain(|run| (&*run.commit, &*run.name) != (&commit, name));
        let (name, log) = (name.into(), String::new());
        self.checks.push(Run { id, commit, name, outcome, log, suite: 1, is_status: false });
        self.checks.last_mut().unwrap()
    }

    pub(crate) fn revoke_token(&mut self) {
        self.token = format!("{}-renewed", self.token);
    }

    /// The requests that count against GitHub's hourly limit.
    pub(crate) fn charged(&self) -> usize {
        self.exchanges.iter().filter(|exchange| exchange.answer.status != 304).count()
    }

    pub(super) fn follow_branches(&mut self) {
        let Some(repository) = &self.repository else { return };
        let heads = git::heads(repository);
        for pull in self.pulls.iter_mut().filter(|pull| pull.is_open) {
            pull.head = heads.get(&pull.branch).unwrap_or(&pull.head).clone();
        }
    }

    pub(super) fn find(&self, number: &str) -> Option<&Pull> {
        self.pulls.iter().find(|pull| pull.number.to_string() == number)
    }

    pub(super) fn has_open(&self, branch: &str) -> bool {
        self.pulls.iter().any(|pull| pull.is_open && !pull.is_from_fork && pull.branch == branch)
    }

    pub(super) fn runs_on<'a>(&'a self, commit: &'a str) -> impl Iterator<Item = &'a Run> {
        self.checks.iter().filter(move |run| run.commit == commit)
    }

    pub(super) fn log(&self, job: &str) -> Option<Answer> {
        let run = self.checks.iter().find(|run| run.id.to_string() == job)?;
        Some(Answer::new(200, run.log.clone().into()))
    }

    pub(super) fn merge(&mut self, number: u64, method: &str) {
        let repository = self.repository.clone();
        let pull = self.pull(number);
        (pull.is_open, pull.merged) = (false, Some(method.into()));
        repository.inspect(|repository| git::merge(repository, &pull.base, &pull.head));
    }
}

impl Pull {
    pub(crate) fn say(&mut self, author: &'static str, kind: Say, text: &str) -> &mut Said {
        let (id, text) = (self.remarks.len() as u64 + 1, text.into());
        self.remarks.push(Said { id, author, kind, text, is_resolved: false, reply_to: None });
        self.remarks.last_mut().unwrap()
    }

    pub(super) fn updated_at(&self) -> String {
        time(self.remarks.len() as u64)
    }
}

pub(super) fn time(seconds: u64) -> String {
    jiff::Timestamp::from_second(1_700_000_000 + seconds as i64).unwrap().to_string()
}

pub(super) fn id_of(name: &str) -> Option<usize> {
    PEOPLE.iter().position(|(known, _)| *known == name).map(|place| place + 1)
}
