//! One agent behind one proxy, with one ACP session.

mod launcher;
mod leases;
mod process;
mod turn;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::core::ClientError;
use ringclaw_proxy::Role;
use ringclaw_proxy::control::{ControlClient, Controller, SessionStatus};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(crate) use self::launcher::Launcher;
pub(crate) use self::leases::{Demotion, Leases};
use self::process::Process;
use self::wire::Wire;

const START_LIMIT: Duration = Duration::from_secs(2 * 60);
/// How long an agent may say nothing while no tool call is open.
const SILENCE_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How long a cancelled turn may go on, and a proxy take to report.
const PATIENCE: Duration = Duration::from_secs(5);

const AUTH_REQUIRED: i64 = -32000;
const NOT_FOR_GUESTS: i64 = -32001;

/// Whose session it is.
#[derive(Clone)]
pub(crate) struct Identity {
    /// The session key, which also names the conversation.
    pub(crate) key: String,
    pub(crate) sender: String,
    pub(crate) role: Role,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("The agent could not be started: {0}")]
    Start(#[from] std::io::Error),
    #[error("The agent ended unexpectedly ({0}). Your next message starts a fresh session.")]
    Ended(String),
    #[error("The agent stopped answering and was ended. Your next message starts a fresh session.")]
    Silent,
    #[error("The agent is not logged in. Log in to it on the host, then send your message again.")]
    LoggedOut,
    #[error(
        "This agent cannot be held to a guest's limits, so your message did not reach it. The \
         operator can set its restricted_mode_id, or choose another agent."
    )]
    NoGuests,
    #[error("The agent answered with an error: {message:?} ({code})")]
    Refused { code: i64, message: String },
}

impl Failure {
    /// What the sender is told. A guest gets nothing that could hold a path of the host.
    pub(crate) fn explain(&self, role: Role) -> String {
        match (self, role) {
            (Self::Start(_) | Self::Ended(_) | Self::Refused { .. }, Role::Guest) => {
                "The agent could not answer. Try again; the bot's log tells the operator why."
                    .into()
            }
            _ => self.to_string(),
        }
    }

    fn refused(code: i64, message: &str) -> Self {
        match code {
            AUTH_REQUIRED => Self::LoggedOut,
            _ => Self::Refused { code, message: message.into() },
        }
    }
}

/// Dropping it ends the proxy and the agent.
pub(crate) struct Session {
    id: String,
    process: Process,
    wire: Wire,
    controller: Arc<Controller>,
}

/// A way to ask after a session while it is busy.
#[derive(Clone)]
pub(crate) struct Monitor {
    id: String,
    controller: Arc<Controller>,
}

impl Session {
    pub(crate) async fn open(launcher: &Launcher, identity: &Identity) -> Result<Self, Failure> {
        let guest = identity.role == Role::Guest;
        if guest && launcher.refuses_guests.get().is_some() {
            return Err(Failure::NoGuests);
        }
        match timeout(START_LIMIT, Self::start(launcher, identity)).await {
            Ok(Err(Failure::Refused { code: NOT_FOR_GUESTS, message })) if guest => {
                tracing::warn!(reason = message, "guests are turned away until the bot restarts");
                launcher.refuses_guests.get_or_init(|| ());
                Err(Failure::NoGuests)
            }
            opened => opened.unwrap_or(Err(Failure::Silent)),
        }
    }

    async fn start(launcher: &Launcher, identity: &Identity) -> Result<Self, Failure> {
        let (process, wire, controller) = launcher.launch(identity).await?;
        let mut session = Self { id: String::new(), process, wire, controller };
        // No `fs` or `terminal`: the proxy serves those.
        let client = json!({"name": "ringclaw-bot", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client});
        session.request("initialize", hello).await?;
        let place = json!({"cwd": launcher.workspace.to_string_lossy(), "mcpServers": []});
        let opened = session.request("session/new", place).await?;
        session.id = wire::text(&opened, "/sessionId").into();

        let Identity { key, sender, role } = identity.clone();
        match session.controller.assign(session.id.clone(), role, Some(sender), Some(key)).await {
            Ok(_) => Ok(session),
            Err(ClientError::Call(error)) => {
                Err(Failure::refused(error.code().into(), error.message()))
            }
            Err(_) => Err(session.process.failure().await),
        }
    }

    /// Runs one turn, and gives what the agent said and how the turn ended.
    pub(crate) async fn prompt(
        &self,
        text: &str,
        stop: &CancellationToken,
    ) -> (String, Result<Value, Failure>) {
        self.wire.begin_turn();
        let params = json!({"sessionId": self.id, "prompt": [{"type": "text", "text": text}]});
        let mut answer = std::pin::pin!(self.request("session/prompt", params));
        let end = tokio::select! {
            // The prompt must be on its way before any cancel.
            biased;
            end = &mut answer => end,
            () = self.wire.silence(SILENCE_LIMIT) => Err(Failure::Silent),
            () = stop.cancelled() => {
                let cancelled = async {
                    self.wire.cancel(&self.id).await;
                    answer.await
                };
                timeout(PATIENCE, cancelled).await.unwrap_or(Err(Failure::Silent))
            }
        };
        (self.wire.end_turn(), end)
    }

    pub(crate) fn monitor(&self) -> Monitor {
        Monitor { id: self.id.clone(), controller: Arc::clone(&self.controller) }
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value, Failure> {
        match self.wire.request(method, params).await {
            // A proxy whose agent has died answers for it, and then exits.
            Some(Err(Failure::Refused { .. })) if self.controller.status().await.is_err() => {
                Err(self.process.failure().await)
            }
            Some(answer) => answer,
            None => Err(self.process.failure().await),
        }
    }
}

impl Monitor {
    /// `None` once the session is dropped or its proxy has gone.
    pub(crate) async fn status(&self) -> Option<SessionStatus> {
        let status = timeout(PATIENCE, self.controller.status()).await.ok()?.ok()?;
        status.sessions.into_iter().find(|session| session.session_id == self.id)
    }
}
