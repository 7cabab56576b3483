//! What the gate knows of one session.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use super::calls::Calls;
use crate::audit::Subject;
use crate::control::Level;
use crate::modes::{Meaning, Modes};
use crate::wire::{Id, Outbox, Refusal};
use crate::{MAX_FRAME, Role};

/// Frames that may wait for one session's mode, in each direction.
const MAX_HELD: usize = 4096;

#[derive(Default)]
pub(super) struct Session {
    pub(super) id: String,
    /// `None` until a controller assigns one.
    pub(super) role: Option<Role>,
    pub(super) sender: Option<String>,
    pub(super) conversation: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) loaded: bool,

    pub(super) modes: Modes,
    pub(super) mode: Option<String>,
    /// The ceiling for which the agent last confirmed a mode.
    pub(super) settled: Option<Meaning>,
    /// There is one at a time, since agents need not answer in order. Prompts wait for it.
    pub(super) change: Option<Change>,
    /// The last mode that the agent reported during the change.
    pub(super) noticed: Option<String>,
    pub(super) demote_by: Option<Duration>,
    pub(super) full_access_refused: bool,
    /// Times in this turn that the agent has moved itself above the ceiling.
    pub(super) corrections: u32,
    pub(super) dropped: Option<Dropped>,

    /// The agent's reply to the set-up, until we can put the true mode in it.
    pub(super) reply: Option<(Id, String)>,
    /// The agent's notifications that came after that reply.
    pub(super) updates: Held,
    /// The client's frames that wait for the change.
    pub(super) held: Held,

    /// Names it in the address of `host_exec`, which is given before its id is known.
    pub(super) number: u64,
    pub(super) level: Level,
    pub(super) elevated_until: Option<Duration>,

    pub(super) turns: u32,
    pub(super) calls: Calls,
    /// Terminals that the client runs for it.
    pub(super) terminals: HashSet<String>,
    /// Whether the keeper may be running any.
    pub(super) has_kept_terminals: bool,
    /// Times that its terminals have been ended.
    pub(super) epoch: u64,
    /// Methods whose denial was reported.
    pub(super) denied: HashSet<String>,
}

pub(super) enum Change {
    /// `session/load` or `session/resume`.
    Loading,
    ByClient {
        deadline: Duration,
    },
    ByUs {
        request: Id,
        ceiling: Meaning,
        mode: String,
        deadline: Duration,
    },
}

pub(super) struct Dropped {
    pub(super) why: String,
    /// When the agent is ended, if a turn is still running.
    pub(super) deadline: Duration,
}

impl Session {
    pub(super) fn new(id: &str, role: Option<Role>) -> Self {
        Self { id: id.into(), role, ..Self::default() }
    }

    pub(super) fn subject(&self) -> Subject {
        Subject {
            session: Some(self.id.clone()),
            role: self.role,
            sender_id: self.sender.clone(),
            conversation: self.conversation.clone(),
        }
    }

    pub(super) fn is_owner(&self) -> bool {
        self.role == Some(Role::Owner) && self.dropped.is_none()
    }

    /// False only before its first load is answered, when it can have been given no mode.
    pub(super) fn was_steered(&self) -> bool {
        self.settled.is_some() || !self.is_loading()
    }

    pub(super) fn is_being_steered(&self) -> bool {
        matches!(self.change, Some(Change::ByUs { .. }))
    }

    pub(super) fn is_loading(&self) -> bool {
        matches!(self.change, Some(Change::Loading))
    }

    pub(super) fn has_full_access(&self) -> bool {
        self.mode.is_some() && self.mode.as_deref() == self.modes.meaning(Meaning::FullAccess)
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        match (&self.dropped, &self.change) {
            (Some(dropped), _) => (self.turns > 0).then_some(dropped.deadline),
            (None, Some(Change::ByUs { deadline, .. } | Change::ByClient { deadline })) => {
                Some(self.demote_by.map_or(*deadline, |by| by.min(*deadline)))
            }
            (None, _) => self.demote_by,
        }
    }

    /// Answers the client's requests that wait for this session's mode.
    pub(super) fn refuse_held(&mut self, client: &mut Outbox, refusal: &Refusal) {
        self.updates = Held::default();
        let held = std::mem::take(&mut self.held).frames.into_iter().filter_map(|(id, _)| id);
        for id in self.reply.take().map(|(id, _)| id).into_iter().chain(held) {
            client.refuse(&id, refusal);
        }
    }
}

/// Frames in order, each with its id.
#[derive(Default)]
pub(super) struct Held {
    frames: VecDeque<(Option<Id>, String)>,
    bytes: usize,
}

impl Held {
    pub(super) fn push(&mut self, id: Option<Id>, line: &str) -> Result<(), Refusal> {
        if self.frames.len() >= MAX_HELD || self.bytes + line.len() > MAX_FRAME {
            let limit = format!("{MAX_HELD} frames or {} MiB", MAX_FRAME >> 20);
            return Err(Refusal::failed(format!("more than {limit} wait for this session's mode")));
        }
        self.bytes += line.len();
        self.frames.push_back((id, line.into()));
        Ok(())
    }

    pub(super) fn pop(&mut self) -> Option<String> {
        let (_, line) = self.frames.pop_front()?;
        self.bytes -= line.len();
        Some(line)
    }

    /// Takes out the frames that `pick` names, and gives their ids.
    pub(super) fn remove(&mut self, pick: impl Fn(&str) -> bool) -> Vec<Id> {
        let (picked, kept): (VecDeque<_>, _) =
            self.frames.drain(..).partition(|(_, line)| pick(line));
        self.frames = kept;
        self.bytes = self.frames.iter().map(|(_, line)| line.len()).sum();
        picked.into_iter().filter_map(|(id, _)| id).collect()
    }
}
