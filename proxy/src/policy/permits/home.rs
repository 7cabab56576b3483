//! Which private home a session has.

use crate::policy::sandbox::Scope;
use crate::policy::{AgentPolicy, Caller, Role, SessionContext, SessionKey};

/// The name under which a sandbox's private home is kept.
#[derive(Clone)]
pub(crate) struct HomeName {
    pub(crate) own: String,
    /// The home that takes its place once the operator has logged in there.
    pub(crate) for_login: Option<String>,
}

impl HomeName {
    /// All of a person's sessions in one place share a home, so the name has no session number.
    pub(super) fn resolve(policy: &AgentPolicy, context: &SessionContext) -> Option<Self> {
        let (agent, key) = (policy.name(), context.key.as_ref().map(SessionKey::unnumbered));
        let own = match (context.role(), policy.sandbox.scope) {
            (Role::Guest, _) => format!("guest.{}", key?),
            (_, Scope::Session) => format!("session.{}", key.unwrap_or(policy.main_session())),
            (_, Scope::Agent) => format!("agent.{agent}"),
            (_, Scope::Shared) => "shared".into(),
        };
        let for_login =
            (context.caller == Caller::Operator).then(|| format!("operator.agent.{agent}"));
        // The agent may write down the secrets of an MCP server, so no other owner shares this home.
        let is_apart = for_login.is_some() && policy.has_preset();
        Some(Self { own: if is_apart { format!("operator.{own}") } else { own }, for_login })
    }
}
