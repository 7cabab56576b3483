//! For whom a call is made, which decides its place in the queue for a rate budget.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ringclaw_proxy::Caller;

use crate::channels::{Chat, Standing, Trust};
use crate::journal::Cause;

tokio::task_local! {
    static CURRENT: Priority;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Priority {
    /// Nobody waits for the call.
    Background,
    /// The number tells guests apart, so that they can take turns.
    Guest(u64),
    Owner,
    Operator,
}

impl Priority {
    /// Returns the priority of the answer to a message.
    pub(super) fn of_sender(trust: &Trust, sender: &str, chat: &Chat) -> Self {
        match trust.hears(sender, chat) {
            Some(Standing::Operator) => Self::Operator,
            Some(Standing::Owner) => Self::Owner,
            Some(Standing::Guest) | None => Self::guest(sender),
        }
    }

    pub(super) fn of_cause(cause: &Cause) -> Self {
        match cause.caller {
            Caller::Operator if cause.person.is_some() => Self::Operator,
            // A script on the host must not spend what is kept for the operator.
            Caller::Operator | Caller::Owner => Self::Owner,
            Caller::Guest => Self::guest(cause.person.as_deref().unwrap_or_default()),
        }
    }

    /// Returns the priority of an agent's action. All guests' actions together count as one guest.
    pub(super) fn of_action(caller: Caller) -> Self {
        if caller > Caller::Guest { Self::Owner } else { Self::guest("actions") }
    }

    pub(super) fn guest(id: &str) -> Self {
        Self::Guest(BuildHasherDefault::<DefaultHasher>::new().hash_one(id))
    }

    /// A higher rank goes first.
    pub(super) fn rank(self) -> u8 {
        match self {
            Self::Background => 0,
            Self::Guest(_) => 1,
            Self::Owner => 2,
            Self::Operator => 3,
        }
    }

    /// How much of a budget may be spent before such a call waits. The rest is kept for others.
    pub(super) fn share(self, limit: usize) -> usize {
        let share = match self {
            // Stay under half of the budget, past which progress is no longer shown.
            Self::Background => limit / 5 * 2,
            Self::Guest(_) => limit - limit / 4,
            Self::Owner => limit - limit / 10,
            Self::Operator => limit,
        };
        share.max(1)
    }

    /// Gives this priority to every call that `work` makes. Tasks that it spawns do not inherit it.
    pub(super) fn over<F: Future>(self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self, work)
    }

    /// Returns the current task's priority, which is an owner's unless one was set.
    pub(super) fn current() -> Self {
        CURRENT.try_get().unwrap_or(Self::Owner)
    }
}
