//! All that the bot knows of a forge: GitHub, GitLab, Gitea or Forgejo.

mod api;
mod careful;
mod etags;
mod gitea;
mod github;
mod gitlab;
mod http;
mod rate;
mod reached;
mod reading;
mod remote;
mod reply;
mod settings;
mod site;
#[cfg(test)]
mod tests;
mod token;

use std::time::Duration;

use futures_util::future::BoxFuture;

pub(crate) use self::reached::Forges;
pub(crate) use self::settings::Settings;

pub(crate) type Answer<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// One repository on a forge, with the user's token. All text that comes back is other people's.
pub(crate) trait Forge: Send + Sync {
    /// The open pull request from this branch of the repository itself.
    fn find<'a>(&'a self, branch: &'a str) -> Answer<'a, Option<PullRequest>>;

    fn get(&self, number: u64) -> Answer<'_, PullRequest>;

    /// After a lost answer, it finds the pull request that was made, and opens no second one.
    fn create<'a>(&'a self, proposal: &'a Proposal) -> Answer<'a, PullRequest>;

    /// Sets the title, the body and whether it is a draft. It leaves the base alone.
    fn update<'a>(&'a self, old: &'a PullRequest, new: &'a Proposal) -> Answer<'a, PullRequest>;

    /// The latest run of each check on its head.
    fn checks<'a>(&'a self, of: &'a PullRequest) -> Answer<'a, Vec<Check>>;

    /// The end of a check's log, if the forge keeps one.
    fn log<'a>(&'a self, of: &'a Check) -> Answer<'a, Option<String>>;

    /// Its reviews and comments, oldest first, without the forge's own notes.
    fn remarks<'a>(&'a self, on: &'a PullRequest) -> Answer<'a, Vec<Remark>>;

    /// Whether this person may write to the repository.
    fn may_write<'a>(&'a self, author: &'a Author) -> Answer<'a, bool>;

    /// Merges its `head` and no other commit, by the repository's own method and within its protection.
    fn merge<'a>(&'a self, what: &'a PullRequest) -> Answer<'a, ()>;
}

pub(crate) struct Proposal {
    pub(crate) branch: String,
    pub(crate) base: String,
    pub(crate) title: String,
    pub(crate) body: String,
    pub(crate) is_draft: bool,
}

#[derive(Clone)]
pub(crate) struct PullRequest {
    pub(crate) number: u64,
    /// Its page. It is an `http` or `https` address, with no white space.
    pub(crate) url: String,
    /// Without the prefix by which some forges mark a draft.
    pub(crate) title: String,
    pub(crate) body: String,
    pub(crate) base: String,
    /// The id of its last commit, in hexadecimal.
    pub(crate) head: String,
    pub(crate) state: State,
    pub(crate) is_draft: bool,
    /// Set only if the forge has found a conflict with the base.
    pub(crate) conflicts: bool,
    /// It changes whenever a review or a comment is added.
    pub(crate) revision: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Open,
    Merged,
    Closed,
}

pub(crate) struct Check {
    pub(crate) name: String,
    pub(crate) result: CheckResult,
    /// What the check says of itself, which may be empty.
    pub(crate) summary: String,
    /// The job whose log it has.
    job: Option<Job>,
}

enum Job {
    Id(u64),
    /// Gitea's checks name only the job's page, whose numbers are not ids.
    Page {
        commit: String,
        path: String,
    },
}

/// A check that was skipped, or may fail, has passed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CheckResult {
    Passed,
    Failed,
    Running,
}

pub(crate) struct Remark {
    /// No other remark on the pull request has it.
    pub(crate) id: String,
    pub(crate) author: Author,
    pub(crate) kind: RemarkKind,
    pub(crate) text: String,
    pub(crate) place: Option<Place>,
    /// It is resolved or dismissed.
    pub(crate) is_settled: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Author {
    pub(crate) name: String,
    id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RemarkKind {
    Approval,
    RequestForChanges,
    Comment,
}

/// The line that a review's comment is about.
pub(crate) struct Place {
    pub(crate) path: String,
    pub(crate) line: Option<u64>,
    /// The lines of the diff that lead up to it, if the forge gives them.
    pub(crate) hunk: String,
}

/// Each message says what to do, and holds no token.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The forge or its token cannot be found, or the token is refused.
    #[error("{0}")]
    Access(String),
    #[error("the forge's rate limit is used up; try again in {}", crate::words::duration::format(*.0))]
    RateLimited(Duration),
    #[error("the pull request has other commits now; send /merge again to see them")]
    HeadMoved,
    /// The forge's own reason is quoted, on one short line.
    #[error("{0}")]
    Refused(String),
    #[error("the forge did not answer ({0}); try again shortly")]
    Unreachable(String),
}
