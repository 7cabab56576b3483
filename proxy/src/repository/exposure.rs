//! Which repositories an agent can write, or could once.
//!
//! An agent that works in place can make a repository, and with it the config that the host's git obeys there.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::slot::Slot;
use crate::store::{self, Versioned};
use crate::{Home, programs};

const RECORD: &str = "protected.json";

/// Each variant is worse than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exposure {
    Never,
    /// An agent may have chosen its remotes.
    Earlier,
    /// An agent can change its config at any moment.
    Now,
}

/// The paths of a workspace that one sandbox cannot write.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Protected {
    pub(crate) paths: Vec<PathBuf>,
}

impl Versioned for Protected {
    const VERSION: u32 = 1;
}

impl Exposure {
    /// `git` is a `.git` or a git folder, with no link on the way to it.
    pub(crate) fn of(home: &Home, git: &Path) -> Self {
        let slots = git.ancestors().flat_map(|workspace| Slot::all(home, &[workspace]));
        let open = slots.filter(|slot| Protected::read(slot).is_some_and(|it| !it.holds(git)));
        // A record that nobody holds is a killed proxy's, whose agent may have made this since its last check.
        let by_slots =
            open.map(|slot| if Slot::is_held(&slot) { Self::Now } else { Self::Earlier });
        let by_mark = if programs::is_recorded(home, git) { Self::Earlier } else { Self::Never };
        by_slots.fold(by_mark, Self::max)
    }
}

impl Protected {
    pub(crate) fn read(slot: &Path) -> Option<Self> {
        store::read(&slot.join(RECORD)).ok().flatten()
    }

    /// Says that a sandbox can write all else in the slot's workspace.
    pub(crate) fn announce(&self, slot: &Slot) -> io::Result<()> {
        match Self::read(slot.path()) {
            Some(announced) if announced == *self => Ok(()),
            _ => store::write(&slot.path().join(RECORD), self),
        }
    }

    /// Remembers for good each of these `.git`s that the slot's sandbox could write.
    pub(crate) fn mark_others<'a>(
        home: &Home,
        slot: &Slot,
        markers: impl IntoIterator<Item = &'a PathBuf>,
    ) -> io::Result<()> {
        let Some(protected) = Self::read(slot.path()) else { return Ok(()) };
        markers
            .into_iter()
            .filter(|it| !protected.holds(it))
            .try_for_each(|it| programs::record(home, it))
    }

    /// Call it once the sandbox has gone, and its repositories are marked.
    pub(crate) fn withdraw(slot: &Slot) {
        _ = fs::remove_file(slot.path().join(RECORD));
    }

    fn holds(&self, git: &Path) -> bool {
        self.paths.iter().any(|path| git.starts_with(path))
    }
}
