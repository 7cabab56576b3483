//! Brings a session up: a new one, or an earlier one restored.

use std::io;
use std::time::Duration;

use jsonrpsee::core::ClientError;
use ringclaw_proxy::control::ControlClient;
use ringclaw_proxy::{Role, TURNED_AWAY};
use serde_json::json;
use tokio::time::timeout;
use tracing::warn;

use super::frame::Reply;
use super::{Failure, Identity, Launcher, Place, Session};
use crate::actions::BRIEFING;

/// How long each step may take: the start, a restore, a new session.
const START_LIMIT: Duration = Duration::from_secs(2 * 60);
/// The quiet that ends a replay. Some agents answer `session/load` before they have finished it.
const REPLAY_GAP: Duration = Duration::from_millis(250);

const NOT_FOR_GUESTS: i64 = -32001;

impl Session {
    /// Restores the `earlier` session if the agent can. Its [`id`](Self::id) tells whether it did.
    pub(crate) async fn open(
        launcher: &Launcher,
        identity: &Identity,
        place: &Place,
        earlier: Option<&str>,
    ) -> Result<Self, Failure> {
        let guest = identity.role == Role::Guest;
        if guest && identity.recipe.refuses_guests.get().is_some() {
            return Err(Failure::NoGuests);
        }
        match (Opening { launcher, identity, place }).run(earlier).await {
            Err(Failure::Refused { code: NOT_FOR_GUESTS, message }) if guest => {
                warn!(reason = message, "guests are turned away until the next /reload");
                identity.recipe.refuses_guests.get_or_init(|| ());
                Err(Failure::NoGuests)
            }
            opened => opened,
        }
    }
}

struct Opening<'a> {
    launcher: &'a Launcher,
    identity: &'a Identity,
    place: &'a Place,
}

impl Opening<'_> {
    async fn run(&self, earlier: Option<&str>) -> Result<Session, Failure> {
        let (mut session, hello) = in_time(self.start()).await?;
        if let Some((id, method)) = earlier.zip(way_back(&hello)) {
            match in_time(self.restore(&mut session, method, id)).await {
                Ok(()) => return Ok(session),
                // The session is still there for when that has been put right.
                Err(failure @ (Failure::LoggedOut | Failure::Model(_))) => return Err(failure),
                Err(failure) => {
                    let error = self.launcher.secrets.remove(&failure.to_string());
                    warn!(conversation = self.identity.key, error, "session not restored");
                    // Half a restore may have left anything behind in the agent.
                    session.end().await;
                    (session, _) = in_time(self.start()).await?;
                }
            }
        }
        in_time(self.create(&mut session)).await.map(|()| session)
    }

    async fn start(&self) -> Result<(Session, Reply), Failure> {
        let turned_away = (Role::Guest, Some(TURNED_AWAY.into()));
        self.greet().await.map_err(|failure| match failure {
            Failure::Ended(exit) if (self.identity.role, exit.code) == turned_away => {
                Failure::TurnedAway(exit)
            }
            Failure::Ended(exit) => io::Error::other(exit).into(),
            failure => failure,
        })
    }

    async fn greet(&self) -> Result<(Session, Reply), Failure> {
        let session = self.launcher.launch(self.identity, self.place).await?;
        // No `fs` or `terminal`: the proxy serves those.
        let client = json!({"name": "ringclaw-bot", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client});
        let hello = session.request("initialize", hello).await?;
        Ok((session, hello))
    }

    async fn create(&self, session: &mut Session) -> Result<(), Failure> {
        let params =
            json!({"cwd": self.identity.recipe.workspace.to_string_lossy(), "mcpServers": []});
        let opened = session.request("session/new", params).await?;
        self.assign(session, opened.session_id.as_deref().unwrap_or_default()).await?;
        let own = self.identity.recipe.agent.system_prompt.as_deref().unwrap_or_default();
        let Identity { key, role, throw_away, recipe, .. } = self.identity;
        let policy = &recipe.agent.policy;
        let acts =
            !throw_away && policy.tool("message", policy.is_sandboxed(*role, Some(key))).allowed;
        let briefing = if acts { BRIEFING } else { "" };
        session.preface = Some(format!("{}\n\n", format!("{briefing}\n\n{own}").trim())).into();
        self.choose_model(session, &opened).await
    }

    /// No turn is open, so the wire drops the replayed history and permits nothing.
    async fn restore(&self, session: &mut Session, method: &str, id: &str) -> Result<(), Failure> {
        let cwd = self.identity.recipe.workspace.to_string_lossy();
        let params = json!({"sessionId": id, "cwd": cwd, "mcpServers": []});
        let opened = session.request(method, params).await?;
        self.assign(session, id).await?;
        if method == "session/load" {
            session.wire.silence(REPLAY_GAP).await;
        }
        self.choose_model(session, &opened).await
    }

    /// By the session's option for it, or else by the older `session/set_model`.
    async fn choose_model(&self, session: &Session, opened: &Reply) -> Result<(), Failure> {
        let Some(model) = &self.identity.recipe.agent.model else { return Ok(()) };
        let mut options = opened.config_options.iter();
        let (method, params) = match options.find(|option| option.category == "model") {
            Some(option) => (
                "session/set_config_option",
                json!({"sessionId": session.id, "configId": option.id, "value": model}),
            ),
            None => ("session/set_model", json!({"sessionId": session.id, "modelId": model})),
        };
        match session.request(method, params).await {
            Err(Failure::Refused { .. }) => Err(Failure::Model(model.clone())),
            answer => answer.map(drop),
        }
    }

    async fn assign(&self, session: &mut Session, id: &str) -> Result<(), Failure> {
        session.id = id.into();
        let Identity { key, sender, role, .. } = self.identity.clone();
        match session.controller.assign(id.into(), role, Some(sender), Some(key)).await {
            Ok(_) => {
                if let Some(actor) = &self.identity.elevatable {
                    self.launcher.leases.seat(&session.controller, &actor.holder, id).await;
                }
                Ok(())
            }
            Err(ClientError::Call(error)) => {
                Err(Failure::refused(error.code().into(), error.message()))
            }
            Err(_) => Err(session.process.failure().await),
        }
    }
}

/// `session/resume` for choice, since it replays nothing.
fn way_back(hello: &Reply) -> Option<&'static str> {
    let offers = &hello.agent_capabilities;
    if offers.session_capabilities.resume.is_some() {
        Some("session/resume")
    } else {
        offers.load_session.then_some("session/load")
    }
}

async fn in_time<T>(step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    timeout(START_LIMIT, step).await.unwrap_or(Err(Failure::Slow))
}
