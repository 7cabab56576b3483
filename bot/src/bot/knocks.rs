//! Which strangers may put a request before the operator. No I/O; the time is an argument.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub(super) const COOLDOWN: Duration = Duration::from_secs(24 * 60 * 60);
/// Well below the limit on all challenges, so that strangers cannot crowd out the operator's own.
const MAX_PENDING: usize = 16;

/// A stranger's mention of the bot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Knock {
    pub(super) chat: String,
    pub(super) user: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unheard {
    #[error("challenge already pending")]
    Pending,
    #[error("in cooldown after recent deny/expire")]
    Cooldown,
    #[error("{MAX_PENDING} strangers already wait")]
    Crowded,
}

#[derive(Default)]
pub(super) struct Knocks {
    pending: HashSet<Knock>,
    /// When each cooldown ends.
    cooling: HashMap<Knock, Duration>,
}

impl Knocks {
    pub(super) fn claim(&mut self, knock: &Knock, now: Duration) -> Result<(), Unheard> {
        self.cooling.retain(|_, end| now < *end);
        if self.pending.contains(knock) {
            return Err(Unheard::Pending);
        } else if self.cooling.contains_key(knock) {
            return Err(Unheard::Cooldown);
        } else if self.pending.len() >= MAX_PENDING {
            return Err(Unheard::Crowded);
        }
        self.pending.insert(knock.clone());
        Ok(())
    }

    pub(super) fn release(&mut self, knock: &Knock) {
        self.pending.remove(knock);
    }

    pub(super) fn cool(&mut self, knock: &Knock, now: Duration) {
        self.release(knock);
        self.cooling.insert(knock.clone(), now.saturating_add(COOLDOWN));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;

    fn knock(chat: &str, user: usize) -> Knock {
        Knock { chat: chat.into(), user: user.to_string() }
    }

    #[test]
    fn a_cooldown_lasts_a_day_and_holds_one_person_in_one_chat() {
        let mut knocks = Knocks::default();
        assert_eq!(knocks.claim(&knock("a", 1), START), Ok(()));
        assert_eq!(knocks.claim(&knock("a", 1), START), Err(Unheard::Pending));
        knocks.cool(&knock("a", 1), START);
        assert_eq!(knocks.claim(&knock("b", 1), START), Ok(()));
        assert_eq!(knocks.claim(&knock("a", 2), START), Ok(()));
        let just_before = COOLDOWN - Duration::from_nanos(1);
        assert_eq!(knocks.claim(&knock("a", 1), just_before), Err(Unheard::Cooldown));
        assert_eq!(knocks.claim(&knock("a", 1), COOLDOWN), Ok(()));
    }

    #[test]
    fn only_so_many_wait_and_a_release_starts_no_cooldown() {
        let mut knocks = Knocks::default();
        assert!((0..MAX_PENDING).all(|user| knocks.claim(&knock("a", user), START).is_ok()));
        assert_eq!(knocks.claim(&knock("b", 0), START), Err(Unheard::Crowded));
        knocks.release(&knock("a", 0));
        assert_eq!(knocks.claim(&knock("a", 0), START), Ok(()));
    }
}
