//! What becomes of a session and its agent when a turn fails.

use crate::fleet::AgentError;

#[derive(Default)]
pub(super) struct Recovery {
    pub(super) ends_agent: bool,
    /// Whether the next message starts with no history.
    pub(super) forgets: bool,
    /// The words that follow the failure in the reply.
    pub(super) outlook: &'static str,
}

impl Recovery {
    /// An owner's history is kept whenever the agent can keep it.
    pub(super) fn for_owner(error: Option<&AgentError>, can_restore: bool) -> Self {
        let ends_agent = match error {
            None => return Self::default(),
            Some(error @ AgentError::Refused { .. }) => can_restore && error.is_agents_own(),
            Some(_) => true,
        };
        let forgets = ends_agent && !can_restore;
        let outlook = match forgets {
            true => {
                " This agent cannot restore a session, so your next message starts a fresh one."
            }
            false => " Your next message goes on with this session, and /start begins a fresh one.",
        };
        Self { ends_agent, forgets, outlook }
    }

    /// A guest's history may be what broke the agent, and a guest has no command to leave it.
    pub(super) fn for_guest(error: Option<&AgentError>, is_second_refusal: bool) -> Self {
        let afresh = |outlook| Self { ends_agent: true, forgets: true, outlook };
        match error {
            _ if is_second_refusal => afresh(
                " That is two failures in a row, so your next message starts a fresh session.",
            ),
            None | Some(AgentError::Refused { .. }) => Self::default(),
            Some(AgentError::LoggedOut) => Self { ends_agent: true, ..Self::default() },
            Some(AgentError::Silent) => afresh(" Your next message starts a fresh session."),
            Some(_) => afresh(""),
        }
    }
}
