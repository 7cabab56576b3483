//! The agents that one reading of the config offers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ringclaw_proxy::config::{Agent, FolderSettings};
use ringclaw_proxy::secrets::in_variables;
use ringclaw_proxy::{FolderKind, Home, Permits, Project, Role, SessionContext};

use crate::Config;
use crate::agents::{discovery, folders};
use crate::words::Fault;

/// An agent that is ready to be started, with its folder.
#[derive(Clone)]
pub(crate) struct AgentSpec {
    pub(crate) agent: Agent,
    pub(crate) program: PathBuf,
    pub(crate) workspace: PathBuf,
    /// The project of the chat. It is set for a guest only if they may read it.
    pub(crate) project: Option<Project>,
    /// What projects add to the policy, whichever folder the agent is moved to.
    folder_settings: FolderSettings,
    /// Set once the agent has turned out to have no restricted mode.
    pub(crate) refuses_guests: OnceLock<()>,
}

pub(crate) struct AgentCatalog {
    pub(crate) config: Config,
    pub(crate) default: Arc<AgentSpec>,
    /// The config's agents, then those found on PATH.
    agents: Vec<(String, Result<Arc<AgentSpec>, Fault>)>,
}

impl AgentCatalog {
    /// Whether a job may run there: it is an agent's own folder, or one that `/cwd` could choose.
    pub(crate) fn allows_folder(&self, folder: &Path, home: &Home) -> bool {
        self.usable().any(|(_, agent)| agent.workspace == folder)
            || folders::check(folder, &self.config, home).is_ok_and(|real| real == folder)
    }

    pub(crate) fn kind_of(&self, folder: &Path, home: &Home) -> FolderKind {
        let own = self.usable().map(|(_, agent)| &agent.workspace);
        folders::kind(folder, own, &self.config, home)
    }

    /// Only the default agent has to be usable. Any other reports its fault when someone addresses
    /// it.
    pub(crate) fn new(home: &Home, config: Config) -> Result<Self, Fault> {
        let prepare = |name| AgentSpec::new(home, &config, name)?.usable().map(Arc::new);
        let default = prepare(config.default_agent.as_deref())?;
        let listed = config.agents.iter().map(|agent| agent.name.as_str());
        let listed = listed.map(|name| (name.to_owned(), prepare(Some(name))));
        let unlisted = discovery::names().filter(|name| config.agents.named(name).is_none());
        let found = unlisted.map(|name| (name.to_owned(), prepare(Some(name))));
        let agents = listed.chain(found.filter(|(_, spec)| spec.is_ok())).collect();
        Ok(Self { config, default, agents })
    }

    /// The agent with this name or alias, in any letter case.
    pub(crate) fn find(&self, name: &str) -> Option<Result<&Arc<AgentSpec>, &Fault>> {
        let name = self.config.agents.named(name).map_or(name, |agent| &agent.name);
        let found = self.agents.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, spec)| spec.as_ref())
    }

    /// A warning for each entry that no agent of the bot runs under, such as OpenClaw's `main`. It is
    /// no error outside `agents.entries`, because existing configs keep such entries for `--agent`.
    pub(crate) fn idle_entries(&self) -> impl Iterator<Item = String> {
        let is_idle = |agent: &&Agent| agent.command.is_none() && !discovery::knows(&agent.name);
        self.config.agents.iter().filter(is_idle).map(|Agent { name, .. }| {
            format!(
                "agent {name:?} has no command, so its tools and sandbox settings hold for no \
                 agent in chat; give it a command, or move them to agents.defaults"
            )
        })
    }

    /// The config's credentials, and the keys that its agents get.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        let agents = self.config.agents.iter().chain(self.usable().map(|(_, spec)| &spec.agent));
        let keys = in_variables(agents.map(|agent| &agent.policy)).into_iter();
        let keys = keys.chain(self.config.agents.folder_settings().secrets());
        keys.chain(self.config.secrets().map(String::from))
    }

    pub(crate) fn usable(&self) -> impl Iterator<Item = (&str, &Arc<AgentSpec>)> {
        self.agents.iter().filter_map(|(name, spec)| Some((name.as_str(), spec.as_ref().ok()?)))
    }
}

impl AgentSpec {
    pub(crate) fn in_folder(&self, workspace: PathBuf) -> Arc<Self> {
        Arc::new(self.clone().moved_to(workspace))
    }

    /// The agent with that folder, and with the settings of the projects around it.
    pub(crate) fn moved_to(self, workspace: PathBuf) -> Self {
        let policy = self.folder_settings.apply(self.agent.policy, &workspace);
        Self { agent: Agent { policy, ..self.agent }, workspace, ..self }
    }

    /// Returns this agent as it runs in a project's chat: an owner works in the project, and a
    /// guest may be allowed to read it.
    pub(crate) fn in_project(self: &Arc<Self>, project: &Project, role: Role) -> Arc<Self> {
        let mut spec = Self::clone(self);
        match role {
            Role::Owner => {
                spec =
                    Self { project: Some(project.clone()), ..spec.moved_to(project.path.clone()) };
            }
            Role::Guest if project.guests_read => spec.project = Some(project.clone()),
            Role::Guest => return Arc::clone(self),
        }
        Arc::new(spec)
    }

    /// Without a name, this picks the first agent that the config or PATH offers.
    pub(crate) fn new(home: &Home, config: &Config, name: Option<&str>) -> Result<Self, Fault> {
        let (agent, program) = discovery::choose(&config.agents, name)?;
        let agent = config.agents.for_chat(agent);
        let mut workspace = config.agent_workspace.clone().unwrap_or_else(|| home.workspace());
        workspace.extend(&agent.cwd);
        let folder_settings = config.agents.folder_settings().clone();
        let (nowhere, project, refuses_guests) = Default::default();
        let spec =
            Self { agent, program, workspace: nowhere, project, folder_settings, refuses_guests };
        Ok(spec.moved_to(workspace))
    }

    /// As [`Self::new`], in the folder of the project with this name if one is given.
    pub(crate) fn of_project(
        home: &Home,
        config: &Config,
        name: Option<&str>,
        project: Option<&str>,
    ) -> Result<Self, Fault> {
        let spec = Self::new(home, config, name)?;
        let Some(project) = project else { return Ok(spec) };
        let project =
            config.agents.known_project(project).map_err(|it| Fault::new(it.cause, it.fix))?;
        Ok(Self { project: Some(project.clone()), ..spec.moved_to(project.path.clone()) })
    }

    pub(crate) fn command(&self) -> Vec<String> {
        [&[self.program.to_string_lossy().into()], &*self.agent.args].concat()
    }

    pub(crate) fn permits(&self, context: &SessionContext) -> Permits {
        Permits::of(&self.agent.policy, &self.command(), context)
    }

    /// Whether `model` has the same tool policy as the configured model. `None` checks every model.
    pub(crate) fn keeps_policy_with(&self, model: Option<&str>) -> bool {
        self.agent.policy.keeps_tools_with(&self.command(), model)
    }

    pub(crate) fn usable(self) -> Result<Self, Fault> {
        self.check_workspace().map(|()| self)
    }

    pub(crate) fn check_workspace(&self) -> Result<(), Fault> {
        if self.workspace.is_dir() {
            return Ok(());
        }
        let own = self.agent.cwd.as_ref().map(|_| self.agent.policy.key("cwd"));
        let own = self
            .project
            .iter()
            .find(|it| it.path == self.workspace)
            .map(|it| format!("projects.{}.path", it.name))
            .or(own);
        Err(Fault::new(
            format!("the workspace {} is not a folder", self.workspace.display()),
            format!("create it, or change {}", own.unwrap_or("agent_workspace".into())),
        ))
    }
}

impl PartialEq for AgentSpec {
    fn eq(&self, other: &Self) -> bool {
        (&self.agent, &self.program, &self.workspace, &self.project)
            == (&other.agent, &other.program, &other.workspace, &other.project)
    }
}
