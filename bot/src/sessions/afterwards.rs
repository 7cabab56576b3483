//! What an agent says and does between its turns, as when a background build ends.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use ringclaw_proxy::Ask;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::pool::Slot;
use crate::acp::Transcript;
use crate::actions::Performer;
use crate::asking::{Asker, Inquiries};
use crate::channels::{Post, Voice};
use crate::fleet::RunningAgent;

/// Nothing marks the end of such a report, so it is posted after this much quiet.
const QUIET: Duration = Duration::from_secs(3);
/// A report that never pauses is posted in parts, this far apart.
const LONGEST_REPORT: Duration = Duration::from_secs(60);
const MAX_REPORTS: usize = 20;
/// How long after its turn an agent's work may put off the idle timeout.
const BACKGROUND_LIMIT: Duration = Duration::from_secs(4 * 60 * 60);
/// Events that are taken before the next turn. The client never holds this many.
const MAX_UNHEARD: usize = 64;

/// What is kept of a turn, for whatever follows it.
pub(super) struct Afterwards {
    voice: Arc<Voice>,
    asker: Asker,
    performer: Performer,
    stop: CancellationToken,
    limit: Instant,
    report: Transcript,
    /// When the report began, and when it last grew.
    heard: Option<(Instant, Instant)>,
    reports: usize,
}

impl Afterwards {
    pub(super) fn new(
        voice: &Voice,
        performer: &Performer,
        stop: &CancellationToken,
        inquiries: &Arc<Inquiries>,
        ask: Ask,
    ) -> Self {
        let chat = || voice.to(performer.channel.outlet(&performer.session.sender.chat));
        let voice = Arc::new(voice.afterwards().unwrap_or_else(chat));
        Self {
            asker: Asker::new(
                inquiries,
                &performer.session,
                ask,
                &voice,
                Some(performer.dispatch.code_sender()),
                stop,
            ),
            voice,
            performer: performer.clone(),
            stop: stop.clone(),
            limit: Instant::now() + BACKGROUND_LIMIT,
            report: Transcript::default(),
            heard: None,
            reports: 0,
        }
    }

    /// Follows the agent until `next` gives something. With `None`, the agent is to be ended.
    pub(super) async fn follow<T>(
        mut self,
        running: &RunningAgent,
        slot: &Slot,
        next: impl Future<Output = Option<T>>,
    ) -> Option<T> {
        let (mut next, mut active) = (std::pin::pin!(next), Instant::now());
        loop {
            let has_work = self.heard.is_some() || running.has_work();
            let due = self.heard.map(|(first, last)| (last + QUIET).min(first + LONGEST_REPORT));
            let idle_from = if has_work { self.limit } else { active.min(self.limit) };
            tokio::select! {
                biased;
                () = self.stop.cancelled() => {
                    // No request of ACP's ends background work, but the agent's own end does.
                    if has_work {
                        return None;
                    }
                    running.stop_hearing();
                    return slot.idle_unless(active, next).await;
                }
                // With a message waiting, the slot is never on offer.
                next = &mut next => {
                    slot.reclaim();
                    if next.is_some() {
                        self.catch_up(running).await;
                    }
                    return next;
                }
                () = sleep_until(due.unwrap_or(active)), if due.is_some() => self.post(running).await,
                () = running.hear_more(&self.stop, &self.asker, &mut self.report) => {
                    active = Instant::now();
                    if !self.report.is_empty() {
                        self.heard = Some((self.heard.map_or(active, |(first, _)| first), active));
                    }
                }
                () = slot.idle(idle_from) => {
                    self.post(running).await;
                    if running.has_work() {
                        let text = "The agent was ended to free its place, and with it any work \
                                    that still ran in the background.";
                        self.voice.say(Post::plain(text)).await;
                    }
                    return None;
                }
            }
        }
    }

    /// Posts what was said before the next turn, which is no part of that turn's reply.
    async fn catch_up(&mut self, running: &RunningAgent) {
        for _ in 0..MAX_UNHEARD {
            running.hear_more(&self.stop, &self.asker, &mut self.report).now_or_never();
        }
        self.post(running).await;
    }

    async fn post(&mut self, running: &RunningAgent) {
        let text = mem::take(&mut self.report).into_reply();
        self.heard = None;
        if text.is_empty() {
            return;
        }
        running.note_report();
        self.reports += 1;
        let post = if self.reports <= MAX_REPORTS {
            self.performer.act(&text, &self.stop).await
        } else if self.reports == MAX_REPORTS + 1 {
            Post::plain(format!(
                "The agent has posted {MAX_REPORTS} times since its turn. Write to it to hear more."
            ))
        } else {
            return;
        };
        self.voice.say(post).await;
    }
}
