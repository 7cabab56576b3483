//! The entries of `agents`, in each of the places where one can be written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::document::Search;
use super::edit::setting;
use super::node;
use super::{Document, Problem};
use crate::policy::sandbox::Written;
use crate::policy::{AgentPolicy, Ask, EntryPlace, expand_tilde, tools};
use crate::profile::known_agents;

/// These blocks restrict an agent, so ignoring one in the wrong place would leave something open.
const BLOCKS: [&str; 3] = ["tools", "sandbox", "toolsBySender"];

#[derive(Clone, PartialEq)]
pub struct Agent {
    pub name: String,
    /// The program, with a leading `~` expanded. `None` in an entry that only sets policy.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub cwd: Option<String>,
    pub aliases: Vec<String>,
    pub model: Option<String>,
    pub system_prompt: Option<String>,
    pub policy: AgentPolicy,
}

/// All that the config says of agents.
pub(super) struct Entries {
    pub(super) named: Vec<Agent>,
    /// The names of the entries whose type is not `acp`.
    pub(super) skipped: Vec<String>,
    pub(super) defaults: Agent,
    /// What the bot gives an agent that it finds on `PATH`, and that has no entry.
    pub(super) found: Agent,
}

/// An entry as written: `agents.NAME`, `agents.entries.NAME`, `agents.list[]` or `agents.defaults`.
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
    model: Option<Model>,
    system_prompt: Option<String>,
    allow_write: Option<bool>,
    push: Option<bool>,
    ask: Option<Ask>,
    full_access: Option<bool>,
    restricted_mode_id: Option<String>,
    default_mode_id: Option<String>,
    full_access_mode_id: Option<String>,
    sandbox: Written,
    tools: tools::Written,
    /// The `tools` of every entry for this agent, each with its key, the most specific last.
    #[serde(skip)]
    all_tools: Vec<(String, tools::Written)>,
    /// Where the most specific entry for this agent is, and the most specific one that lists destinations.
    #[serde(skip)]
    place: EntryPlace,
    #[serde(skip)]
    destinations_in: Option<EntryPlace>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Acp,
    Cli,
    Http,
}

/// A model's id, or OpenClaw's `{primary, fallbacks}`.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a model's id, or { primary: ID }")]
enum Model {
    Id(String),
    Choices(BTreeMap<String, Value>),
}

/// The top-level keys that bear on every agent's policy.
struct Shared {
    full_access_ack: bool,
    allow_unsandboxed_guests: bool,
    guest_limits: crate::policy::GuestLimits,
    tools: tools::Written,
    services: Vec<String>,
}

struct Collector<'a> {
    document: &'a Document,
    shared: &'a Shared,
    /// The path of each entry that was read.
    obeyed: Vec<Vec<String>>,
    entries: Vec<(String, Entry)>,
    skipped: Vec<String>,
}

impl Entries {
    pub(super) fn take(document: &mut Document, services: &[&str]) -> Result<Self, Problem> {
        let shared = Shared {
            full_access_ack: document.take("full_access_ack")?,
            allow_unsandboxed_guests: document.take("allow_unsandboxed_guests")?,
            guest_limits: super::guest_limits::take(document)?,
            tools: document.take("tools")?,
            services: services.iter().map(|&name| name.into()).collect(),
        };
        super::tools::check(&shared.tools, &shared.services, document, &["tools"])?;
        document.claim("agents");
        let (obeyed, entries, skipped) = Default::default();
        let mut collector = Collector { document, shared: &shared, obeyed, entries, skipped };
        collector.read_by_name(&["agents"])?;
        if collector.holds_entries() {
            collector.read_by_name(&["agents", "entries"])?;
        }
        collector.read_list()?;
        let defaults = collector.read(&["agents", "defaults"], "agents.defaults")?;
        collector.refuse_other_blocks()?;
        if !services.is_empty() && collector.holds_entries() {
            collector.refuse_idle_blocks()?;
        }

        let resolve = |(name, entry): (_, Entry)| entry.resolve(Some(name), &defaults, &shared);
        // Chat can choose such an agent, so it must not be a way around the limits of the listed one.
        let first = collector.entries.first().filter(|_| !defaults.sandbox.has_mode());
        let limits = first.map(|(_, entry)| entry.limits()).unwrap_or_default();
        Ok(Self {
            found: defaults.clone().over(limits).resolve(None, &Entry::default(), &shared),
            named: collector.entries.into_iter().map(resolve).collect(),
            skipped: collector.skipped,
            defaults: Entry::default().resolve(None, &defaults, &shared),
        })
    }
}

impl Collector<'_> {
    /// `agents.entries` may also be an agent of that name.
    fn holds_entries(&self) -> bool {
        !self.has_command(&["agents", "entries"])
    }

    fn has_command(&self, path: &[&str]) -> bool {
        let command = self.document.read::<Option<String>>(&[path, &["command"]].concat());
        command.is_ok_and(|command| command.is_some())
    }

    fn read_by_name(&mut self, parent: &[&str]) -> Result<(), Problem> {
        let (document, mut seen) = (self.document, Vec::new());
        for key in document.keys(parent)? {
            let (name, path) = (key.trim(), [parent, &[&key]].concat());
            let is = |word: &str| name.eq_ignore_ascii_case(word);
            let is_section =
                is("defaults") || is("list") || (is("entries") && self.holds_entries());
            let is_block = BLOCKS.into_iter().any(is) && !self.has_command(&path);
            if is_block || (is_section && parent == ["agents"]) {
                continue;
            } else if name.parse::<u32>().is_ok() {
                return Err(
                    document.problem(&path, "expected a name; a list goes under agents.list")
                );
            }
            note_once(&mut seen, name, document, &path)?;
            let kind: Option<Type> = document.read(&[&path[..], &["type"]].concat())?;
            if kind.is_some_and(|kind| kind != Type::Acp) {
                document.warn(&path, "skipped: only agents of type acp can be held to a policy");
                self.skipped.push(name.into());
            } else {
                let entry = self.read(&path, &format!("{}.{name}", parent.join(".")))?;
                self.add(name, entry);
            }
        }
        Ok(())
    }

    fn read_list(&mut self) -> Result<(), Problem> {
        let (document, mut seen) = (self.document, Vec::new());
        for index in document.keys(&["agents", "list"])? {
            let path = ["agents", "list", &index];
            let name = setting(document.read(&[&path[..], &["id"]].concat())?).unwrap_or_default();
            let entry = self.read(&path, &format!("agents.{name}"))?;
            if name.is_empty() {
                return Err(document.problem(&path, "needs an id, the agent's name"));
            }
            note_once(&mut seen, &name, document, &path)?;
            self.add(&name, entry);
        }
        Ok(())
    }

    /// Messages call the entry `key`.
    fn read(&mut self, path: &[&str], key: &str) -> Result<Entry, Problem> {
        let (document, at) = (self.document, |setting| [path, &[setting]].concat());
        let mut entry: Entry = document.read(path)?;
        super::tools::check(&entry.tools, &self.shared.services, document, &at("tools"))?;
        if entry.full_access == Some(true) && !self.shared.full_access_ack {
            let message =
                "refused, since full_access_ack is not true; sessions stay in the default mode";
            document.warn(&at("full_access"), message);
        }
        if let Some(model @ Model::Choices(choices)) = &entry.model
            && choices.len() > model.id().iter().len()
        {
            document.warn(&at("model"), "only the id in primary is used");
        }
        entry.place = match path {
            [_, "defaults"] => EntryPlace::Defaults,
            [_, "entries", _] => EntryPlace::Entries,
            [_, "list", _] => EntryPlace::List,
            _ => EntryPlace::Named,
        };
        entry.destinations_in = entry.sandbox.has_destinations().then_some(entry.place);
        entry.all_tools.push((format!("{key}.tools"), entry.tools.clone()));
        self.obeyed.push(path.iter().map(|step| step.trim().to_lowercase()).collect());
        Ok(entry)
    }

    /// An entry that came earlier wins over a later one for the same agent.
    fn add(&mut self, name: &str, entry: Entry) {
        match self.entries.iter_mut().find(|(other, _)| other.eq_ignore_ascii_case(name)) {
            Some((_, earlier)) => *earlier = earlier.clone().over(entry),
            None => self.entries.push((name.into(), entry)),
        }
    }

    /// Refuses restrictions in an entry that the bot cannot start, since the bot would never apply them.
    fn refuse_idle_blocks(&self) -> Result<(), Problem> {
        for key in self.document.keys(&["agents", "entries"])? {
            let is = |name: &str| name.eq_ignore_ascii_case(key.trim());
            let is_idle = |(name, entry): &(String, Entry)| is(name) && entry.command.is_none();
            if !self.entries.iter().any(is_idle) || known_agents().any(|known| is(known.name)) {
                continue;
            }
            for path in BLOCKS.map(|block| ["agents", "entries", &key, block]) {
                if !self.document.keys(&path)?.is_empty() {
                    let message = "holds for no agent in chat, since the entry has no command; \
                                   give it one, or move this block to agents.defaults";
                    return Err(self.document.problem(&path, message));
                }
            }
        }
        Ok(())
    }

    fn refuse_other_blocks(&self) -> Result<(), Problem> {
        let is_block =
            |key: &str| BLOCKS.iter().any(|block| block.eq_ignore_ascii_case(key.trim()));
        let stray = self.document.search(&mut |path, value| {
            let path: Vec<_> = path.iter().map(|step| step.trim().to_lowercase()).collect();
            let Some((key, parent)) = path.split_last() else { return Search::Within };
            let in_entry = self.obeyed.iter().any(|entry| entry == parent);
            // Deeper in the file, a list or a word under such a name is likely about something else.
            let is_near_top =
                parent.is_empty() || parent == ["agents"] || parent == ["agents", "entries"];
            let narrows = match value {
                node::Value::Object(entries) => !entries.is_empty(),
                node::Value::List(items) => is_near_top && !items.is_empty(),
                node::Value::Scalar(word) => {
                    is_near_top && !["", "off", "false"].contains(&&*word.trim().to_lowercase())
                }
                node::Value::Null => false,
            };
            match key.as_str() {
                "tools" | "projects" if parent.is_empty() => Search::Past,
                "tools" | "sandbox" | "env" if in_entry => Search::Past,
                _ if narrows && is_block(key) && !self.obeyed.contains(&path) => Search::Found,
                // Messages write keys with dots, and people copy them.
                dotted if dotted.contains('.') && dotted.split('.').any(is_block) => Search::Found,
                _ => Search::Within,
            }
        });
        let Some(path) = stray else { return Ok(()) };
        let message = "this would not be obeyed here; write tools and sandbox in agents.NAME or \
            agents.defaults, as { … } with no dot in a key, or remove it";
        Err(self.document.problem(&path.iter().map(String::as_str).collect::<Vec<_>>(), message))
    }
}

fn note_once(
    seen: &mut Vec<String>,
    name: &str,
    document: &Document,
    path: &[&str],
) -> Result<(), Problem> {
    if seen.iter().any(|other| other.eq_ignore_ascii_case(name)) {
        return Err(document.problem(path, format!("{name:?} is listed twice; keep one")));
    }
    seen.push(name.into());
    Ok(())
}

impl Model {
    fn id(&self) -> Option<String> {
        setting(match self {
            Self::Id(id) => Some(id.clone()),
            Self::Choices(choices) => {
                let primary = choices.iter().find(|(key, _)| key.eq_ignore_ascii_case("primary"));
                primary?.1.as_str().map(Into::into)
            }
        })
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
            push: self.push.or(base.push),
            ask: self.ask.or(base.ask),
            full_access: self.full_access.or(base.full_access),
            restricted_mode_id: self.restricted_mode_id.or(base.restricted_mode_id),
            default_mode_id: self.default_mode_id.or(base.default_mode_id),
            full_access_mode_id: self.full_access_mode_id.or(base.full_access_mode_id),
            sandbox: self.sandbox.over(base.sandbox),
            destinations_in: self.destinations_in.or(base.destinations_in),
            all_tools: [base.all_tools, self.all_tools].concat(),
            ..self
        }
    }

    /// The keys that narrow what this entry's agent may do.
    fn limits(&self) -> Self {
        let (sandbox, all_tools) = (self.sandbox.limits(), self.all_tools.clone());
        Self { ask: self.ask, sandbox, all_tools, ..Self::default() }
    }

    fn resolve(self, name: Option<String>, defaults: &Self, shared: &Shared) -> Agent {
        let sandbox = self.sandbox.clone().resolve(defaults.sandbox.clone());
        let all = self.over(defaults.clone());
        let model = all.model.as_ref().and_then(Model::id);
        let tools = tools::Settings {
            global: shared.tools.clone(),
            agent: all.all_tools,
            providers: Vec::new(),
            model: model.clone(),
            services: shared.services.clone(),
        };
        Agent {
            name: name.clone().unwrap_or_default(),
            command: setting(all.command).map(expand_tilde),
            args: all.args.unwrap_or_default(),
            cwd: setting(all.cwd).map(expand_tilde),
            aliases: all.aliases,
            model,
            system_prompt: setting(all.system_prompt),
            policy: AgentPolicy {
                agent: name,
                allow_write: all.allow_write.unwrap_or(false),
                push: all.push,
                ask: all.ask.unwrap_or_default(),
                full_access: all.full_access.unwrap_or(false) && shared.full_access_ack,
                allow_unsandboxed_guests: shared.allow_unsandboxed_guests,
                guest_limits: shared.guest_limits,
                env: all.env,
                found_as: None,
                sandbox,
                destinations_in: all.destinations_in.unwrap_or(all.place),
                tools,
                projects: Vec::new(),
                restricted_mode_id: setting(all.restricted_mode_id),
                default_mode_id: setting(all.default_mode_id),
                full_access_mode_id: setting(all.full_access_mode_id),
            },
        }
    }
}
