//! Why an agent gave no answer, and what its sender is told.

use ringclaw_proxy::{Permits, Role};

use super::process::Exit;

const AUTH_REQUIRED: i64 = -32000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AgentError {
    #[error("The agent could not be started: {0}")]
    Start(#[from] std::io::Error),
    #[error("The agent took too long to start, and was ended. Try again.")]
    Slow,
    #[error("The agent ended unexpectedly ({0}). Your next message starts a fresh session.")]
    Ended(Exit),
    #[error("The agent stopped answering and was ended. Your next message starts a fresh session.")]
    Silent,
    #[error("The agent is not logged in.")]
    LoggedOut,
    #[error(
        "This agent cannot be held to a guest's limits, so your message did not reach it. The \
         operator can set its restricted_mode_id, or choose another agent."
    )]
    NoGuests,
    #[error("The agent did not accept the model {0:?}. The operator can correct it, and /reload.")]
    Model(String),
    #[error(
        "Not run: the agent did not go back into the mode {0:?}. Send that again, with /plan if it \
         is to change nothing."
    )]
    PlanModeLost(String),
    #[error("A guest was turned away ({0}).")]
    TurnedAway(Exit),
    #[error("The agent was stopped, because {0}.")]
    OverLimit(String),
    #[error("The agent answered with an error: {message:?} ({code})")]
    Refused { code: i64, message: String },
}

impl AgentError {
    /// What the sender is told. A guest or a group gets nothing that could hold a path of the host.
    pub(crate) fn explain(&self, permits: &Permits, reader: Role) -> String {
        match (self, permits.role()) {
            (Self::Start(_) | Self::Ended(_) | Self::Refused { .. }, Role::Owner)
                if reader == Role::Guest =>
            {
                "The agent could not answer. A group is not shown why, so read the bot's log or try \
                 again in your direct chat with the bot."
                    .into()
            }
            (
                Self::Start(_) | Self::Ended(_) | Self::Refused { .. } | Self::LoggedOut,
                Role::Guest,
            ) => "The agent could not answer. Try again; the bot's log tells the operator why."
                .into(),
            (Self::TurnedAway(_), _) => {
                "Guests cannot be served here, so your message did not reach the agent: it needs a \
                 working sandbox, and a key for the model. The bot's log tells the operator what \
                 is missing and how to fix it."
                    .into()
            }
            (Self::LoggedOut, _) if permits.is_sandboxed() => format!(
                "{self} Its sandbox cannot use the host's login. The operator can put the model's \
                 API key in the agent's `env` and /reload or, for their own use, run \
                 `ringclaw sandbox login` on the host. Then send your message again.{}",
                permits
                    .default_sandbox_key()
                    .map(|key| format!(
                        " To use the host's login, with no sandbox, set {key} to \"off\"."
                    ))
                    .unwrap_or_default()
            ),
            (Self::LoggedOut, _) => {
                format!("{self} Log in to it on the host, then send your message again.")
            }
            _ => self.to_string(),
        }
    }

    pub(super) fn refused(code: i64, message: &str) -> Self {
        match code {
            AUTH_REQUIRED => Self::LoggedOut,
            _ => Self::Refused { code, message: message.into() },
        }
    }
}
