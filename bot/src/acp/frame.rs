//! The few parts of an agent's frames that the bot reads.
//!
//! The rest is skipped, not parsed: as a tree, one frame of 64 MiB could take gigabytes.

use std::collections::BTreeMap;
use std::fmt;

use ringclaw_proxy::TurnHealth;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The most characters that are kept of what an agent says about an error.
pub(super) const MAX_QUOTED: usize = 2000;
const MAX_PLANNED: usize = 200;
/// The largest `_meta` whose members are looked into, in bytes.
const MAX_META: usize = 64 << 10;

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
pub(crate) struct Answer {
    #[serde(deserialize_with = "apart")]
    pub(super) agent_capabilities: Offers,
    pub(crate) session_id: Option<String>,
    #[serde(deserialize_with = "quoted")]
    pub(super) stop_reason: Option<String>,
    #[serde(deserialize_with = "apart")]
    pub(super) usage: TurnUsage,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TurnUsage {
    pub(super) total_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Offers {
    #[serde(deserialize_with = "apart")]
    pub(crate) load_session: bool,
    #[serde(deserialize_with = "apart")]
    pub(crate) session_capabilities: SessionOffers,
    #[serde(deserialize_with = "apart")]
    pub(crate) prompt_capabilities: PromptOffers,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PromptOffers {
    pub(crate) image: bool,
}

#[derive(Default, Deserialize)]
pub(crate) struct SessionOffers {
    pub(crate) resume: Option<Offered>,
}

#[derive(Deserialize)]
pub(crate) struct Offered {}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Error {
    pub(super) code: i64,
    #[serde(deserialize_with = "quoted")]
    pub(super) message: Option<String>,
    #[serde(deserialize_with = "apart")]
    data: Cause,
}

/// ACP's SDK says only "Internal error", and puts the cause in `details`. Codex uses `message`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    #[serde(deserialize_with = "quoted")]
    details: Option<String>,
    #[serde(deserialize_with = "quoted")]
    message: Option<String>,
    /// Claude's name for the kind of error.
    #[serde(rename = "errorKind", deserialize_with = "quoted")]
    kind: Option<String>,
}

impl Error {
    /// Joins the message and each cause that the message does not already contain.
    pub(super) fn into_text(self) -> String {
        let Cause { message, details, kind } = self.data;
        let parts = [self.message, message, details, kind].into_iter().flatten();
        let join = |all: String, part: String| {
            if all.contains(&part) { all } else { format!("{all}: {part}") }
        };
        parts.reduce(join).unwrap_or_default()
    }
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
    #[serde(default, deserialize_with = "quoted")]
    pub(super) tool_call_id: Option<String>,
    #[serde(default, deserialize_with = "quoted")]
    pub(super) message_id: Option<String>,
    #[serde(default, deserialize_with = "quoted")]
    pub(super) title: Option<String>,
    #[serde(default, deserialize_with = "quoted")]
    pub(super) kind: Option<String>,
    #[serde(default, deserialize_with = "apart")]
    pub(super) raw_input: Input,
    #[serde(default, deserialize_with = "apart")]
    pub(super) entries: Plan,
    #[serde(rename = "_meta")]
    meta: Option<&'a RawValue>,
    pub(super) status: Option<String>,
    /// Holds one [`Content`] in a message chunk, and a list in a tool call.
    #[serde(borrow)]
    pub(super) content: Option<&'a RawValue>,
}

/// Agents mark a background command differently: Claude uses the first spelling, Gemini and Qwen
/// the second.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Input {
    #[serde(alias = "is_background")]
    pub(super) run_in_background: bool,
}

/// The first [`MAX_PLANNED`] entries of a plan.
#[derive(Default)]
pub(super) struct Plan(pub(super) Vec<PlanEntry>);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PlanEntry {
    #[serde(deserialize_with = "quoted")]
    pub(super) content: Option<String>,
    #[serde(deserialize_with = "apart")]
    pub(super) status: String,
}

impl<'de> Deserialize<'de> for Plan {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Plan {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_element()? {
            if self.0.len() < MAX_PLANNED {
                self.0.push(read(entry));
            }
        }
        Ok(self)
    }
}

/// The call under which a subagent works, in either of its spellings.
#[derive(Default, Deserialize)]
struct Origin {
    #[serde(rename = "parentToolCallId", alias = "parentToolUseId")]
    parent: Option<IgnoredAny>,
}

impl Update<'_> {
    pub(super) fn reports_failure(&self) -> bool {
        read::<TurnHealth>(self.meta).has_failed()
    }

    /// Looks for the subagent mark in `_meta` itself, and under the agent's own name in it.
    pub(super) fn is_by_subagent(&self) -> bool {
        let is_marked = |part| read::<Origin>(part).parent.is_some();
        let small = self.meta.filter(|meta| meta.get().len() <= MAX_META);
        let parts: BTreeMap<String, &RawValue> = read(small);
        is_marked(self.meta) || parts.into_values().map(Some).any(is_marked)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) text: Lossy,
    pub(super) data: String,
}

/// A part that is missing, or has another shape, counts as empty.
pub(super) fn read<'a, T: Deserialize<'a> + Default>(part: Option<&'a RawValue>) -> T {
    part.and_then(|part| serde_json::from_str(part.get()).ok()).unwrap_or_default()
}

/// Parses one member separately, so that a malformed one does not fail the whole frame.
fn apart<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Deserialize::deserialize(from).map(read)
}

fn quoted<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let text: Option<Lossy> = apart(from)?;
    Ok(text.map(|text| text.0.chars().take(MAX_QUOTED).collect()))
}

/// Text that JavaScript may have cut in mid-character, which a `String` would refuse whole.
#[derive(Default)]
pub(super) struct Lossy(pub(super) String);

impl<'de> Deserialize<'de> for Lossy {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_bytes(Self::default())
    }
}

impl Visitor<'_> for Lossy {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed<T: for<'a> Deserialize<'a> + Default>(json: &str) -> T {
        read(serde_json::from_str(json).unwrap())
    }

    #[test]
    fn half_a_character_costs_only_itself() {
        let Content { text, .. } = parsed(r#"{"text": "Do not \ud83d deploy"}"#);
        assert_eq!(text.0.replace('\u{fffd}', ""), "Do not  deploy");
        let Error { code, message, .. } = parsed(r#"{"code": -32000, "message": "log in \ud83d"}"#);
        assert!(code == -32000 && message.unwrap().starts_with("log in"));
    }

    #[test]
    fn an_odd_member_costs_only_itself() {
        let reply: Answer = parsed(
            r#"{"configOptions": [{"category": 1}, {"id": "m", "category": "model"}],
            "agentCapabilities": {"sessionCapabilities": {"resume": false}, "loadSession": true},
            "stopReason": 5, "sessionId": "s"}"#,
        );
        let Offers { load_session, session_capabilities, .. } = reply.agent_capabilities;
        assert!(load_session && session_capabilities.resume.is_none());
        assert_eq!(reply.session_id.as_deref(), Some("s"));
    }
}
