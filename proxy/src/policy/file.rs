//! What `ringclaw-proxy --policy` reads.

use serde::{Deserialize, Serialize};

use super::{AgentPolicy, SessionContext};

#[derive(Serialize, Deserialize)]
pub struct PolicyFile {
    #[serde(flatten)]
    pub policy: AgentPolicy,
    /// The bot says who calls. In any other file, the proxy's flags and the two fields below do.
    pub context: Option<SessionContext>,
    #[serde(default)]
    pub may_elevate: bool,
    /// Set if the session is for someone other than the host's own user.
    pub sender: Option<String>,
    /// A misspelt key must not pass unseen, and `flatten` would let it.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
}

impl PolicyFile {
    pub fn encode(policy: &AgentPolicy, context: &SessionContext) -> serde_json::Result<Vec<u8>> {
        let projects = policy.projects_for(context).to_vec();
        let (policy, context) = (AgentPolicy { projects, ..policy.clone() }, Some(context.clone()));
        let (may_elevate, sender, unknown) = Default::default();
        serde_json::to_vec(&Self { policy, context, may_elevate, sender, unknown })
    }

    pub fn decode(json: &[u8]) -> serde_json::Result<Self> {
        let file: Self = serde_json::from_slice(json)?;
        match file.unknown.keys().next() {
            Some(key) => Err(serde::de::Error::custom(format!("unknown key {key:?}"))),
            None => Ok(file),
        }
    }
}
