//! The config's keys and examples. They are only loaded: no bot starts, so nothing connects.

use std::collections::BTreeSet;

use ringclaw_bot::Config;
use ringclaw_proxy::Home;
use ringclaw_proxy::config::Problem;
use serde_json::json;

use super::*;

/// Each table's heading in docs/configuration.md, and what its keys go under.
const TABLES: [(&str, &str); 6] = [
    ("Top level", ""),
    ("Agents", "agents.name."),
    ("Sandbox", "agents.name.sandbox."),
    ("Tools", "tools."),
    ("Projects", "projects.name."),
    ("RingCentral", "ringcentral."),
];

struct Loader(tempfile::TempDir);

impl Loader {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The error, or else the warnings.
    fn problems(&self, config: &str) -> Vec<Problem> {
        let home = Home::at(self.0.path());
        fs::write(home.config(), config).unwrap();
        Config::load(&home).map_or_else(|error| vec![error], |config| config.warnings)
    }

    /// Whether the key is read. Where a map's keys are free, only a value that fits shows that.
    fn knows(&self, key: &str) -> bool {
        [json!([[]]), json!([])].into_iter().all(|value| {
            let config = key.rsplit('.').fold(value, |value, step| json!({step: value}));
            let problems = self.problems(&config.to_string());
            !problems.iter().any(|it| it.to_string().contains("unknown key"))
        })
    }

    /// Those of `words` that are keys under `prefix`, and so on below each.
    fn keys(&self, prefix: &str, words: &BTreeSet<String>) -> Vec<String> {
        let known =
            words.iter().map(|word| format!("{prefix}{word}")).filter(|key| self.knows(key));
        let below = |key: String| {
            let has_table = ["agents.name.tools", "projects.name.network"].contains(&&*key)
                || TABLES.iter().any(|it| it.1 == format!("{key}."));
            let is_section = !has_table && !self.knows(&format!("{key}.made_up"));
            if is_section { self.keys(&format!("{key}."), words) } else { vec![key] }
        };
        known.flat_map(below).collect()
    }
}

/// Every field and quoted word of the code that reads the config, in snake and in camel case.
fn candidates() -> BTreeSet<String> {
    let mut sources = [files("bot/src/config", "rs"), files("proxy/src/config", "rs")].concat();
    sources.push("bot/src/channels/ringcentral/config.rs".into());
    sources.extend(files("proxy/src/policy", "rs"));
    let code: String = sources.iter().map(read).collect();
    let pieces = code.split_inclusive(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    let words = pieces.filter_map(|piece| piece.strip_suffix([':', '"'])).filter(|it| it.len() > 1);
    words.flat_map(|word| [word.into(), word.replace('_', "")]).collect()
}

#[test]
fn the_tables_hold_every_key_that_is_read_and_no_other() {
    let (loader, words, page) = (Loader::new(), candidates(), read("docs/configuration.md"));
    for (title, prefix) in TABLES {
        let section = page.split_once(&format!("\n## {title}\n")).unwrap().1;
        let table = section.split("\n#").next().unwrap();
        let listed = column(table, 0).map(|key| format!("{prefix}{}", key.to_lowercase()));
        assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(loader.keys(prefix, &words)));
    }
}

#[test]
fn every_example_loads_with_no_warning() {
    // That page shows other programs' settings.
    let ours = pages().into_iter().filter(|page| !page.ends_with("editors.md"));
    let examples: Vec<_> = ours.flat_map(|page| blocks(&read(page), "json")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let problems = Loader::new().problems(&example);
        assert!(problems.is_empty(), "{example}{problems:#?}");
    }
}
