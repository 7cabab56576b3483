//! The `sandbox` keys of the config.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::container::{
    Bytes, Container, Count, Cpus, Name, NoCapabilities, NoNetwork, ReadOnlyRoot,
};
use super::{DestinationRule, Registries, expand_tilde, fold};

/// Which of an owner's sessions are sandboxed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SandboxMode {
    Off,
    NonMain,
    All,
}

/// Which of an owner's sessions share a private home and a scratch folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    Session,
    #[default]
    Agent,
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WorkspaceAccess {
    None,
    Ro,
    Rw,
    Branch,
}

/// What an owner's sandbox brings without being told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Preset {
    #[default]
    None,
    Dev,
}

/// `sandbox.carry`: the ignored files and folders that a clone gets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Carry {
    Named(Vec<PathBuf>),
    /// Those that package managers fill, wherever they are.
    Usual,
}

impl Default for Carry {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BackendName {
    Bubblewrap,
    Landlock,
    Docker,
    Podman,
}

impl BackendName {
    pub(crate) const CONTAINERS: [Self; 2] = [Self::Docker, Self::Podman];

    /// Lists this system's backends, in the order in which `auto` tries them.
    pub(crate) fn of_this_system() -> Vec<Self> {
        let native =
            [Self::Bubblewrap, Self::Landlock].into_iter().filter(|_| cfg!(target_os = "linux"));
        native.chain(Self::CONTAINERS).collect()
    }

    pub(crate) fn is_container(self) -> bool {
        Self::CONTAINERS.contains(&self)
    }
}

impl fmt::Display for BackendName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "landlock",
            Self::Docker => "docker",
            Self::Podman => "podman",
        })
    }
}

/// `SOURCE[:TARGET][:ro|rw]`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Bind {
    pub(crate) source: PathBuf,
    pub(crate) target: PathBuf,
    pub(crate) writable: bool,
}

impl TryFrom<String> for Bind {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut parts: Vec<&str> = text.split(':').map(str::trim).collect();
        let is_mode = |part: &mut &str| ["ro", "rw"].contains(&part.to_lowercase().as_str());
        let writable = parts.pop_if(is_mode).is_none_or(|mode| mode.eq_ignore_ascii_case("rw"));
        let paths: Vec<PathBuf> =
            parts.iter().map(|&part| expand_tilde(part.into()).into()).collect();
        match &paths[..] {
            [source @ target] | [source, target]
                if source.is_absolute() && target.is_absolute() =>
            {
                Ok(Self { source: fold(source), target: fold(target), writable })
            }
            _ => Err("expected SOURCE:TARGET, then :ro or :rw, with paths that begin with / or ~/"),
        }
    }
}

impl From<Bind> for String {
    fn from(Bind { source, target, writable }: Bind) -> Self {
        format!("{}:{}:{}", source.display(), target.display(), if writable { "rw" } else { "ro" })
    }
}

/// One agent's sandbox, with the defaults filled in.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// With `None`, the bot sandboxes every session, and a proxy that is run by hand does not.
    pub(crate) mode: Option<SandboxMode>,
    pub(crate) preset: Preset,
    pub(crate) scope: Scope,
    /// With `None`, the default sandbox goes by its folder, and any other has no workspace.
    pub(crate) workspace_access: Option<WorkspaceAccess>,
    /// `None` is `auto`.
    pub(crate) backend: Option<BackendName>,
    pub(crate) binds: Vec<Bind>,
    pub(crate) container: Container,
    pub(crate) read_paths: Vec<PathBuf>,
    pub(crate) home_files: Vec<PathBuf>,
    pub(crate) carry: Carry,
    pub(crate) network_allow: Vec<DestinationRule>,
    /// `None` leaves it to the preset.
    pub(crate) network_ask: Option<bool>,
    pub(crate) registries: Registries,
    pub(crate) no_shield: bool,
}

/// `sandbox`, as one entry of `agents` writes it. A typo here could leave something open.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Written {
    mode: Option<SandboxMode>,
    preset: Option<Preset>,
    scope: Option<Scope>,
    workspace_access: Option<WorkspaceAccess>,
    backend: Option<Chosen>,
    binds: Vec<Bind>,
    docker: Docker,
    read_paths: Option<Vec<Absolute>>,
    home_files: Option<Vec<String>>,
    carry: Option<Vec<Relative>>,
    network: Network,
    shield: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Docker {
    image: Option<Name>,
    binds: Vec<Bind>,
    env: BTreeMap<String, String>,
    memory: Option<Bytes>,
    cpus: Option<Cpus>,
    pids_limit: Option<Count>,
    user: Option<Name>,
    // These three are never used. Parsing them refuses any value that would weaken the container.
    network: Option<NoNetwork>,
    read_only_root: Option<ReadOnlyRoot>,
    cap_drop: Option<NoCapabilities>,
}

impl Docker {
    /// This entry, with `base` for what it leaves unset, and without the binds. Variables add up.
    fn over(self, base: Self) -> Self {
        Self {
            image: self.image.or(base.image),
            env: base.env.into_iter().chain(self.env).collect(),
            memory: self.memory.or(base.memory),
            cpus: self.cpus.or(base.cpus),
            pids_limit: self.pids_limit.or(base.pids_limit),
            user: self.user.or(base.user),
            ..Self::default()
        }
    }
}

/// `sandbox.network`, or a project's `network`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    pub(super) allow: Option<Vec<DestinationRule>>,
    pub(super) ask: Option<bool>,
    #[serde(deserialize_with = "Registries::written")]
    pub(super) registries: Option<Registries>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Chosen(Option<BackendName>);

impl TryFrom<String> for Chosen {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.trim().to_lowercase().as_str() {
            "auto" => Ok(Self(None)),
            "bubblewrap" | "bwrap" => Ok(Self(Some(BackendName::Bubblewrap))),
            "landlock" => Ok(Self(Some(BackendName::Landlock))),
            "docker" => Ok(Self(Some(BackendName::Docker))),
            "podman" => Ok(Self(Some(BackendName::Podman))),
            _ => Err("expected one of: auto, bubblewrap, landlock, docker, podman"),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Absolute(PathBuf);

impl TryFrom<String> for Absolute {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let path = PathBuf::from(expand_tilde(text.trim().into()));
        path.is_absolute().then_some(Self(path)).ok_or("expected a path that begins with / or ~/")
    }
}

/// A path or a pattern within the workspace.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Relative(pub(crate) PathBuf);

impl TryFrom<String> for Relative {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts = Path::new(text.trim()).components().filter(|part| *part != Component::CurDir);
        let path: PathBuf = parts.collect();
        let is_within = path
            .components()
            .all(|part| matches!(part, Component::Normal(name) if name != "~" && name != ".git"));
        (is_within && path.file_name().is_some())
            .then_some(Self(path))
            .ok_or("expected a path or a pattern that starts in the folder, such as node_modules or *.pb.go")
    }
}

impl Written {
    /// This entry, with `base` for what it leaves unset. Binds add up.
    pub(crate) fn over(self, base: Self) -> Self {
        let binds = [&*base.docker.binds, &base.binds, &self.docker.binds, &self.binds].concat();
        Self {
            mode: self.mode.or(base.mode),
            preset: self.preset.or(base.preset),
            scope: self.scope.or(base.scope),
            workspace_access: self.workspace_access.or(base.workspace_access),
            backend: self.backend.or(base.backend),
            binds,
            docker: self.docker.over(base.docker),
            read_paths: self.read_paths.or(base.read_paths),
            home_files: self.home_files.or(base.home_files),
            carry: self.carry.or(base.carry),
            network: Network {
                allow: self.network.allow.or(base.network.allow),
                ask: self.network.ask.or(base.network.ask),
                registries: self.network.registries.or(base.network.registries),
            },
            shield: self.shield.or(base.shield),
        }
    }

    pub(crate) fn has_mode(&self) -> bool {
        self.mode.is_some()
    }

    pub(crate) fn has_destinations(&self) -> bool {
        self.network.allow.is_some()
    }

    /// The keys that limit what this entry's agent sees, without its mode or anything that it adds.
    pub(crate) fn limits(&self) -> Self {
        let is_bare = self.mode.is_some_and(|mode| mode != SandboxMode::Off);
        Self {
            preset: self.preset.or(is_bare.then_some(Preset::None)),
            workspace_access: self.workspace_access.or(is_bare.then_some(WorkspaceAccess::None)),
            backend: self.backend,
            carry: self.carry.clone(),
            network: Network { allow: None, ..self.network.clone() },
            ..Self::default()
        }
    }

    /// An agent's own entry, over `agents.defaults`.
    pub(crate) fn resolve(mut self, defaults: Self) -> Settings {
        // A sandbox that all agents share cannot have one agent's binds or container settings.
        if self.scope.or(defaults.scope) == Some(Scope::Shared) {
            (self.binds, self.docker) = Default::default();
        }
        let all = self.over(defaults);
        let in_home = |file: String| expand_tilde(file.trim().into()).into();
        let preset =
            all.preset.unwrap_or(if all.mode.is_none() { Preset::Dev } else { Preset::None });
        let Docker { image, env, memory, cpus, pids_limit: pids, user, .. } = all.docker;
        Settings {
            mode: all.mode,
            preset,
            scope: all.scope.unwrap_or_default(),
            workspace_access: all.workspace_access,
            backend: all.backend.and_then(|chosen| chosen.0),
            binds: all.binds,
            container: Container { image, env, memory, cpus, pids, user },
            read_paths: all.read_paths.into_iter().flatten().map(|path| path.0).collect(),
            home_files: all.home_files.into_iter().flatten().map(in_home).collect(),
            carry: match all.carry {
                None if preset == Preset::Dev => Carry::Usual,
                named => Carry::Named(named.into_iter().flatten().map(|path| path.0).collect()),
            },
            network_allow: all.network.allow.unwrap_or_default(),
            network_ask: all.network.ask,
            registries: all
                .network
                .registries
                .unwrap_or(Registries { listed: Vec::new(), learns: preset == Preset::Dev }),
            no_shield: all.shield == Some(false),
        }
    }
}
