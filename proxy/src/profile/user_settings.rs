//! The user's way of working with an agent: what of it may enter a sandbox, by allow list.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::endpoint::Endpoint;

/// All paths are within the home folder.
pub(crate) struct UserSettings {
    /// A variable that moves a folder on the host, and that folder.
    pub(crate) moved_by: Option<(&'static str, &'static str)>,
    /// Files and folders that are copied whole.
    pub(crate) copied: &'static [&'static str],
    /// Those of them in which `@PATH` imports another page.
    pub(crate) importing: &'static [&'static str],
    /// The files of settings. A later one wins.
    pub(crate) files: &'static [&'static str],
    /// Their keys that come along. `*` stands for any name.
    pub(crate) keys: &'static [&'static str],
    /// Where MCP servers are listed, if not in `files`.
    pub(crate) server_file: Option<&'static str>,
    /// Reads the servers that are turned on, by name, from such a file. The second argument is the
    /// workspace's path.
    pub(crate) servers: fn(&Value, &str) -> Map<String, Value>,
    /// Reads the settings that choose another provider from one of `files`.
    pub(crate) endpoints: fn(&Value) -> Vec<Endpoint>,
}

impl UserSettings {
    pub(super) const NONE: Self = Self {
        moved_by: None,
        copied: &[],
        importing: &[],
        files: &[],
        keys: &[],
        server_file: None,
        servers: |_, _| Map::new(),
        endpoints: |_| Vec::new(),
    };

    /// Where the host has one of these paths.
    pub(crate) fn on_host(&self, name: &str, home: &Path) -> PathBuf {
        let moved = self.moved_by.and_then(|(variable, folder)| {
            let place = PathBuf::from(std::env::var_os(variable).filter(|it| !it.is_empty())?);
            // A file that is beside the folder and named after it, such as `.claude.json`, moves into
            // the folder.
            Some(place.join(name.strip_prefix(folder)?.strip_prefix('/').unwrap_or(name)))
        });
        moved.unwrap_or_else(|| home.join(name))
    }

    /// Copies the allowed keys of one file into `kept`.
    pub(crate) fn keep(&self, all: &Value, kept: &mut Map<String, Value>) {
        self.keys.iter().for_each(|key| keep(all, key, kept));
    }
}

fn keep(all: &Value, key: &str, kept: &mut Map<String, Value>) {
    let (first, rest) = key.split_once('.').unwrap_or((key, ""));
    let entries = all.as_object().into_iter().flatten();
    for (name, value) in
        entries.filter(|(name, value)| (first == "*" || first == *name) && !value.is_null())
    {
        if rest.is_empty() {
            kept.insert(name.clone(), value.clone());
            continue;
        }
        let mut inner = kept.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
        keep(value, rest, &mut inner);
        if !inner.is_empty() {
            kept.insert(name.clone(), inner.into());
        }
    }
}

/// The object under `key`, or an empty one.
pub(super) fn table(parent: &Value, key: &str) -> Map<String, Value> {
    parent.get(key).and_then(Value::as_object).cloned().unwrap_or_default()
}

/// Whether `list` holds `name`. `None` if it is no list.
pub(super) fn lists(list: Option<&Value>, name: &str) -> Option<bool> {
    Some(list?.as_array()?.iter().any(|item| item == name))
}
