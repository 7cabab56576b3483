//! `work.json`: the one record of what a session has made, turn by turn.
//!
//! The objects are in the session's store, `saved.git`, a bare repository that plain git can read.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::branch::Branch;
use super::git::{Git, GitError};
use super::mirror::{Mirror, open_lock};
use super::objects::{self, Format, Refs};
use super::state::State;
use crate::store::{self, Versioned};

/// How many turns can be taken back, and how many earlier commits are kept besides.
pub(super) const MAX_TURNS: usize = 100;
pub(super) const RECORD: &str = "work.json";
const LOCK: &str = "work.lock";
/// In the store: the user's refs that the clone is to have.
pub(super) const GIVEN: &str = "given.json";
/// In the store: the user's ignored files that the clone has copies of.
pub(super) const BROUGHT: &str = "brought.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub(super) now: Point,
    /// The last of each is the next to be undone, or redone.
    pub(super) done: Vec<Turn>,
    pub(super) undone: Vec<Turn>,
    /// The commit before the first turn, once `done` no longer has that turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) began_at: Option<String>,
    /// Counts the turns that changed something.
    pub(super) serial: u64,
    /// The user's branch that the session began on, and the commit of it that was last heard of.
    pub(super) base_ref: Option<String>,
    pub(super) base: Option<String>,
    /// For a session that began at a chosen place: the branch that takes over if its base is deleted.
    pub(super) next_base_ref: Option<String>,
    /// A commit of the branch, and the size of the whole change at that commit.
    pub(super) measured: Option<(String, ChangeSize)>,
    /// Set while the mirror lacks the history before this commit, at which the clone then stops.
    pub(super) stops_at: Option<String>,
    /// What the clone held when it was last saved.
    pub(super) seen: State,
    /// Whether the clone has yet to be brought to `now`.
    pub(super) must_restore: bool,
    /// What the clone holds that the store does not, so that it cannot be built again.
    pub(super) only_in_clone: Vec<String>,
    /// Set if only a new clone is the reason for `must_restore`, and nothing was undone.
    #[serde(default)]
    pub(super) is_rebuilt: bool,
    /// Set if the clone is known to hold no installed dependencies and no build's output.
    #[serde(default)]
    pub(super) lacks_installs: bool,
    /// Commits that no turn names, such as earlier bases and what was written after an undo.
    pub(super) earlier: Vec<String>,
    /// The run of the bot whose `/undo` or `/redo` has not been answered yet.
    pub(super) unanswered: Option<(u64, Way)>,
    pub(super) has_told_of_signing: bool,
    /// Set while the points know only the branch's commits, as after [`Branch::import`].
    #[serde(default)]
    pub(super) is_incomplete: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeSize {
    pub files: u64,
    pub added: u64,
    pub removed: u64,
}

/// The session between two turns.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Point {
    pub(super) state: State,
    /// The clone's branch that `ringclaw/ID` follows, and the commit that `ringclaw/ID` has.
    pub(super) followed: String,
    pub(super) tip: Option<String>,
    /// The saved work that `ringclaw/ID` lacks, in words.
    pub(super) off_branch: Vec<String>,
    /// Why the followed branch's commits were not taken, and what to do.
    pub(super) refusal: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) before: Point,
    pub(super) after: Point,
    /// It cannot be found later, once the base has the branch's own commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) forks: Option<Forks>,
}

/// The commits at which the work left its base, before and after a rebase or a merge.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Forks {
    pub(super) before: String,
    pub(super) after: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    Back,
    Forth,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Given {
    pub(super) refs: Refs,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Brought {
    pub(super) paths: std::collections::BTreeSet<String>,
    /// Those of them that `carry` has brought, each as it was when it was copied.
    #[serde(default)]
    pub(super) carried: std::collections::BTreeMap<String, Carried>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Carried {
    size: u64,
    /// In seconds since 1970, and nanoseconds. The copy is given the same time.
    modified: (i64, i64),
    pub(super) is_secret: bool,
}

impl Carried {
    pub(super) fn of(about: &std::fs::Metadata, is_secret: bool) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self { size: about.len(), modified: (about.mtime(), about.mtime_nsec()), is_secret }
    }

    /// Whether the original or the copy is as it was then.
    pub(super) fn describes(&self, about: &std::fs::Metadata) -> bool {
        Self::of(about, self.is_secret) == *self
    }
}

impl Brought {
    pub(super) fn read(store: &std::path::Path) -> Self {
        store::read(&store.join(BROUGHT)).ok().flatten().unwrap_or_default()
    }
}

impl Versioned for Brought {
    const VERSION: u32 = 1;
}

impl Versioned for Work {
    const VERSION: u32 = 1;
}

impl Versioned for Given {
    const VERSION: u32 = 1;
}

impl Point {
    pub(super) fn clean(branch: &str, tip: Option<String>) -> Self {
        let followed = format!("refs/heads/{branch}");
        Self { state: State::at(&followed, tip.as_ref()), followed, tip, ..Self::default() }
    }

    fn ids(&self) -> impl Iterator<Item = &String> {
        self.state.ids().chain(&self.tip)
    }
}

impl std::fmt::Display for ChangeSize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let plural = if self.files == 1 { "" } else { "s" };
        write!(f, "{} file{plural} +{} -{}", self.files, self.added, self.removed)
    }
}

impl Work {
    /// It grows with each turn that changes something.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Whether the clone still has the files that an undo or a redo has replaced.
    pub fn is_clone_stale(&self) -> bool {
        self.must_restore
    }

    pub fn has_turns(&self) -> bool {
        !self.done.is_empty()
    }

    /// Whether no turn has ever changed anything.
    pub(super) fn is_blank(&self) -> bool {
        self.serial == 0 && !self.has_turns()
    }

    /// Whether the session has ever put a commit on its branch, and still has it there.
    pub fn has_commits(&self) -> bool {
        self.done.first().is_some_and(|first| first.before.tip != self.now.tip)
    }

    /// The commit that the session's first change was made to.
    pub(super) fn start(&self) -> Option<&String> {
        self.began_at.as_ref().or(self.done.first().and_then(|turn| turn.before.tip.as_ref()))
    }

    /// Says what the branch called `name` lacks, if anything.
    pub(super) fn off_branch(&self, name: &str) -> Option<String> {
        let Point { off_branch, refusal, .. } = &self.now;
        let refused = refusal.iter().map(|why| {
            format!("This work is not in {name}, and stays in the agent's clone, because {why}.")
        });
        let saved =
            (!off_branch.is_empty()).then(|| format!("Not on {name}: {}.", off_branch.join("; ")));
        Some(Vec::from_iter(refused.chain(saved)).join(" ")).filter(|text| !text.is_empty())
    }

    pub(super) fn add_turn(&mut self, after: Point, forks: Option<Forks>) {
        let before = std::mem::replace(&mut self.now, after.clone());
        self.done.push(Turn { before, after, forks });
        if self.done.len() > MAX_TURNS {
            self.began_at = self.start().cloned();
        }
        self.done.drain(..self.done.len().saturating_sub(MAX_TURNS));
        // What was undone can no longer be redone, and stays in the store all the same.
        let undone = std::mem::take(&mut self.undone);
        self.keep(undone.iter().flat_map(|turn| turn.after.ids()));
        self.serial += 1;
    }

    /// Gives every point of an incomplete record what the clone has besides, so that no undo drops that.
    pub(super) fn complete(&mut self, found: &State) {
        if !std::mem::take(&mut self.is_incomplete) {
            return;
        }
        let followed = found
            .head
            .clone()
            .filter(|_| found.commit == self.seen.commit)
            .unwrap_or(self.now.followed.clone());
        let turns = self
            .done
            .iter_mut()
            .chain(&mut self.undone)
            .flat_map(|it| [&mut it.before, &mut it.after]);
        for point in turns.chain([&mut self.now]) {
            let own = State::at(&followed, point.tip.as_ref());
            let others = found.refs.clone().into_iter().filter(|(name, _)| *name != followed);
            let (refs, stashes) = (others.chain(own.refs).collect(), found.stashes.clone());
            (point.state, point.followed) = (State { refs, stashes, ..own }, followed.clone());
        }
    }

    pub(super) fn keep<'a>(&mut self, ids: impl IntoIterator<Item = &'a String>) {
        for id in ids {
            self.earlier.retain(|old| old != id);
            self.earlier.push(id.clone());
        }
        self.earlier.drain(..self.earlier.len().saturating_sub(10 * MAX_TURNS));
    }

    /// Every object that the session may still need.
    pub(super) fn ids(&self) -> impl Iterator<Item = &String> {
        let turns = self.done.iter().chain(&self.undone).flat_map(|it| [&it.before, &it.after]);
        let points = turns.chain([&self.now]).flat_map(Point::ids);
        points.chain(self.seen.ids()).chain(&self.earlier).chain(&self.base).chain(&self.began_at)
    }

    /// The store's refs: the agent's own under their names, and the rest under `refs/saved/`.
    fn refs(&self) -> Refs {
        let state = if self.must_restore { &self.now.state } else { &self.seen };
        let named = [("head", &state.commit), ("index", &state.index), ("files", &state.files)];
        let named = named.into_iter().filter_map(|(name, id)| Some((name.into(), id.as_ref()?)));
        let stashes =
            state.stashes.iter().enumerate().map(|(n, (id, _))| (format!("stash/{n}"), id));
        let worktrees =
            state.worktrees.iter().enumerate().map(|(n, id)| (format!("worktree/{n}"), id));
        let all = self.ids().map(|id| (format!("all/{id}"), id));
        let saved = named.chain(stashes).chain(worktrees).chain(all);
        let saved = saved.map(|(name, id): (String, _)| (format!("refs/saved/{name}"), id.clone()));
        state.refs.clone().into_iter().chain(saved).collect()
    }
}

impl Branch {
    /// The bare repository that holds all that the session has saved.
    pub fn store(&self) -> std::path::PathBuf {
        self.folder().join("saved.git")
    }

    pub(super) fn store_git(&self) -> Git {
        Git::bare(&self.store())
    }

    pub(super) fn create_store(&self, mirror: &Mirror, format: &Format) -> io::Result<()> {
        objects::create_bare(&self.store(), format)?;
        let lender = mirror.repository().join("objects");
        store::replace(&self.store().join("objects/info/alternates"), lender.as_os_str().as_bytes())
    }

    pub fn work(&self) -> Result<Work, GitError> {
        let lost = || io::Error::other(format!("{} has lost its record", self.name));
        Ok(store::read(&self.folder().join(RECORD))?.ok_or_else(lost)?)
    }

    pub fn has_work(&self) -> bool {
        self.folder().join(RECORD).exists()
    }

    /// The bot and the proxy each hold this from their reading of the record to their writing.
    pub(super) fn lock_work(&self) -> io::Result<File> {
        open_lock(&self.folder().join(LOCK)).and_then(|it| it.lock().map(|()| it))
    }

    pub(super) fn try_lock_work(&self) -> Option<File> {
        open_lock(&self.folder().join(LOCK)).ok().filter(|it| it.try_lock().is_ok())
    }

    pub(super) fn write_work(&self, work: &Work) -> io::Result<()> {
        let (store, record) = (self.store(), self.folder().join(RECORD));
        // Each waits for the disk, and the refs are only for those who read the store by hand.
        std::thread::scope(|scope| {
            scope.spawn(|| objects::write_refs(&store, &work.refs()));
            store::write(&record, work)
        })
    }

    pub(super) fn given(&self) -> Result<Refs, GitError> {
        Ok(store::read::<Given>(&self.store().join(GIVEN))?.unwrap_or_default().refs)
    }

    /// Copies into the store what the session needs of the mirror, and these refs of it do not reach.
    pub(super) fn copy_beyond(&self, refs: &Refs, format: &Format) -> Result<(), GitError> {
        let (work, given, git) = (self.work()?, self.given()?, self.store_git());
        let range = objects::range(work.ids().chain(given.values()), refs.values());
        if !objects::commits(&git, &range)?.is_empty()
            || given.keys().any(|name| !refs.contains_key(name))
        {
            objects::copy(&git, &git, &range, format)?;
        }
        Ok(())
    }
}
