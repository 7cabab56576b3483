//! What each person has chosen in each chat.

use std::collections::HashMap;
use std::path::PathBuf;

use ringclaw_proxy::{Ask, SessionId};
use serde::{Deserialize, Serialize};

use super::{MAX_SESSIONS, Saved, SessionList};
use crate::authority::elevations::Exec;
use crate::identity::{SeatId, Session};
use crate::lock;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Seat {
    /// These two hold for every session here, whatever its agent and folder.
    pub(crate) ask: Ask,
    pub(crate) exec: Exec,
    /// Where `/cwd` has moved them. Only a chat has this, and never a thread.
    pub(crate) folder: Option<PathBuf>,
    /// The session that `/start` or `/resume` has made the current one.
    pub(crate) session: Option<SessionId>,
}

impl SessionList {
    pub(crate) fn seat(&self, id: &SeatId) -> Seat {
        let records = lock(&self.records);
        records.seats.iter().find(|it| it.0 == *id).map(|it| it.1.clone()).unwrap_or_default()
    }

    pub(crate) fn change_seat(&self, id: SeatId, change: impl FnOnce(&mut Seat)) -> Saved {
        let mut records = lock(&self.records);
        let all = &mut records.seats;
        let old = all.extract_if(.., |it| it.0 == id).next().map(|it| it.1).unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        let is_changed = new != old;
        all.drain(..all.len().saturating_sub(MAX_SESSIONS - 1));
        all.extend((new != Seat::default()).then_some((id, new)));
        if is_changed { self.save(&records) } else { Saved::default() }
    }

    /// The level that `/ask` has set, for the session or for the chat that it is in now.
    pub(crate) fn ask(&self, of: &Session) -> Ask {
        self.seat(&of.seat()).ask.max(self.choices(of.id).ask)
    }

    pub(crate) fn execs(&self) -> HashMap<SeatId, Exec> {
        lock(&self.records).seats.iter().map(|(id, seat)| (id.clone(), seat.exec)).collect()
    }
}
