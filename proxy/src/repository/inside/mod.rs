//! The step that runs in the sandbox, on a clone whose hooks, filters and config are the agent's.

mod commit;
mod in_place;
mod prepare;
mod programs;
mod restore;
mod settle;
mod status;
mod survey;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

pub(super) use self::in_place::DELETED;
pub(super) use self::restore::ignore_rule;
pub(super) use self::settle::{PNPM_RECORD, Settle};
use super::git::{Git, GitError};
use super::objects::{self, Refs};
use super::state::{Operation, State};
use super::work::{GIVEN, Given};

/// In the temporary folder: what the step has found, and the objects that the store lacks.
pub(super) const REPORT: &str = "ringclaw-turn.json";
pub(super) const PACK: &str = "ringclaw-turn.pack";

/// Every path is as the sandbox sees it.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) checkout: PathBuf,
    pub(super) store: PathBuf,
    pub(super) temporary: PathBuf,
    /// What the clone held when it was last saved, and other commits that the store has.
    pub(super) seen: State,
    pub(super) known: Vec<String>,
    /// Set when an agent has ended since the last step. Any lock of git's is then stale, and the
    /// clone may be about to go, so it is searched more closely.
    pub(super) is_thorough: bool,
    /// Whether the clone's hooks and filters may run.
    pub(super) runs_programs: bool,
    pub(super) task: Task,
}

/// Each ends by reporting all that the clone holds.
#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    /// Changes nothing, since the agent may be at work in the background.
    Look,
    /// Only looks too, at a private git folder that has the user's own files as its checkout.
    InPlace,
    Commit(Commit),
    /// Touches only the carried folders, so it alone reports nothing.
    Settle(Settle),
    Prepare {
        restore: Option<State>,
        advance: Option<Advance>,
    },
}

/// How to commit what the agent has left uncommitted.
#[derive(Serialize, Deserialize)]
pub(super) struct Commit {
    pub(super) title: String,
    /// With none, it is the user of the clone's config.
    pub(super) author: Option<String>,
    pub(super) followed: String,
    pub(super) tip: Option<String>,
    /// The filters that the user's git has, and the sandbox's lacks.
    pub(super) filters: BTreeSet<String>,
}

/// Moves a branch, unless the agent has moved it or has changes in the way.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Advance {
    pub(super) branch: String,
    pub(super) from: Option<String>,
    pub(super) to: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) state: State,
    /// What was not committed, each with the reason.
    pub(super) uncommitted: Vec<String>,
    /// Whether the step itself has made a commit.
    pub(super) has_committed: bool,
    /// What is not saved at all.
    pub(super) only_in_clone: Vec<String>,
    /// Whether it has ignored folders that take long to install or build again.
    pub(super) has_installs: bool,
}

struct CloneFolder<'a> {
    order: &'a Order,
    /// Its `.git`.
    own: PathBuf,
    git: Git,
}

/// Runs as `ringclaw-proxy --clone-step FILE`, where the file holds the order.
pub fn step(file: &Path) -> io::Result<()> {
    let order: Order = serde_json::from_slice(&fs::read(file)?)?;
    // The agent may have left a link under either name.
    [REPORT, PACK].iter().for_each(|name| _ = fs::remove_file(order.temporary.join(name)));
    let outcome = order.carry_out(Git::at(&order.checkout)).map_err(|error| error.to_string());
    fs::write(order.temporary.join(REPORT), serde_json::to_vec(&outcome)?)
}

/// Has the clone whose `.git` is `own` borrow from the store, and through that from the mirror.
pub(super) fn connect(own: &Path, store: &Path) -> io::Result<()> {
    let (alternates, lender) = (own.join("objects/info/alternates"), store.join("objects"));
    if fs::read(&alternates).ok().as_deref() != Some(lender.as_os_str().as_bytes()) {
        crate::store::replace(&alternates, lender.as_os_str().as_bytes())?;
    }
    objects::write_shallow(own, &fs::read_to_string(store.join("shallow")).unwrap_or_default())
}

impl Order {
    pub(super) fn carry_out(&self, git: Git) -> Result<Report, GitError> {
        if matches!(self.task, Task::InPlace) {
            return in_place::report(self, git);
        } else if let Task::Settle(settle) = &self.task {
            settle.carry_out(&self.checkout);
            return Ok(Report::default());
        }
        let own = self.checkout.join(".git");
        // If the agent has broken more than this, git says what.
        _ = connect(&own, &self.store);
        let git = git.with("GIT_DIR", &own).with("GIT_WORK_TREE", &self.checkout);
        let git = if self.runs_programs { git } else { programs::without_programs(git)? };
        let clone = CloneFolder { order: self, own, git };
        if self.is_thorough {
            clone.clear_locks();
        }
        if let Task::Prepare { restore, advance } = &self.task {
            restore.iter().try_for_each(|state| clone.restore(state))?;
            clone.take_given()?;
            advance.iter().for_each(|advance| clone.advance(advance));
        }
        let mut status = clone.status()?;
        let head = status.commit.clone();
        let left = match &self.task {
            Task::Commit(commit) => clone.commit(commit, &mut status)?,
            _ => Vec::new(),
        };
        let mut report = clone.survey(status)?;
        report.has_committed = report.state.commit != head;
        report.uncommitted.splice(..0, left);
        clone.pack(&report.state)?;
        Ok(report)
    }
}

impl CloneFolder<'_> {
    /// The user's refs as the clone last took them.
    fn given(&self) -> Refs {
        read_given(&self.own)
    }

    /// Git with a copy of the index, and where that copy is.
    fn with_spare_index(git: &Git, own: &Path) -> io::Result<(Git, tempfile::TempPath)> {
        let spare = tempfile::NamedTempFile::with_prefix_in("index.", own)?.into_temp_path();
        // Git relies on the index's time to see a file that changed in the same moment.
        match fs::metadata(own.join("index")).and_then(|index| index.modified()) {
            Ok(time) => {
                fs::copy(own.join("index"), &spare)?;
                fs::File::open(&spare)?.set_modified(time)?;
            }
            Err(_) => fs::remove_file(&spare)?,
        }
        Ok((git.clone().with("GIT_INDEX_FILE", &spare), spare))
    }

    /// The unfinished operation of which git has left a mark.
    fn marked_operation(&self) -> Option<Operation> {
        Operation::MARKS.iter().find(|(mark, _)| self.own.join(mark).exists()).map(|it| it.1)
    }

    fn clear_locks(&self) {
        let head = fs::read_to_string(self.own.join("HEAD")).unwrap_or_default();
        let locked =
            ["index", "HEAD", "packed-refs", "config", head.trim().trim_start_matches("ref: ")];
        locked.iter().for_each(|file| _ = fs::remove_file(self.own.join(format!("{file}.lock"))));
    }
}

fn read_given(folder: &Path) -> Refs {
    let bytes = fs::read(folder.join(GIVEN)).unwrap_or_default();
    serde_json::from_slice::<Given>(&bytes).unwrap_or_default().refs
}
