//! Helpers that the profiles share, for the switches that make an agent ask the gate or give up a tool.

use serde_json::{Map, Value, json};

use super::ToolNames;
use crate::Permits;
use crate::wire::Refusal;

/// What the agent must not do unasked. For an owner it is only what policy denies, so that an
/// editor's user sees no extra prompt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Restraint {
    Nothing,
    Edits,
    Everything,
}

impl Restraint {
    pub(super) fn of(permits: &Permits) -> Self {
        match (permits.may_ask_client(), permits.may_write()) {
            (false, _) => Self::Everything,
            (true, false) => Self::Edits,
            (true, true) => Self::Nothing,
        }
    }
}

/// Our name and the agent's, for each of its tools.
pub(super) fn pairs(names: ToolNames) -> impl Iterator<Item = (&'static str, &'static str)> {
    names.iter().flat_map(|(ours, theirs)| theirs.split(' ').map(move |name| (*ours, name)))
}

/// The agent's names for the tools that tool policy allows.
pub(super) fn allowed(names: ToolNames, permits: &Permits) -> Vec<&'static str> {
    let allowed = pairs(names).filter(|(ours, _)| permits.tools.decide(ours).allowed);
    allowed.map(|(_, theirs)| theirs).collect()
}

/// The agent's names for the tools that tool policy denies.
pub(super) fn denied(names: ToolNames, permits: &Permits) -> Vec<&'static str> {
    let denied = pairs(names).filter(|(ours, _)| !permits.tools.decide(ours).allowed);
    denied.map(|(_, theirs)| theirs).collect()
}

/// The agent's names for all its tools but these.
pub(super) fn all_but(names: ToolNames, kept: &[&str]) -> Vec<&'static str> {
    pairs(names).map(|(_, theirs)| theirs).filter(|name| !kept.contains(name)).collect()
}

/// The agent's names for the tools that `ask` puts to the sender.
pub(super) fn asked(names: ToolNames, permits: &Permits) -> Vec<&'static str> {
    let asked = pairs(names).filter(|(ours, _)| permits.ask().covers(ours));
    asked.map(|(_, theirs)| theirs).collect()
}

fn slot<'a>(parent: &'a mut Map<String, Value>, key: &str, empty: Value) -> &'a mut Value {
    let slot = parent.entry(key).or_insert(Value::Null);
    if slot.is_null() {
        *slot = empty;
    }
    slot
}

pub(super) fn object<'a>(
    parent: &'a mut Map<String, Value>,
    key: &str,
) -> Result<&'a mut Map<String, Value>, Refusal> {
    slot(parent, key, json!({})).as_object_mut().ok_or_else(|| unmergeable(key, "an object"))
}

pub(super) fn extend(
    parent: &mut Map<String, Value>,
    key: &str,
    items: &[&str],
) -> Result<(), Refusal> {
    let list =
        slot(parent, key, json!([])).as_array_mut().ok_or_else(|| unmergeable(key, "a list"))?;
    list.extend(items.iter().map(|&item| Value::from(item)));
    Ok(())
}

fn unmergeable(key: &str, shape: &str) -> Refusal {
    Refusal::params(format!("ringclaw-proxy adds its settings to `{key}`: send it as {shape}"))
}
