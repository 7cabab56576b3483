//! All that an agent has made in its clone, as ids of objects.

use serde::{Deserialize, Serialize};

use super::objects::Refs;

/// The most refs, stashes and worktrees of the agent's own.
const MAX_IDS: usize = 10_000;

/// It comes from inside the sandbox, so the agent can forge it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    /// The branch that is checked out, and its commit.
    pub(super) head: Option<String>,
    pub(super) commit: Option<String>,
    /// The refs that are not as the clone was given them.
    pub(super) refs: Refs,
    /// Each one's commit and title, newest first.
    pub(super) stashes: Vec<(String, String)>,
    /// Commits of the index and of the files, where those are not as in `commit`.
    pub(super) index: Option<String>,
    pub(super) files: Option<String>,
    /// A commit of each other worktree's files.
    pub(super) worktrees: Vec<String>,
    pub(super) operation: Option<Operation>,
}

/// What git has begun in the clone and not finished.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Operation {
    Merge,
    Rebase,
    CherryPick,
    Revert,
    Bisect,
    /// A stash or a patch was applied, and left a conflict.
    Conflict,
}

impl State {
    /// A clean clone with one branch of its own.
    pub(super) fn at(branch: &str, commit: Option<&String>) -> Self {
        let refs = commit.iter().map(|&id| (branch.into(), id.clone())).collect();
        Self { head: Some(branch.into()), commit: commit.cloned(), refs, ..Self::default() }
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &String> {
        let stashes = self.stashes.iter().map(|(id, _)| id);
        let single = [&self.commit, &self.index, &self.files].into_iter().flatten();
        single.chain(self.refs.values()).chain(stashes).chain(&self.worktrees)
    }

    /// The commit that has its files as they are on the disk.
    pub(super) fn on_disk(&self) -> Option<&String> {
        self.files.as_ref().or(self.commit.as_ref())
    }

    /// Whether the two differ only in which branch is checked out.
    pub(super) fn has_same_work(&self, other: &Self) -> bool {
        let work = |state: &Self| {
            let commit = state.commit.clone().filter(|_| state.head.is_none());
            Self { head: None, commit, ..state.clone() }
        };
        work(self) == work(other)
    }

    /// Whether its ids and names are safe to hand to git.
    pub(super) fn is_well_formed(&self) -> bool {
        let is_id = |id: &String| {
            [40, 64].contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit())
        };
        self.ids().count() <= MAX_IDS
            && self.ids().all(is_id)
            && self.refs.keys().chain(&self.head).all(|it| is_ref_name(it))
    }
}

/// These are the rules of `git check-ref-format`.
fn is_ref_name(name: &str) -> bool {
    let is_part =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.starts_with("refs/")
        && name.split('/').all(is_part)
        && !name.ends_with('.')
        && !name.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c))
        && !["..", "@{"].iter().any(|marks| name.contains(marks))
}

impl Operation {
    /// The files and folders in git's own folder that mark each.
    pub(super) const MARKS: [(&str, Self); 7] = [
        ("rebase-merge", Self::Rebase),
        ("rebase-apply", Self::Rebase),
        ("MERGE_HEAD", Self::Merge),
        ("CHERRY_PICK_HEAD", Self::CherryPick),
        ("REVERT_HEAD", Self::Revert),
        ("sequencer", Self::CherryPick),
        ("BISECT_LOG", Self::Bisect),
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Merge => "an unfinished merge",
            Self::Rebase => "an unfinished rebase",
            Self::CherryPick => "an unfinished cherry-pick",
            Self::Revert => "an unfinished revert",
            Self::Bisect => "an unfinished bisection",
            Self::Conflict => "an unresolved conflict",
        }
    }
}
