//! The agent and session that a question is about, found as the bot would find them.

use std::path::{Path, PathBuf};

use ringclaw_proxy::explain::{Case, Explanation};
use ringclaw_proxy::{Home, Policy, Role};

use crate::roster::AgentSpec;
use crate::{Config, discovery};

pub(super) struct Subject {
    pub(super) name: String,
    pub(super) policy: Policy,
    pub(super) command: Vec<String>,
    pub(super) workspace: PathBuf,
}

impl Subject {
    pub(super) fn of(spec: AgentSpec) -> Self {
        let AgentSpec { agent, program, workspace, .. } = spec;
        Self {
            command: [vec![program.to_string_lossy().into()], agent.args].concat(),
            workspace: workspace.canonicalize().unwrap_or(workspace),
            name: agent.name,
            policy: agent.policy,
        }
    }

    pub(super) fn case<'a>(&'a self, home: &'a Home, proxy: &'a Path, role: Role) -> Case<'a> {
        let Self { policy, command, workspace, .. } = self;
        Case { policy, command, role, session: None, home, workspace, proxy }
    }
}

/// What `ringclaw sandbox explain` is asked.
#[derive(clap::Args)]
pub struct Question {
    /// The agent [default: the session's, else the default one]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The session key, or its part after agent:NAME: [default: main]
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// Whose session it is
    #[arg(long, value_enum, default_value = "owner", ignore_case = true)]
    role: Role,
}

impl Question {
    /// `proxy` is `ringclaw-proxy`. Nothing is written, and no agent is started.
    pub fn answer(&self, home: &Home, proxy: &Path) -> Result<Explanation, String> {
        let config = Config::load(home).map_err(|problem| problem.to_string())?;
        let key = self.session.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let (keyed, rest) = match key.and_then(|key| key.split_once(':')) {
            Some((word, rest)) if word.eq_ignore_ascii_case("agent") => {
                let parts = rest.split_once(':').ok_or("a session key reads agent:NAME:main")?;
                (Some(parts.0), Some(parts.1))
            }
            _ => (None, key),
        };
        let [asked, keyed] = [self.agent.as_deref(), keyed].map(|name| {
            name.map(|name| config.agents.named(name).map_or(name.trim(), |agent| &agent.name))
        });
        if let Some((asked, keyed)) = asked.zip(keyed).filter(|(a, b)| !a.eq_ignore_ascii_case(b)) {
            return Err(format!("the session is agent {keyed:?}'s, not {asked:?}'s; drop --agent"));
        }
        let name = asked.or(keyed).or(config.default_agent.as_deref());
        if let Some(name) =
            name.filter(|n| config.agents.named(n).is_none() && !discovery::knows(n))
        {
            let known: Vec<_> = config.agents.iter().map(|agent| &agent.name).collect();
            return Err(format!("no agent is called {name:?}; the config has {known:?}"));
        }
        let subject =
            Subject::of(AgentSpec::new(home, &config, name).map_err(|why| why.to_string())?);
        let rest = match (rest, self.role) {
            (Some(rest), _) => rest.to_lowercase(),
            (None, Role::Owner) => "main".into(),
            (None, Role::Guest) => "guest".into(),
        };
        let key = format!("agent:{}:{rest}", subject.name);
        Ok(Explanation::of(&Case { session: Some(&key), ..subject.case(home, proxy, self.role) }))
    }
}
