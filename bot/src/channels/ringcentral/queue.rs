//! The calls that wait for one rate budget: by priority, and guests in turn.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Notify;

use super::priority::Priority;

/// A call's place in the queue. The lowest ticket goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    rank: Reverse<u8>,
    /// Each guest has one call in a round.
    round: u64,
    number: u64,
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: BTreeMap<Ticket, (Priority, Arc<Notify>)>,
    /// The latest round in which a guest was served.
    round: u64,
    issued: u64,
}

impl Queue {
    /// Queues a call. `wakeup` is notified when the call may have become the first.
    pub(super) fn join(&mut self, priority: Priority, wakeup: Arc<Notify>) -> Ticket {
        let round = match priority {
            Priority::Guest(_) => {
                let own = self.waiting.iter().rfind(|(_, (theirs, _))| *theirs == priority);
                own.map_or(self.round, |(ticket, _)| ticket.round.max(self.round)) + 1
            }
            _ => 0,
        };
        self.issued += 1;
        let ticket = Ticket { rank: Reverse(priority.rank()), round, number: self.issued };
        self.rejoin(ticket, priority, wakeup);
        ticket
    }

    /// Puts a call that RingCentral turned away back in its old place.
    pub(super) fn rejoin(&mut self, ticket: Ticket, priority: Priority, wakeup: Arc<Notify>) {
        self.waiting.insert(ticket, (priority, wakeup));
    }

    pub(super) fn first(&self) -> Option<Ticket> {
        self.waiting.keys().next().copied()
    }

    pub(super) fn serve(&mut self, ticket: Ticket) {
        self.round = self.round.max(ticket.round);
        self.leave(ticket);
    }

    pub(super) fn leave(&mut self, ticket: Ticket) {
        self.waiting.remove(&ticket);
        if let Some((_, wakeup)) = self.waiting.values().next() {
            wakeup.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Background, Guest, Operator, Owner};
    use super::*;

    #[test]
    fn the_operator_goes_first_then_owners_then_guests_in_turn() {
        let (noisy, quiet, mut queue) = (Guest(1), Guest(2), Queue::default());
        for priority in [Background, noisy, noisy, noisy, quiet, Owner, quiet, Operator] {
            queue.join(priority, Arc::default());
        }
        let served = std::iter::from_fn(|| {
            let ticket = queue.first()?;
            let priority = queue.waiting[&ticket].0;
            queue.serve(ticket);
            Some(priority)
        });
        let order = [Operator, Owner, noisy, quiet, noisy, quiet, noisy, Background];
        assert_eq!(served.collect::<Vec<_>>(), order);
    }
}
