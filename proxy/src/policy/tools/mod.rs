//! Tool policy: which tools exist. A session's [`Permits`](crate::Permits) hold its layers.

mod layers;
mod mcp;
mod names;
mod settings;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;

use serde::Serialize;

use self::layers::Layer;
pub use self::layers::{SandboxLists, Source, Sources};
pub(crate) use self::mcp::server_prefix;
pub(crate) use self::names::{Entry, canonical};
pub(crate) use self::settings::{Settings, Written};

/// The channel of the host's own user, which is no chat service.
pub(crate) const LOCAL: &str = "local";

/// Stands for a tool that we cannot name. Only `*` matches it.
pub(crate) const UNNAMED: &str = "(unnamed)";

/// The tools that are in a group, and `host_exec`.
pub(crate) fn core_tools() -> impl Iterator<Item = &'static str> {
    names::grouped_tools().chain(["host_exec"])
}

/// Whether a tool may be used. As text, a denial gives its cause and its fix.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    #[serde(skip)]
    pub tool: String,
    pub allowed: bool,
    /// The setting that denies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The entry that denies it, as written. `None` if an allow list leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The list to add it to, if that would let it through this layer.
    #[serde(skip)]
    pub add_to: Option<String>,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tool = self.tool.escape_debug();
        let Some(key) = &self.key else { return write!(f, "the tool {tool} is allowed") };
        match &self.rule {
            Some(rule) => write!(f, "the tool {tool} is denied by {rule:?} in {key}")?,
            None => write!(f, "the tool {tool} is not allowed by {key}")?,
        }
        match &self.add_to {
            Some(list) if self.tool == UNNAMED => write!(f, ": add \"*\" to {list}"),
            Some(list) => write!(f, ": add it to {list}"),
            None => f.write_str(": remove that entry to allow it"),
        }
    }
}

/// The layers for one kind of session, resolved once for many questions.
#[derive(Clone)]
pub(crate) struct Tools(Vec<Layer>);

impl Tools {
    pub(crate) fn of(settings: &Settings, sandboxed: bool, has_preset: bool) -> Self {
        Self(settings.layers(sandboxed, has_preset))
    }

    pub(crate) fn restricts(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether these layers may stop a tool that `old` lets through. Patterns are compared as they
    /// are written, so a list that is only reworded counts too.
    pub(crate) fn takes_from(&self, old: &Self) -> bool {
        let globs = |layer: &Layer| -> Vec<String> {
            layer.entries.iter().flat_map(|entry| entry.globs.clone()).collect()
        };
        let within = |part: &[String], whole: &[String]| {
            whole.iter().any(|glob| glob == "*") || part.iter().all(|glob| whole.contains(glob))
        };
        let (denials, lists): (Vec<_>, Vec<_>) = old.0.iter().partition(|layer| layer.denies);
        let denied: Vec<_> = denials.into_iter().flat_map(globs).collect();
        !self.0.iter().all(|layer| match (layer.denies, globs(layer)) {
            (true, new) => within(&new, &denied),
            (false, new) => {
                within(&["*".into()], &new) || lists.iter().any(|old| within(&globs(old), &new))
            }
        })
    }

    /// The deny entry that matches a tool, whatever the allow lists say.
    pub(crate) fn denial(&self, name: &str) -> Option<Decision> {
        let tool = canonical(name);
        self.0.iter().filter(|layer| layer.denies).find_map(|layer| layer.stops(&tool))
    }

    pub(crate) fn decide(&self, name: &str) -> Decision {
        let tool = canonical(name);
        if tool == "host_exec"
            && let exec @ Decision { allowed: false, .. } = self.decide("exec")
        {
            return exec;
        }
        let stopped = self.0.iter().find_map(|layer| layer.stops(&tool));
        stopped.unwrap_or(Decision { tool, allowed: true, key: None, rule: None, add_to: None })
    }
}

impl Layer {
    fn stops(&self, tool: &str) -> Option<Decision> {
        let entry = self.entries.iter().find(|entry| entry.covers(tool));
        (entry.is_some() == self.denies).then(|| Decision {
            tool: tool.into(),
            allowed: false,
            key: Some(self.key.clone()),
            rule: entry.map(|entry| entry.written.clone()),
            add_to: self.widen.clone().or_else(|| (!self.denies).then(|| self.key.clone())),
        })
    }
}
