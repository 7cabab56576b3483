//! `place.json`: what a private git folder was given, and what of the agent's work it still holds.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Home;
use crate::repository::git::{Git, GitError};
use crate::repository::mirror::{self, Mirror};
use crate::repository::objects::{self, Format, Refs};
use crate::repository::state::{Operation, State};
use crate::store::{self, Versioned};

pub(super) const RECORD: &str = "place.json";
pub(super) const STORE: &str = "saved.git";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) given: Given,
    /// The agent's stashes, newest first, and its refs that are neither branches nor tags.
    pub(super) stashes: Vec<(String, String)>,
    pub(super) other_refs: Refs,
    /// The agent's unfinished operation, and all that it had made at the last look during that.
    pub(super) operation: Option<Operation>,
    pub(super) unfinished: Vec<String>,
    /// The store's refs: work that did not reach the user's repository as the agent had it.
    pub(super) kept: Refs,
    /// Whether a git folder that could not be read still borrows from the store.
    pub(super) has_set_aside: bool,
    /// Whether an agent has had a turn, and no last step has followed.
    pub(super) is_open: bool,
}

/// The user's repository when the private folder was last made level with it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Given {
    pub(super) head: Option<String>,
    pub(super) commit: Option<String>,
    pub(super) refs: Refs,
    /// The index as a tree, unless it has a conflict, and what tells that its file has changed.
    pub(super) index: Option<String>,
    pub(super) index_stamp: String,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

impl Record {
    /// Whether the private folder may hold something that is nowhere else.
    pub(super) fn has_work(&self) -> bool {
        self.is_open || self.operation.is_some()
    }

    /// What the step reports if the agent has done nothing.
    pub(super) fn state(&self) -> State {
        let Given { head, commit, index, .. } = self.given.clone();
        let (refs, stashes) = (self.other_refs.clone(), self.stashes.clone());
        State { head, commit, index, refs, stashes, ..State::default() }
    }
}

/// Copies into each store what its folder needs of the mirror, and these refs do not reach.
pub(super) fn copy_beyond(
    home: &Home,
    mirror: &Mirror,
    refs: &Refs,
    format: &Format,
) -> Result<(), GitError> {
    let within = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    for slot in within(&home.in_place()).flat_map(|all| within(&all.path())).map(|it| it.path()) {
        if !mirror.lends_to(&slot.join(STORE)) {
            continue;
        }
        let Some(record) = store::read::<Record>(&slot.join(RECORD))? else { continue };
        let (git, state) = (Git::bare(&slot.join(STORE)), record.state());
        let in_use = state.ids().chain(record.given.refs.values()).chain(&record.unfinished);
        let lasting = record.stashes.iter().map(|it| &it.0).chain(record.kept.values());
        let needed = in_use.filter(|_| record.has_work()).chain(lasting);
        let needed = mirror::present(&git, needed.chain(record.other_refs.values()))?;
        let range = objects::range(&needed, refs.values());
        if !objects::commits(&git, &range)?.is_empty() {
            objects::copy(&git, &git, &range, format)?;
        }
    }
    Ok(())
}
