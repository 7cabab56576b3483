//! `config.json`, as the three programs read it. Its policy part is the proxy's.

mod limits;
#[cfg(test)]
mod tests_of_edit;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use ringclaw_proxy::config::edit::{self, Settings, Unwritten, setting};
use ringclaw_proxy::config::{Agents, Document, Problem, expand_tilde};
use ringclaw_proxy::{ChatKind, ChatPlace, Home};
use serde::Deserialize;

pub(crate) use self::limits::Limits;
use crate::channels::ringcentral::checks;
pub use crate::channels::ringcentral::config::{BotCredentials, Person, PrivateApp, RingCentral};

const DEFAULT_API_PORT: u16 = 18011;

pub struct Config {
    pub agents: Agents,
    pub default_agent: Option<String>,
    pub agent_workspace: Option<PathBuf>,
    pub agent_allow_workspace_list: Vec<PathBuf>,
    /// Always a loopback address.
    pub api_addr: SocketAddr,
    pub(crate) limits: Limits,
    pub(crate) start_ahead: bool,
    pub logging: Logging,
    pub ringcentral: Option<RingCentral>,
    pub(crate) forges: crate::forges::Settings,
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Logging {
    pub level: LogLevel,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    #[default]
    Info,
    #[serde(alias = "warning")]
    #[value(alias = "warning")]
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Color,
    Json,
}

impl Config {
    pub(crate) fn project_of(&self, chat: &str) -> Option<&ringclaw_proxy::Project> {
        self.agents.projects().iter().find(|project| project.chats.iter().any(|id| id == chat))
    }

    /// Whether the sender is clearly not the operator, and so must not get the operator's login and
    /// secrets.
    pub(crate) fn is_other_owner(
        &self,
        ChatPlace { channel, kind, sender, .. }: &ChatPlace,
    ) -> bool {
        match &self.ringcentral {
            _ if channel == "local" => sender != "operator",
            Some(section) => checks::is_other_owner(section, sender, *kind == ChatKind::Direct),
            None => false,
        }
    }

    /// Reads the home's config. With no file, every key has its default.
    pub fn load(home: &Home) -> Result<Self, Problem> {
        Self::read(Document::open(&home.config())?)
    }

    fn read(mut document: Document) -> Result<Self, Problem> {
        let agents = Agents::take_for(&mut document, &[RingCentral::CHANNEL])?;
        Ok(Self {
            default_agent: default_agent(&mut document, &agents)?,
            agents,
            agent_workspace: {
                let path = setting(document.take("agent_workspace")?);
                path.map(|path| folder(&document, "agent_workspace", &path)).transpose()?
            },
            agent_allow_workspace_list: {
                let key = "agent_allow_workspace_list";
                let paths: Vec<String> = document.take(key)?;
                paths.iter().map(|path| folder(&document, key, path)).collect::<Result<_, _>>()?
            },
            api_addr: api_addr(&mut document)?,
            limits: Limits::take(&mut document)?,
            start_ahead: document.take::<Option<bool>>("start_ahead")?.unwrap_or(true),
            logging: Logging {
                level: document.take("log_level")?,
                format: document.take("log_format")?,
            },
            ringcentral: RingCentral::take(&mut document)?,
            forges: crate::forges::Settings::take(&mut document)?,
            warnings: document.finish(),
        })
    }

    /// Lists the changed settings that take effect only at a restart.
    pub(crate) fn fixed_at_start(&self, first: &Self) -> Vec<&'static str> {
        let daily_posts = |it: &Self| it.ringcentral.as_ref().map(|section| section.daily_posts);
        let changes = [
            ("api_addr", self.api_addr != first.api_addr),
            ("logging", self.logging != first.logging),
            ("the limits on agents and guests", self.limits != first.limits),
            ("RingCentral's server and credentials", !self.account().eq(first.account())),
            (
                "daily_posts",
                daily_posts(self).zip(daily_posts(first)).is_some_and(|it| it.0 != it.1),
            ),
        ];
        changes.into_iter().filter_map(|(name, changed)| changed.then_some(name)).collect()
    }

    /// The channel that has several owners and no operator, if there is one.
    pub(crate) fn channel_without_operator(&self) -> Option<&'static str> {
        let section = self.ringcentral.as_ref()?;
        (section.private_app.is_none() && section.source_user_ids.len() > 1)
            .then_some(RingCentral::CHANNEL)
    }

    /// The values that must never be posted or logged.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.ringcentral.iter().flat_map(RingCentral::secrets).chain(self.forges.secrets())
    }

    fn account(&self) -> impl Iterator<Item = &str> {
        self.ringcentral.iter().flat_map(RingCentral::account)
    }
}

/// Edits `config.json` as it is on disk. It refuses if the file would not load, before or after the
/// change.
pub(crate) fn edit(home: &Home, change: impl FnOnce(&Settings, &Config)) -> Result<(), Unwritten> {
    edit::edit(home, Config::read, change)
}

fn default_agent(document: &mut Document, agents: &Agents) -> Result<Option<String>, Problem> {
    let Some(name) = setting(document.take("default_agent")?) else { return Ok(None) };
    let message = if agents.skipped(&name) {
        format!("{name:?} is not of type acp, so no policy can hold it; choose an ACP agent")
    } else if agents.find(&name).is_none() {
        format!("no agent is called {name:?}; add it under agents")
    } else {
        return Ok(Some(name));
    };
    Err(document.problem(&["default_agent"], message))
}

fn folder(document: &Document, key: &str, path: &str) -> Result<PathBuf, Problem> {
    let path = PathBuf::from(expand_tilde(path.trim().to_owned()));
    if path.is_relative() {
        return Err(document.problem(&[key], format!("{path:?} must start with / or ~/")));
    }
    Ok(path)
}

fn api_addr(document: &mut Document) -> Result<SocketAddr, Problem> {
    let written = setting(document.take("api_addr")?).unwrap_or(DEFAULT_API_PORT.to_string());
    let lower = written.to_lowercase();
    let address = match lower.strip_prefix("localhost:").unwrap_or(&lower).parse::<u16>() {
        Ok(port) => Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port))),
        Err(_) => lower.parse().ok(),
    };
    address.filter(|address| address.ip().is_loopback()).ok_or_else(|| {
        let message = format!(
            "{written:?} is not a loopback address and port; write one like \
             127.0.0.1:{DEFAULT_API_PORT}"
        );
        document.problem(&["api_addr"], message)
    })
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn read(text: &str) -> Result<Config, String> {
        let document = Document::parse("config.json".as_ref(), text);
        document.and_then(Config::read).map_err(|problem| problem.to_string())
    }

    #[test]
    fn the_api_is_on_loopback_or_nowhere() {
        let address = |written| read(&format!("{{api_addr: {written}}}")).map(|c| c.api_addr);
        for written in ["9000", "'LocalHost:9000'", "' 127.0.0.1:9000 '"] {
            assert_eq!(address(written).unwrap().to_string(), "127.0.0.1:9000");
        }
        assert_eq!(address("'[::1]:9000'").unwrap().to_string(), "[::1]:9000");
        assert_eq!(address("''").unwrap().port(), DEFAULT_API_PORT);
        for written in ["'0.0.0.0:9000'", "':9000'", "'example.com:9000'", "'127.0.0.1'", "70000"] {
            assert!(address(written).unwrap_err().starts_with("config.json:1: api_addr: "));
        }
    }

    #[test]
    fn the_default_agent_must_be_one_that_can_run() {
        let error = |text| read(text).err().unwrap_or_default();
        assert!(error("{default_agent: 'nobody'}").contains("no agent is called"));
        assert!(error("{default_agent: 'a', agents: {a: {type: 'cli'}}}").contains("type acp"));
        assert_eq!(error("{default_agent: 'Claude'}"), "");
        assert_eq!(error("{default_agent: 'a', agents: {a: {command: 'a'}}}"), "");
    }

    #[test]
    fn a_forges_token_is_a_secret_that_needs_no_restart() {
        let config = read("{forges: {'github.com': {token: 'hush'}}}").unwrap();
        assert_eq!(Vec::from_iter(config.secrets()), ["hush"]);
        assert!(config.fixed_at_start(&read("{}").unwrap()).is_empty());
    }

    #[test]
    fn a_relative_workspace_is_refused() {
        assert!(read("{agent_workspace: 'code'}").err().unwrap().contains("must start with /"));
        assert!(
            read("{agent_workspace: '~/code'}").unwrap().agent_workspace.unwrap().is_absolute()
        );
    }
}
