//! The conditions that a sender must meet to use elevated mode.

use serde::Serialize;

use super::tools::{LOCAL, Written};
use super::{AgentPolicy, SessionKey};

/// Whether a sender may use elevated mode, and if not, what stands in the way.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Elevation {
    pub enabled: bool,
    pub channel: String,
    pub allowed_by_config: bool,
    /// The lists admit everyone.
    pub always_allowed_by_config: bool,
    pub allow_from: AllowFrom,
    /// Empty if the sender is admitted.
    pub failures: Vec<ClosedGate>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AllowFrom {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub global: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClosedGate {
    /// `enabled` or `allowFrom`.
    pub gate: &'static str,
    pub key: String,
}

impl AgentPolicy {
    /// Checks the conditions for a session's sender. The main session's key names none, so any channel
    /// that admits someone counts.
    pub(crate) fn elevation_in(&self, key: &SessionKey) -> Elevation {
        if let Some(place) = key.chat() {
            return self.elevation(&place.channel, Some(&place.sender));
        }
        let local = self.elevation(LOCAL, Some("operator"));
        let named =
            self.tools.global.elevated.allow_from.iter().flat_map(|channels| channels.keys());
        let services = self.tools.services.iter().chain(named).filter(|name| *name != LOCAL);
        let remote = services.map(|service| self.elevation(service, None));
        let best = remote.min_by_key(|gates| !gates.allowed_by_config);
        best.filter(|_| !local.allowed_by_config).unwrap_or(local)
    }

    /// Checks the conditions for a sender on a channel. With no sender, it checks whether anyone meets them.
    pub fn elevation(&self, channel: &str, sender: Option<&str>) -> Elevation {
        let listed = |block: &Written| {
            let channels = block.elevated.allow_from.as_ref()?;
            let ids = channels.iter().filter(|(name, _)| name.eq_ignore_ascii_case(channel));
            let ids = ids
                .flat_map(|(_, ids)| ids)
                .map(|id| id.trim().trim_start_matches("id:").trim().to_owned());
            Some(ids.filter(|id| !id.is_empty()).collect::<Vec<_>>())
        };
        let admits = |id: &String| id == "*" || sender.is_none_or(|sender| sender == id);
        let (mut failures, mut everyone) = (Vec::new(), true);
        for (key, block) in self.tools.blocks() {
            if block.elevated.enabled == Some(false) {
                failures
                    .push(ClosedGate { gate: "enabled", key: format!("{key}.elevated.enabled") });
            }
            // An agent's list only narrows, so only the global one must be there.
            let Some(ids) = listed(block).or_else(|| (key == "tools").then(Vec::new)) else {
                continue;
            };
            everyone &= ids.iter().any(|id| id == "*");
            if !ids.iter().any(admits) {
                let key = format!("{key}.elevated.allowFrom.{channel}");
                failures.push(ClosedGate { gate: "allowFrom", key });
            }
        }
        Elevation {
            enabled: failures.iter().all(|failure| failure.gate != "enabled"),
            channel: channel.into(),
            allowed_by_config: failures.is_empty(),
            always_allowed_by_config: everyone && failures.is_empty(),
            allow_from: AllowFrom {
                global: listed(&self.tools.global),
                agent: self.tools.agent.iter().rev().find_map(|(_, block)| listed(block)),
            },
            failures,
        }
    }
}
