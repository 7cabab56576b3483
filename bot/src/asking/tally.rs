//! Gives each request a number that no other has had, even before a restart.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use ringclaw_proxy::store::{Stored, Versioned};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Count {
    last: u64,
    /// Whether someone may still be answering a request. A restart would end it unseen.
    is_open: bool,
}

impl Versioned for Count {
    const VERSION: u32 = 1;
}

pub(super) struct Tally {
    file: Stored<Count>,
    count: Count,
    was_left_open: bool,
}

impl Tally {
    pub(super) fn open(path: PathBuf) -> Self {
        let existed = path.exists();
        let (file, found) = Stored::open(path);
        // If the count is lost, the clock gives a number that it cannot have reached.
        let lost = Count { last: Timestamp::now().as_second().unsigned_abs(), is_open: true };
        let count = found.or(existed.then_some(lost)).unwrap_or_default();
        if existed && found.is_none() {
            drop(file.save(&count));
        }
        Self { file, count, was_left_open: count.is_open }
    }

    /// Whether the last run of the bot ended with a request unanswered.
    pub(super) fn was_left_open(&self) -> bool {
        self.was_left_open
    }

    /// The number must not be shown before the future has succeeded.
    pub(super) fn next(&mut self) -> (u64, impl Future<Output = io::Result<()>> + use<>) {
        self.count = Count { last: self.count.last.saturating_add(1), is_open: true };
        (self.count.last, self.file.save(&self.count))
    }

    pub(super) fn note_open(&mut self, is_open: bool) {
        if std::mem::replace(&mut self.count.is_open, is_open) != is_open {
            drop(self.file.save(&self.count));
        }
    }
}
