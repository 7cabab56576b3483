//! Which private home a session has.

use crate::policy::sandbox::Scope;
use crate::policy::{AgentPolicy, Caller, Person, SessionContext, SessionKey};

/// The name under which a sandbox's private home is kept.
#[derive(Clone)]
pub(crate) struct HomeName {
    pub(crate) own: String,
    /// The home that takes its place once the operator has logged in there.
    pub(crate) for_login: Option<String>,
}

impl HomeName {
    /// No two people share a home, so `sandbox.scope` says only which of one person's sessions do.
    /// All of a person's sessions in one place share one, so the name has no session number.
    pub(super) fn resolve(policy: &AgentPolicy, context: &SessionContext) -> Option<Self> {
        let (agent, key) = (policy.name(), context.key.as_ref().map(SessionKey::unnumbered));
        let scope = match policy.sandbox.scope {
            Scope::Session => format!("session.{}", key.clone().unwrap_or(policy.main_session())),
            Scope::Agent => format!("agent.{agent}"),
            Scope::Shared => "shared".into(),
        };
        let own = match (context.caller, &context.person) {
            (Caller::Guest, _) => format!("guest.{}", key?),
            (Caller::Owner, Some(Person { channel, id })) => {
                format!("owner.{channel}:{id}:{scope}")
            }
            // A controller need not say whom it brings.
            (Caller::Owner, None) => format!("owner.{scope}"),
            (Caller::Operator, _) => format!("operator.{scope}"),
        };
        let for_login =
            (context.caller == Caller::Operator).then(|| format!("operator.agent.{agent}"));
        Some(Self { own, for_login })
    }
}
