//! Chooses the agent to run, and finds its program.

use std::io::ErrorKind;
use std::path::PathBuf;

use ringclaw_proxy::config::{Agent, Agents, known_agents};
use ringclaw_proxy::programs;

use crate::words::Fault;

fn none_found() -> Fault {
    let programs: Vec<_> = known_agents().map(|known| known.program).collect();
    let package = known_agents().find_map(|known| known.package).unwrap_or_default();
    Fault::new(
        format!("no agent is configured, and none is on PATH (looked for {})", programs.join(", ")),
        format!(
            "install one, as with `npm install -g {package}`, or add it under agents in config.json"
        ),
    )
}

fn no_command(name: &str) -> Fault {
    Fault::new(format!("agent {name:?} has no command"), format!("set agents.{name}.command"))
}

fn no_program(name: &str, program: &str) -> Fault {
    Fault::new(
        format!("cannot find {program:?}, the program of agent {name:?}"),
        format!("install it, or set agents.{name}.command to its path (arguments go in args)"),
    )
}

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    known_agents().map(|known| known.name)
}

/// The names of the config's agents, then those of the known agents that it does not list.
pub(crate) fn candidates(agents: &Agents) -> impl Iterator<Item = &str> {
    let listed = agents.iter().map(|agent| agent.name.as_str());
    listed.chain(names().filter(|name| agents.named(name).is_none()))
}

pub(crate) fn knows(name: &str) -> bool {
    names().any(|known| known.eq_ignore_ascii_case(name))
}

/// Returns the agent called `default`, else the config's first, else the first on PATH, with its
/// program.
pub(crate) fn choose(agents: &Agents, default: Option<&str>) -> Result<(Agent, PathBuf), Fault> {
    let configured = || Some(agents.iter().find(|agent| agent.command.is_some())?.name.as_str());
    match default.or_else(configured) {
        Some(name) => locate(agents, name),
        None => names().find_map(|name| locate(agents, name).ok()).ok_or_else(none_found),
    }
}

/// An agent whose program is on this machine.
pub struct Installed {
    pub name: String,
    /// The program's absolute path.
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Whether the config has an entry with this command. That entry's policy applies wherever the
    /// command runs.
    pub has_command: bool,
}

/// Lists the config's agents, then those on PATH. Finding none is an error.
pub fn installed(agents: &Agents) -> Result<Vec<Installed>, String> {
    let mut found: Vec<Installed> = Vec::new();
    for (Agent { name, args, .. }, program) in candidates(agents).flat_map(|it| locate(agents, it))
    {
        // Skip a known agent if the config already has its command under another name.
        if found.iter().all(|other| other.name != name) {
            let has_command = agents.named(&name).is_some_and(|entry| entry.command.is_some());
            found.push(Installed { name, program, args, has_command });
        }
    }
    match choose(agents, None) {
        Err(fault) if found.is_empty() => Err(fault.to_string()),
        _ => Ok(found),
    }
}

fn locate(agents: &Agents, name: &str) -> Result<(Agent, PathBuf), Fault> {
    let agent = agents.find(name).ok_or_else(|| no_command(name))?;
    let program = agent.command.clone().ok_or_else(|| no_command(&agent.name))?;
    match programs::find(&program, agent.policy.env.get("PATH").map(String::as_str)) {
        Ok(program) => Ok((agent, program)),
        Err(why) if why.kind() == ErrorKind::NotFound => Err(no_program(&agent.name, &program)),
        Err(why) => Err(Fault::new(why.to_string(), format!("see agents.{name}.command"))),
    }
}
