//! The one decision about a session. This file alone turns a role into behaviour.

use std::path::PathBuf;
use std::sync::Arc;

use super::sandbox::{BackendName, Bind, Carry, SandboxMode, Scope, WorkspaceAccess};
use super::tools::{Decision, Tools, canonical};
use super::{
    AgentPolicy, Ask, Caller, DestinationRule, Launcher, Project, Purpose, Role, SessionContext,
    SessionId, SessionKey,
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

#[derive(Clone)]
pub(crate) struct Confinement {
    pub(crate) sandboxed: bool,
    /// Why, in words that name the deciding key.
    pub(crate) reason: String,
    /// The backends to try, in order.
    pub(crate) backends: Vec<BackendName>,
    /// What holds if that backend is a container.
    pub(crate) container: super::Container,
    /// Whether the agent may run on the host when no backend works.
    pub(crate) optional: bool,
    /// Whether an agent on the host runs beside the bot's tokens, and whether to hide those.
    pub(crate) under_bot: bool,
    pub(crate) shielded: bool,
    /// Whether the agent's `env`, `homeFiles` and a login of its own may enter the sandbox.
    pub(crate) has_credentials: bool,
    /// Whether the operator's login and the secrets of their MCP servers may, too.
    pub(crate) is_operators: bool,
    /// Whether the agent is about to make that login.
    pub(crate) logs_in: bool,
    /// With none, the private home lasts for one run.
    pub(crate) home: Option<HomeName>,
}

/// The name under which a sandbox's private home is kept.
#[derive(Clone)]
pub(crate) struct HomeName {
    pub(crate) own: String,
    /// The home that takes its place once the operator has logged in there.
    pub(crate) for_login: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Workspace {
    /// The agent works in a scratch folder.
    Absent,
    ReadOnly,
    Writable,
}

/// The host's files in a sandbox.
#[derive(Clone)]
pub(crate) struct Files {
    pub(crate) workspace: Workspace,
    /// With this, the workspace is a private clone.
    pub(crate) branch: Option<BranchRules>,
    /// With this, a guest's folder is a read-only snapshot in place of the scratch folder.
    pub(crate) project: Option<Project>,
    /// Whether a session may name any folder, since it runs in the scratch folder whatever it names.
    pub(crate) ignores_cwd: bool,
    /// Whether some session of this agent can write the workspace, and so plant a link in it.
    pub(crate) workspace_is_tainted: bool,
    pub(crate) read_paths: Vec<PathBuf>,
    pub(crate) binds: Vec<Bind>,
    pub(crate) home_files: Vec<PathBuf>,
    /// Whether the user's toolchains and way of working come along.
    pub(crate) has_preset: bool,
}

#[derive(Clone)]
pub(crate) struct BranchRules {
    /// Whose branch it is. With no session key, it lasts for one run.
    pub(crate) session: Option<SessionKey>,
    pub(crate) id: Option<SessionId>,
    pub(crate) sender: Option<String>,
    /// The author of our own commits. With none, it is the user of git's config.
    pub(crate) author: Option<String>,
    pub(crate) carry: Carry,
    pub(crate) is_trial: bool,
    pub(crate) is_ahead: bool,
}

/// What the gateway carries out of a sandbox.
#[derive(Clone)]
pub(crate) enum Network {
    /// Model calls that ask for words, with none of the provider's hosted tools.
    WordsOnly,
    /// Any model call, and traffic to the hosts that the setting `key` lists. With `asks`,
    /// any other host is a question.
    Listed { destinations: Vec<DestinationRule>, key: String, asks: bool },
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

/// Why a session's work cannot be pushed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoPush {
    #[error("this session works on no branch; that needs a sandbox, and {key} set to \"branch\"")]
    NoBranch { key: String },
    #[error("pushing is off; the operator can set {key} to true")]
    Off { key: String },
}

impl Permits {
    /// `provider` is the only one that the agent's real command speaks to, if that is known.
    pub(crate) fn resolve(
        policy: &AgentPolicy,
        provider: Option<&str>,
        context: &SessionContext,
    ) -> Self {
        let (settings, is_owner) = (&policy.sandbox, context.role() == Role::Owner);
        let confinement = Confinement::resolve(policy, context);
        let as_guest = || {
            // An owner's proxy has no snapshot.
            let guest = SessionContext { caller: Caller::Guest, project: None, ..context.clone() };
            Arc::new(Self::resolve(policy, provider, &guest))
        };
        let permits = Self {
            policy: policy.clone(),
            context: context.clone(),
            modes: ModeRules::resolve(policy, context),
            client: if is_owner { ClientTrust::AsSent } else { ClientTrust::WordsOnly },
            files: Files::resolve(policy, context, confinement.sandboxed),
            network: match context.role() {
                Role::Guest => Network::WordsOnly,
                Role::Owner => Network::Listed {
                    destinations: settings.network_allow.clone(),
                    key: policy.key("sandbox.network.allow"),
                    asks: !context.is_doctors()
                        && settings.network_ask.unwrap_or(policy.has_preset()),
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

    /// Whether a host that is not listed is a question, and not a refusal.
    pub fn asks_about_destinations(&self) -> bool {
        self.is_sandboxed() && matches!(self.network, Network::Listed { asks: true, .. })
    }

    /// Whether the session works in a private clone.
    pub fn is_on_branch(&self) -> bool {
        self.files.branch.is_some()
    }

    /// Whether the session's branch may be pushed with the host's credentials.
    pub fn push(&self) -> Result<(), NoPush> {
        match (self.is_on_branch(), self.policy.push) {
            (false, _) => Err(NoPush::NoBranch { key: self.key("sandbox.workspaceAccess") }),
            (true, false) => Err(NoPush::Off { key: self.key("push") }),
            (true, true) => Ok(()),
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

impl Confinement {
    /// Whether the agent can only come from an image.
    pub(crate) fn needs_an_image(&self) -> bool {
        self.sandboxed && !self.optional && self.backends.iter().all(|name| name.is_container())
    }

    fn resolve(policy: &AgentPolicy, context: &SessionContext) -> Self {
        let (settings, setting) = (&policy.sandbox, policy.key("sandbox.mode"));
        let (role, is_main) = (context.role(), context.is_main(policy));
        let logs_in = context.purpose == Purpose::Login;
        let (sandboxed, reason) = match (role, settings.mode) {
            (Role::Guest, _) => (true, "a guest always is".into()),
            // An editor's `--sandbox` uses the login too, whatever the config says.
            _ if logs_in => (true, "a login always is".into()),
            (_, SandboxMode::Off) => (false, format!("{setting} is off")),
            (_, SandboxMode::All) => (true, format!("{setting} is all")),
            (_, SandboxMode::NonMain) if is_main => {
                (false, format!("{setting} is non-main, and this is the main session"))
            }
            (_, SandboxMode::NonMain) => {
                let main = policy.main_session();
                (true, format!("{setting} is non-main, and the main session is {main}"))
            }
        };
        Self {
            sandboxed,
            reason,
            backends: settings.backend.map_or_else(BackendName::of_this_system, |only| vec![only]),
            container: match role {
                Role::Owner => settings.container.clone(),
                Role::Guest => settings.container.for_a_guest(&policy.guest_limits),
            },
            // Only a sandbox keeps an agent to a snapshot.
            optional: role == Role::Guest
                && policy.allow_unsandboxed_guests
                && context.project.is_none(),
            under_bot: context.launcher == Launcher::Bot,
            shielded: !settings.no_shield,
            has_credentials: role == Role::Owner,
            is_operators: context.caller == Caller::Operator,
            logs_in,
            home: HomeName::resolve(policy, context),
        }
    }
}

impl HomeName {
    /// All of a person's sessions in one place share a home, so the name has no session number.
    fn resolve(policy: &AgentPolicy, context: &SessionContext) -> Option<Self> {
        let (agent, key) = (policy.name(), context.key.as_ref().map(SessionKey::unnumbered));
        let own = match (context.role(), policy.sandbox.scope) {
            (Role::Guest, _) => format!("guest.{}", key?),
            (_, Scope::Session) => format!("session.{}", key.unwrap_or(policy.main_session())),
            (_, Scope::Agent) => format!("agent.{agent}"),
            (_, Scope::Shared) => "shared".into(),
        };
        let for_login =
            (context.caller == Caller::Operator).then(|| format!("operator.agent.{agent}"));
        // The agent may write down the secrets of an MCP server, so no other owner shares this home.
        let is_apart = for_login.is_some() && policy.has_preset();
        Some(Self { own: if is_apart { format!("operator.{own}") } else { own }, for_login })
    }
}

impl Files {
    /// Whether the agent writes the user's own checkout.
    pub(crate) fn writes_in_place(&self) -> bool {
        self.workspace == Workspace::Writable && self.branch.is_none()
    }

    fn resolve(policy: &AgentPolicy, context: &SessionContext, is_sandboxed: bool) -> Self {
        let (settings, is_owner) = (&policy.sandbox, context.role() == Role::Owner);
        let has_host_files = is_owner && context.purpose != Purpose::Login;
        let access = if has_host_files { settings.workspace_access } else { WorkspaceAccess::None };
        let is_trial = context.is_doctors();
        Self {
            branch: (is_sandboxed && access == WorkspaceAccess::Branch).then(|| BranchRules {
                session: context.key.clone().filter(|_| !is_trial),
                id: context.id,
                sender: context.person.as_ref().map(|person| person.id.clone()),
                author: context.person.as_ref().filter(|_| context.caller != Caller::Operator).map(
                    |it| {
                        let [id, channel] = [&it.id, &it.channel]
                            .map(|text| text.replace(|c: char| !c.is_alphanumeric(), "-"));
                        format!("{id} <{id}@{channel}.invalid>")
                    },
                ),
                carry: if is_trial { Carry::default() } else { settings.carry.clone() },
                is_trial,
                is_ahead: context.purpose == Purpose::Ahead,
            }),
            workspace: match access {
                WorkspaceAccess::None => Workspace::Absent,
                // Without `allow_write`, the kernel stops a shell command's writes too.
                WorkspaceAccess::Rw | WorkspaceAccess::Branch if policy.allow_write => {
                    Workspace::Writable
                }
                WorkspaceAccess::Ro | WorkspaceAccess::Rw | WorkspaceAccess::Branch => {
                    Workspace::ReadOnly
                }
            },
            has_preset: is_owner && is_sandboxed && policy.has_preset(),
            project: context.project.clone().filter(|_| !is_owner),
            ignores_cwd: !is_owner,
            workspace_is_tainted: settings.workspace_access == WorkspaceAccess::Rw,
            read_paths: settings.read_paths.clone(),
            binds: if has_host_files { settings.binds.clone() } else { Vec::new() },
            home_files: if is_owner { settings.home_files.clone() } else { Vec::new() },
        }
    }
}

impl Network {
    pub(crate) fn destinations(&self) -> &[DestinationRule] {
        match self {
            Self::WordsOnly => &[],
            Self::Listed { destinations, .. } => destinations,
        }
    }
}
