//! Finds the destinations from which a project's lock files say that its packages come.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use reqwest::Url;

/// Each lock file, and its keys that say where a package is fetched. Other keys may hold unrelated
/// links, such as a sponsor's page.
const KINDS: [(&str, &[&str]); 10] = [
    ("Cargo.lock", &["source"]),
    ("Gemfile.lock", &["remote"]),
    ("Pipfile.lock", &["url"]),
    ("npm-shrinkwrap.json", &["resolved"]),
    ("package-lock.json", &["resolved"]),
    ("pnpm-lock.yaml", &["tarball"]),
    ("poetry.lock", &["url"]),
    ("pylock.toml", &["index", "url"]),
    ("uv.lock", &["registry", "url"]),
    ("yarn.lock", &["resolved"]),
];
/// How much of a lock file is read, in bytes.
const MAX_FILE: u64 = 64 << 20;
/// The most destinations that setup offers, since nobody would read more. The bot asks about the
/// others when they are needed.
const MAX_DESTINATIONS: usize = 12;

/// Looks in `project`, and in the folders right below it.
pub(super) fn destinations(project: &Path) -> Vec<String> {
    let below = fs::read_dir(project).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut destinations = BTreeSet::new();
    for folder in below.filter(|path| path.is_dir()).chain([project.into()]) {
        for (name, keys) in KINDS {
            // Read only a regular file, since reading a pipe would block for ever.
            let path = Some(folder.join(name)).filter(|path| path.is_file());
            let Some(file) = path.and_then(|path| File::open(path).ok()) else { continue };
            for line in BufReader::new(file.take(MAX_FILE)).split(b'\n').map_while(Result::ok) {
                destinations.extend(named(&String::from_utf8_lossy(&line), keys));
            }
        }
    }
    destinations.into_iter().take(MAX_DESTINATIONS).collect()
}

fn named(line: &str, keys: &[&str]) -> Vec<String> {
    let words = line.split(|c: char| c.is_whitespace() || "\"'{},=".contains(c));
    let words = words.map(|word| word.trim_end_matches(':')).filter(|word| !word.is_empty());
    let values = words.clone().zip(words.skip(1)).filter(|(key, _)| keys.contains(key));
    values.filter_map(|(_, value)| destination(value.trim_start_matches("sparse+"))).collect()
}

/// Returns the address's destination, unless it is this machine or an IP address, which a project
/// must not get the user to open.
fn destination(address: &str) -> Option<String> {
    let url = Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let name = url.domain()?.trim_end_matches('.');
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let is_plain = name.contains('.') && name.split('.').all(is_label);
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    (is_plain && !name.ends_with(".localhost") && url.port() != Some(0))
        .then(|| format!("{name}{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_from_which_packages_are_fetched_are_offered() {
        let project = tempfile::tempdir().unwrap();
        fs::create_dir(project.path().join("web")).unwrap();
        let npm = r#"{"resolved":"https://me:secret@NPM.example:8443/a.tgz",
            "funding": {"url": "https://sponsor.example"}, "resolved": "http://127.0.0.1/b",
            "resolved": "http://localhost/c", "resolved": "https://*.example/d"}"#;
        let cargo =
            "source = \"sparse+https://rs.example/\"\r\nsource = \"git+https://git.example/a\"";
        let uv = "source = { registry = \"https://py.example/simple\" }";
        for (name, text) in [("web/package-lock.json", npm), ("Cargo.lock", cargo), ("uv.lock", uv)]
        {
            fs::write(project.path().join(name), text).unwrap();
        }
        let expected = ["npm.example:8443", "py.example", "rs.example"];
        assert_eq!(destinations(project.path()), expected);
    }
}
