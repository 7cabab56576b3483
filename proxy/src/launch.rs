//! How the agent is started: the keeper's orders.

use std::{collections::BTreeMap, io, path::PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::programs;
use crate::services::Services;

type Maker = fn() -> Option<Vec<u8>>;

/// It has no `Debug`, because `env` holds keys.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) command: Vec<String>,
    /// Added to what the agent inherits, which in a sandbox is nothing.
    pub(crate) env: BTreeMap<String, String>,
    /// Written by the keeper: outside, a link that an agent left could lead us anywhere.
    pub(crate) files: BTreeMap<PathBuf, FirstFile>,
    /// A file whose content is worked out while the sandbox starts. If `files` has the same path, that
    /// one wins.
    #[serde(skip)]
    pub(crate) slow_file: Option<(PathBuf, Maker)>,
    /// The file of the private home that lists `files`, so that the next start can remove them.
    pub(crate) list_of_files: Option<PathBuf>,
    /// Links that the keeper makes, and where each leads.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    pub(crate) sandboxed: bool,
    /// Whether the keeper leaves the host's user namespace, as root must behind the shield.
    pub(crate) own_user_namespace: bool,
    /// Whether the keeper hands over its mounts, and starts the agent only once the proxy has added its own.
    pub(crate) awaits_covers: bool,
    /// Whether the clone lies over frozen copies, whose folders the keeper must let a program rename.
    pub(crate) is_on_overlay: bool,
    /// Where the keeper opens the gateway, in a network that only it can reach.
    pub(crate) gateway_port: Option<u16>,
    /// A path that a container must find, if its engine really shares the working folder.
    pub(crate) landmark: Option<PathBuf>,
    /// The listed destinations that any program reaches.
    pub(crate) services: Services,
    pub(crate) occupant: Occupant,
}

/// Whom the keeper starts.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Occupant {
    #[default]
    Agent,
    /// A command of the user's, once the proxy asks for it.
    Visitor { terminal: bool },
}

/// A file that the agent finds at its start.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FirstFile {
    content: Content,
    pub(crate) is_executable: bool,
}

/// Bytes travel in Base64, since JSON is slow with a list of them.
#[derive(Clone, Serialize, Deserialize)]
enum Content {
    Text(String),
    Bytes(#[serde(serialize_with = "encode", deserialize_with = "decode")] Vec<u8>),
}

fn encode<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&STANDARD.encode(bytes))
}

fn decode<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(from)?).map_err(serde::de::Error::custom)
}

impl FirstFile {
    pub(crate) fn new(bytes: Vec<u8>, is_executable: bool) -> Self {
        let content = String::from_utf8(bytes)
            .map_or_else(|error| Content::Bytes(error.into_bytes()), Content::Text);
        Self { content, is_executable }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Text(text) => text.as_bytes(),
            Content::Bytes(bytes) => bytes,
        }
    }
}

impl From<String> for FirstFile {
    fn from(text: String) -> Self {
        Self { content: Content::Text(text), is_executable: false }
    }
}

impl Launch {
    /// The line that a keeper reads first.
    pub(crate) fn orders(&self) -> serde_json::Result<String> {
        let mut whole = self.clone();
        if let Some((path, make)) = whole.slow_file.take()
            && let Some(bytes) = make()
        {
            whole.files.entry(path).or_insert(FirstFile::new(bytes, false));
        }
        Ok(serde_json::to_string(&whole)? + "\n")
    }

    /// The same orders for outside a sandbox, where nothing may run that a sandboxed agent has written.
    pub(crate) fn on_host(&self) -> io::Result<Self> {
        let (mut launch, path) = (self.clone(), self.var("PATH"));
        if let Some((program, args)) = launch.command.split_first_mut() {
            let found = programs::for_host(programs::find(program, path.as_deref())?)?;
            *program = found.to_string_lossy().into();
            // An interpreter's first argument that is no option is the agent itself.
            let script = args.iter().find(|word| !word.starts_with('-')).map(std::path::absolute);
            script
                .and_then(Result::ok)
                .filter(|it| it.is_file())
                .map(programs::for_host)
                .transpose()?;
        }
        let safe = path.map(|path| programs::safe_path(Some(&path)).to_string_lossy().into());
        launch.env.extend(safe.map(|path| ("PATH".into(), path)));
        Ok(launch)
    }

    pub(crate) fn has_agent(&self) -> bool {
        self.occupant == Occupant::Agent && !self.command.is_empty()
    }

    pub(crate) fn has_terminal(&self) -> bool {
        self.occupant == Occupant::Visitor { terminal: true }
    }

    /// The value in `env`, else in our own environment.
    pub(crate) fn var(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().or_else(|| std::env::var(name).ok().filter(|_| !self.sandboxed))
    }

    /// Sets a variable, unless the config does.
    pub(crate) fn suggest(&mut self, name: &str, value: &str) {
        self.env.entry(name.into()).or_insert_with(|| value.into());
    }

    /// Adds a file, and gives its path.
    pub(crate) fn add_file(&mut self, path: PathBuf, text: &str) -> String {
        let name = path.to_string_lossy().into_owned();
        self.files.insert(path, text.to_owned().into());
        name
    }

    /// Adds a file, unless `homeFiles` does.
    pub(crate) fn suggest_file(&mut self, path: PathBuf, text: String) {
        self.files.entry(path).or_insert_with(|| text.into());
    }
}
