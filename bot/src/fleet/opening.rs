//! Brings a session up: a new one, or an earlier one restored.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::core::ClientError;
use ringclaw_proxy::control::ControlClient;
use ringclaw_proxy::{Ask, Role, TURNED_AWAY};
use serde_json::json;
use tokio::time::timeout;
use tracing::warn;

use super::{AgentError, Fleet, Reservation, RunningAgent, SessionSpec, Start};
use crate::acp::{Answer, Offers};
use crate::projects::NO_FILES;

/// How long each step may take: the start, a restore, a new session.
const START_LIMIT: Duration = Duration::from_secs(2 * 60);
/// The quiet that ends a replay. Some agents answer `running/load` before they have finished it.
const REPLAY_GAP: Duration = Duration::from_millis(250);

/// How often an agent must deny an owner's session before we believe it. Claude also says "not
/// found" when its own process dies during a restore.
const DENIALS: usize = 2;

const NOT_FOR_GUESTS: i64 = -32001;

struct Opening<'a> {
    fleet: &'a Fleet,
    spec: &'a SessionSpec,
    reservation: Reservation,
    start: Start,
}

/// How an agent brings an earlier session back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Restore {
    Resume,
    /// It replays the history.
    Load,
}

impl Fleet {
    /// Restores the `earlier` session if the agent can. The session's id tells whether it did.
    /// An owner gets a new session in its place only if the agent has none to restore.
    pub(crate) async fn open(
        &self,
        spec: &SessionSpec,
        reservation: Reservation,
        earlier: Option<&str>,
        start: Start,
    ) -> Result<RunningAgent, AgentError> {
        let guest = spec.role() == Role::Guest;
        if guest && spec.agent.refuses_guests.get().is_some() {
            return Err(AgentError::NoGuests);
        }
        match (Opening { fleet: self, spec, reservation, start }).run(earlier).await {
            Err(AgentError::Refused { code: NOT_FOR_GUESTS, message }) if guest => {
                warn!(reason = message, "guests are turned away until the next /reload");
                spec.agent.refuses_guests.get_or_init(|| ());
                Err(AgentError::NoGuests)
            }
            opened => opened,
        }
    }
}

impl Opening<'_> {
    async fn run(&self, earlier: Option<&str>) -> Result<RunningAgent, AgentError> {
        let (mut running, offers) = in_time(self.start()).await?;
        if let Some((id, way)) = earlier.zip(Restore::offered(&offers)) {
            let is_owner = self.spec.role() == Role::Owner;
            for _ in 0..if is_owner { DENIALS } else { 1 } {
                let error = match in_time(self.restore(&mut running, way, id)).await {
                    Ok(()) => return Ok(running),
                    // The session is still there for when that has been put right.
                    Err(error @ (AgentError::LoggedOut | AgentError::Model(_))) => {
                        return Err(error);
                    }
                    Err(error) if is_owner && !error.denies_session() => {
                        return Err(AgentError::NotRestored(error.into()));
                    }
                    Err(error) => self.fleet.secrets.remove(&error.to_string()),
                };
                warn!(conversation = %self.spec.session.key, error, "session not restored");
                // Half a restore may have left anything behind in the agent.
                running.end().await;
                (running, _) = in_time(self.start()).await?;
            }
        }
        in_time(self.create(&mut running)).await.map(|()| running)
    }

    async fn start(&self) -> Result<(RunningAgent, Offers), AgentError> {
        let turned_away = (Role::Guest, Some(TURNED_AWAY.into()));
        self.greet().await.map_err(|error| match error {
            AgentError::Ended(exit) if (self.spec.role(), exit.code) == turned_away => {
                AgentError::TurnedAway(exit)
            }
            AgentError::Ended(exit) => io::Error::other(exit).into(),
            error => error,
        })
    }

    async fn greet(&self) -> Result<(RunningAgent, Offers), AgentError> {
        let mut running =
            self.fleet.launch(self.spec, Arc::clone(&self.reservation), self.start).await?;
        let offers =
            running.checked(running.client.initialize(running.ask > Ask::Never).await).await?;
        running.takes_images = offers.prompt_capabilities.image;
        running.can_restore = Restore::offered(&offers).is_some();
        Ok((running, offers))
    }

    async fn create(&self, running: &mut RunningAgent) -> Result<(), AgentError> {
        let opened = running.client.new_session(&self.spec.agent.workspace).await;
        let opened: Answer = running.checked(opened).await?;
        self.assign(running, opened.session_id.as_deref().unwrap_or_default()).await?;
        let own = self.spec.agent.agent.system_prompt.as_deref().unwrap_or_default();
        let briefing = self.spec.briefing.filter(|_| self.spec.permits().tool("message").is_ok());
        let is_guest = self.spec.session.sender.role == Role::Guest && !self.spec.throw_away;
        let files = running.snapshot.as_ref().map(|it| &*it.note).or(is_guest.then_some(NO_FILES));
        let preface =
            Vec::from_iter([briefing, files, Some(own)].into_iter().flatten()).join("\n\n");
        running.preface = Some(format!("{}\n\n", preface.trim())).into();
        self.choose_model(running).await
    }

    async fn restore(
        &self,
        running: &mut RunningAgent,
        way: Restore,
        id: &str,
    ) -> Result<(), AgentError> {
        let cwd = self.spec.agent.workspace.to_string_lossy();
        let params = json!({"sessionId": id, "cwd": cwd, "mcpServers": []});
        running.checked(running.client.request::<Answer>(way.method(), params).await).await?;
        self.assign(running, id).await?;
        // The commit may be another by now.
        running.preface = running.snapshot.as_ref().map(|it| format!("{}\n\n", it.note)).into();
        if way == Restore::Load {
            running.client.silence(REPLAY_GAP).await;
        }
        self.choose_model(running).await
    }

    async fn choose_model(&self, running: &RunningAgent) -> Result<(), AgentError> {
        let Some(model) = &self.spec.agent.agent.model else { return Ok(()) };
        running.set_model(model).await.map_err(|error| match error {
            AgentError::Refused { .. } => AgentError::Model(model.clone()),
            error => error,
        })
    }

    async fn assign(&self, running: &mut RunningAgent, id: &str) -> Result<(), AgentError> {
        running.id = id.into();
        let session = &self.spec.session;
        let (sender, key) = (session.sender.id.clone(), session.key.to_string());
        let role = self.spec.role();
        match running.controller.assign(id.into(), role, Some(sender), Some(key)).await {
            Ok(_) => {
                if self.start == Start::ForMessage {
                    self.fleet.name_session(self.spec, running).await;
                }
                Ok(())
            }
            Err(ClientError::Call(error)) => {
                Err(AgentError::refused(error.code().into(), error.message()))
            }
            Err(_) => Err(AgentError::Ended(running.process.end().await)),
        }
    }
}

impl Restore {
    fn offered(offers: &Offers) -> Option<Self> {
        match offers.session_capabilities.resume {
            Some(_) => Some(Self::Resume),
            None => offers.load_session.then_some(Self::Load),
        }
    }

    fn method(self) -> &'static str {
        match self {
            Self::Resume => "session/resume",
            Self::Load => "session/load",
        }
    }
}

pub(super) async fn in_time<T>(
    step: impl Future<Output = Result<T, AgentError>>,
) -> Result<T, AgentError> {
    timeout(START_LIMIT, step).await.unwrap_or(Err(AgentError::Slow))
}
