//! The slots for agents: who has one, who waits, and who gives way.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringclaw_proxy::Role;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::fleet::Reservation;
use crate::lock;

pub(crate) struct Pool {
    size: usize,
    idle_limit: Duration,
    /// The claims in order of arrival.
    claims: Mutex<Vec<Claim>>,
    freed: Notify,
}

#[derive(Clone)]
struct Claim {
    role: Role,
    state: watch::Sender<State>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Waiting,
    /// The claim waits only for an agent that is already leaving.
    Next,
    Busy,
    Idle(Instant),
    /// The slot is held for a message that may never come, so it gives way to anyone.
    Spare,
    Leaving,
}

/// A session's slot, or its place in the queue for one.
pub(crate) struct Slot(Arc<Occupancy>);

/// The slot is free once this is dropped, which a process delays until it has exited.
struct Occupancy {
    pool: Arc<Pool>,
    claim: Claim,
}

impl Pool {
    pub(crate) fn new(size: usize, idle_limit: Duration) -> Self {
        Self { size, idle_limit, claims: Mutex::default(), freed: Notify::new() }
    }

    pub(crate) fn join(self: &Arc<Self>, role: Role) -> Slot {
        let claim = Claim { role, state: watch::Sender::new(State::Waiting) };
        self.change(|claims| claims.push(claim.clone()));
        Slot(Arc::new(Occupancy { pool: Arc::clone(self), claim }))
    }

    /// Waits for a slot that nobody has or wants, for an agent that is started ahead.
    pub(super) async fn spare(self: &Arc<Self>) -> Slot {
        loop {
            let freed = self.freed.notified();
            if let Some(mut claims) = Some(lock(&self.claims)).filter(|it| it.len() < self.size) {
                let claim = Claim { role: Role::Owner, state: watch::Sender::new(State::Spare) };
                claims.push(claim.clone());
                return Slot(Arc::new(Occupancy { pool: Arc::clone(self), claim }));
            }
            freed.await;
        }
    }

    pub(super) fn idle_limit(&self) -> Duration {
        self.idle_limit
    }

    /// Makes a change, then serves the line: owners first, and each role in order.
    fn change(&self, change: impl FnOnce(&mut Vec<Claim>)) {
        let mut claims = lock(&self.claims);
        change(&mut claims);
        let (mut line, mut taken): (Vec<_>, Vec<_>) =
            claims.iter().partition(|claim| matches!(claim.get(), State::Waiting | State::Next));
        line.sort_by_key(|claim| Reverse(claim.role));
        // These claims still have a slot once all that are leaving have left.
        let mut staying = taken.clone();
        staying.retain(|claim| claim.get() != State::Leaving);
        for claim in line {
            if !self.has_room(&staying, claim.role) {
                let spare = staying.iter().position(|claim| claim.get() == State::Spare);
                let spare = spare.filter(|_| self.is_within_share(&staying, claim.role));
                let Some(idle) = spare.or_else(|| gives_way(&staying, claim.role)) else {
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

    fn has_room(&self, taken: &[&Claim], role: Role) -> bool {
        taken.len() < self.size && self.is_within_share(taken, role)
    }

    /// Guests never hold every slot.
    fn is_within_share(&self, taken: &[&Claim], role: Role) -> bool {
        let guests = taken.iter().filter(|claim| claim.role == Role::Guest).count();
        role == Role::Owner || guests + 1 < self.size
    }
}

/// The agent to end for a newcomer: the one that has been idle longest, starting with guests'. An
/// owner's agent is never ended for a guest.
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
        // The wait cannot fail, since we hold the watch's sender.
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

    /// Returns once the slot has been promised to another session.
    pub(super) async fn given_away(&self) {
        self.0.claim.reach(State::Leaving).await;
    }

    /// Offers the slot to others. Returns once one needs it, or it has been idle for too long.
    /// A `since` in the future makes it the last of its role to give way.
    pub(crate) async fn idle(&self, since: Instant) {
        self.enter(State::Idle(since));
        let expiry = async {
            sleep_until(since).await;
            sleep(self.0.pool.idle_limit.saturating_sub(since.elapsed())).await;
        };
        tokio::select! {
            () = expiry => {}
            () = self.given_away() => {}
        }
    }

    /// Offers the slot to others until `next` is ready.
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
            if matches!(claim.get(), State::Busy | State::Idle(_) | State::Spare) {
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
        self.pool.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Fills a pool of four. Each letter is an arrival: `o` an owner, `g` a guest, a capital if
    /// busy, and `s` a spare slot.
    fn pool(arrivals: &str) -> Vec<Slot> {
        let pool = Arc::new(Pool::new(4, Duration::MAX));
        let arrive = |letter: char| {
            if letter == 's' {
                return pool.spare().now_or_never().unwrap();
            }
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
    fn a_spare_slot_gives_way_first_and_to_anyone_whom_that_lets_in() {
        let cases =
            [("gosOO", "IILBN"), ("OOsOG", "BBLBN"), ("sGGGG", "SBBBW"), ("sgGGG", "SLBBN")];
        for (arrivals, expected) in cases {
            assert_eq!(states(&pool(arrivals)), expected, "{arrivals}");
        }
    }

    #[test]
    fn a_spare_slot_is_only_one_that_nobody_has_or_waits_for() {
        let mut slots = pool("OOOOO");
        let pool = Arc::clone(&slots[0].0.pool);
        let mut spare = Box::pin(pool.spare());
        for _ in 0..2 {
            assert!((&mut spare).now_or_never().is_none());
            slots.remove(0);
        }
        assert!(spare.now_or_never().is_some());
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
