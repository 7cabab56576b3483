//! The slots for agents: who has one, who waits, and who gives way.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringclaw_proxy::Role;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::fleet::Reservation;
use crate::lock;

pub(crate) struct Pool {
    size: usize,
    idle_limit: Duration,
    /// In order of arrival.
    claims: Mutex<Vec<Claim>>,
}

#[derive(Clone)]
struct Claim {
    role: Role,
    state: watch::Sender<State>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Waiting,
    /// Waiting only for an agent that is already leaving.
    Next,
    Busy,
    Idle(Instant),
    Leaving,
}

/// A conversation's slot, or its spot in the line for one.
pub(crate) struct Slot(Arc<Occupancy>);

/// The slot is free once this is dropped, which a process delays until it has exited.
struct Occupancy {
    pool: Arc<Pool>,
    claim: Claim,
}

impl Pool {
    pub(crate) fn new(size: usize, idle_limit: Duration) -> Self {
        Self { size, idle_limit, claims: Mutex::default() }
    }

    pub(crate) fn join(self: &Arc<Self>, role: Role) -> Slot {
        let claim = Claim { role, state: watch::Sender::new(State::Waiting) };
        self.change(|claims| claims.push(claim.clone()));
        Slot(Arc::new(Occupancy { pool: Arc::clone(self), claim }))
    }

    /// Makes a change, then serves the line: owners first, and each role in order.
    fn change(&self, change: impl FnOnce(&mut Vec<Claim>)) {
        let mut claims = lock(&self.claims);
        change(&mut claims);
        let (mut line, mut taken): (Vec<_>, Vec<_>) =
            claims.iter().partition(|claim| matches!(claim.get(), State::Waiting | State::Next));
        line.sort_by_key(|claim| Reverse(claim.role));
        // Who has a slot once all who are leaving have left.
        let mut staying = taken.clone();
        staying.retain(|claim| claim.get() != State::Leaving);
        for claim in line {
            if !self.has_room(&staying, claim.role) {
                let Some(idle) = gives_way(&staying, claim.role) else {
                    claim.set(State::Waiting);
                    continue;
                };
                staying.remove(idle).set(State::Leaving);
            }
            staying.push(claim);
            if self.has_room(&taken, claim.role) {
                taken.push(claim);
                claim.set(State::Busy);
            } else {
                claim.set(State::Next);
            }
        }
    }

    /// Guests never hold every slot.
    fn has_room(&self, taken: &[&Claim], role: Role) -> bool {
        let guests = taken.iter().filter(|claim| claim.role == Role::Guest).count();
        taken.len() < self.size && (role == Role::Owner || guests + 1 < self.size)
    }
}

/// The longest idle, a guest for choice. A guest never ends an owner's agent.
fn gives_way(claims: &[&Claim], newcomer: Role) -> Option<usize> {
    let idle = claims.iter().enumerate().filter_map(|(index, claim)| match claim.get() {
        State::Idle(since) if claim.role <= newcomer => Some((claim.role, since, index)),
        _ => None,
    });
    idle.min().map(|(.., index)| index)
}

impl Claim {
    fn get(&self) -> State {
        *self.state.borrow()
    }

    fn set(&self, state: State) {
        self.state.send_replace(state);
    }

    async fn reach(&self, wanted: State) {
        // It cannot fail: we hold the sender.
        let _ = self.state.subscribe().wait_for(|&state| state == wanted).await;
    }
}

impl Slot {
    /// Whether it has to wait for someone else to finish.
    pub(crate) fn waits(&self) -> bool {
        self.0.claim.get() == State::Waiting
    }

    pub(crate) async fn granted(&self) {
        self.0.claim.reach(State::Busy).await;
    }

    /// Offers the slot to others. Returns once one needs it, or it has been idle for too long.
    /// With `since` yet to come, it is the last of its role to give way.
    pub(crate) async fn idle(&self, since: Instant) {
        self.enter(State::Idle(since));
        let expiry = async {
            sleep_until(since).await;
            sleep(self.0.pool.idle_limit.saturating_sub(since.elapsed())).await;
        };
        tokio::select! {
            () = expiry => {}
            () = self.0.claim.reach(State::Leaving) => {}
        }
    }

    /// Is idle until `next` gives something.
    pub(crate) async fn idle_unless<T>(
        &self,
        since: Instant,
        next: impl Future<Output = Option<T>>,
    ) -> Option<T> {
        tokio::select! {
            // With a message waiting, the slot is never on offer.
            biased;
            next = next => next,
            () = self.idle(since) => None,
        }
    }

    /// Takes the offer back, unless that is too late.
    pub(crate) fn reclaim(&self) -> bool {
        self.enter(State::Busy);
        self.0.claim.get() == State::Busy
    }

    pub(super) fn reservation(&self) -> Reservation {
        self.0.clone()
    }

    fn enter(&self, state: State) {
        let Occupancy { pool, claim } = &*self.0;
        pool.change(|_| {
            if matches!(claim.get(), State::Busy | State::Idle(_)) {
                claim.set(state);
            }
        });
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.enter(State::Leaving);
    }
}

impl Drop for Occupancy {
    fn drop(&mut self) {
        let ours = &self.claim.state;
        self.pool.change(|claims| claims.retain(|claim| !claim.state.same_channel(ours)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills a pool of four. A letter for each arrival: owner or guest, in capitals if busy.
    fn pool(arrivals: &str) -> Vec<Slot> {
        let pool = Arc::new(Pool::new(4, Duration::MAX));
        let arrive = |letter: char| {
            let slot = pool.join(if "oO".contains(letter) { Role::Owner } else { Role::Guest });
            if letter.is_lowercase() {
                slot.enter(State::Idle(Instant::now()));
            }
            slot
        };
        arrivals.chars().map(arrive).collect()
    }

    /// The first letter of each state.
    fn states(slots: &[Slot]) -> String {
        slots.iter().filter_map(|slot| format!("{:?}", slot.0.claim.get()).chars().next()).collect()
    }

    #[test]
    fn guests_give_way_first_and_never_take_the_last_place() {
        let cases = [
            ("GGGG", "BBBW"),
            ("GGGGO", "BBBWB"),
            ("OoooG", "BIIIW"),
            ("OoooO", "BLIIN"),
            ("oGggO", "IBLIN"),
            ("gggG", "LIIN"),
            ("OOooOOO", "BBLLNNW"),
        ];
        for (arrivals, expected) in cases {
            assert_eq!(states(&pool(arrivals)), expected, "{arrivals}");
        }
    }

    #[test]
    fn a_place_passes_on_only_once_its_process_has_gone_and_to_an_owner_first() {
        let mut slots = pool("OOOOGOO");
        let process = slots.remove(0).reservation();
        assert_eq!(states(&slots), "BBBWNW");
        drop(process);
        assert_eq!(states(&slots), "BBBWBW");
        slots.pop();
        slots.remove(0);
        assert_eq!(states(&slots), "BBBB");
    }

    #[test]
    fn a_place_that_was_given_away_cannot_be_reclaimed() {
        let slots = pool("ooOOO");
        assert_eq!(slots.iter().take(2).map(Slot::reclaim).collect::<Vec<_>>(), [false, true]);
    }
}
