//! Whether a session is sandboxed, and by what.

use super::HomeName;
use crate::policy::sandbox::{BackendName, SandboxMode};
use crate::policy::{AgentPolicy, Caller, Container, Launcher, Purpose, Role, SessionContext};

#[derive(Clone)]
pub(crate) struct Confinement {
    pub(crate) sandboxed: bool,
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
    /// Whether the operator's login and the secrets of their MCP servers may, too.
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
