//! Finds the agent that a name or a command line means.

use super::entries::{Agent, Entries};
use super::{Document, FolderSettings, Problem};
use crate::Role;
use crate::policy::{AgentPolicy, Project};
use crate::profile::{KnownAgent, Profile, known_agents};
use crate::repository::NoSnapshot;

/// Every agent of the config, and the defaults for any other.
#[derive(Clone, PartialEq)]
pub struct Agents {
    named: Vec<Agent>,
    skipped: Vec<String>,
    defaults: Agent,
    found: Agent,
    projects: Vec<Project>,
    folder_settings: FolderSettings,
}

impl Agents {
    /// Takes `agents`, and the top-level keys that are policy.
    pub fn take(document: &mut Document) -> Result<Self, Problem> {
        Self::take_for(document, &[])
    }

    /// Takes `agents`, and the top-level keys that are policy. `services` are the bot's chat services.
    /// If there are any, naming another in `allowFrom` is an error.
    pub fn take_for(document: &mut Document, services: &[&str]) -> Result<Self, Problem> {
        let Entries { named, skipped, defaults, found } = Entries::take(document, services)?;
        let named = named.into_iter().map(|agent| {
            let command = agent.clone().completed().command_line();
            agent.speaking_as(&command)
        });
        let (projects, folder_settings) = super::projects::take(document)?;
        Ok(Self {
            named: named.collect(),
            skipped,
            defaults: defaults.speaking_as(&[]),
            found,
            projects,
            folder_settings,
        })
    }

    pub fn projects(&self) -> &[Project] {
        &self.projects
    }

    pub fn folder_settings(&self) -> &FolderSettings {
        &self.folder_settings
    }

    /// The project with this name, in any letter case.
    pub fn project(&self, name: &str) -> Option<&Project> {
        self.projects.iter().find(|project| project.name.eq_ignore_ascii_case(name.trim()))
    }

    /// The project with this name, if a session of `role` is one that reads its snapshot.
    pub fn read_by(&self, role: Role, name: &str) -> Result<Project, NoSnapshot> {
        let (cause, fix) = match self.project(name) {
            _ if role != Role::Guest => {
                ("only a guest reads a project's snapshot".into(), "add --role guest".into())
            }
            Some(project) if project.guests_read => return Ok(project.clone()),
            Some(Project { name, .. }) => (
                format!("guests may not read the project {name:?}"),
                format!("set projects.{name}.guests to \"read\""),
            ),
            None => return self.known_project(name).cloned(),
        };
        Err(NoSnapshot { cause, fix })
    }

    /// As [`Self::project`], but it says which projects there are.
    pub fn known_project(&self, name: &str) -> Result<&Project, NoSnapshot> {
        self.project(name).ok_or_else(|| {
            let known: Vec<_> = self.projects().iter().map(|project| &project.name).collect();
            let cause = format!("no project is called {name:?}");
            NoSnapshot { cause, fix: format!("the config has {known:?}") }
        })
    }

    /// Lists the agents in the order of the file.
    pub fn iter(&self) -> impl Iterator<Item = &Agent> {
        self.named.iter()
    }

    /// The agent with this name, else with this alias, in any letter case.
    pub fn named(&self, name: &str) -> Option<&Agent> {
        let is = |other: &String| other.trim().eq_ignore_ascii_case(name.trim());
        let by_alias = || self.iter().find(|agent| agent.aliases.iter().any(is));
        self.iter().find(|agent| is(&agent.name)).or_else(by_alias)
    }

    /// Whether the entry with this name was skipped for its type.
    pub fn skipped(&self, name: &str) -> bool {
        self.skipped.iter().any(|other| other.eq_ignore_ascii_case(name.trim()))
    }

    /// The agent that a name means: an entry, or one that needs none. A known agent has its command.
    pub fn find(&self, name: &str) -> Option<Agent> {
        let unlisted = || {
            let known = known(name)?;
            Some(self.running(known.name, known.program, &known.arguments()))
        };
        self.named(name).cloned().map(Agent::completed).or_else(unlisted)
    }

    /// The agent that a command line starts: the entry with the same program and the most of its
    /// arguments, else one with the defaults, called `name`.
    pub fn running(&self, name: &str, command: &str, args: &[String]) -> Agent {
        let line = [&[command.into()], args].concat();
        let entry = self.entry_for(command, args).cloned();
        let entry = entry.unwrap_or_else(|| Agent { name: name.into(), ..self.unlisted(&line) });
        Agent { command: Some(command.into()), args: args.into(), ..entry }.speaking_as(&line)
    }

    /// The agent as the bot runs it. One that has no entry takes on the limits of the first entry.
    pub fn for_chat(&self, agent: Agent) -> Agent {
        if agent.policy.agent.is_some() {
            return agent;
        }
        let (found_as, line) = (agent.policy.found_as.clone(), agent.command_line());
        Agent { policy: AgentPolicy { found_as, ..self.found.policy.clone() }, ..agent }
            .speaking_as(&line)
    }

    fn entry_for(&self, command: &str, args: &[String]) -> Option<&Agent> {
        let locate =
            |program: &str| crate::programs::find(program, None).unwrap_or_else(|_| program.into());
        let program = locate(command);
        let same = self.named.iter().rev().filter(|agent| {
            agent.command.as_deref().is_some_and(|other| locate(other) == program)
                && args.starts_with(&agent.args)
        });
        same.max_by_key(|agent| agent.args.len())
    }

    fn unlisted(&self, command: &[String]) -> Agent {
        let (name, defaults) = (Profile::name_for(command), self.defaults.clone());
        // An entry with no command sets the bot's agent up, and only its tool policy follows that
        // agent elsewhere: `allow_write` for chat must not let an editor's agent write.
        let entry = self.named(name).filter(|entry| entry.command.is_none());
        let tools = entry.unwrap_or(&defaults).policy.tools.clone();
        let found_as = (!name.is_empty()).then(|| name.into());
        Agent { policy: AgentPolicy { found_as, tools, ..defaults.policy }, ..defaults }
    }
}

fn known(name: &str) -> Option<KnownAgent> {
    known_agents().find(|known| known.name.eq_ignore_ascii_case(name.trim()))
}

impl KnownAgent {
    fn arguments(&self) -> Vec<String> {
        self.args.iter().map(|&arg| arg.into()).collect()
    }
}

impl Agent {
    /// The variables that can hold the agent's key, the usual one first. It is empty if the provider is
    /// unknown.
    pub fn key_variables(&self) -> &'static [&'static str] {
        match Profile::of(&self.command_line()).providers {
            [only] => only.key_variables(),
            _ => &[],
        }
    }

    /// Fills in the command that the agent's name stands for, if it has none of its own.
    fn completed(mut self) -> Self {
        if let Some(known) = known(&self.name).filter(|_| self.command.is_none()) {
            self.command = Some(known.program.into());
            if self.args.is_empty() {
                self.args = known.arguments();
            }
        }
        self
    }

    fn command_line(&self) -> Vec<String> {
        self.command.iter().chain(&self.args).cloned().collect()
    }

    /// Selects the entries of `byProvider` that apply to this command.
    fn speaking_as(self, command: &[String]) -> Self {
        let tools = self.policy.tools.speaking_to(Profile::of(command).provider());
        Self { policy: AgentPolicy { tools, ..self.policy }, ..self }
    }
}
