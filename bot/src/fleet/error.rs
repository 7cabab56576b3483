//! Why an agent gave no answer, and what its sender is told.

use std::ops::RangeInclusive;

use ringclaw_proxy::{Permits, ProviderFault, Role, says_session_is_gone};

use super::process::Exit;

const AUTH_REQUIRED: i64 = -32000;
const NOT_FOUND: i64 = -32002;
/// Codex's code for a spent quota, which is also the proxy's for its policy.
const QUOTA: i64 = -32003;
const PROXY_CODES: RangeInclusive<i64> = -32099..=-32001;
const NO_SUCH_METHOD: i64 = -32601;
const INTERNAL: i64 = -32603;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AgentError {
    #[error("The agent could not be started: {0}")]
    Start(#[from] std::io::Error),
    #[error("The agent took too long to start, and was ended. Try again.")]
    Slow,
    #[error("The agent ended unexpectedly ({0}).")]
    Ended(Exit),
    #[error("The agent stopped answering and was ended.")]
    Silent,
    #[error("The agent is not logged in, or the provider refused its key.")]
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
    #[error("{}: {message:?} ({code}).", lead(*.code))]
    Refused { code: i64, message: String },
    #[error("The session could not be restored. {0}")]
    NotRestored(Box<Self>),
}

impl AgentError {
    /// What the sender is told. A guest or a group gets nothing that could hold a path of the host.
    pub(crate) fn explain(&self, permits: &Permits, reader: Role) -> String {
        match (self, permits.role()) {
            (Self::NotRestored(cause), _) => format!(
                "Not run: the session could not be restored just now. {} Its history is kept, so \
                 send your message again. If this goes on, /start begins a fresh session.",
                cause.explain(permits, reader)
            ),
            (_, Role::Owner) if let Some(fault) = self.provider_fault() => match reader {
                Role::Owner => format!("{} {self}", advice(&fault)),
                Role::Guest => advice(&fault),
            },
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
                format!(
                    "{self} Log in to it on the host, or correct the key in its `env` and /reload. \
                     Then send your message again."
                )
            }
            _ => self.to_string(),
        }
    }

    /// Whether the agent itself may be broken, as when a process behind it has died.
    pub(crate) fn is_agents_own(&self) -> bool {
        matches!(self, Self::Refused { code: INTERNAL, .. }) && self.provider_fault().is_none()
    }

    /// Whether this answer to a restore says that the agent will never bring the session back.
    pub(super) fn denies_session(&self) -> bool {
        matches!(self, Self::Refused { code, message }
            if [NOT_FOUND, NO_SUCH_METHOD].contains(code) || says_session_is_gone(message))
    }

    fn provider_fault(&self) -> Option<ProviderFault> {
        match self {
            Self::Refused { code: QUOTA, message } => ProviderFault::of(message)
                .filter(|it| matches!(it, ProviderFault::Limit(_) | ProviderFault::Credit)),
            Self::Refused { code, .. } if PROXY_CODES.contains(code) => None,
            Self::Refused { code, message } => {
                // Some agents give the provider's status as the code.
                ProviderFault::of(message).or_else(|| ProviderFault::of(&code.to_string()))
            }
            _ => None,
        }
    }

    pub(super) fn internal(message: String) -> Self {
        Self::Refused { code: INTERNAL, message }
    }

    pub(super) fn refused(code: i64, message: &str) -> Self {
        match code {
            AUTH_REQUIRED => Self::LoggedOut,
            _ => Self::Refused { code, message: message.into() },
        }
    }
}

/// An agent can send the proxy's codes too, so the words for those name neither of them.
fn lead(code: i64) -> &'static str {
    if PROXY_CODES.contains(&code) {
        "That was refused"
    } else {
        "The agent answered with an error"
    }
}

/// Says what failed and what to do, in words that a group may read.
fn advice(fault: &ProviderFault) -> String {
    match fault {
        ProviderFault::Limit(time) => format!(
            "The model's provider has a usage limit, which is reached ({}). Write again once it \
             lifts, or choose another model with /model.",
            time.as_deref().unwrap_or("it does not say for how long")
        ),
        ProviderFault::Credit => {
            "The account at the model's provider is out of credit. Add some, then write again."
                .into()
        }
        ProviderFault::Key => {
            "The model's provider refused the key or the login. The operator can \
                               correct it and /reload. Then write again."
                .into()
        }
        ProviderFault::Outage => "The model's provider has an outage, or cannot be reached. Write \
                                  again in a few minutes."
            .into(),
        ProviderFault::FullContext => {
            "The model's context is full. Send /compact if the agent has \
                                       that command, or /start for a fresh session."
                .into()
        }
    }
}
