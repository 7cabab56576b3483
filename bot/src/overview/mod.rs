//! Describes sessions for `/sessions` and `ringclaw sessions`.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ringclaw_proxy::repository::{Branch, ChangeSize, standings};
use ringclaw_proxy::{Home, Project, SessionId};
use serde::{Deserialize, Serialize};

use crate::forges;
use crate::session_list::{self, Record};
use crate::words::duration;

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub number: u64,
    pub title: Option<String>,
    pub person: String,
    pub agent: String,
    /// The name of its project, or else of its folder.
    pub project: String,
    pub folder: PathBuf,
    pub conversation: String,
    pub branch: Option<String>,
    pub change: Option<ChangeSize>,
    pub pull_request: Option<PullRequest>,
    pub job: Option<String>,
    pub last_used: Option<Timestamp>,
    pub state: State,
}

#[derive(Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    /// In words, such as `open, checks failed`.
    pub state: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Working,
    Waiting,
    Idle,
    Merged,
    Closed,
}

/// The sessions that are working or waiting.
pub(crate) type Active = HashMap<SessionId, State>;

/// Leaves out the jobs' runs that changed nothing. It blocks, since it asks git what is merged.
pub(crate) fn describe(
    mut records: Vec<Record>,
    home: &Home,
    projects: &[Project],
    active: &Active,
) -> Vec<Listed> {
    records.retain(|record| record.state != session_list::State::Unlisted);
    let branch_of =
        |record: &Record| Branch::of_session(home, record.id).filter(|it| !it.is_unused());
    let branches = Vec::from_iter(records.iter().map(branch_of));
    let standings = standings(branches.iter().flatten());
    let standing = |branch: &Option<Branch>| standings.get(&branch.as_ref()?.id);
    let list = |(record, branch): (Record, Option<Branch>)| Listed {
        state: match active.get(&record.id) {
            Some(state) => *state,
            None if record
                .pull_request
                .as_ref()
                .is_some_and(|it| it.state == forges::State::Merged)
                && record.state != session_list::State::Closed =>
            {
                State::Merged
            }
            None if record.state == session_list::State::Closed => State::Closed,
            None if standing(&branch).is_some_and(|it| it.is_merged) => State::Merged,
            None => State::Idle,
        },
        number: record.id.0,
        agent: record.agent().into(),
        project: project_name(record.folder(), projects),
        conversation: record.key.to_string(),
        change: standing(&branch).and_then(|it| it.size),
        branch: branch.map(|it| it.name),
        pull_request: record.pull_request.map(|it| PullRequest {
            number: it.number,
            state: it.standing(),
            url: it.url,
        }),
        folder: record.folder.into(),
        title: record.title,
        person: record.sender,
        job: record.job,
        last_used: record.used,
    };
    records.into_iter().zip(branches).map(list).collect()
}

fn project_name(folder: &Path, projects: &[Project]) -> String {
    let own = || folder.file_name().unwrap_or_default().display().to_string();
    crate::projects::around(folder, projects).map_or_else(own, |project| project.name.clone())
}

impl Listed {
    pub fn size(&self) -> Option<String> {
        self.change.filter(|size| size.files > 0).map(|size| size.to_string())
    }

    /// How long ago it was last used.
    pub fn age(&self) -> Option<String> {
        self.last_used.map(duration::since)
    }
}

impl fmt::Display for PullRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pull request {} ({})", self.number, self.state)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Working => "working",
            Self::Waiting => "waiting for you",
            Self::Idle => "idle",
            Self::Merged => "merged",
            Self::Closed => "closed",
        })
    }
}
