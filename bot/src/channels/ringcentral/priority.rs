//! For whom a call is made, which decides its place in the queue for a rate budget.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::channels::{Chat, Standing, Trust};

tokio::task_local! {
    static CURRENT: Priority;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Priority {
    /// Nobody waits for it.
    Background,
    /// The number tells guests apart, so that they can take turns.
    Guest(u64),
    Owner,
    Operator,
}

impl Priority {
    /// For the answer to a message.
    pub(super) fn of_sender(trust: &Trust, sender: &str, chat: &Chat) -> Self {
        match trust.hears(sender, chat) {
            Some(Standing::Operator) => Self::Operator,
            Some(Standing::Owner) => Self::Owner,
            Some(Standing::Guest) | None => Self::guest(sender),
        }
    }

    pub(super) fn guest(id: &str) -> Self {
        Self::Guest(BuildHasherDefault::<DefaultHasher>::new().hash_one(id))
    }

    /// Gives this priority to every call that `work` makes. A task that it spawns starts without.
    pub(super) fn over<F: Future>(self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self, work)
    }

    /// A call that was given none counts as an owner's.
    pub(super) fn current() -> Self {
        CURRENT.try_get().unwrap_or(Self::Owner)
    }
}
