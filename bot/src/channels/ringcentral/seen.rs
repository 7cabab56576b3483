//! A bounded memory of post ids.

use std::collections::HashSet;
use std::mem;

/// At least this many of the latest ids are remembered, and at most twice as many.
const KEPT: usize = 10_000;

#[derive(Default)]
pub(super) struct Seen {
    newer: HashSet<String>,
    older: HashSet<String>,
}

impl Seen {
    pub(super) fn contains(&self, id: &str) -> bool {
        self.newer.contains(id) || self.older.contains(id)
    }

    /// Says whether the id is new.
    pub(super) fn insert(&mut self, id: &str) -> bool {
        if self.newer.len() >= KEPT {
            self.older = mem::take(&mut self.newer);
        }
        !self.older.contains(id) && self.newer.insert(id.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_ids_are_remembered_and_the_oldest_forgotten() {
        let mut seen = Seen::default();
        assert!((0..=2 * KEPT).all(|id| seen.insert(&id.to_string())));
        assert!((KEPT..=2 * KEPT).all(|id| !seen.insert(&id.to_string())));
        assert!(seen.insert("0"));
    }
}
