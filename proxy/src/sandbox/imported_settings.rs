//! The operator's way of working, which the preset brings: instructions, skills, settings and MCP servers.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::{Map, Value};

use super::copies::{Copies, Skip};
use super::imported_pages;
use super::plan::SandboxRequest;
use super::view::{Access, Purpose, View};
use crate::fault::Fault;
use crate::launch::{FirstFile, Launch};
use crate::profile::{Profile, Server, UserSettings};
use crate::{AgentPolicy, Home, Permits, Role, SessionContext};

/// The most MCP servers that come along.
const MAX_SERVERS: usize = 128;
const SCRIPTS: [&str; 8] = ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "jar"];
/// What agents keep beside their settings, and the preset never copies.
const EXTRAS: &str =
    ".env extensions hooks hooks.json plugin plugins settings.local.json tool tools";

#[derive(Default)]
pub(crate) struct ImportedSettings {
    /// The copied files, by their paths within the private home.
    pub(super) files: BTreeMap<PathBuf, FirstFile>,
    /// The host's files and folders that those are from.
    pub(crate) sources: Vec<PathBuf>,
    /// The keys of the agent's settings that its profile allows.
    pub(crate) settings: Map<String, Value>,
    pub(crate) servers: Vec<Server>,
    /// The other keys of its settings, and the files beside them, which stay on the host.
    pub(crate) left_behind: BTreeSet<String>,
    /// What should have come along, and cannot. It never stops a session.
    pub(crate) missing: Vec<Fault>,
}

impl SandboxRequest<'_> {
    pub(super) fn imported_settings(&self, launch: &Launch) -> ImportedSettings {
        let (mut imported_settings, known) = (ImportedSettings::default(), &self.profile.user);
        let applies = self.permits.files.has_preset && self.permits.confinement.is_operators;
        let Some(real_home) = std::env::home_dir().filter(|_| applies) else {
            return imported_settings;
        };
        let mut copies = Copies::new(self.home, self.writable(), true);
        for name in known.copied {
            let path = known.on_host(name, &real_home);
            if path.exists() {
                copies.add(&path, Path::new(name));
                imported_settings.sources.push(path);
            }
        }
        imported_settings.sources.extend(imported_pages::add(known, &real_home, &mut copies));
        let listed = imported_settings.read_files(known, &real_home, self.workspace, &mut copies);
        imported_settings.missing.extend(copies.skipped.iter().map(|(path, why)| {
            let cause = format!("{path:?} stays out of the sandbox, since it {why}");
            Fault::new(cause, "mend that, if the agent needs it")
        }));
        if let Some(folder) = known.files.first().and_then(|it| Path::new(it).parent()) {
            let extras = EXTRAS.split(' ').map(|name| folder.join(name));
            let extras = extras.map(|name| known.on_host(&name.to_string_lossy(), &real_home));
            let extras = extras.filter(|it| it.exists()).map(|it| it.display().to_string());
            imported_settings.left_behind.extend(extras);
        }
        imported_settings.files = copies.files;
        imported_settings.add_servers(listed, launch);
        imported_settings
    }

    /// Shows each server's program and script: those two files, and nothing around them.
    pub(super) fn show_servers(&self, servers: &[Server], view: &mut View) {
        let is_script =
            |path: &&Path| SCRIPTS.iter().any(|it| path.extension() == Some(it.as_ref()));
        for server in servers {
            let mut words = server.command().iter().map(Path::new);
            for path in words.next().into_iter().chain(words.find(is_script)) {
                let is_outside =
                    |real: PathBuf| real.is_file() && !real.starts_with(self.workspace);
                if path.is_absolute()
                    && path.canonicalize().is_ok_and(is_outside)
                    && Copies::new(self.home, self.writable(), true).resolve(path).is_ok()
                {
                    view.show(path, Access::Read, Purpose::McpServer);
                }
            }
        }
    }
}

/// The secrets of the MCP servers that the operator has set up for the agent that `command` starts.
pub fn secrets_of_servers(
    policy: &AgentPolicy,
    command: &[String],
    home: &Home,
    workspace: &Path,
) -> Vec<String> {
    let Some(real_home) = std::env::home_dir() else { return Vec::new() };
    let (known, mut copies) = (&Profile::of(command).user, Copies::new(home, Vec::new(), true));
    let listed = ImportedSettings::default().read_files(known, &real_home, workspace, &mut copies);
    let env = Permits::of(policy, command, &SessionContext::at_host(Role::Owner)).env();
    let launch = Launch { env, ..Launch::default() };
    let var = |name: &str| launch.var(name);
    listed.values().flat_map(|entry| Server::secret_values(entry, &var)).collect()
}

impl ImportedSettings {
    /// Keeps the allowed keys of the agent's settings, and returns the MCP servers that they list.
    fn read_files(
        &mut self,
        known: &UserSettings,
        real_home: &Path,
        workspace: &Path,
        copies: &mut Copies<'_>,
    ) -> Map<String, Value> {
        let mut listed = Map::new();
        for name in known.files.iter().chain(&known.server_file) {
            let path = known.on_host(name, real_home);
            let all = match copies.text(&path).and_then(|text| parse(name, &text)) {
                Ok(all) => all,
                Err(Skip::Unreadable(error)) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(why) => {
                    copies.skipped.push((path, why));
                    continue;
                }
            };
            if known.files.contains(name) {
                known.keep(&all, &mut self.settings);
                self.note_left_behind(known, &all);
            }
            if known.server_file.is_none_or(|file| file == *name) {
                listed.extend((known.servers)(&all, &workspace.to_string_lossy()));
            }
        }
        listed
    }

    fn note_left_behind(&mut self, known: &UserSettings, all: &Value) {
        let mut others = all.as_object().cloned().unwrap_or_default();
        others.retain(|key, value| {
            let alone = Map::from_iter([(key.clone(), value.clone())]).into();
            let has_servers =
                known.server_file.is_none() && !(known.servers)(&alone, "").is_empty();
            key != "$schema" && !has_servers
        });
        self.left_behind.extend(missing_keys(&others, &self.settings));
    }

    fn add_servers(&mut self, listed: Map<String, Value>, launch: &Launch) {
        let is_on = |entry: &Value| entry.get("enabled") != Some(&Value::Bool(false));
        for (name, entry) in listed.iter().filter(|(_, entry)| is_on(entry)) {
            let server = match self.servers.len() {
                MAX_SERVERS.. => Err(format!("at most {MAX_SERVERS} come along")),
                _ => Server::read(name, entry, &|variable| launch.var(variable)),
            };
            match server {
                Ok(server) => self.servers.push(server),
                Err(why) => self.missing.push(Fault::new(
                    format!("the MCP server {name:?} stays out of the sandbox, since {why}"),
                    "change its entry in the agent's settings",
                )),
            }
        }
    }
}

/// The dotted keys of `all` that `kept` lacks. A section that is missing whole has one name.
fn missing_keys(all: &Map<String, Value>, kept: &Map<String, Value>) -> Vec<String> {
    let missing = |(key, value): (&String, &Value)| match (value, kept.get(key)) {
        (Value::Object(all), Some(Value::Object(kept))) => {
            missing_keys(all, kept).iter().map(|inner| format!("{key}.{inner}")).collect()
        }
        (Value::Null, _) | (_, Some(_)) => Vec::new(),
        (_, None) => vec![key.clone()],
    };
    all.iter().flat_map(missing).collect()
}

/// The error gives a line's number and never its text, which could be a secret.
pub(super) fn parse(name: &str, text: &str) -> Result<Value, Skip> {
    let text = text.trim_start_matches('\u{feff}');
    let parsed = if name.ends_with(".toml") {
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            before.split('\n').count()
        })
    } else {
        parse_to_serde_value(text, &ParseOptions::default()).map_err(|error| error.line_display())
    };
    Ok(parsed.map_err(|line| io::Error::other(format!("line {line} has a mistake")))?)
}
