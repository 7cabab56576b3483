//! Whose sandbox `ringclaw sandbox run` enters.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use ringclaw_proxy::store::create_private;
use ringclaw_proxy::{Caller, Home, Proxy, Purpose, SessionKey};
use serde::{Deserialize, Serialize};

use crate::Config;
use crate::agents::{AgentSpec, folders};

/// What `ringclaw-proxy --visit` is told.
#[derive(Default, Serialize, Deserialize)]
pub struct Visit {
    pub agent: Option<String>,
    /// The project whose folder takes the place of the agent's own.
    pub project: Option<String>,
    /// The command to run. If it is empty, a shell runs.
    pub command: Vec<String>,
    /// Whether the agent's own login takes the command's place.
    pub logs_in: bool,
    /// Whether it is one of doctor's checks, which carries nothing and leaves no branch.
    #[serde(default)]
    pub is_trial: bool,
}

impl Visit {
    /// `proxy` is `ringclaw-proxy`, which alone can be a sandbox's keeper.
    pub fn command(&self, proxy: &Path) -> io::Result<Command> {
        let mut command = Command::new(proxy);
        command.args(["--visit", &serde_json::to_string(self)?]);
        Ok(command)
    }
}

/// Returns the proxy that the bot would start for the operator, and the folder that it would start
/// in.
pub fn proxy(home: &Home, config: &Config, visit: &Visit) -> Result<(Proxy, PathBuf), String> {
    // If this fails and the folder is the workspace, the check below reports it.
    _ = create_private(home.workspace());
    let name = visit.agent.as_deref().map(str::trim).or(config.default_agent.as_deref());
    let spec = AgentSpec::of_project(home, config, name, visit.project.as_deref())
        .and_then(AgentSpec::usable);
    let spec = spec.map_err(|fault| fault.to_string())?;
    crate::migrate::without_the_bot(home, config);
    let mut context = folders::main_session(Caller::Operator, home, &spec.workspace);
    if visit.is_trial {
        context.purpose = Purpose::Trial;
    }
    // Without a key, the visit gets the main session's home and a clone of its own. The mode
    // `non-main` sandboxes it only with a key.
    if !spec.permits(&context).is_sandboxed() {
        context.key = Some(SessionKey::named(&spec.agent.name, "run"));
    }
    Ok((Proxy::new(spec.command(), spec.agent.policy, context, home.clone()), spec.workspace))
}
