//! One chat's posts that wait, in order, for its look-up or its catch-up.

use std::mem;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::posts::Posted;
use super::priority::Priority;

/// The most posts that may wait in one chat, for each admitted sender and for all strangers
/// together.
const MAX_WAITING: usize = 256;

#[derive(Default)]
pub(super) struct Line {
    /// Whether the chat is direct. A post does not say.
    pub(super) direct: watch::Sender<Option<bool>>,
    /// Whether a look-up of the chat's kind is under way.
    pub(super) is_looking_up: bool,
    pub(super) catch_up: Option<CatchUp>,
    /// The priority of whoever wrote last.
    pub(super) priority: Option<Priority>,
    pub(super) waiting: Vec<Waiting>,
}

/// A reading of the posts that may have been missed.
pub(super) struct CatchUp {
    pub(super) since: Timestamp,
    pub(super) priority: Priority,
    pub(super) task: AbortHandle,
}

pub(super) struct Waiting {
    pub(super) post: Posted,
    pub(super) sender: String,
    pub(super) is_stranger: bool,
    /// Whether the post takes access away or stops work, and so skips the queue.
    pub(super) narrows: bool,
    /// Whether the post has waited so long that it gets a notice and is not run.
    pub(super) is_stale: bool,
    /// Set once the post has skipped the queue, to whether the chat was then assumed to be direct.
    pub(super) overtook_as: Option<bool>,
}

impl Line {
    pub(super) fn is_direct(&self) -> Option<bool> {
        *self.direct.borrow()
    }

    pub(super) fn has_room_for(&self, new: &Waiting) -> bool {
        let alike =
            |old: &&Waiting| old.sender == new.sender || (old.is_stranger && new.is_stranger);
        self.waiting.iter().filter(alike).count() < MAX_WAITING
    }

    /// Puts the posts in the chat's own order. `listed` breaks ties between posts with the same
    /// time.
    pub(super) fn sort(&mut self, listed: &[String]) {
        self.waiting.sort_by_cached_key(|Waiting { post, .. }| {
            let place = listed.iter().position(|id| *id == post.id);
            (post.creation_time, place.unwrap_or(usize::MAX))
        });
    }

    /// Returns whether the chat is direct and all its waiting posts, once no look-up or catch-up is
    /// pending.
    pub(super) fn release(&mut self) -> Option<(bool, Vec<Waiting>)> {
        let direct = self.is_direct().filter(|_| self.catch_up.is_none())?;
        Some((direct, mem::take(&mut self.waiting)))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.catch_up.is_none() && !self.is_looking_up
    }
}
