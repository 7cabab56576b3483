//! The few parts of an agent's frames that the bot reads.
//!
//! The rest is skipped, not parsed: as a tree, one frame of 64 MiB could take gigabytes.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The most characters that are kept of what an agent says about an error.
const MAX_QUOTED: usize = 2000;

#[derive(Deserialize)]
pub(super) struct Frame<'a> {
    #[serde(borrow)]
    pub(super) id: Option<&'a RawValue>,
    pub(super) method: Option<String>,
    pub(super) params: Option<&'a RawValue>,
    pub(super) result: Option<&'a RawValue>,
    pub(super) error: Option<&'a RawValue>,
}

/// The result of any request of ours.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reply {
    pub(super) agent_capabilities: Option<Offers>,
    pub(super) session_id: Option<String>,
    pub(super) config_options: Option<Vec<ConfigOption>>,
    #[serde(deserialize_with = "quoted")]
    pub(crate) stop_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offers {
    pub(super) load_session: Option<bool>,
    pub(super) session_capabilities: Option<SessionOffers>,
}

#[derive(Deserialize)]
pub(super) struct SessionOffers {
    pub(super) resume: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct ConfigOption {
    pub(super) id: String,
    pub(super) category: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Error {
    pub(super) code: i64,
    #[serde(deserialize_with = "quoted")]
    pub(super) message: Option<String>,
}

/// The params of `session/request_permission`.
#[derive(Default, Deserialize)]
pub(super) struct Permission {
    pub(super) options: Vec<Choice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Choice {
    pub(super) option_id: String,
    pub(super) kind: String,
}

/// The params of `session/update`.
#[derive(Default, Deserialize)]
pub(super) struct Notice<'a> {
    #[serde(borrow)]
    pub(super) update: Update<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Update<'a> {
    pub(super) session_update: String,
    pub(super) tool_call_id: Option<String>,
    pub(super) status: Option<String>,
    /// A [`Content`] in a chunk, and a list in a tool call.
    #[serde(borrow)]
    pub(super) content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub(super) struct Content {
    pub(super) text: String,
}

/// A part that is missing, or has another shape, counts as empty.
pub(super) fn read<'a, T: Deserialize<'a> + Default>(part: Option<&'a RawValue>) -> T {
    part.and_then(|part| serde_json::from_str(part.get()).ok()).unwrap_or_default()
}

fn quoted<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.map(|text| text.chars().take(MAX_QUOTED).collect()))
}
