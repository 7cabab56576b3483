//! Which of a person's sessions are at work in a chat, so that a post can say whose it is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ringclaw_proxy::SessionId;

use crate::channels::Label;
use crate::identity::{SeatId, Session};
use crate::lock;

#[derive(Default)]
pub(crate) struct Activity(Mutex<HashMap<SeatId, AtSeat>>);

#[derive(Default)]
struct AtSeat {
    /// The session that the person turned to last.
    latest: Option<SessionId>,
    /// One entry for each message that has no outcome yet.
    busy: Vec<SessionId>,
    job_line: Arc<tokio::sync::Mutex<()>>,
}

/// A message counts as unfinished until this is dropped.
pub(super) struct Unfinished {
    activity: Arc<Activity>,
    seat: SeatId,
    id: SessionId,
}

impl Activity {
    pub(super) fn begin(self: &Arc<Self>, session: &Session) -> Unfinished {
        let (seat, id) = (session.seat(), session.id);
        let mut all = lock(&self.0);
        let here = all.entry(seat.clone()).or_default();
        here.latest = Some(id);
        here.busy.push(id);
        Unfinished { activity: Arc::clone(self), seat, id }
    }

    pub(super) fn job_line(&self, session: &Session) -> Arc<tokio::sync::Mutex<()>> {
        Arc::clone(&lock(&self.0).entry(session.seat()).or_default().job_line)
    }

    /// Notes that the person has turned to this session without a message for it.
    pub(crate) fn turn_to(&self, session: &Session) {
        lock(&self.0).entry(session.seat()).or_default().latest = Some(session.id);
    }

    /// Whether another session of this person's is at work in this chat.
    pub(crate) fn runs_beside_another(&self, session: &Session) -> bool {
        let all = lock(&self.0);
        all.get(&session.seat()).is_some_and(|here| here.busy.iter().any(|id| *id != session.id))
    }

    /// Names the session while another is at work there, or once the person has turned to another.
    pub(crate) fn label(self: &Arc<Self>, session: &Session) -> Label {
        let (activity, session) = (Arc::clone(self), session.clone());
        Arc::new(move || {
            let latest = lock(&activity.0).get(&session.seat()).and_then(|here| here.latest);
            let is_in_doubt =
                latest.is_some_and(|id| id != session.id) || activity.runs_beside_another(&session);
            is_in_doubt.then(|| format!("Session {}", session.id))
        })
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(here) = lock(&self.activity.0).get_mut(&self.seat) {
            here.busy.iter().position(|id| *id == self.id).map(|at| here.busy.swap_remove(at));
        }
    }
}
