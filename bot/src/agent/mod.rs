//! One agent behind one proxy, with one ACP session.

mod confinement;
mod frame;
mod launcher;
mod leases;
mod opening;
mod pool;
mod process;
mod turn;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringclaw_proxy::Role;
use ringclaw_proxy::control::{ControlClient, Controller, SessionStatus};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::confinement::Confinement;
use self::frame::Reply;
pub(crate) use self::launcher::Launcher;
pub(crate) use self::leases::{Demotion, Leases};
pub(crate) use self::pool::{Place, Pool};
use self::process::{Exit, Process};
use self::wire::Wire;
use crate::bot::Actor;
use crate::lock;
use crate::roster::Recipe;

/// How long an agent may say nothing while no tool call is open.
const SILENCE_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How long a cancelled turn may go on, and a proxy take to report.
const PATIENCE: Duration = Duration::from_secs(5);

const AUTH_REQUIRED: i64 = -32000;

/// Whose session it is, and with which agent.
#[derive(Clone)]
pub(crate) struct Identity {
    /// The session key, which also names the conversation.
    pub(crate) key: String,
    pub(crate) sender: String,
    pub(crate) role: Role,
    /// It reads other people's text: it lasts for one turn, leaves nothing, and has no actions.
    pub(crate) throw_away: bool,
    /// Set if the gates of elevation admit the sender. It asks the host about each command.
    pub(crate) elevatable: Option<Actor>,
    pub(crate) recipe: Arc<Recipe>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("The agent could not be started: {0}")]
    Start(#[from] std::io::Error),
    #[error("The agent took too long to start, and was ended. Try again.")]
    Slow,
    #[error("The agent ended unexpectedly ({0}). Your next message starts a fresh session.")]
    Ended(Exit),
    #[error("The agent stopped answering and was ended. Your next message starts a fresh session.")]
    Silent,
    #[error("The agent is not logged in. Log in to it on the host, then send your message again.")]
    LoggedOut,
    #[error(
        "This agent cannot be held to a guest's limits, so your message did not reach it. The \
         operator can set its restricted_mode_id, or choose another agent."
    )]
    NoGuests,
    #[error("The agent did not accept the model {0:?}. The operator can correct it, and /reload.")]
    Model(String),
    #[error("A guest was turned away ({0}).")]
    TurnedAway(Exit),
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
            (Self::TurnedAway(_), _) => {
                "Guests cannot be served here, so your message did not reach the agent: it needs a \
                 working sandbox, and a key for the model. The bot's log tells the operator what \
                 is missing and how to fix it."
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
    /// How to write actions, and the `system_prompt`, until a new session has been given them.
    preface: Mutex<Option<String>>,
    id: String,
    process: Process,
    wire: Wire,
    controller: Arc<Controller>,
    confinement: Arc<Mutex<Option<Confinement>>>,
}

/// A way to ask after a session while it is busy.
#[derive(Clone)]
pub(crate) struct Monitor {
    end: CancellationToken,
    exit: watch::Receiver<Option<Exit>>,
    id: String,
    controller: Arc<Controller>,
    confinement: Arc<Mutex<Option<Confinement>>>,
}

impl Session {
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// Returns once the proxy and the agent have gone.
    pub(crate) async fn end(&self) {
        self.process.failure().await;
    }

    /// Runs one turn, and gives what the agent said and how the turn ended.
    pub(crate) async fn prompt(
        &self,
        text: &str,
        stop: &CancellationToken,
    ) -> (String, Result<Reply, Failure>) {
        self.wire.begin_turn();
        // An agent knows a command of its own only at the very start of a prompt.
        let preface = lock(&self.preface).take_if(|_| !text.starts_with('/'));
        let texts = preface.as_deref().into_iter().chain([text]);
        let blocks: Vec<_> = texts.map(|text| json!({"type": "text", "text": text})).collect();
        let params = json!({"sessionId": self.id, "prompt": blocks});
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
        Monitor {
            end: self.process.end_token(),
            exit: self.process.watch(),
            id: self.id.clone(),
            controller: Arc::clone(&self.controller),
            confinement: Arc::clone(&self.confinement),
        }
    }

    async fn request(&self, method: &str, params: Value) -> Result<Reply, Failure> {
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
    /// Ends the proxy and the agent. The future only waits until they have gone.
    pub(crate) fn end(mut self) -> impl Future<Output = ()> {
        self.end.cancel();
        async move { drop(self.exit.wait_for(Option::is_some).await) }
    }

    pub(crate) fn confinement(&self) -> Option<Confinement> {
        lock(&self.confinement).clone()
    }

    /// `None` once the session is dropped or its proxy has gone.
    pub(crate) async fn status(&self) -> Option<SessionStatus> {
        let status = timeout(PATIENCE, self.controller.status()).await.ok()?.ok()?;
        status.sessions.into_iter().find(|session| session.session_id == self.id)
    }
}
