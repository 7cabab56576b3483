//! The user's way of working, which the preset brings: instructions, skills, settings and MCP servers.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::{Map, Value};

use super::copies::{Copies, Skip};
use super::plan::SandboxRequest;
use super::view::{Access, Purpose, View};
use crate::fault::Fault;
use crate::launch::{FirstFile, Launch};
use crate::profile::Server;

/// The most MCP servers that come along.
const MAX_SERVERS: usize = 128;
const SCRIPTS: [&str; 8] = ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "jar"];

#[derive(Default)]
pub(crate) struct ImportedSettings {
    /// The copied files, by their paths within the private home.
    pub(super) files: BTreeMap<PathBuf, FirstFile>,
    /// The host's files and folders that those are from.
    pub(crate) sources: Vec<PathBuf>,
    /// The keys of the agent's settings that its profile allows.
    pub(crate) settings: Map<String, Value>,
    pub(crate) servers: Vec<Server>,
    /// The servers with secrets, which this session does not get.
    pub(crate) withheld: Vec<Server>,
    /// What should have come along, and cannot. It never stops a session.
    pub(crate) missing: Vec<Fault>,
}

impl SandboxRequest<'_> {
    pub(super) fn imported_settings(&self, launch: &Launch) -> ImportedSettings {
        let (mut imported_settings, known) = (ImportedSettings::default(), &self.profile.user);
        let Some(real_home) = std::env::home_dir().filter(|_| self.permits.files.has_preset) else {
            return imported_settings;
        };
        let on_host = |name: &str| known.on_host(name, &real_home);
        let mut copies = Copies::new(self.home, self.writable(), true);
        for name in known.copied {
            let path = on_host(name);
            if path.exists() {
                copies.add(&path, Path::new(name));
                imported_settings.sources.push(path);
            }
        }
        let (mut listed, workspace) = (Map::new(), self.workspace.to_string_lossy());
        for name in known.files.iter().chain(&known.server_file) {
            let path = on_host(name);
            let all = match copies.text(&path).and_then(|text| parse(name, &text)) {
                Ok(all) => all,
                Err(Skip::Unreadable(error)) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(why) => {
                    copies.skipped.push((path, why));
                    continue;
                }
            };
            if known.files.contains(name) {
                known.keep(&all, &mut imported_settings.settings);
            }
            if known.server_file.is_none_or(|file| file == *name) {
                listed.extend((known.servers)(&all, &workspace));
            }
        }
        imported_settings.missing.extend(copies.skipped.iter().map(|(path, why)| {
            let cause = format!("{path:?} stays out of the sandbox, since it {why}");
            Fault::new(cause, "mend that, if the agent needs it")
        }));
        imported_settings.files = copies.files;
        imported_settings.add_servers(listed, launch, self.permits.confinement.is_operators);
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

impl ImportedSettings {
    fn add_servers(&mut self, listed: Map<String, Value>, launch: &Launch, with_secrets: bool) {
        let is_on = |entry: &Value| entry.get("enabled") != Some(&Value::Bool(false));
        for (name, entry) in listed.iter().filter(|(_, entry)| is_on(entry)) {
            let server = match self.servers.len() {
                MAX_SERVERS.. => Err(format!("at most {MAX_SERVERS} come along")),
                _ => Server::read(name, entry, &|variable| launch.var(variable)),
            };
            match server {
                Ok(server) if with_secrets || server.secrets.is_empty() => {
                    self.servers.push(server)
                }
                Ok(server) => self.withheld.push(server),
                Err(why) => self.missing.push(Fault::new(
                    format!("the MCP server {name:?} stays out of the sandbox, since {why}"),
                    "change its entry in the agent's settings",
                )),
            }
        }
    }
}

/// The error gives a line's number and never its text, which could be a secret.
fn parse(name: &str, text: &str) -> Result<Value, Skip> {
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
