//! Which ignored files and folders of the user's checkout a clone gets.

use std::path::PathBuf;

use crate::policy::AgentPolicy;
use crate::policy::sandbox::Carry;

/// The default carries nothing.
#[derive(Clone, Default)]
pub(crate) struct CarryRules {
    /// Whether the folders that package managers fill come, wherever they are.
    pub(crate) has_usual: bool,
    pub(crate) entries: Vec<CarryEntry>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct CarryEntry {
    /// The project's folder, from which `written` starts. With none, that starts at the workspace.
    pub(crate) base: Option<PathBuf>,
    /// A path or a pattern.
    pub(crate) written: PathBuf,
    /// The config key that lists it.
    pub(crate) key: String,
}

impl CarryRules {
    /// A project's list adds to the agent's.
    pub(crate) fn resolve(policy: &AgentPolicy) -> Self {
        let own = match &policy.sandbox.carry {
            Carry::Named(list) => Some((None, list, policy.key("sandbox.carry"))),
            Carry::Usual => None,
        };
        let has_usual = own.is_none();
        let projects =
            policy.projects.iter().map(|it| (Some(&it.path), &it.carry, it.key("carry")));
        let entries = own.into_iter().chain(projects).flat_map(|(base, list, key)| {
            let entry =
                move |written| CarryEntry { base: base.cloned(), written, key: key.clone() };
            list.iter().cloned().map(entry)
        });
        Self { has_usual, entries: entries.collect() }
    }

    /// Whether a clone may lose a file that it had under `old`.
    pub(super) fn takes_from(&self, old: &Self) -> bool {
        let lacks = |rules: &Self, entry: &CarryEntry| {
            !rules.entries.iter().any(|it| (&it.base, &it.written) == (&entry.base, &entry.written))
        };
        old.entries.iter().any(|entry| !entry.is_exception() && lacks(self, entry))
            || self.entries.iter().any(|entry| entry.is_exception() && lacks(old, entry))
    }
}

impl CarryEntry {
    /// Whether it takes back what an earlier pattern matched.
    pub(crate) fn is_exception(&self) -> bool {
        self.written.as_os_str().as_encoded_bytes().starts_with(b"!")
    }
}
