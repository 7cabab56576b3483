//! Whose sandbox `ringclaw sandbox run` enters.

use std::path::PathBuf;

use ringclaw_proxy::store::create_private;
use ringclaw_proxy::{Caller, Home, Launcher, Proxy, SessionContext, SessionKey};

use crate::Config;
use crate::agents::AgentSpec;

/// The proxy that the bot would start for the operator, and the folder in which it would.
pub fn proxy(
    home: &Home,
    config: &Config,
    agent: Option<&str>,
) -> Result<(Proxy, PathBuf), String> {
    // A failure shows below, if this is the workspace.
    _ = create_private(home.workspace());
    let name = agent.map(str::trim).or(config.default_agent.as_deref());
    let spec = AgentSpec::new(home, config, name).and_then(AgentSpec::usable);
    let spec = spec.map_err(|fault| fault.to_string())?;
    crate::migrate::sandbox_homes(home, config);
    let mut context = SessionContext::new(Launcher::Bot, Caller::Operator, None);
    // With no key it has the main session's home, and a clone of its own. `non-main` needs a key.
    if !spec.permits(&context).is_sandboxed() {
        context.key = Some(SessionKey::named(&spec.agent.name, "run"));
    }
    Ok((Proxy::new(spec.command(), spec.agent.policy, context, home.clone()), spec.workspace))
}
