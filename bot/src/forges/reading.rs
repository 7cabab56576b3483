//! What the three forges' answers have in common.

use jiff::Timestamp;
use serde::Deserialize;
use url::Url;

use super::reply::{clipped, unreadable};
use super::{Author, Check, CheckResult, Error, Job, Proposal, PullRequest, Remark, RemarkKind};

/// In characters.
const MAX_NAME: usize = 200;
const MAX_SUMMARY: usize = 2000;

#[derive(Deserialize)]
#[serde(from = "Names")]
pub(super) struct User(pub(super) Author);

/// Gitea gives both names.
#[derive(Deserialize)]
struct Names {
    id: i64,
    login: Option<String>,
    username: Option<String>,
}

impl From<Names> for User {
    fn from(Names { id, login, username }: Names) -> Self {
        // Gitea's built-in users have negative ids.
        let id = id.try_into().unwrap_or(Author::NOBODY);
        Self(Author { name: clipped(&login.or(username).unwrap_or_default(), MAX_NAME), id })
    }
}

impl Author {
    /// The id of someone who has no account.
    pub(super) const NOBODY: u64 = 0;

    pub(super) fn of(user: Option<User>) -> Self {
        user.map_or_else(|| Self { name: "ghost".into(), id: Self::NOBODY }, |user| user.0)
    }
}

/// What GitHub and Gitea say of someone's access.
#[derive(Deserialize)]
pub(super) struct Permission {
    permission: String,
    user: Option<User>,
}

impl Permission {
    /// It was asked for by name, and a name can pass to someone else.
    pub(super) fn lets_write(self, author: &Author) -> bool {
        is_writing(&self.permission) && Author::of(self.user).id == author.id
    }
}

pub(super) fn is_writing(access: &str) -> bool {
    matches!(access, "write" | "admin" | "owner")
}

/// A plain comment on GitHub or Gitea.
#[derive(Deserialize)]
pub(super) struct Comment {
    pub(super) id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
    /// Gitea files an imported comment under whoever imported it.
    original_author: Option<String>,
}

impl Comment {
    /// `series` tells apart the kinds of remark whose ids are counted apart.
    pub(super) fn into_remark(self, series: &str) -> Dated {
        let is_own = self.original_author.is_none_or(|name| name.is_empty());
        let remark = Remark {
            id: format!("{series}-{}", self.id),
            author: Author::of(self.user.filter(|_| is_own)),
            kind: RemarkKind::Comment,
            text: self.body.unwrap_or_default(),
            place: None,
            is_settled: false,
        };
        (self.created_at, remark)
    }
}

/// A review on GitHub or Gitea.
#[derive(Deserialize)]
pub(super) struct Review {
    pub(super) id: u64,
    user: Option<User>,
    body: Option<String>,
    state: String,
    submitted_at: Option<Timestamp>,
    /// Only Gitea gives these two.
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    pub(super) comments_count: u64,
}

impl Review {
    /// A pending review is none yet, and Gitea also lists each request for one.
    fn kind(&self) -> Option<RemarkKind> {
        match self.state.as_str() {
            "APPROVED" => Some(RemarkKind::Approval),
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => Some(RemarkKind::RequestForChanges),
            "COMMENTED" | "COMMENT" | "DISMISSED" => Some(RemarkKind::Comment),
            _ => None,
        }
    }

    pub(super) fn is_submitted(&self) -> bool {
        self.kind().is_some()
    }

    /// A review that only holds comments on lines says nothing itself.
    pub(super) fn into_remark(self) -> Option<Dated> {
        let remark = Remark {
            id: format!("review-{}", self.id),
            kind: self.kind()?,
            author: Author::of(self.user),
            text: self.body.unwrap_or_default(),
            place: None,
            is_settled: self.dismissed || self.state == "DISMISSED",
        };
        let says_something = remark.kind != RemarkKind::Comment || !remark.text.is_empty();
        says_something.then_some((self.submitted_at?, remark))
    }
}

pub(super) type Dated = (Timestamp, Remark);

pub(super) fn oldest_first(mut remarks: Vec<Dated>) -> Vec<Remark> {
    remarks.sort_by_key(|(time, _)| *time);
    remarks.into_iter().map(|(_, remark)| remark).collect()
}

impl PullRequest {
    /// Holds the forge to what the fields promise.
    pub(super) fn checked(self) -> Result<Self, Error> {
        let is_commit = matches!(self.head.len(), 40 | 64)
            && self.head.bytes().all(|byte| byte.is_ascii_hexdigit());
        let url = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.filter(|_| is_commit).ok_or_else(unreadable)?;
        Ok(Self { url: url.into(), ..self })
    }
}

impl Check {
    pub(super) fn new(name: &str, result: CheckResult, summary: &str, job: Option<Job>) -> Self {
        let summary = clipped(summary.trim(), MAX_SUMMARY);
        Self { name: clipped(name, MAX_NAME), result, summary, job }
    }
}

/// The starts of a title by which a forge knows a draft. The first is the one that we write.
pub(super) struct DraftMarks(pub(super) &'static [&'static str]);

impl DraftMarks {
    pub(super) fn strip<'a>(&self, mut title: &'a str) -> &'a str {
        let after = |title: &'a str, mark: &str| {
            let (start, rest) = title.split_at_checked(mark.len())?;
            start.eq_ignore_ascii_case(mark).then(|| rest.trim_start())
        };
        while let Some(rest) = self.0.iter().find_map(|mark| after(title.trim_start(), mark)) {
            title = rest;
        }
        title
    }

    /// A mark in the proposal's own title does not make it a draft.
    pub(super) fn title(&self, proposal: &Proposal) -> String {
        let title = self.strip(&proposal.title);
        let mark = self.0.first().filter(|_| proposal.is_draft);
        mark.map_or_else(|| title.into(), |mark| format!("{mark} {title}"))
    }
}
