//! One agent behind one proxy, with one ACP session.

use std::future::pending;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringclaw_proxy::OVER_LIMIT;
use ringclaw_proxy::control::{ClientError, ControlClient, Controller, SessionStatus};
use ringclaw_proxy::{Ask, Role};
use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::confinement::Confinement;
use super::error::AgentError;
use super::process::{Exit, Process};
use crate::acp::{Client, Event, Facts, Failure, Progress, Spent, StopReason, Transcript, Turn};
use crate::asking::Asker;
use crate::lock;
use crate::projects::SnapshotVersion;

/// How long an agent may say nothing while no tool call is open.
const SILENCE_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How long a cancelled turn may go on, and a proxy take to report.
const RESPONSE_LIMIT: Duration = Duration::from_secs(5);

/// The most images of one reply that are kept.
const MAX_IMAGES: usize = 5;

/// Dropping it ends the proxy and the agent.
pub(crate) struct RunningAgent {
    pub(super) id: String,
    /// Whether it was started ahead, and has not been put to use.
    pub(super) is_ahead: Arc<AtomicBool>,
    pub(crate) takes_images: bool,
    /// Whether the session can come back once this agent has ended.
    pub(crate) can_restore: bool,
    /// The images of the last reply, until they are taken.
    pub(super) images: Mutex<Vec<String>>,
    /// The instructions on actions and the `system_prompt`, until a new session's first prompt has
    /// carried them.
    pub(super) preface: Mutex<Option<String>>,
    /// Whether the agent's permission requests are considered at all. If not, the bot refuses each
    /// one.
    pub(super) may_ask: bool,
    /// The `ask` level that the agent was started with.
    pub(crate) ask: Ask,
    /// Set for a guest who reads a project.
    pub(crate) snapshot: Option<SnapshotVersion>,
    pub(super) process: Process,
    pub(super) client: Client,
    pub(super) controller: Arc<Controller>,
    pub(super) confinement: Arc<Mutex<Option<Confinement>>>,
    pub(super) progress: Arc<Mutex<Progress>>,
    /// The last finished turn, which still yields what the agent says and asks after its end.
    pub(super) last_turn: AsyncMutex<Option<Turn>>,
}

/// A handle for reading a session's state while it is busy.
#[derive(Clone)]
pub(crate) struct Monitor {
    end: CancellationToken,
    exit: watch::Receiver<Option<Exit>>,
    facts: Arc<Mutex<Facts>>,
    id: String,
    controller: Arc<Controller>,
    confinement: Arc<Mutex<Option<Confinement>>>,
    progress: Arc<Mutex<Progress>>,
}

impl RunningAgent {
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// Returns once the proxy and the agent have gone.
    pub(crate) async fn end(&self) {
        self.process.end().await;
    }

    /// Returns once something has begun to end the proxy, or it has ended by itself.
    pub(crate) async fn ending(&self) {
        self.process.end_token().run_until_cancelled(self.process.exit()).await;
    }

    /// Resets the progress for the coming turn.
    pub(crate) fn begin_turn(&self) {
        lock(&self.progress).begin_turn();
    }

    /// Runs one turn, and gives what the agent said and how the turn ended.
    pub(crate) async fn prompt(
        &self,
        text: &str,
        enclosed: Vec<Value>,
        stop: &CancellationToken,
        asker: &Asker,
    ) -> (String, Result<StopReason, AgentError>) {
        let mut transcript = Transcript::default();
        self.stop_hearing();
        let end = {
            let mut turn = pin!(self.follow_turn(text, enclosed, stop, asker, &mut transcript));
            tokio::select! {
                // The prompt must be on its way before any cancel.
                biased;
                end = &mut turn => end,
                () = stop.cancelled() => {
                    let cancelled = async {
                        self.client.cancel(&self.id).await;
                        turn.await
                    };
                    timeout(RESPONSE_LIMIT, cancelled).await.unwrap_or(Err(AgentError::Silent))
                }
            }
        };
        let end = match (end, transcript.failure()) {
            (Ok(StopReason::Finished), Some(error)) => Err(AgentError::internal(error)),
            (end, _) => end,
        };
        if let Err(AgentError::Refused { message, .. }) = &end {
            transcript.remove_echo_of(message);
        }
        if !matches!(end, Ok(StopReason::Finished)) {
            lock(&self.progress).abandon_calls();
        }
        (transcript.into_reply(), end)
    }

    /// Deals with the next thing that the agent says or asks after its turn, if there ever is one.
    pub(crate) async fn hear_more(
        &self,
        stop: &CancellationToken,
        asker: &Asker,
        transcript: &mut Transcript,
    ) {
        let event = match &mut *self.last_turn.lock().await {
            Some(turn) => turn.next().await,
            None => Event::Ended(Err(Failure::Closed)),
        };
        match event {
            Event::Ended(_) => pending().await,
            Event::Text(text, _) if ringclaw_proxy::is_mode_notice(&text) => {}
            event => self.handle(event, stop, asker, transcript),
        }
    }

    /// Ignores the agent's updates and refuses its requests until the next turn.
    pub(crate) fn stop_hearing(&self) {
        if let Ok(mut turn) = self.last_turn.try_lock() {
            *turn = None;
        }
    }

    pub(crate) fn take_spent(&self) -> Spent {
        lock(&self.client.facts()).take_spent()
    }

    pub(crate) fn take_images(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.images))
    }

    /// Whether work that the agent began seems to go on.
    pub(crate) fn has_work(&self) -> bool {
        lock(&self.progress).has_work()
    }

    pub(crate) fn note_report(&self) {
        lock(&self.progress).note_report();
    }

    /// Every event passes here, in a turn or after it.
    fn handle(
        &self,
        event: Event,
        stop: &CancellationToken,
        asker: &Asker,
        transcript: &mut Transcript,
    ) {
        match event {
            Event::Permission(responder) if self.may_ask && !stop.is_cancelled() => {
                asker.consider(responder);
            }
            event => {
                lock(&self.progress).note(&event);
                transcript.note(&event);
            }
        }
    }

    async fn follow_turn(
        &self,
        text: &str,
        enclosed: Vec<Value>,
        stop: &CancellationToken,
        asker: &Asker,
        transcript: &mut Transcript,
    ) -> Result<StopReason, AgentError> {
        // An agent recognizes its own commands only at the very start of a prompt, so they get no
        // preface.
        let preface = lock(&self.preface).take_if(|_| !text.starts_with('/'));
        let mut turn = self.client.prompt(&self.id, preface.as_deref().into_iter().chain([text]));
        turn.enclose(enclosed);
        let mut silence = pin!(self.client.silence(SILENCE_LIMIT));
        loop {
            tokio::select! {
                biased;
                event = turn.next() => match event {
                    Event::Ended(end) => {
                        *self.last_turn.lock().await = Some(turn);
                        return self.checked(end).await;
                    }
                    Event::Image(data) if lock(&self.images).len() < MAX_IMAGES => lock(&self.images).push(data),
                    event => self.handle(event, stop, asker, transcript),
                },
                () = &mut silence => match asker.excuses_silence() || transcript.in_tool_call() {
                    true => silence.set(self.client.silence(SILENCE_LIMIT)),
                    false => return Err(AgentError::Silent),
                },
            }
        }
    }

    pub(crate) fn monitor(&self) -> Monitor {
        Monitor {
            end: self.process.end_token(),
            exit: self.process.watch(),
            facts: self.client.facts(),
            id: self.id.clone(),
            controller: Arc::clone(&self.controller),
            confinement: Arc::clone(&self.confinement),
            progress: Arc::clone(&self.progress),
        }
    }

    /// Tells a refusal by the agent from its death: a proxy answers for a dead agent, then exits.
    pub(super) async fn checked<T>(&self, answer: Result<T, Failure>) -> Result<T, AgentError> {
        let refusal = match answer {
            Ok(result) => return Ok(result),
            Err(Failure::Refused { code, message }) => Some(AgentError::refused(code, &message)),
            Err(Failure::Closed) => None,
        };
        match refusal {
            Some(AgentError::LoggedOut) => Err(AgentError::LoggedOut),
            Some(refusal) if self.controller.status().await.is_ok() => Err(refusal),
            Some(AgentError::Refused { code, message }) if code == i64::from(OVER_LIMIT) => {
                self.process.end().await;
                Err(AgentError::OverLimit(message))
            }
            _ => Err(AgentError::Ended(self.process.end().await)),
        }
    }
}

impl Monitor {
    /// Ends the proxy and the agent. The future only waits until they have gone.
    pub(crate) fn end(mut self) -> impl Future<Output = ()> {
        self.end.cancel();
        async move { drop(self.exit.wait_for(Option::is_some).await) }
    }

    pub(crate) fn facts(&self) -> Facts {
        lock(&self.facts).clone()
    }

    /// The latest turn's current step and plan, a line each.
    pub(crate) fn progress(&self, reader: Role) -> Vec<String> {
        lock(&self.progress).lines(reader)
    }

    /// The time since the latest turn began.
    pub(crate) fn elapsed(&self) -> Duration {
        lock(&self.progress).elapsed()
    }

    /// What the latest turn has done, a line each.
    pub(crate) fn done(&self, reader: Role) -> Vec<String> {
        lock(&self.progress).done(reader)
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.end.is_cancelled() && lock(&self.progress).has_work()
    }

    pub(crate) fn confinement(&self) -> Option<Confinement> {
        lock(&self.confinement).clone()
    }

    /// Has the proxy lead connections from `socket` to the sandbox's own server, or says why not.
    pub(crate) async fn forward(&self, port: u16, socket: PathBuf) -> Result<(), String> {
        match timeout(RESPONSE_LIMIT, self.controller.forward(port, socket)).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(ClientError::Call(refusal))) => Err(refusal.message().into()),
            _ => Err("its agent has ended".into()),
        }
    }

    /// `None` once the session is dropped or its proxy has gone.
    pub(crate) async fn status(&self) -> Option<SessionStatus> {
        let status = timeout(RESPONSE_LIMIT, self.controller.status()).await.ok()?.ok()?;
        status.sessions.into_iter().find(|session| session.session_id == self.id)
    }
}
