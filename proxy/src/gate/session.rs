//! What the gate knows of one session.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::approved::Approved;
use super::calls::Calls;
use super::errands::Readiness;
use super::mode_machine::ModeMachine;
use crate::audit::Subject;
use crate::control::Level;
use crate::policy::Ceiling;
use crate::wire::{Frame, Id, Refusal};
use crate::{MAX_FRAME, Permits, Role};

/// Frames that may wait for one session's mode, in each direction.
const MAX_HELD: usize = 4096;

#[derive(Default)]
pub(super) struct Session {
    pub(super) id: String,
    /// `None` until a controller assigns it a role.
    pub(super) permits: Option<Arc<Permits>>,
    pub(super) sender: Option<String>,
    pub(super) conversation: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) loaded: bool,
    /// What the turn hooks have for the agent to hear.
    pub(super) notes: Vec<String>,

    pub(super) mode: ModeMachine,
    /// When the grant ends that its client started.
    pub(super) granted_until: Option<Duration>,
    pub(super) dropped: Option<Dropped>,

    /// The client's frames that wait for a change of mode, or for the turn hooks.
    pub(super) held: Held,
    pub(super) readiness: Readiness,

    /// Identifies the session in the address of `host_exec`, which the agent gets before the session
    /// has an id.
    pub(super) number: u64,
    pub(super) level: Level,
    pub(super) elevated_until: Option<Duration>,

    pub(super) turns: u32,
    /// When the turn must be over, after `ringclaw revoke --stop`.
    pub(super) stop_by: Option<Duration>,
    pub(super) calls: Calls,
    pub(super) approved: Approved,
    /// Terminals that the client runs for it, each as the asker's session id and its own id.
    pub(super) terminals: HashSet<(String, String)>,
    /// The session ids, its own and its subagents', under which the keeper may be running terminals.
    pub(super) keeper_askers: HashSet<String>,
    /// Times that its terminals have been ended.
    pub(super) epoch: u64,
    /// Methods whose denial was reported.
    pub(super) denied: HashSet<String>,
}

pub(super) struct Dropped {
    pub(super) why: String,
    /// When the agent is ended, if a turn is still running.
    pub(super) deadline: Duration,
}

impl Session {
    pub(super) fn new(id: &str, permits: Option<Arc<Permits>>) -> Self {
        Self { id: id.into(), permits, ..Self::default() }
    }

    pub(super) fn subject(&self) -> Subject {
        Subject {
            session: Some(self.id.clone()),
            role: self.role(),
            sender_id: self.sender.clone(),
            conversation: self.conversation.clone(),
        }
    }

    pub(super) fn role(&self) -> Option<Role> {
        self.permits.as_deref().map(Permits::role)
    }

    /// What it may do now. `None` if it is unassigned or dropped.
    pub(super) fn permits(&self) -> Option<&Permits> {
        self.permits.as_deref().filter(|_| self.dropped.is_none())
    }

    pub(super) fn makes_client_wait(&self) -> bool {
        self.mode.is_changing() || self.readiness == Readiness::Preparing
    }

    /// Whether a grant is meant for it.
    pub(super) fn takes_grants(&self) -> bool {
        self.permits().is_some_and(|permits| permits.modes.granted_ceiling == Ceiling::FullAccess)
    }

    /// Whether its agent's requests are heard at all.
    pub(super) fn may_ask(&self) -> bool {
        self.permits().is_some_and(Permits::may_ask_client)
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        match &self.dropped {
            Some(dropped) => (self.turns > 0).then_some(dropped.deadline),
            None => self.mode.deadline(),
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

    /// Puts a frame that was just taken out, or that found none waiting, ahead of any others.
    pub(super) fn put_first(&mut self, id: Option<Id>, line: &str) -> Result<(), Refusal> {
        self.push(id, line).map(|()| self.frames.rotate_right(1))
    }

    pub(super) fn pop(&mut self) -> Option<String> {
        let (_, line) = self.frames.pop_front()?;
        self.bytes -= line.len();
        Some(line)
    }

    pub(super) fn into_ids(self) -> impl Iterator<Item = Id> {
        self.frames.into_iter().filter_map(|(id, _)| id)
    }

    pub(super) fn has_prompt(&self) -> bool {
        self.frames.iter().any(|(_, line)| is_prompt(line))
    }

    /// Removes the prompts that wait, and returns their ids.
    pub(super) fn remove_prompts(&mut self) -> Vec<Id> {
        let (picked, kept): (VecDeque<_>, _) =
            self.frames.drain(..).partition(|(_, line)| is_prompt(line));
        self.frames = kept;
        self.bytes = self.frames.iter().map(|(_, line)| line.len()).sum();
        picked.into_iter().filter_map(|(id, _)| id).collect()
    }
}

fn is_prompt(line: &str) -> bool {
    Frame::read(line.as_bytes())
        .is_ok_and(|frame| frame.method.as_deref() == Some("session/prompt"))
}
