//! Removes what a session leaves on the disk, as far as that loses nothing.

use std::fs::File;
use std::io;

use super::branch::{Branch, Mark};
use super::carried_folders::CarriedFolders;
use super::git::{Git, GitError};
use super::work::Work;
use crate::store::{self, remove_tree};

/// How much may go. Each includes the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Clearing {
    /// A clone that can be built again at little cost, or in which nothing was changed.
    Idle,
    /// A clone that can be built again, and all of an ended session that made nothing.
    Cache,
    /// An ended session's store, with its undone turns, once `ringclaw/ID` is merged or deleted.
    Merged,
    /// The work that only a clone or such a store has.
    Everything,
}

#[derive(Default)]
pub struct Cleared {
    pub has_removed_clone: bool,
    /// What has gone for good, or else what would have.
    pub lost: Vec<String>,
}

impl Branch {
    /// What the clone holds that could not be built again.
    pub fn only_in_clone(&self) -> Vec<String> {
        self.keeps(false)
    }

    /// `is_locked` says that the lock is the caller's own, and no running proxy's.
    fn keeps(&self, is_locked: bool) -> Vec<String> {
        if !self.checkout().exists() || !self.has(Mark::Ready) {
            return Vec::new();
        }
        let Ok(work) = self.work() else { return vec!["work that has no record".into()] };
        let is_cut_short =
            self.has(Mark::Unsaved) || (self.has(Mark::Open) && (is_locked || !self.is_in_use()));
        let unsaved =
            is_cut_short.then(|| "whatever the agent wrote after it was last saved".into());
        let operation = work.seen.operation.map(|operation| operation.name().into());
        let refused = work.now.refusal.map(|_| "commits that were refused".into());
        unsaved.into_iter().chain(operation).chain(refused).chain(work.only_in_clone).collect()
    }

    /// Whether the clone has to be put back to a saved state, and git fails in it.
    pub fn needs_new_clone(&self) -> bool {
        self.has(Mark::Broken)
            && self.checkout().exists()
            && self.work().is_ok_and(|work| work.must_restore)
    }

    /// Gives the name under which it is kept, in the branch's folder.
    pub(super) fn set_clone_aside(&self) -> io::Result<String> {
        let kept = store::set_aside(&self.checkout(), &"git fails in it")?;
        Ok(kept.file_name().unwrap_or_default().display().to_string())
    }

    /// Whether the clone has changes that no turn on record accounts for.
    pub fn is_behind_clone(&self, work: &Work) -> bool {
        !work.must_restore && (self.has(Mark::Unsaved) || work.seen != work.now.state)
    }

    /// Says what `ringclaw/ID` lacks of the session's work, if anything.
    pub fn off_branch(&self, work: &Work) -> Option<String> {
        let later = self.is_behind_clone(work).then(|| {
            format!(
                "The agent's latest changes are not on {} yet; its next turn brings them over.",
                self.name
            )
        });
        [work.off_branch(&self.name), later].into_iter().flatten().reduce(|a, b| format!("{a} {b}"))
    }

    /// What the store holds that the user's repository does not.
    pub fn only_in_store(&self) -> Vec<String> {
        let Ok(work) = self.work() else { return Vec::new() };
        let later = (!work.must_restore && work.seen != work.now.state)
            .then(|| "what the agent did after its turn".into());
        let aside = self
            .checkout()
            .with_added_extension("bad")
            .exists()
            .then(|| "an earlier clone beside it".into());
        work.now.off_branch.into_iter().chain(later).chain(aside).collect()
    }

    /// Whether no turn has left anything: no commit, no stash and no ignored file that is not a cache.
    pub fn has_changed_nothing(&self) -> bool {
        self.is_blank(false)
    }

    fn is_blank(&self, is_locked: bool) -> bool {
        self.work().is_ok_and(|work| work.is_blank())
            && self.keeps(is_locked).is_empty()
            && self.only_in_store().is_empty()
    }

    /// Removes the clone and the store of a session that has changed nothing, and says whether it did.
    /// It waits for the session's proxy to end, so end that first. A later turn starts a new branch.
    pub fn discard(&self) -> Result<bool, GitError> {
        let _lock = self.take_over()?;
        let goes = self.is_pruned() || self.is_blank(true);
        if goes {
            self.remove()?;
        }
        Ok(goes)
    }

    /// Does nothing while a proxy has the clone.
    pub fn clear(&self, how: Clearing) -> Result<Cleared, GitError> {
        match self.lock() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(Cleared::default()),
            lock => self.clear_locked(&lock?, how),
        }
    }

    pub(super) fn clear_locked(&self, _lock: &File, how: Clearing) -> Result<Cleared, GitError> {
        let has_ended = self.has(Mark::Ended)
            || self.conversation.is_none()
            || !self.has(Mark::Ready)
            || self.is_unused();
        let force = how == Clearing::Everything;
        let mut cleared = Cleared { lost: self.keeps(true), has_removed_clone: false };
        if !cleared.lost.is_empty() && !force {
            return Ok(cleared);
        }
        let work = self.work().ok();
        let is_wanted = |work: &Work| {
            self.is_behind_clone(work) || (!work.is_blank() && self.is_costly_to_rebuild(work))
        };
        if how == Clearing::Idle && self.checkout().exists() && work.as_ref().is_none_or(is_wanted)
        {
            return Ok(cleared);
        }
        // What a crash leaves of the clone must not pass for the agent's work.
        let draft = self.folder().join("draft");
        remove_tree(&draft)?;
        cleared.has_removed_clone = std::fs::rename(self.checkout(), &draft).is_ok();
        remove_tree(&draft)?;
        if cleared.has_removed_clone {
            CarriedFolders::forget(self.folder())?;
        }
        if let Some(Err(error)) =
            work.as_ref().filter(|_| cleared.has_removed_clone).map(|it| self.shrink_store(it))
        {
            tracing::warn!(branch = self.name, %error, "cannot shrink a session's store");
        }
        let has_made_nothing = work.as_ref().is_some_and(Work::is_blank) || !self.has(Mark::Ready);
        if !has_ended || (how <= Clearing::Cache && !has_made_nothing) {
            return Ok(cleared);
        }
        let (git, head) = (Git::at(&self.repository), self.head());
        let waits = git.line(&["for-each-ref", "--no-merged=HEAD", &head]).map_or_else(
            // `HEAD` may have no commit, and the repository may have gone.
            |_| {
                work.as_ref().is_some_and(Work::has_commits) && (self.repository.exists() || !force)
            },
            |listed| !listed.is_empty(),
        );
        let saved = self.only_in_store();
        if !waits && (force || saved.is_empty()) {
            self.remove()?;
        }
        cleared.lost.extend(saved.into_iter().filter(|_| !waits));
        Ok(cleared)
    }
}
