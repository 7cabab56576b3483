//! Takes a proxy's events to the audit log on a thread of its own, so that no frame waits for a disk.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem, process};

use serde::Serialize;

use super::{AuditFile, Event, Kind, Subject};
use crate::secrets::Secrets;
use crate::{clock, lock};

/// The time between two writes. What happens meanwhile is written together.
const PAUSE: Duration = Duration::from_millis(20);
/// Events that end that pause early, since the allocator keeps the memory of the largest batch.
const BATCH: usize = 64;
/// Events that may wait for the disk. The agent's own may fill only half of these places.
const MAX_WAITING: usize = 8192;
/// Bytes of log that an agent may cause in each [`RATION_LASTS`]. More could rotate
/// older events away.
const RATION: usize = 1 << 20;
const RATION_LASTS: Duration = Duration::from_secs(3600);
/// What a line has beside its event, rounded up: the version, the time and the process.
const LINE_COST: usize = 72;
/// How long the last events have to reach the disk.
const CLOSE_WITHIN: Duration = Duration::from_secs(1);

pub(crate) struct Recorder {
    queue: Arc<Mutex<Queue>>,
    writer: JoinHandle<()>,
}

#[derive(Default)]
struct Queue {
    events: Vec<Event>,
    /// The indices in `events` of those that the writer must also log.
    unlogged: Vec<usize>,
    overflowed: u64,
    /// Whether the writer waits to be woken.
    is_idle: bool,
    is_closed: bool,
}

#[derive(Serialize)]
struct Entry {
    proxy: u32,
    #[serde(flatten)]
    event: Event,
}

impl Recorder {
    pub(crate) fn start(file: AuditFile, secrets: Secrets) -> io::Result<Self> {
        let queue = Arc::<Mutex<Queue>>::default();
        let theirs = Arc::clone(&queue);
        let writer = thread::Builder::new().spawn(move || write(&theirs, &file, &secrets))?;
        Ok(Self { queue, writer })
    }

    /// Never waits for the disk.
    pub(crate) fn record(&self, event: Event) {
        self.hand_over(event, false);
    }

    /// Also logs it. A turn's line is left to the writer, so that the prompt does not wait for it.
    pub(crate) fn log_and_record(&self, event: Event) {
        let is_turn = matches!(event.kind, Kind::Turn { .. });
        if !is_turn {
            event.log();
        }
        self.hand_over(event, is_turn);
    }

    fn hand_over(&self, event: Event, is_unlogged: bool) {
        let room = if event.kind.is_agents_doing() { MAX_WAITING / 2 } else { MAX_WAITING };
        let mut queue = lock(&self.queue);
        let place = queue.events.len();
        if place < room {
            queue.unlogged.extend(is_unlogged.then_some(place));
            queue.events.push(event);
        } else {
            queue.overflowed += 1;
            is_unlogged.then(|| event.log());
        }
        if mem::take(&mut queue.is_idle) || place == BATCH {
            drop(queue);
            self.writer.thread().unpark();
        }
    }

    pub(crate) async fn close(self) {
        lock(&self.queue).is_closed = true;
        self.writer.thread().unpark();
        let joined = tokio::task::spawn_blocking(|| self.writer.join());
        _ = tokio::time::timeout(CLOSE_WITHIN, joined).await;
    }
}

fn write(queue: &Mutex<Queue>, file: &AuditFile, secrets: &Secrets) {
    let (mut ration, mut has_warned) = (Ration::default(), false);
    loop {
        let Queue { events, unlogged, overflowed, is_closed, .. } = {
            let mut queue = lock(queue);
            let is_idle = queue.events.is_empty();
            mem::replace(&mut *queue, Queue { is_idle, ..Queue::default() })
        };
        let is_idle = events.is_empty();
        unlogged.into_iter().filter_map(|place| events.get(place)).for_each(Event::log);
        let kept = ration.admit(events, overflowed, clock::now(), is_closed);
        let kept = kept.into_iter().filter_map(|event| event.without(secrets).ok());
        let proxy = process::id();
        let entries: Vec<_> = kept.map(|event| Entry { proxy, event }).collect();
        if !entries.is_empty()
            && let Err(error) = file.append(entries)
            && !mem::replace(&mut has_warned, true)
        {
            tracing::warn!(%error, "cannot write audit.jsonl; events are in this log only");
        }
        match (is_closed, is_idle) {
            (true, _) => return,
            (false, true) => thread::park(),
            (false, false) => thread::park_timeout(PAUSE),
        }
    }
}

/// What an agent may still add to the log, and what it could not.
#[derive(Default)]
struct Ration {
    renewed_at: Duration,
    left: usize,
    /// Events left out since the log last gave their number.
    left_out: u64,
    /// Whether the log says that this ration is spent.
    is_spent: bool,
}

impl Ration {
    /// Returns the events that fit the ration, with a note wherever some are left out.
    fn admit(&mut self, events: Vec<Event>, lost: u64, now: Duration, last: bool) -> Vec<Event> {
        let note = |kind| Event { subject: Subject::default(), kind };
        if now >= self.renewed_at {
            self.renewed_at = now.saturating_add(RATION_LASTS);
            (self.left, self.is_spent) = (RATION, false);
        }
        let mut kept = Vec::with_capacity(events.len());
        for event in events {
            let cost = || serde_json::to_vec(&event).map_or(0, |text| text.len()) + LINE_COST;
            if !event.kind.is_agents_doing() {
                kept.push(event);
            } else if !self.is_spent
                && let Some(left) = self.left.checked_sub(cost())
            {
                self.left = left;
                kept.push(event);
            } else {
                self.left_out += 1;
                if !mem::replace(&mut self.is_spent, true) {
                    kept.push(note(Kind::RationSpent));
                }
            }
        }
        self.left_out += lost;
        if self.left_out > 0 && (last || !self.is_spent) {
            kept.push(note(Kind::EventsLeftOut { count: mem::take(&mut self.left_out) }));
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_spends_its_own_ration_and_only_time_renews_it() {
        let event = |kind| Event { subject: Subject::default(), kind };
        let target = Some("x".repeat(2000));
        let call = Kind::ToolCall { tool: "exec".into(), target, grant: None, is_command: true };
        let turn = Kind::Turn { mode_id: None, grant: None };
        let mut ration = Ration::default();
        let mut admit = |kinds: &[Kind], now| -> Vec<Kind> {
            let events = kinds.iter().cloned().map(event).collect();
            ration.admit(events, 0, now, false).into_iter().map(|event| event.kind).collect()
        };

        let kept = admit(&vec![call.clone(); 1000], Duration::ZERO);
        let calls = kept.len() - 1;
        assert!((RATION / 2200..RATION / 2000).contains(&calls), "{calls}");
        assert_eq!(kept.last(), Some(&Kind::RationSpent));
        assert_eq!(admit(&[turn.clone(), call.clone()], RATION_LASTS / 2), [turn]);
        let count = 1001 - calls as u64;
        let renewed = admit(std::slice::from_ref(&call), RATION_LASTS);
        assert_eq!(renewed, [call, Kind::EventsLeftOut { count }]);
    }
}
