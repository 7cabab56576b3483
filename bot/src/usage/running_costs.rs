//! An agent reports what its whole history has cost, so a turn's cost is the increase.
//!
//! When its process starts again, the figure may go on, fall back to where the last process began
//! (as after a kill), or start from nothing.

use std::io;

use ringclaw_proxy::store::{self, Versioned};
use ringclaw_proxy::usage::Cost;
use ringclaw_proxy::{Home, SessionId};
use serde::{Deserialize, Serialize};

use crate::acp::RunningCost;

/// Past this many sessions, the one whose last turn is oldest is forgotten.
const MAX_SESSIONS: usize = 4096;
/// The characters of an agent's id for a history that tell it from others.
const MAX_ID: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct RunningCosts {
    sessions: Vec<Figures>,
}

/// The amounts are in millionths.
#[derive(Serialize, Deserialize)]
struct Figures {
    session: SessionId,
    history: String,
    /// Where the figure stood when the agent's latest process began.
    at_start: u64,
    last: u64,
}

impl Versioned for RunningCosts {
    const VERSION: u32 = 1;
}

impl RunningCosts {
    pub(super) fn read(home: &Home) -> io::Result<Self> {
        Ok(store::read(&home.running_costs())?.unwrap_or_default())
    }

    pub(super) fn write(&self, home: &Home) -> io::Result<()> {
        store::write(&home.running_costs(), self)
    }

    /// Notes the new figure, and gives what it adds.
    pub(super) fn increase(
        &mut self,
        session: SessionId,
        history: &str,
        now: &RunningCost,
    ) -> Cost {
        let history = String::from_iter(history.chars().take(MAX_ID));
        let known = self.sessions.extract_if(.., |it| it.session == session).next();
        let known = known.filter(|it| it.history == history);
        let (old_start, old_last) = known.map_or((0, 0), |it| (it.at_start, it.last));
        let last = Cost::millionths(now.amount);
        let earlier = [old_last].into_iter().chain(now.is_first.then_some(old_start));
        let before = earlier.filter(|&figure| figure <= last).max().unwrap_or(0);
        let at_start = if now.is_first { before } else { old_start.min(before) };
        self.sessions.drain(..self.sessions.len().saturating_sub(MAX_SESSIONS - 1));
        self.sessions.push(Figures { session, history, at_start, last });
        Cost::new(last - before, &now.currency)
    }
}

#[test]
fn a_turn_costs_the_increase_wherever_a_new_process_takes_the_figure_up() {
    let mut costs = RunningCosts::default();
    for (what, session, history, is_first, amount, increase) in [
        ("the first turn", 1, "a", true, 2.0, 2),
        ("the next turn", 1, "a", false, 7.0, 5),
        ("another session", 2, "a", true, 9.0, 9),
        ("a process that goes on", 1, "a", true, 9.0, 2),
        ("a turn with no news", 1, "a", false, 9.0, 0),
        ("its next turn", 1, "a", false, 12.0, 3),
        ("a process after a kill", 1, "a", true, 8.0, 1),
        ("a process that starts from nothing", 1, "a", true, 3.0, 3),
        ("a new history", 1, "b", true, 4.0, 4),
    ] {
        let now = RunningCost { amount, currency: "USD".into(), is_first };
        let found = costs.increase(SessionId(session), history, &now);
        assert_eq!(found, Cost::new(increase * 1_000_000, "USD"), "{what}");
    }
}
