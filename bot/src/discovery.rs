//! Chooses the agent to run, and finds its program.

use std::env;
use std::path::PathBuf;

use ringclaw_proxy::config::{Agent, Agents};

use crate::fault::Fault;

type Known = (&'static str, &'static str, &'static [&'static str]);

/// The agents that need no entry in the config: name, program and arguments, best first.
const KNOWN: &[Known] = &[
    ("claude", "claude-agent-acp", &[]),
    ("codex", "codex-acp", &[]),
    ("gemini", "gemini", &["--acp"]),
    ("qwen", "qwen", &["--acp"]),
    ("opencode", "opencode", &["acp"]),
    ("cursor", "cursor-agent", &["acp"]),
    ("droid", "droid", &["exec", "--output-format", "acp"]),
];

fn none_found() -> Fault {
    let programs = KNOWN.iter().map(|(_, program, _)| *program).collect::<Vec<_>>().join(", ");
    Fault::new(
        format!("no agent is configured, and none is on PATH (looked for {programs})"),
        "install one, as with `npm install -g @agentclientprotocol/claude-agent-acp`, or add it \
         under agents in config.json",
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
    KNOWN.iter().map(|&(name, ..)| name)
}

pub(crate) fn knows(name: &str) -> bool {
    known(name).is_some()
}

fn known(name: &str) -> Option<&'static Known> {
    KNOWN.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name))
}

/// The agent called `default`, else the config's first, else the first on PATH, with its program.
pub(crate) fn choose(agents: &Agents, default: Option<&str>) -> Result<(Agent, PathBuf), Fault> {
    let configured = || Some(agents.iter().find(|agent| agent.command.is_some())?.name.as_str());
    match default.or_else(configured) {
        Some(name) => locate(agents, name),
        None => {
            KNOWN.iter().find_map(|(name, ..)| locate(agents, name).ok()).ok_or_else(none_found)
        }
    }
}

fn locate(agents: &Agents, name: &str) -> Result<(Agent, PathBuf), Fault> {
    let entry = agents.named(name).cloned();
    let name = entry.as_ref().map_or(name, |entry| &entry.name).to_owned();
    let agent = match (entry, known(&name)) {
        (Some(entry), _) if entry.command.is_some() => entry,
        (entry, Some(&(_, program, args))) => {
            let args: Vec<String> = args.iter().map(|&arg| arg.into()).collect();
            let mut agent = entry.unwrap_or_else(|| agents.running(&name, program, &args));
            agent.command = Some(program.into());
            if agent.args.is_empty() {
                agent.args = args;
            }
            agent
        }
        (_, None) => return Err(no_command(&name)),
    };
    let program = agent.command.clone().unwrap_or_default();
    let path = agent.policy.env.get("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
    // Found from here and not from the workspace, where an agent could plant a program.
    match which::which_in(&program, path, env::current_dir().unwrap_or_default()) {
        Ok(program) => Ok((agent, program)),
        Err(_) => Err(no_program(&name, &program)),
    }
}
