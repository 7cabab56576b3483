//! Runs one session's turns, one at a time and in order.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::journal::excerpt;
use crate::session_list::State;
use futures_util::future::OptionFuture;
use ringclaw_proxy::repository::Branch;
use ringclaw_proxy::{Role, SessionId};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::accounting::EndedTurn;
use super::activity::Unfinished;
use super::afterwards::Afterwards;
use super::ahead::Ahead;
use super::pace;
use super::pool::{Pool, Slot};
use super::recovery::Recovery;
use super::reloading::Reloaded;
use super::shared_folders::SharedFolders;
use super::steering::{NotSteered, Steer, Steering};
use super::traces::{Access, Traces};
use crate::acp::StopReason;
use crate::actions::Performer;
use crate::asking::Asker;
use crate::channels::{Enclosed, Post, Step, Voice};
use crate::checkpoint::{Checkpoints, Trail, TurnChange};
use crate::files::Intake;
use crate::fleet::{AgentError, Fleet, Monitor, RunningAgent, SessionSpec, Start};
use crate::identity::Source;
use crate::lock;
use crate::projects::SnapshotVersion;

/// What every worker uses.
pub(super) struct Shared {
    pub(super) fleet: Arc<Fleet>,
    pub(super) pool: Arc<Pool>,
    pub(super) ahead: Ahead,
    pub(super) traces: Traces,
    pub(super) checkpoints: Checkpoints,
    pub(super) steering: Steering,
    pub(super) folders: SharedFolders,
    /// The guests' sessions whose last turn the agent refused. They outlast an idle agent's end.
    pub(super) failing: Mutex<HashMap<SessionId, String>>,
}

pub(super) struct Prompt {
    pub(super) text: String,
    pub(super) enclosed: Enclosed,
    pub(super) stop: Arc<CancellationToken>,
    pub(super) voice: Arc<Voice>,
    /// With none, the reply is only text, whatever blocks it holds.
    pub(super) performer: Option<Performer>,
    /// Done first. With no text, it is all that is done.
    pub(super) steer: Option<Steer>,
    pub(super) source: Source,
    /// Held while it waits in the queue.
    pub(super) place: Option<OwnedSemaphorePermit>,
    /// A job holds this for its turn, so that one of a chat's runs at a time.
    pub(super) job_line: Option<Arc<tokio::sync::Mutex<()>>>,
    pub(super) _done: DropGuard,
    pub(super) _unfinished: Option<Unfinished>,
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    spec: SessionSpec,
    trail: Trail,
    intake: Intake,
    prompts: mpsc::Receiver<Prompt>,
    monitor: watch::Sender<Option<Monitor>>,
    has_changed: AtomicBool,
    reloads: watch::Receiver<Reloaded>,
}

/// A running agent, and its slot in the pool.
struct Awake {
    running: RunningAgent,
    slot: Slot,
}

impl Worker {
    pub(super) fn new(
        shared: Arc<Shared>,
        spec: SessionSpec,
        prompts: mpsc::Receiver<Prompt>,
        reloads: watch::Receiver<Reloaded>,
    ) -> (Self, watch::Receiver<Option<Monitor>>) {
        let (monitor, watcher) = watch::channel(None);
        let trail = shared.checkpoints.of(&spec);
        let intake = Intake::new(&spec, &shared.fleet.home);
        let has_changed = false.into();
        (Self { shared, spec, trail, intake, prompts, monitor, has_changed, reloads }, watcher)
    }

    pub(super) async fn run(mut self) {
        let (mut awake, mut afterwards) = (None, None);
        while let Some(mut prompt) = self.next_prompt(&mut awake, afterwards.take()).await {
            drop(prompt.place.take());
            self.follow_reload(&mut awake).await;
            let turn = async {
                let post = self.turn(&prompt, &mut awake).await;
                self.wind_up(&prompt, &post, &mut awake).await;
                awake.take_if(|_| self.spec.throw_away);
                self.show(awake.as_ref());
                if post.failure && self.shared.fleet.tasks.is_closed() {
                    Err(post)
                } else {
                    Ok(post)
                }
            };
            pace::answer(&prompt.voice, turn, || self.progress()).await;
            let (Prompt { voice, performer, stop, .. }, inquiries) =
                (&prompt, &self.shared.fleet.inquiries);
            afterwards = performer.as_ref().zip(awake.as_ref()).map(|(performer, awake)| {
                Afterwards::new(voice, performer, stop, inquiries, awake.running.ask)
            });
        }
    }

    /// Notes how the turn ended. A job's run then gives up its agent, and all else if it changed nothing.
    async fn wind_up(&self, prompt: &Prompt, post: &Post, awake: &mut Option<Awake>) {
        let (fleet, id) = (&self.shared.fleet, self.spec.session.id);
        if self.spec.role() == Role::Guest || prompt.text.is_empty() {
            return;
        }
        let words = excerpt(&fleet.secrets.remove(&post.text));
        fleet.list.touch(id, Some(words));
        let is_done =
            prompt.source == Source::Job && self.prompts.is_empty() && !self.prompts.is_closed();
        if !is_done || awake.as_ref().is_some_and(|it| it.running.has_work()) {
            return;
        }
        if let Some(Awake { running, .. }) = awake.take() {
            running.end().await;
        }
        let branch = self.spec.branch(&fleet.home);
        if !self.has_changed.load(Ordering::Relaxed)
            && branch.as_ref().is_none_or(Branch::has_changed_nothing)
        {
            fleet.list.change(id, |it| {
                it.state = if it.state == State::Aside { State::Unlisted } else { it.state }
            });
            // What cannot be removed now goes when the run is forgotten.
            _ = tokio::task::spawn_blocking(move || branch.map(|it| it.discard())).await;
            self.shared.checkpoints.of(&self.spec).forget().await;
        }
    }

    /// Takes up the settings of a reload that let the last turn go on.
    async fn follow_reload(&mut self, awake: &mut Option<Awake>) {
        loop {
            let Reloaded::Runs(agent) = self.reloads.borrow().clone() else { return };
            if Arc::ptr_eq(&agent, &self.spec.agent) {
                return;
            }
            self.spec.agent = agent;
            self.trail = self.shared.checkpoints.of(&self.spec);
            self.intake = Intake::new(&self.spec, &self.shared.fleet.home);
            if let Some(Awake { running, .. }) = awake.take() {
                running.end().await;
                self.show(None);
            }
        }
    }

    /// The reply to a message that was cut short, with the reason if a reload did that.
    fn cut_short(&self, words: &str) -> Post {
        match &*self.reloads.borrow() {
            Reloaded::Ended(why) => {
                Post::failure(format!("{words} The config was reloaded, and {why}."))
            }
            Reloaded::Runs(_) => Post::failure(words),
        }
    }

    /// Meanwhile ends the agent, if it is idle for too long or its slot is needed.
    async fn next_prompt(
        &mut self,
        awake: &mut Option<Awake>,
        afterwards: Option<Afterwards>,
    ) -> Option<Prompt> {
        if let Some(Awake { running, slot }) = awake {
            let next = self.prompts.recv();
            let prompt = match afterwards {
                Some(afterwards) => afterwards.follow(running, slot, next).await,
                None => {
                    running.stop_hearing();
                    slot.idle_unless(Instant::now(), next).await
                }
            };
            if prompt.is_some() || self.prompts.is_closed() {
                return prompt;
            }
            running.end().await;
            *awake = None;
            self.show(None);
            self.shared.fleet.list.flush();
        }
        self.prompts.recv().await
    }

    async fn turn(&self, prompt: &Prompt, awake: &mut Option<Awake>) -> Post {
        // Nobody could read the reply, or be asked what the turn needs to ask.
        if let Some(why) = prompt.voice.obstacle() {
            tracing::warn!(why, "a turn did not start");
            return Post::failure(format!("Not run: {why}"));
        }
        // Jobs that are due together must not take every slot from the people who wait for one.
        let earlier_jobs = OptionFuture::from(prompt.job_line.as_ref().map(|line| line.lock()));
        let Some(_job_line) = prompt.stop.run_until_cancelled(earlier_jobs).await else {
            return self.cut_short("Stopped before it reached the agent.");
        };
        // Before the agent is woken, so that a slow download takes no slot from another chat.
        let brought =
            match prompt.stop.run_until_cancelled(self.intake.fetch(&prompt.enclosed)).await {
                Some(Ok(brought)) => brought,
                Some(Err(refusal)) => return refusal,
                None => return self.cut_short("Stopped before it reached the agent."),
            };
        let running = match prompt.stop.run_until_cancelled(self.wake(prompt, awake)).await {
            Some(Ok(running)) => running,
            Some(Err(failure)) => return Post::failure(self.explain(&failure)),
            None => return self.cut_short("Stopped before it reached the agent."),
        };
        if let Some(steer) = &prompt.steer {
            match self.shared.steering.steer(steer, running, &self.spec).await {
                Ok(answer) if prompt.text.is_empty() => return Post::plain(answer),
                Ok(_) => {}
                Err(NotSteered::Agent(failure)) => return Post::failure(self.explain(&failure)),
                Err(why) => return Post::failure(why),
            }
        }
        // The agent runs already, so no turn holds a folder while it waits for a slot.
        let in_line = self.shared.folders.join(&self.spec);
        if let Some((in_line, other)) = in_line.as_ref().and_then(|it| Some((it, it.behind()?))) {
            let text = format!(
                "Session {other} is at work in the same folder. Your message waits for it."
            );
            prompt.voice.say(Post::plain(text)).await;
            if prompt.stop.run_until_cancelled(in_line.its_turn()).await.is_none() {
                return self.cut_short("Stopped before it reached the agent.");
            }
        }
        let enclosed = self.intake.hand_over(brought, running.takes_images, &prompt.voice).await;
        prompt.voice.note(Step::Running);
        running.begin_turn();
        let mut checkpoint = self.trail.begin_turn().await;
        let (inquiries, id) = (&self.shared.fleet.inquiries, &self.spec.session);
        let send_code = prompt.performer.as_ref().map(|it| it.dispatch.code_sender());
        let asker = Asker::new(inquiries, id, running.ask, &prompt.voice, send_code, &prompt.stop);
        let (reply, end) =
            running.prompt(&checkpoint.brief(&prompt.text), enclosed, &prompt.stop, &asker).await;
        drop(asker);
        let reply = self.spec.hidden_paths().screen_notices(reply);
        self.shared.steering.follow(running, &self.spec).await;
        let images = running.take_images();
        let TurnChange { line: change, files } = checkpoint.end(end.is_ok()).await;
        EndedTurn { spec: &self.spec, source: prompt.source, end: &end, files: files.as_deref() }
            .record(running, &self.shared.fleet);
        drop(in_line);
        self.has_changed.fetch_or(change.is_some(), Ordering::Relaxed);
        if self.prompts.is_closed() {
            // Its sender may have lost their trust, so the reply is not posted or acted on.
            return self.cut_short("Stopped.");
        }
        let Recovery { ends_agent, forgets, outlook } = match self.spec.role() {
            Role::Owner => Recovery::for_owner(end.as_ref().err(), running.can_restore),
            Role::Guest => {
                let refused = matches!(end, Err(AgentError::Refused { .. }));
                Recovery::for_guest(end.as_ref().err(), self.fails_again(running, refused))
            }
        };
        awake.take_if(|_| ends_agent);
        if forgets {
            self.keep(None).await;
        }
        let reply = match &prompt.performer {
            Some(performer) => performer.dispatch.add_images(reply, images, &prompt.stop).await,
            None => reply,
        };
        let mut post = self.answer(prompt, reply, end).await;
        post.text += outlook;
        match change {
            Some(line) => prompt.voice.add_change(post, &line),
            None => post,
        }
    }

    /// Whether this is a guest's second refusal in a row, as when its context is full.
    fn fails_again(&self, running: &RunningAgent, refused: bool) -> bool {
        let mut failing = lock(&self.shared.failing);
        let failed = failing.remove(&self.spec.session.id).is_some_and(|id| id == running.id());
        if refused && !failed {
            failing.insert(self.spec.session.id, running.id().into());
        }
        refused && failed
    }

    fn progress(&self) -> Vec<String> {
        self.monitor.borrow().iter().flat_map(|it| it.progress(self.spec.reader())).collect()
    }

    fn stopped(&self) -> String {
        let done = self.monitor.borrow().as_ref().map(|it| it.done(self.spec.reader()));
        let lines = ["Stopped.".into()].into_iter().chain(done.into_iter().flatten());
        lines.collect::<Vec<String>>().join("\n")
    }

    async fn answer(
        &self,
        prompt: &Prompt,
        reply: String,
        end: Result<StopReason, AgentError>,
    ) -> Post {
        let shortfall = match end {
            Ok(StopReason::Cancelled) => self.stopped(),
            Ok(StopReason::Finished) if reply.is_empty() => {
                return Post::plain("The agent finished without a reply.");
            }
            Ok(StopReason::Finished) => {
                return match &prompt.performer {
                    Some(performer) => performer.act(&reply, &prompt.stop).await,
                    None => Post::plain(reply),
                };
            }
            Ok(StopReason::Early(reason)) => format!("The agent stopped early: {reason:?}."),
            Err(failure) => self.explain(&failure),
        };
        Post::failure(format!("{reply}\n\n{shortfall}").trim_start())
    }

    /// The last turn's session, unless it has since died or lost its slot, or its snapshot is old.
    async fn wake<'a>(
        &self,
        prompt: &Prompt,
        awake: &'a mut Option<Awake>,
    ) -> Result<&'a RunningAgent, AgentError> {
        let has_slot = awake.as_mut().is_some_and(|awake| awake.slot.reclaim());
        self.note_guest().await?;
        if let Some(Awake { running, .. }) = awake
            && !(has_slot
                && SnapshotVersion::of(self.spec.reads())
                    .await
                    .is_ok_and(|now| now == running.snapshot)
                && running.ask == self.shared.fleet.ask(&self.spec)
                && !self
                    .spec
                    .branch(&self.shared.fleet.home)
                    .is_some_and(|it| it.needs_new_clone())
                && running.monitor().status().await.is_some())
        {
            running.end().await;
            *awake = None;
        }
        let ready = match awake.take() {
            Some(ready) => ready,
            None => self.start(&prompt.voice).await?,
        };
        Ok(&awake.insert(ready).running)
    }

    async fn note_guest(&self) -> std::io::Result<()> {
        if self.spec.role() != Role::Guest || self.spec.throw_away {
            return Ok(());
        }
        let (shared, key) = (Arc::clone(&self.shared), self.spec.session.key.clone());
        let access = Access::to(self.spec.reads());
        let enter = move || shared.traces.enter(&key, &access, &shared.fleet.list);
        tokio::task::spawn_blocking(enter).await?
    }

    async fn start(&self, voice: &Voice) -> Result<Awake, AgentError> {
        let Shared { fleet, pool, ahead, .. } = &*self.shared;
        let list = &fleet.list;
        let mut earlier = list.acp_id(self.spec.session.id);
        if let Some(key) = self.spec.permits().default_sandbox_key()
            && list.follows_unsandboxed(&self.spec.session)
        {
            let text = format!(
                "Your earlier session ran with no sandbox, so this message starts a new one in the \
                 sandbox. The earlier one is kept, and goes on once {key} is set to \"off\"."
            );
            voice.say(Post::plain(text)).await;
        }
        let (running, slot) = match ahead.take(&self.spec, earlier.as_deref()).await {
            Some(ready) => ready,
            None => {
                let slot = pool.join(self.spec.role());
                if slot.waits() {
                    let text = "Every agent is in use. Your message waits its turn.";
                    voice.say(Post::plain(text)).await;
                }
                slot.granted().await;
                // A guest may have lost theirs during the wait.
                earlier = list.acp_id(self.spec.session.id);
                let (place, earlier) = (slot.reservation(), earlier.as_deref());
                (fleet.open(&self.spec, place, earlier, Start::ForMessage).await?, slot)
            }
        };
        self.keep(Some(running.id())).await;
        if earlier.is_some_and(|id| id != running.id()) {
            let text = "The earlier session could not be restored, so the agent starts afresh.";
            voice.say(Post::plain(text)).await;
        }
        let notices = self.shared.steering.restore(&running, &self.spec).await?;
        for notice in notices {
            voice.say(Post::plain(notice)).await;
        }
        let awake = Awake { running, slot };
        self.show(Some(&awake));
        Ok(awake)
    }

    async fn keep(&self, acp_id: Option<&str>) {
        // Once the session has been ended, by /new or the bot's exit, it has no more say.
        if !self.prompts.is_closed() && !self.spec.throw_away {
            // The list logs a failure, and saves this with its next change.
            _ = self
                .shared
                .fleet
                .list
                .keep_history(&self.spec.session, self.spec.permits().is_sandboxed(), acp_id)
                .warning()
                .await;
        }
    }

    fn show(&self, awake: Option<&Awake>) {
        self.monitor.send_replace(awake.map(|awake| awake.running.monitor()));
    }

    fn explain(&self, failure: &AgentError) -> String {
        let error = self.shared.fleet.secrets.remove(&failure.to_string());
        tracing::warn!(conversation = %self.spec.session.key, error, "turn failed");
        failure.explain(&self.spec.permits(), self.spec.reader())
    }
}
