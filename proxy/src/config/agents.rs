//! The `agents` section, and the policy that it gives each agent.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Document, Problem};
use crate::policy::expand_tilde;
use crate::policy::sandbox::Written;
use crate::profile::Profile;
use crate::{Policy, tools};

/// One agent of the config.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Agent {
    pub name: String,
    /// The program, with a leading `~` expanded. `None` in an entry that only sets policy.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub cwd: Option<String>,
    pub aliases: Vec<String>,
    pub model: Option<String>,
    pub system_prompt: Option<String>,
    pub policy: Policy,
}

/// Every agent of the config, and the defaults for any other.
#[derive(Clone, PartialEq)]
pub struct Agents {
    named: Vec<Agent>,
    skipped: Vec<String>,
    defaults: Agent,
}

/// An entry as written: `agents.NAME`, `agents.list[]` or `agents.defaults`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Entry {
    id: Option<String>,
    r#type: Option<Type>,
    command: Option<String>,
    args: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    aliases: Vec<String>,
    model: Option<String>,
    system_prompt: Option<String>,
    allow_write: Option<bool>,
    full_access: Option<bool>,
    restricted_mode_id: Option<String>,
    default_mode_id: Option<String>,
    full_access_mode_id: Option<String>,
    sandbox: Written,
    tools: tools::Written,
    /// The `tools` of a second entry for the same agent.
    #[serde(skip)]
    more_tools: Option<tools::Written>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Acp,
    Cli,
    Http,
}

/// The top-level keys that bear on every agent's policy.
struct Shared {
    services: Vec<String>,
    full_access_ack: bool,
    allow_unsandboxed_guests: bool,
    tools: tools::Written,
}

impl Agents {
    /// Takes `agents`, and the top-level keys that are policy.
    pub fn take(document: &mut Document) -> Result<Self, Problem> {
        Self::take_for(document, &[])
    }

    /// The same for a bot with these chat services. Any other in `allowFrom` is then an error.
    pub fn take_for(document: &mut Document, services: &[&str]) -> Result<Self, Problem> {
        let shared = Shared {
            services: services.iter().map(|&name| name.into()).collect(),
            full_access_ack: document.take("full_access_ack")?,
            allow_unsandboxed_guests: document.take("allow_unsandboxed_guests")?,
            tools: document.take("tools")?,
        };
        super::tools::check(&shared.tools, &shared.services, document, &["tools"])?;
        document.claim("agents");
        let read = |path: &[&str]| {
            let entry: Entry = document.read(path)?;
            super::tools::check(
                &entry.tools,
                &shared.services,
                document,
                &[path, &["tools"]].concat(),
            )?;
            if entry.full_access == Some(true) && !shared.full_access_ack {
                let message =
                    "refused, since full_access_ack is not true; sessions stay in the default mode";
                document.warn(&[path, &["full_access"]].concat(), message);
            }
            Ok(entry)
        };

        let mut entries: Vec<(String, Entry)> = Vec::new();
        let mut skipped = Vec::new();
        for key in document.keys(&["agents"])? {
            let (name, path) = (key.trim(), ["agents", &key]);
            if ["defaults", "list"].iter().any(|word| name.eq_ignore_ascii_case(word)) {
                continue;
            } else if name.parse::<u32>().is_ok() {
                return Err(
                    document.problem(&path, "expected a name; a list goes under agents.list")
                );
            }
            let kind: Option<Type> = document.read(&["agents", &key, "type"])?;
            if kind.is_some_and(|kind| kind != Type::Acp) {
                document.warn(&path, "skipped: only agents of type acp can be held to a policy");
                skipped.push(name.to_owned());
            } else {
                entries.push((name.into(), read(&path)?));
            }
        }
        let mut listed: Vec<String> = Vec::new();
        for index in document.keys(&["agents", "list"])? {
            let path = ["agents", "list", &index];
            let entry = read(&path)?;
            let Some(name) = text(entry.id.clone()) else {
                return Err(document.problem(&path, "needs an id, the agent's name"));
            };
            if listed.contains(&name.to_lowercase()) {
                return Err(document.problem(&path, format!("{name:?} is listed twice; keep one")));
            }
            listed.push(name.to_lowercase());
            match entries.iter_mut().find(|(other, _)| other.eq_ignore_ascii_case(&name)) {
                Some((_, named)) => {
                    named.more_tools = Some(entry.tools.clone());
                    *named = named.clone().over(entry);
                }
                None => entries.push((name, entry)),
            }
        }

        let defaults = read(&["agents", "defaults"])?;
        let resolve = |(name, entry): (_, Entry)| entry.resolve(Some(name), &defaults, &shared);
        let named = entries.into_iter().map(resolve).collect();
        Ok(Self { named, skipped, defaults: Entry::default().resolve(None, &defaults, &shared) })
    }

    /// In the order of the file.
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

    /// The agent that a command line starts: the entry with the same program and the most of its
    /// arguments, else one with the defaults, called `name`.
    pub fn running(&self, name: &str, command: &str, args: &[String]) -> Agent {
        let locate = |program: &str| which::which(program).unwrap_or_else(|_| program.into());
        let program = locate(command);
        let same = self.named.iter().rev().filter(|agent| {
            agent.command.as_deref().is_some_and(|other| locate(other) == program)
                && args.starts_with(&agent.args)
        });
        let entry = same.max_by_key(|agent| agent.args.len()).cloned();
        let entry = entry.unwrap_or_else(|| Agent { name: name.into(), ..self.defaults.clone() });
        Agent { command: Some(command.into()), args: args.into(), ..entry }.with_provider()
    }
}

impl Agent {
    fn with_provider(mut self) -> Self {
        let command: Vec<String> = self.command.iter().chain(&self.args).cloned().collect();
        self.policy.tools = self.policy.tools.speaking_to(Profile::of(&command).provider());
        self
    }
}

impl Entry {
    /// This entry, with `base` for what it leaves unset.
    fn over(self, base: Self) -> Self {
        Self {
            command: self.command.or(base.command),
            args: self.args.or(base.args),
            env: base.env.into_iter().chain(self.env).collect(),
            cwd: self.cwd.or(base.cwd),
            aliases: [self.aliases, base.aliases].concat(),
            model: self.model.or(base.model),
            system_prompt: self.system_prompt.or(base.system_prompt),
            allow_write: self.allow_write.or(base.allow_write),
            full_access: self.full_access.or(base.full_access),
            restricted_mode_id: self.restricted_mode_id.or(base.restricted_mode_id),
            default_mode_id: self.default_mode_id.or(base.default_mode_id),
            full_access_mode_id: self.full_access_mode_id.or(base.full_access_mode_id),
            sandbox: self.sandbox.over(base.sandbox),
            ..self
        }
    }

    fn resolve(self, name: Option<String>, defaults: &Self, shared: &Shared) -> Agent {
        let sandbox = self.sandbox.clone().resolve(defaults.sandbox.clone());
        let mut blocks = vec![("agents.defaults.tools".into(), defaults.tools.clone())];
        if let Some(name) = &name {
            let own = self.more_tools.iter().chain([&self.tools]);
            blocks.extend(own.map(|block| (format!("agents.{name}.tools"), block.clone())));
        }
        let tools = tools::Settings {
            global: shared.tools.clone(),
            agent: blocks,
            providers: Vec::new(),
            model: text(self.model.clone().or(defaults.model.clone())),
            services: shared.services.clone(),
        };
        let all = self.over(defaults.clone());
        Agent {
            name: name.clone().unwrap_or_default(),
            command: text(all.command).map(expand_tilde),
            args: all.args.unwrap_or_default(),
            cwd: text(all.cwd).map(expand_tilde),
            aliases: all.aliases,
            model: text(all.model),
            system_prompt: text(all.system_prompt),
            policy: Policy {
                agent: name,
                allow_write: all.allow_write.unwrap_or(false),
                full_access: all.full_access.unwrap_or(false) && shared.full_access_ack,
                allow_unsandboxed_guests: shared.allow_unsandboxed_guests,
                env: all.env,
                under_bot: false,
                may_elevate: false,
                found: None,
                sandbox,
                tools,
                restricted_mode_id: text(all.restricted_mode_id),
                default_mode_id: text(all.default_mode_id),
                full_access_mode_id: text(all.full_access_mode_id),
            },
        }
        .with_provider()
    }
}

/// A setting without the spaces around it. An empty one is unset.
fn text(value: Option<String>) -> Option<String> {
    value.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}
