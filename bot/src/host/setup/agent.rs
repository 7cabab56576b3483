//! The questions about the agent: which one, its key, and where it finds its programs.

use std::path::Path;
use std::{env, io};

use ringclaw_proxy::config::Agent;
use ringclaw_proxy::config::edit::{Settings, setting};
use ringclaw_proxy::explain::{Case, Credential};
use ringclaw_proxy::{Home, Role, SessionContext};

use crate::Config;
use crate::agents::discovery;
use crate::words::Dialogue;

/// A name and a value for the agent's `env`.
type Variable = (&'static str, String);

pub(super) struct Chosen {
    /// `None` if no agent is installed yet. The answers then hold for whichever one comes.
    pub(super) name: Option<String>,
    pub(super) agent: Agent,
    /// Whether the current config would have the bot run a different agent.
    pub(super) is_another: bool,
    pub(super) is_installed: bool,
}

pub(super) fn choose(
    dialogue: &mut dyn Dialogue,
    config: &Config,
    is_new: bool,
) -> io::Result<Chosen> {
    let (agents, default) = (&config.agents, config.default_agent.as_deref());
    let names = discovery::candidates(agents);
    let installed: Vec<_> =
        names.filter_map(|name| Some(discovery::choose(agents, Some(name)).ok()?.0)).collect();
    let present = match discovery::choose(agents, default) {
        Ok((agent, _)) => Some(agent.name),
        Err(missing) => {
            dialogue.tell(&format!("Still to do: {missing}."))?;
            let entry = match default {
                Some(name) => agents.named(name),
                None => agents.iter().find(|agent| agent.command.is_some()),
            };
            entry.map(|agent| agent.name.as_str()).or(default).map(String::from)
        }
    };
    let with_key = installed.iter().find(|agent| is_new && inherited(agent).is_some());
    let mut name = with_key.map(|agent| agent.name.clone()).or(present.clone());
    if let Some(suggested) = name.as_mut().filter(|_| !installed.is_empty()) {
        *suggested = pick(dialogue, &installed, suggested)?;
    }
    let agent = name.as_deref().and_then(|name| agents.find(name));
    let agent = agent.unwrap_or_else(|| agents.running("defaults", "", &[]));
    let is_installed = discovery::choose(agents, name.as_deref()).is_ok();
    Ok(Chosen { is_another: name != present, is_installed, name, agent })
}

fn pick(dialogue: &mut dyn Dialogue, installed: &[Agent], suggested: &str) -> io::Result<String> {
    let names: Vec<_> = installed.iter().map(|agent| agent.name.as_str()).collect();
    loop {
        let answer = dialogue.text(&format!("Which agent ({})?", names.join(", ")), suggested)?;
        let is_it = |name: &&&str| name.eq_ignore_ascii_case(answer.trim_matches(['"', '\'']));
        match names.iter().chain([&suggested]).find(is_it) {
            Some(&name) => return Ok(name.into()),
            None => dialogue.tell("Write one of those. Any other must be installed first.")?,
        }
    }
}

/// The variable of our own environment that holds a key for this agent.
fn inherited(agent: &Agent) -> Option<&'static str> {
    agent.key_variables().iter().copied().find(|name| setting(env::var(name).ok()).is_some())
}

/// Asks for the model's key. Only a typed key is saved, never one from the environment.
pub(super) fn key(
    dialogue: &mut dyn Dialogue,
    agent: &Agent,
    home: &Home,
    is_sandboxed: bool,
) -> io::Result<Option<Variable>> {
    let variables = agent.key_variables();
    let saved = variables.iter().copied().find(|&name| agent.policy.env.contains_key(name));
    let Some(variable) = saved.or(variables.first().copied()) else { return Ok(None) };
    let command = [Vec::from_iter(agent.command.clone()), agent.args.clone()].concat();
    // Neither the workspace nor the proxy's path matters for a login.
    let (policy, command, nowhere) = (&agent.policy, &*command, Path::new("/"));
    let case = Case {
        policy,
        command,
        context: SessionContext::at_host(Role::Owner),
        home,
        workspace: nowhere,
        proxy: nowhere,
    };
    let has_login = is_sandboxed && matches!(case.credential(), Credential::Login { .. });
    let hint = match (saved, inherited(agent)) {
        (Some(_), _) => "as before".into(),
        _ if has_login => "none: keep your login".into(),
        (None, Some(name)) => {
            format!("none: use {name} from this shell; a background service would not have it")
        }
        _ if !is_sandboxed => "none: log the agent in as its manual says".into(),
        _ if case.can_log_in() => "none: log in instead".into(),
        _ => "none yet".into(),
    };
    loop {
        let key = dialogue.ask_secret(&format!("The model's API key [{hint}]"))?;
        match key.trim_matches(['"', '\'']) {
            "" => return Ok(None),
            key if key.chars().all(|c| c.is_ascii_graphic()) => {
                return Ok(Some((variable, key.into())));
            }
            _ => dialogue.tell("A key has no space or special character. Paste the key alone.")?,
        }
    }
}

/// Returns our `PATH` if it should be saved. The sandbox finds its toolchains by it, and a service
/// has a shorter one.
pub(super) fn path(
    dialogue: &mut dyn Dialogue,
    agent: &Agent,
    is_due: bool,
) -> io::Result<Option<Variable>> {
    let (ours, mut folders) = (env::var("PATH").unwrap_or_default(), Vec::new());
    // A relative folder would mean the workspace, where an agent can plant a program.
    for folder in ours.split(':').filter(|folder| folder.starts_with('/')).map(lasting) {
        folders.extend((!folders.contains(&folder)).then_some(folder));
    }
    let ours = folders.join(":");
    let saves = match agent.policy.env.get("PATH") {
        _ if ours.is_empty() => false,
        None => is_due,
        Some(saved) if *saved == ours => false,
        Some(_) => dialogue.confirm("Your PATH differs from the agent's. Give it yours?", false)?,
    };
    Ok(saves.then_some(("PATH", ours)))
}

/// Fnm puts a link on `PATH` that is gone after the shell is, so its target takes its place.
fn lasting(folder: &str) -> String {
    let is_fnms = |link: &&Path| link.parent().is_some_and(|it| it.ends_with("fnm_multishells"));
    let target = Path::new(folder).parent().filter(is_fnms).and_then(|link| link.read_link().ok());
    target
        .filter(|it| it.is_absolute())
        .map_or(folder.into(), |it| it.join("bin").display().to_string())
}

/// Whether the agent's own entry has this dotted key, in any of the forms that an entry can have.
pub(super) fn sets(settings: &Settings, name: &str, key: &str) -> bool {
    let Some(agents) = settings.get("agents") else { return false };
    let listed = agents.get("entries").and_then(|entries| entries.get(name));
    let mut entries = [agents.get(name), listed, agents.item("list", name)].into_iter().flatten();
    entries.any(|entry| match key.split_once('.') {
        Some((section, key)) => entry.get(section).is_some_and(|section| section.has(key)),
        None => entry.has(key),
    })
}
