//! Whether a session is sandboxed, and by what.

use super::HomeName;
use crate::policy::sandbox::{BackendName, SandboxMode};
use crate::policy::{AgentPolicy, Caller, Container, Launcher, Purpose, Role, SessionContext};

#[derive(Clone)]
pub(crate) struct Confinement {
    pub(crate) mode: SandboxMode,
    pub(crate) sandboxed: bool,
    /// Whether an owner is sandboxed only because the config has no `sandbox.mode`.
    pub(crate) is_by_default: bool,
    /// Why, in words that name the deciding key.
    pub(crate) reason: String,
    /// The backends to try, in order.
    pub(crate) backends: Vec<BackendName>,
    /// What holds if that backend is a container.
    pub(crate) container: Container,
    /// Whether the agent may run on the host when no backend works.
    pub(crate) optional: bool,
    /// Whether an agent on the host runs beside the bot's tokens, and whether to hide those.
    pub(crate) under_bot: bool,
    pub(crate) shielded: bool,
    /// Whether the agent's `env`, `homeFiles` and a login of its own may enter the sandbox.
    pub(crate) has_credentials: bool,
    /// Whether the operator's login, settings, skills and MCP servers may, too.
    pub(crate) is_operators: bool,
    /// Whether the agent is about to make that login.
    pub(crate) logs_in: bool,
    /// With none, the private home lasts for one run.
    pub(crate) home: Option<HomeName>,
}

impl Confinement {
    /// Whether the agent can only come from an image.
    pub(crate) fn needs_an_image(&self) -> bool {
        self.sandboxed && !self.optional && self.backends.iter().all(|name| name.is_container())
    }

    pub(super) fn resolve(policy: &AgentPolicy, context: &SessionContext) -> Self {
        let (settings, setting) = (&policy.sandbox, policy.key("sandbox.mode"));
        let (role, is_main) = (context.role(), context.is_main(policy));
        let logs_in = context.purpose == Purpose::Login;
        let has_default = settings.mode.is_none() && context.launcher == Launcher::Bot;
        let mode =
            settings.mode.unwrap_or(if has_default { SandboxMode::All } else { SandboxMode::Off });
        let (sandboxed, reason) = match (role, mode) {
            (Role::Guest, _) => (true, "a guest always is".into()),
            // An editor's `--sandbox` uses the login too, whatever the config says.
            _ if logs_in => (true, "a login always is".into()),
            _ if has_default => {
                (true, format!("that is the bot's default, and {setting} is not set"))
            }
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
            mode,
            sandboxed,
            is_by_default: has_default && role == Role::Owner && !logs_in,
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
