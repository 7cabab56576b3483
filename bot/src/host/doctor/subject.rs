//! Finds the agent and session that doctor or explain examines, as the bot would find them.

use std::path::{Path, PathBuf};

use ringclaw_proxy::explain::{Case, Explanation};
use ringclaw_proxy::{AgentPolicy, Caller, Home, Role, SessionKey};

use crate::Config;
use crate::agents::AgentSpec;
use crate::agents::{discovery, folders};
use crate::words::Fault;

pub(super) struct Subject {
    pub(super) name: String,
    pub(super) policy: AgentPolicy,
    pub(super) command: Vec<String>,
    pub(super) workspace: PathBuf,
}

impl Subject {
    pub(super) fn of(spec: AgentSpec) -> Self {
        let command = spec.command();
        let AgentSpec { agent, workspace, .. } = spec;
        Self {
            command,
            workspace: workspace.canonicalize().unwrap_or(workspace),
            name: agent.name,
            policy: agent.policy,
        }
    }

    pub(super) fn case<'a>(&'a self, home: &'a Home, proxy: &'a Path, role: Role) -> Case<'a> {
        let Self { policy, command, workspace, .. } = self;
        let context = folders::main_session(Caller::at_host(role), home, workspace);
        Case { policy, command, context, home, workspace, proxy }
    }
}

/// What `ringclaw sandbox explain` is asked.
#[derive(clap::Args)]
pub struct ExplainArguments {
    /// The agent [default: the session's, else the default one]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The session key, or its part after agent:NAME: [default: main]
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// Whose session it is
    #[arg(long, value_enum, default_value = "owner", ignore_case = true)]
    role: Role,
    /// The project in which the owner works, or which the guest reads
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
}

impl ExplainArguments {
    /// `proxy` is `ringclaw-proxy`. Nothing is written, and no agent is started.
    pub fn answer(&self, home: &Home, proxy: &Path) -> Result<Explanation, String> {
        let config = Config::load(home).map_err(|problem| problem.to_string())?;
        self.explain(home, &config, proxy).map_err(|fault| fault.to_string())
    }

    fn explain(&self, home: &Home, config: &Config, proxy: &Path) -> Result<Explanation, Fault> {
        let key = self.key()?;
        let keyed = key.as_ref().and_then(|key| key.agent.as_deref());
        let [asked, keyed] = [self.agent.as_deref(), keyed].map(|name| {
            name.map(|name| config.agents.named(name).map_or(name.trim(), |agent| &agent.name))
        });
        if let Some((asked, keyed)) = asked.zip(keyed).filter(|(a, b)| !a.eq_ignore_ascii_case(b)) {
            let cause = format!("the session is agent {keyed:?}'s, not {asked:?}'s");
            return Err(Fault::new(cause, "drop --agent"));
        }
        let name = asked.or(keyed).or(config.default_agent.as_deref());
        if let Some(name) =
            name.filter(|n| config.agents.named(n).is_none() && !discovery::knows(n))
        {
            let known: Vec<_> = config.agents.iter().map(|agent| &agent.name).collect();
            let cause = format!("no agent is called {name:?}");
            return Err(Fault::new(cause, format!("the config has {known:?}")));
        }
        let (works_in, reads) = match self.role {
            Role::Owner => (self.project.as_deref(), None),
            Role::Guest => (None, self.project.as_deref()),
        };
        // A project's chat has that project's folder.
        let chat = key.as_ref().and_then(SessionKey::chat).filter(|_| self.role == Role::Owner);
        let works_in = works_in.or_else(|| Some(&config.project_of(&chat?.chat)?.name));
        let subject = Subject::of(AgentSpec::of_project(home, config, name, works_in)?);
        let key = match (key, self.role) {
            (Some(key), _) => SessionKey { agent: Some(subject.name.clone()), ..key },
            (None, Role::Owner) => SessionKey::main(&subject.name),
            (None, Role::Guest) => SessionKey::named(&subject.name, "guest"),
        };
        let mut case = subject.case(home, proxy, self.role);
        if key.chat().is_some_and(|place| config.is_other_owner(place)) {
            case.context.caller = case.context.caller.min(Caller::Owner);
        }
        let project = reads.map(|name| config.agents.read_by(self.role, name));
        case.context.project = project.transpose().map_err(|why| Fault::new(why.cause, why.fix))?;
        case.context.key = Some(key);
        Ok(Explanation::of(&case))
    }

    /// The key as it was typed, in any letter case.
    fn key(&self) -> Result<Option<SessionKey>, Fault> {
        let typed = self.session.as_deref().unwrap_or_default().trim().to_ascii_lowercase();
        let key = SessionKey::from(typed.as_str());
        if key.is_cut_short() {
            let cause = format!("{typed:?} names no session");
            return Err(Fault::new(cause, "a session key reads agent:NAME:main"));
        }
        Ok((!typed.is_empty()).then_some(key))
    }
}
