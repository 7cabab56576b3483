//! Whose sandbox `ringclaw sandbox run` enters.

use std::path::PathBuf;

use ringclaw_proxy::store::create_private;
use ringclaw_proxy::{Caller, Home, Proxy, SessionKey};

use crate::Config;
use crate::agents::{AgentSpec, folders};

/// Returns the proxy that the bot would start for the operator, and the folder that it would start
/// in.
pub fn proxy(
    home: &Home,
    config: &Config,
    agent: Option<&str>,
    project: Option<&str>,
) -> Result<(Proxy, PathBuf), String> {
    // If this fails and the folder is the workspace, the check below reports it.
    _ = create_private(home.workspace());
    let name = agent.map(str::trim).or(config.default_agent.as_deref());
    let spec = AgentSpec::of_project(home, config, name, project).and_then(AgentSpec::usable);
    let spec = spec.map_err(|fault| fault.to_string())?;
    crate::migrate::without_the_bot(home, config);
    let mut context = folders::main_session(Caller::Operator, home, &spec.workspace);
    // Without a key, the visit gets the main session's home and a clone of its own. The mode
    // `non-main` sandboxes it only with a key.
    if !spec.permits(&context).is_sandboxed() {
        context.key = Some(SessionKey::named(&spec.agent.name, "run"));
    }
    Ok((Proxy::new(spec.command(), spec.agent.policy, context, home.clone()), spec.workspace))
}
