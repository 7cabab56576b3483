//! Adds a destination to `sandbox.network.allow` in the config.

use std::io;

use ringclaw_proxy::config::edit::{self, Settings, Unwritten};
use ringclaw_proxy::config::{Agents, Document};
use ringclaw_proxy::{AgentPolicy, EntryPlace, Home};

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
        let policy = agents.find(agent).map(|found| found.policy).unwrap_or_default();
        key = policy.key("sandbox.network.allow");
        if !lists(agents, agent)
            && let Some(entry) = entry_with_list(&settings.section("agents"), &policy)
        {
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

fn entry_with_list(agents: &Settings, policy: &AgentPolicy) -> Option<Settings> {
    match (&policy.agent, policy.destinations_in) {
        (None, _) | (_, EntryPlace::Defaults) => Some(agents.section("defaults")),
        (Some(name), EntryPlace::Named) => Some(agents.section(name)),
        (Some(name), EntryPlace::Entries) => Some(agents.section("entries").section(name)),
        (Some(name), EntryPlace::List) => agents.item("list", name),
    }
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
            (format!("entries: {{A: {{command: 'x', {list}}}}}"), "entries.A"),
            (format!("list: [{{id: 'b'}}, {{id: 'a', command: 'x', {list}}}]"), "list[id=a]"),
            (format!("a: {{command: 'x', {list}}}, entries: {{a: {{{list}}}}}"), "a"),
            (
                format!("entries: {{a: {{command: 'x', {list}}}}}, list: [{{id: 'a', {list}}}]"),
                "entries.a",
            ),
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

    #[test]
    fn a_saved_destination_still_holds_once_a_refusals_advice_is_followed() {
        for agents in [
            "claude: {}",
            "claude: {}, defaults: {sandbox: {network: {allow: []}}}",
            "entries: {claude: {}}",
            "claude: {}, entries: {claude: {sandbox: {network: {allow: 'old.test'}}}}",
            "",
        ] {
            let folder = tempfile::tempdir().unwrap();
            let home = Home::at(folder.path());
            std::fs::write(home.config(), format!("{{agents: {{{agents}}}}}")).unwrap();
            let read = |mut document| Agents::take(&mut document);
            let policy = || {
                read(Document::open(&home.config()).unwrap())
                    .unwrap()
                    .find("claude")
                    .unwrap()
                    .policy
            };
            // A running proxy gives advice from the policy that it started with.
            let advice = policy().key("sandbox.network.allow");
            add(&home, "claude", "saved.test").unwrap();
            edit::edit(&home, read, |settings, _| {
                let steps = advice.strip_suffix(".allow").unwrap().split('.').skip(1);
                let network = steps.fold(settings.section("agents"), |it, key| it.section(key));
                network.push("allow", "other.test");
            })
            .unwrap();
            let holds =
                ["saved.test", "other.test", "never.test"].map(|it| policy().lists_destination(it));
            assert_eq!(holds, [true, true, false], "{agents}");
        }
    }
}
