//! Adds a destination to `sandbox.network.allow` in the config.

use std::io;

use ringclaw_proxy::Home;
use ringclaw_proxy::config::edit::{self, Settings, Unwritten};
use ringclaw_proxy::config::{Agents, Document};

use crate::agents::discovery;

pub(crate) struct Saved {
    pub(crate) key: String,
    /// Every agent whose list now has the destination.
    pub(crate) agents: Vec<String>,
}

/// Adds to the list that already applies to the agent. A new list of its own would hide an
/// inherited one.
pub(crate) fn add(home: &Home, agent: &str, destination: &str) -> Result<Saved, Unwritten> {
    let read = |mut document| Agents::take(&mut document);
    let lists = |agents: &Agents, name: &str| {
        agents.find(name).is_some_and(|found| found.policy.lists_destination(destination))
    };
    let mut key = String::new();
    edit::edit(home, read, |settings, agents| {
        let name = agents.find(agent).and_then(|found| found.policy.agent).unwrap_or_default();
        let (owner, entry) = entry_with_list(&settings.section("agents"), &name);
        key = format!("agents.{owner}.sandbox.network.allow");
        if !lists(agents, agent) {
            entry.section("sandbox").section("network").push("allow", destination);
        }
    })?;
    let now = read(Document::open(&home.config())?)?;
    if !lists(&now, agent) {
        return Err(io::Error::other(format!("{key} does not hold for agent {agent}")).into());
    }
    let names = now.iter().map(|entry| entry.name.as_str()).chain(discovery::names());
    Ok(Saved { key, agents: names.filter(|name| lists(&now, name)).map(Into::into).collect() })
}

/// Returns the most specific entry that has a list, else the agent's own, else the defaults.
fn entry_with_list<'a>(agents: &Settings, name: &'a str) -> (&'a str, Settings) {
    let has_list = |entry: &Settings| {
        let network = entry.get("sandbox").and_then(|sandbox| sandbox.get("network"));
        network.is_some_and(|network| network.has("allow"))
    };
    let in_entries = agents.get("entries").and_then(|entries| entries.get(name));
    let own = [agents.get(name), in_entries, agents.item("list", name)];
    let own = own.into_iter().flatten().map(|entry| (name, entry));
    let defaults = agents.get("defaults").map(|entry| ("defaults", entry));
    // On a tie, `min_by_key` returns the first.
    let chosen = own.chain(defaults).min_by_key(|(_, entry)| !has_list(entry));
    chosen.unwrap_or_else(|| ("defaults", agents.section("defaults")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_joins_the_list_in_force_wherever_that_is_written() {
        let list = "sandbox: {network: {allow: 'old.test'}}";
        for (agents, owner) in [
            (format!("a: {{command: 'x', {list}}}, defaults: {{{list}}}"), "a"),
            (format!("a: {{command: 'x'}}, defaults: {{{list}}}"), "defaults"),
            (format!("entries: {{A: {{command: 'x', {list}}}}}"), "A"),
            (format!("list: [{{id: 'b'}}, {{id: 'a', command: 'x', {list}}}]"), "a"),
            (format!("a: {{command: 'x', {list}}}, entries: {{a: {{{list}}}}}"), "a"),
            (format!("entries: {{a: {{command: 'x', {list}}}}}, list: [{{id: 'a', {list}}}]"), "a"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let home = Home::at(folder.path());
            std::fs::write(home.config(), format!("{{agents: {{{agents}}}}}")).unwrap();
            for _ in 0..2 {
                let saved = add(&home, "a", "new.test:8443").unwrap();
                assert_eq!(saved.key, format!("agents.{owner}.sandbox.network.allow"));
            }
            let now = Agents::take(&mut Document::open(&home.config()).unwrap()).unwrap();
            let policy = now.find("a").unwrap().policy;
            assert!(
                policy.lists_destination("old.test") && policy.lists_destination("new.test:8443")
            );
            let written = std::fs::read_to_string(home.config()).unwrap();
            assert_eq!(written.matches("new.test").count(), 1, "{written}");
        }
    }
}
