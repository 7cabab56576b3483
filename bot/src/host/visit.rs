//! Whose sandbox `ringclaw sandbox run` enters.

use std::path::PathBuf;

use ringclaw_proxy::store::create_private;
use ringclaw_proxy::{Home, Proxy, Role, SessionKey};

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
    let mut proxy = Proxy::new(spec.command(), spec.agent.policy, home.clone());
    // With no key it has the main session's home, and a clone of its own. `non-main` needs a key.
    if !proxy.policy.is_sandboxed(Role::Owner, None) {
        proxy.session = Some(SessionKey::named(&spec.agent.name, "run").to_string());
    }
    Ok((proxy, spec.workspace))
}
