//! The one decision about a session. This module alone turns a role into behaviour.

mod carry;
mod confinement;
mod files;
mod home;
mod loss;
mod setup;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::carry::{CarryEntry, CarryRules};
use self::confinement::Confinement;
use self::files::Files;
pub(crate) use self::files::{BranchRules, Workspace};
pub(crate) use self::home::HomeName;
pub(crate) use self::setup::SetupRules;
use super::tools::{Decision, Tools, canonical};
use super::{
    AgentPolicy, Ask, Caller, DestinationRule, Launcher, Project, Purpose, Registries, Registry,
    Role, SessionContext,
};

/// The tools that change files, which also need `allow_write`.
pub(crate) const EDITS: [&str; 3] = ["write", "edit", "apply_patch"];

/// All that one session may do. The gate, the sandbox, the gateway, explain and doctor read it.
#[derive(Clone)]
pub struct Permits {
    /// These two are private, so that nothing else can decide from them.
    policy: AgentPolicy,
    context: SessionContext,
    pub(crate) modes: ModeRules,
    pub(crate) client: ClientTrust,
    pub(crate) confinement: Confinement,
    pub(crate) files: Files,
    pub(crate) network: Network,
    /// Tool policy alone. [`Self::tool`] adds the role and `allow_write`.
    pub(crate) tools: Tools,
    /// Whether the agent's requests for files, terminals and permission are heard at all.
    may_ask: bool,
    pub(crate) elevatable: bool,
    /// The permits of a guest in this owner's proxy, where the config lets a controller put one there.
    pub(crate) for_a_guest: Option<Arc<Self>>,
}

/// The most that a session may do. Each of an agent's modes serves one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ceiling {
    Restricted,
    Default,
    FullAccess,
}

#[derive(Clone)]
pub(crate) struct ModeRules {
    /// The ceiling with no grant, and with one.
    pub(crate) ceiling: Ceiling,
    pub(crate) granted_ceiling: Ceiling,
    /// Whether modes that edit files unasked are open, below full access.
    pub(crate) may_edit: bool,
    /// The config's own ids for the agent's modes.
    pub(crate) restricted_id: Option<String>,
    pub(crate) default_id: Option<String>,
    pub(crate) full_access_id: Option<String>,
}

/// How much of what the client sends reaches the agent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClientTrust {
    /// Prompts as inert words, and set-ups with no MCP server, hook or further folder.
    WordsOnly,
    AsSent,
}

/// What the gateway carries out of a sandbox.
#[derive(Clone)]
pub(crate) enum Network {
    /// Model calls that ask for words, with none of the provider's hosted tools.
    WordsOnly,
    /// Any model call, and traffic to the hosts that the setting `key` lists. With `asks`,
    /// any other host is a question. Packages also come from the `registries`.
    Listed { destinations: Vec<DestinationRule>, key: String, asks: bool, registries: Registries },
}

/// Why a session may not use a tool.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("a guest gets words only")]
    Role,
    #[error("{0}")]
    Policy(Decision),
    #[error("write permission denied: allowWrite is false. Pass --allow-write, or set {key}")]
    ReadOnly { key: String },
}

/// Why a session cannot be elevated.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoElevation {
    #[error("only an owner's session can be elevated")]
    Role,
    #[error("this session is not sandboxed, so its commands already run on the host")]
    Unsandboxed,
    #[error("the config does not admit sender {sender}; the operator can set {}", keys.join(" and "))]
    Sender { sender: String, keys: Vec<String> },
    #[error("it never overrides tool policy: {0}")]
    Tool(Denial),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pushing {
    IfApproved,
    /// Only a change to CI's own files needs an approval.
    Freely,
}

/// Why a session's work cannot be pushed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoPush {
    #[error("this session works on no branch; that needs a sandbox, and {key} set to \"branch\"")]
    NoBranch { key: String },
    #[error("pushing is off; the operator can remove {key}, or set it to true")]
    Off { key: String },
}

impl Permits {
    /// `provider` is the only one that the agent's real command speaks to, if that is known.
    pub(crate) fn resolve(
        policy: &AgentPolicy,
        provider: Option<&str>,
        context: &SessionContext,
    ) -> Self {
        let (configured, policy) = (policy, &policy.with_projects_for(context));
        let (settings, is_owner) = (&policy.sandbox, context.role() == Role::Owner);
        let confinement = Confinement::resolve(policy, context);
        let as_guest = || {
            // An owner's proxy has no snapshot.
            let guest = SessionContext { caller: Caller::Guest, project: None, ..context.clone() };
            Arc::new(Self::resolve(configured, provider, &guest))
        };
        let permits = Self {
            policy: policy.clone(),
            context: context.clone(),
            modes: ModeRules::resolve(policy, context),
            client: if is_owner { ClientTrust::AsSent } else { ClientTrust::WordsOnly },
            files: Files::resolve(policy, context, &confinement),
            network: match context.role() {
                Role::Guest => Network::WordsOnly,
                Role::Owner => Network::Listed {
                    destinations: settings.network_allow.clone(),
                    key: policy.key("sandbox.network.allow"),
                    asks: !context.is_doctors()
                        && settings.network_ask.unwrap_or(policy.has_preset()),
                    registries: Registries {
                        learns: settings.registries.learns && !context.is_doctors(),
                        ..settings.registries.clone()
                    },
                },
            },
            tools: Tools::of(
                &policy.tools.speaking_to(provider),
                confinement.sandboxed,
                is_owner && policy.has_preset(),
            ),
            may_ask: is_owner,
            elevatable: false,
            for_a_guest: (is_owner && policy.allow_unsandboxed_guests).then(as_guest),
            confinement,
        };
        let elevatable = match (context.launcher, &context.person) {
            (Launcher::Bot, Some(person)) => {
                permits.elevation_for(&person.channel, &person.id).is_ok()
            }
            (Launcher::Bot, None) => false,
            (Launcher::User { may_elevate }, _) => {
                may_elevate && permits.could_be_elevated().is_ok()
            }
        };
        Self { elevatable, ..permits }
    }

    /// Whether a controller may elevate the session.
    pub fn is_elevatable(&self) -> bool {
        self.elevatable
    }

    /// The real path of the folder of the files that an owner has sent.
    pub(crate) fn attachments(&self) -> Option<PathBuf> {
        self.context
            .attachments
            .as_ref()
            .filter(|_| self.role() == Role::Owner)?
            .canonicalize()
            .ok()
    }

    /// Whose session it is. Use it to label the session, and the other methods to decide.
    pub fn role(&self) -> Role {
        self.context.role()
    }

    pub fn is_sandboxed(&self) -> bool {
        self.confinement.sandboxed
    }

    /// Whether an agent would find its history under both, which it keeps in its home.
    pub fn has_same_home(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            it.is_sandboxed().then(|| it.confinement.home.as_ref().map(|home| &home.own))
        });
        ours == theirs
    }

    /// The key that takes the sandbox away, if the session has one only by default.
    pub fn default_sandbox_key(&self) -> Option<String> {
        self.confinement.is_by_default.then(|| self.key("sandbox.mode"))
    }

    /// Whether the agent runs on the host, or would if no sandbox worked.
    pub fn may_run_on_host(&self) -> bool {
        !self.confinement.sandboxed || self.confinement.optional
    }

    /// Whether the agent may edit files, as far as the role and `allow_write` go.
    pub fn may_write(&self) -> bool {
        self.may_ask && self.modes.may_edit
    }

    /// Whether a sandbox shows the workspace or its clone, and not a scratch folder.
    pub fn has_workspace(&self) -> bool {
        self.files.workspace != Workspace::Absent
    }

    /// The project whose snapshot this guest may read and search.
    pub fn project(&self) -> Option<&Project> {
        self.files.project.as_ref()
    }

    /// Whether a sandbox lets the agent write the workspace.
    pub fn has_writable_workspace(&self) -> bool {
        self.files.workspace == Workspace::Writable
    }

    /// The hosts that the config lets a sandbox reach.
    pub fn destinations(&self) -> Vec<String> {
        self.network.destinations().iter().map(ToString::to_string).collect()
    }

    /// The registries that the config lists, or `None` if the sandbox may use none.
    pub fn registries(&self) -> Option<&[Registry]> {
        self.network.registries().map(|it| &*it.listed)
    }

    /// Whether a host that is not listed is a question, and not a refusal.
    pub fn asks_about_destinations(&self) -> bool {
        self.is_sandboxed() && matches!(self.network, Network::Listed { asks: true, .. })
    }

    /// Whether the session works in a private clone.
    pub fn is_on_branch(&self) -> bool {
        self.files.branch.is_some()
    }

    /// Whether the session's branch may be pushed with the host's credentials.
    pub fn push(&self) -> Result<Pushing, NoPush> {
        match (self.is_on_branch(), self.policy.push) {
            (false, _) => Err(NoPush::NoBranch { key: self.key("sandbox.workspaceAccess") }),
            (true, Some(false)) => Err(NoPush::Off { key: self.key("push") }),
            (true, Some(true)) => Ok(Pushing::Freely),
            (true, None) => Ok(Pushing::IfApproved),
        }
    }

    /// Whether the session has full access without a grant.
    pub fn has_static_full_access(&self) -> bool {
        self.modes.ceiling == Ceiling::FullAccess
    }

    /// Whether the agent's requests for files, terminals and permission are heard at all.
    pub fn may_ask_client(&self) -> bool {
        self.may_ask
    }

    /// Which of those requests go to the sender. A guest's are refused, so none does.
    pub fn ask(&self) -> Ask {
        if self.may_ask { self.policy.ask.max(self.context.ask) } else { Ask::Never }
    }

    /// Whether the session may use a tool. An MCP tool is named `SERVER__TOOL`.
    pub fn tool(&self, name: &str) -> Result<(), Denial> {
        let name = canonical(name);
        // A guest's actions are the bot's to judge, and need no tool of the agent's.
        let is_for_guests = name == "message" || (name == "read" && self.project().is_some());
        if !self.may_ask && !is_for_guests {
            return Err(Denial::Role);
        }
        match self.tools.decide(&name) {
            decision if !decision.allowed => Err(Denial::Policy(decision)),
            _ if EDITS.contains(&name.as_str()) => self.edits(),
            _ => Ok(()),
        }
    }

    /// The part of [`Self::tool`] that holds for any tool which changes files.
    pub(crate) fn edits(&self) -> Result<(), Denial> {
        self.may_write()
            .then_some(())
            .ok_or_else(|| Denial::ReadOnly { key: self.key("allow_write") })
    }

    /// Whether this sender may elevate the session.
    pub fn elevation_for(&self, channel: &str, sender: &str) -> Result<(), NoElevation> {
        self.could_be_elevated()?;
        let failures = self.policy.elevation(channel, Some(sender)).failures;
        if !failures.is_empty() {
            let keys = failures.into_iter().map(|failure| failure.key).collect();
            return Err(NoElevation::Sender { sender: sender.into(), keys });
        }
        self.tool("host_exec").map_err(NoElevation::Tool)
    }

    /// The part of [`Self::elevation_for`] that no list of senders can change.
    pub(crate) fn could_be_elevated(&self) -> Result<(), NoElevation> {
        match (self.role(), self.is_sandboxed()) {
            (Role::Guest, _) => Err(NoElevation::Role),
            (Role::Owner, false) => Err(NoElevation::Unsandboxed),
            (Role::Owner, true) => Ok(()),
        }
    }

    /// The variables that the config adds to the agent's environment.
    pub(crate) fn env(&self) -> BTreeMap<String, String> {
        self.policy.env.clone()
    }

    /// The config key that sets one of those, for messages.
    pub(crate) fn key_of_variable(&self, name: &str) -> String {
        let project = self.policy.projects.iter().rfind(|it| it.env.contains_key(name));
        project.map_or_else(|| self.key("env"), |project| project.key("env"))
    }

    /// The projects whose settings hold for the session, the outermost first.
    pub fn project_names(&self) -> Vec<String> {
        self.policy.projects.iter().map(|project| project.name.clone()).collect()
    }

    /// The agent's name, as `--agent` takes it.
    pub(crate) fn agent(&self) -> &str {
        self.policy.name()
    }

    /// The config key of one of this agent's settings, for messages.
    pub(crate) fn key(&self, setting: &str) -> String {
        self.policy.key(setting)
    }
}

impl ModeRules {
    fn resolve(policy: &AgentPolicy, context: &SessionContext) -> Self {
        let is_static = policy.full_access && context.purpose != Purpose::Trial;
        let (ceiling, granted_ceiling) = match context.role() {
            Role::Guest => (Ceiling::Restricted, Ceiling::Restricted),
            Role::Owner if is_static => (Ceiling::FullAccess, Ceiling::FullAccess),
            Role::Owner => (Ceiling::Default, Ceiling::FullAccess),
        };
        Self {
            ceiling,
            granted_ceiling,
            may_edit: policy.allow_write,
            restricted_id: policy.restricted_mode_id.clone(),
            default_id: policy.default_mode_id.clone(),
            full_access_id: policy.full_access_mode_id.clone(),
        }
    }
}

impl Network {
    /// The registries, if there is any.
    pub(crate) fn registries(&self) -> Option<&Registries> {
        match self {
            Self::WordsOnly => None,
            Self::Listed { registries, .. } => Some(registries).filter(|it| !it.is_off()),
        }
    }

    /// Every destination that the gateway serves with no question, if only with downloads.
    pub(crate) fn served(&self) -> Vec<DestinationRule> {
        let registries = self.registries().into_iter().flat_map(|it| &it.listed);
        let servers = registries.filter_map(Registry::destination);
        let servers = servers.map(|(host, port)| DestinationRule::only(host, port));
        self.destinations().iter().cloned().chain(servers).collect()
    }

    pub(crate) fn destinations(&self) -> &[DestinationRule] {
        match self {
            Self::WordsOnly => &[],
            Self::Listed { destinations, .. } => destinations,
        }
    }
}
