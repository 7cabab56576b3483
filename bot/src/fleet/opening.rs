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

use super::{AgentError, Fleet, Reservation, Session, SessionSpec, Start};
use crate::acp::{Answer, Offers};
use crate::project::NO_FILES;

/// How long each step may take: the start, a restore, a new session.
const START_LIMIT: Duration = Duration::from_secs(2 * 60);
/// The quiet that ends a replay. Some agents answer `session/load` before they have finished it.
const REPLAY_GAP: Duration = Duration::from_millis(250);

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
    pub(crate) async fn open(
        &self,
        spec: &SessionSpec,
        reservation: Reservation,
        earlier: Option<&str>,
        start: Start,
    ) -> Result<Session, AgentError> {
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
    async fn run(&self, earlier: Option<&str>) -> Result<Session, AgentError> {
        let (mut session, offers) = in_time(self.start()).await?;
        if let Some((id, way)) = earlier.zip(Restore::offered(&offers)) {
            match in_time(self.restore(&mut session, way, id)).await {
                Ok(()) => return Ok(session),
                // The session is still there for when that has been put right.
                Err(error @ (AgentError::LoggedOut | AgentError::Model(_))) => return Err(error),
                Err(error) => {
                    let error = self.fleet.secrets.remove(&error.to_string());
                    let conversation = self.spec.conversation.session.as_str();
                    warn!(conversation, error, "session not restored");
                    // Half a restore may have left anything behind in the agent.
                    session.end().await;
                    (session, _) = in_time(self.start()).await?;
                }
            }
        }
        in_time(self.create(&mut session)).await.map(|()| session)
    }

    async fn start(&self) -> Result<(Session, Offers), AgentError> {
        let turned_away = (Role::Guest, Some(TURNED_AWAY.into()));
        self.greet().await.map_err(|error| match error {
            AgentError::Ended(exit) if (self.spec.role(), exit.code) == turned_away => {
                AgentError::TurnedAway(exit)
            }
            AgentError::Ended(exit) => io::Error::other(exit).into(),
            error => error,
        })
    }

    async fn greet(&self) -> Result<(Session, Offers), AgentError> {
        let mut session =
            self.fleet.launch(self.spec, Arc::clone(&self.reservation), self.start).await?;
        let offers =
            session.checked(session.client.initialize(session.ask > Ask::Never).await).await?;
        session.takes_images = offers.prompt_capabilities.image;
        Ok((session, offers))
    }

    async fn create(&self, session: &mut Session) -> Result<(), AgentError> {
        let opened = session.client.new_session(&self.spec.agent.workspace).await;
        let opened: Answer = session.checked(opened).await?;
        self.assign(session, opened.session_id.as_deref().unwrap_or_default()).await?;
        let own = self.spec.agent.agent.system_prompt.as_deref().unwrap_or_default();
        let briefing = self.spec.briefing.filter(|_| self.spec.permits().tool("message").is_ok());
        let is_guest = self.spec.conversation.sender.role == Role::Guest && !self.spec.throw_away;
        let files = session.sight.as_ref().map(|it| &*it.note).or(is_guest.then_some(NO_FILES));
        let preface =
            Vec::from_iter([briefing, files, Some(own)].into_iter().flatten()).join("\n\n");
        session.preface = Some(format!("{}\n\n", preface.trim())).into();
        self.choose_model(session).await
    }

    async fn restore(
        &self,
        session: &mut Session,
        way: Restore,
        id: &str,
    ) -> Result<(), AgentError> {
        let cwd = self.spec.agent.workspace.to_string_lossy();
        let params = json!({"sessionId": id, "cwd": cwd, "mcpServers": []});
        session.checked(session.client.request::<Answer>(way.method(), params).await).await?;
        self.assign(session, id).await?;
        // The commit may be another by now.
        session.preface = session.sight.as_ref().map(|it| format!("{}\n\n", it.note)).into();
        if way == Restore::Load {
            session.client.silence(REPLAY_GAP).await;
        }
        self.choose_model(session).await
    }

    async fn choose_model(&self, session: &Session) -> Result<(), AgentError> {
        let Some(model) = &self.spec.agent.agent.model else { return Ok(()) };
        session.set_model(model).await.map_err(|error| match error {
            AgentError::Refused { .. } => AgentError::Model(model.clone()),
            error => error,
        })
    }

    async fn assign(&self, session: &mut Session, id: &str) -> Result<(), AgentError> {
        session.id = id.into();
        let conversation = &self.spec.conversation;
        let (sender, key) = (conversation.sender.id.clone(), conversation.session.to_string());
        let role = self.spec.role();
        match session.controller.assign(id.into(), role, Some(sender), Some(key)).await {
            Ok(_) => {
                if self.start == Start::ForMessage {
                    self.fleet.name_session(self.spec, session).await;
                }
                Ok(())
            }
            Err(ClientError::Call(error)) => {
                Err(AgentError::refused(error.code().into(), error.message()))
            }
            Err(_) => Err(AgentError::Ended(session.process.end().await)),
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
