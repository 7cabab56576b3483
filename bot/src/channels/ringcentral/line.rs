//! One chat's posts that wait, in order, for its look-up or its catch-up.

use std::collections::BTreeMap;
use std::mem;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::posts::Posted;
use super::priority::Priority;
use crate::channels::Urgency;
use crate::journal::{Address, Mark};

/// The most posts that may wait in one chat, for each admitted sender and for all strangers
/// together.
const MAX_WAITING: usize = 256;
/// The further places for commands that may take access away.
const RESERVED: usize = 256;
/// The most senders in one chat whose dropped posts are counted, beside those who are admitted.
const MAX_COUNTED: usize = 256;
/// The most dropped posts of one sender that are remembered as dealt with.
const MAX_MARKS: usize = 1024;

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
    /// The posts that were dropped, by sender.
    pub(super) dropped: BTreeMap<String, Dropped>,
}

/// What is kept of one sender's dropped posts, for the notice that counts them.
pub(super) struct Dropped {
    pub(super) to: Address,
    pub(super) marks: Vec<Mark>,
    pub(super) count: usize,
    /// How many of them mention the bot.
    pub(super) mentions: usize,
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
    pub(super) urgency: Urgency,
    /// Whether the post has waited so long that it gets a notice and is not run.
    pub(super) is_stale: bool,
    /// Set once the post has skipped the queue, to whether the chat was then assumed to be direct.
    pub(super) overtook_as: Option<bool>,
}

impl Line {
    pub(super) fn is_direct(&self) -> Option<bool> {
        *self.direct.borrow()
    }

    /// Adds a post, and returns the one that is dropped if too many wait. A command that may take
    /// access away always gets a place, or an earlier message could undo it.
    pub(super) fn add(&mut self, new: Waiting) -> Option<Waiting> {
        let alike = self.waiting.iter().enumerate();
        let alike = alike
            .filter(|(_, old)| old.sender == new.sender || (old.is_stranger && new.is_stranger));
        let count = alike.clone().count();
        if new.urgency == Urgency::Ordinary && count >= MAX_WAITING {
            return Some(new);
        }
        let least = alike.min_by_key(|(_, old)| old.urgency).map(|(at, _)| at);
        let dropped =
            least.filter(|_| count >= MAX_WAITING + RESERVED).map(|at| self.waiting.remove(at));
        self.waiting.push(new);
        dropped
    }

    pub(super) fn count_dropped(&mut self, lost: Waiting, bot: &str) {
        let Waiting { post, sender, is_stranger, overtook_as, .. } = lost;
        let has_room = self.dropped.len() < MAX_COUNTED || self.dropped.contains_key(&sender);
        // A command that skipped the queue has had its outcome.
        if overtook_as.is_some() || (is_stranger && !has_room) {
            return;
        }
        let first = || Dropped { to: post.address(), marks: Vec::new(), count: 0, mentions: 0 };
        let dropped = self.dropped.entry(sender).or_insert_with(first);
        dropped.count += 1;
        dropped.mentions += usize::from(post.mentions(bot));
        dropped.marks.extend((dropped.marks.len() < MAX_MARKS).then(|| post.mark()));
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
