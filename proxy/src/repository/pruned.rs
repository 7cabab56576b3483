//! What stays of a session's branch once its store has gone, so that the session can still go on.
//!
//! Its next branch has the same folder, because an agent may file its history under the clone's path.

use std::{fs, io};

use super::branch::{Branch, LOCK, Mark, RECORD};
use super::work::{self, Work};
use crate::Home;
use crate::SessionId;
use crate::store::{self, remove_tree};

/// The record of the work as it last was. It stays until the next branch has had a turn.
const PRUNED: &str = "pruned.json";

impl Branch {
    /// Whether its store has gone, so that the session's next turn starts from the current base.
    pub fn is_pruned(&self) -> bool {
        self.follows_pruned() && !self.has_work()
    }

    pub(super) fn follows_pruned(&self) -> bool {
        self.folder().join(PRUNED).exists()
    }

    pub(super) fn pruned_work(&self) -> Option<Work> {
        store::read(&self.folder().join(PRUNED)).ok().flatten()
    }

    pub(super) fn forget_pruned(&self) {
        _ = fs::remove_file(self.folder().join(PRUNED));
    }

    /// Removes the store and all else. The caller holds the lock.
    pub(super) fn remove(&self) -> io::Result<()> {
        let work = self.work().ok().filter(|_| self.has(Mark::Ready) && !self.is_unused());
        if !self.is_linked() || (work.is_none() && !self.follows_pruned()) {
            self.unlink()?;
            return remove_tree(self.folder());
        }
        if let Some(mut work) = work.filter(|_| !self.follows_pruned()) {
            work.done.truncate(1);
            (work.undone, work.earlier) = Default::default();
            store::write(&self.folder().join(PRUNED), &work)?;
        }
        // After a crash, no record may name a store that is half gone.
        _ = fs::remove_file(self.folder().join(work::RECORD));
        for entry in fs::read_dir(self.folder())? {
            let entry = entry?;
            if ![RECORD, LOCK, PRUNED].iter().any(|kept| entry.file_name() == *kept) {
                let is_folder = entry.file_type()?.is_dir();
                if is_folder { remove_tree(&entry.path()) } else { fs::remove_file(entry.path()) }?;
            }
        }
        Ok(())
    }

    /// Ends the branch of a session that nobody can resume any more. Work that is not merged stays.
    pub fn abandon(home: &Home, session: SessionId) -> io::Result<()> {
        let Some(branch) = Self::linked(home, session) else { return Ok(()) };
        match branch.is_pruned() {
            true => branch.unlink().and_then(|()| remove_tree(branch.folder())),
            false => branch.end(),
        }
    }
}
