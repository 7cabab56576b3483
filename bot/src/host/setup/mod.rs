//! The questions of `ringclaw setup`. Nothing is written until the last one is answered.
//!
//! With no config yet, Enter takes what suits most people. With one, Enter changes nothing.

mod agent;
mod lock_files;
mod projects;
mod sandbox;
mod test_command;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use ringclaw_proxy::config::expand_tilde;
use ringclaw_proxy::store::create_private;
use ringclaw_proxy::{Ask, Caller, Home, Permits, Role, SessionContext};

pub use self::test_command::test_command;
use crate::agents::folders;
use crate::channels::ringcentral;
use crate::config::{self, Config};
pub use crate::words::Dialogue;

/// Asks, checks the answers with RingCentral, and changes only those values in the config.
///
/// It tries the sandbox with the `ringclaw-proxy` that is beside the current program.
pub async fn run(home: &Home, dialogue: &mut dyn Dialogue) -> Result<(), Box<dyn Error>> {
    let (config, is_new) = (Config::load(home)?, !home.config().exists());
    let channel = ringcentral::setup::ask(dialogue, config.ringcentral.as_ref()).await?;
    let teams = channel.as_ref().map(|channel| &*channel.teams).unwrap_or_default();
    let mut projects = projects::ask(dialogue, &config, teams)?;
    let present = config.agent_workspace.clone().unwrap_or(home.workspace());
    let here = is_new.then(|| project_here(home)).flatten();
    let mut folder = workspace(dialogue, here.as_ref().unwrap_or(&present))?;
    let new_folder = (folder != present).then(|| folder.display().to_string());

    let chosen = agent::choose(dialogue, &config, is_new)?;
    let (agent, name) = (&chosen.agent, chosen.name.as_deref());
    folder.extend(&agent.cwd);
    // A new config spells its sandbox out, so that it holds in an editor too.
    let context = match is_new {
        true => SessionContext::at_host(Role::Owner),
        false => folders::main_session(Caller::Operator, home, &folder),
    };
    let permits = Permits::of(&agent.policy, &[], &context);
    let sandbox = sandbox::ask(dialogue, &permits, home, &folder, is_new).await?;
    if sandbox.is_on && (permits.is_on_branch() || !permits.has_workspace()) {
        let is_suggested = is_new || new_folder.is_some() || sandbox.furnishes();
        let of = (&agent.policy, &*folder);
        projects::offer_generated(dialogue, &config, &mut projects, of, is_suggested)?;
    }
    let suggested = permits.may_write() || (is_new && sandbox.is_on);
    let write = dialogue.confirm("May your agent edit files?", suggested)?;
    let write = (write != permits.may_write()).then_some(write);
    let mut variables = Vec::from_iter(agent::key(dialogue, agent, home, sandbox.is_on)?);
    variables.extend(agent::path(dialogue, agent, is_new || sandbox.furnishes())?);

    let level = if sandbox.is_on { Ask::Plans } else { Ask::Commands };
    let is_moved = is_new || sandbox.is_on != permits.is_sandboxed();
    let ask = (is_moved && permits.ask() < level).then_some(level);
    if let Some(level) = ask {
        let what = if sandbox.is_on { "plans" } else { "plans and commands" };
        dialogue.tell(&format!(
            "You approve your agent's {what} in chat (`ask: {level}` in the config)."
        ))?;
        let command = Vec::from_iter(agent.command.iter().chain(&agent.args).cloned());
        if let Some(gap) = agent.policy.ask_gap(&command, level).filter(|_| name.is_some()) {
            dialogue.tell(&format!("But {gap}."))?;
        }
    }

    let is_about_agent = write.is_some() || !variables.is_empty() || sandbox.changes();
    create_private(home.path())?;
    let before = fs::read(home.config()).ok();
    config::edit(home, |settings, now| {
        channel.iter().for_each(|channel| channel.save(settings));
        projects.iter().for_each(|project| project.save(settings));
        new_folder.iter().for_each(|path| settings.set("agent_workspace", path.as_str()));
        // Otherwise an agent that is added or installed later would take this one's place.
        let pins = chosen.is_another || (is_about_agent && now.default_agent.is_none());
        name.filter(|_| pins).into_iter().for_each(|name| settings.set("default_agent", name));
        let agents = || settings.section("agents");
        // An agent with a sandbox of its own may have none, so no answer may widen what all inherit.
        let is_for_all = !now.agents.iter().any(|it| agent::sets(settings, &it.name, "sandbox"));
        // The chosen agent's own key would win over that of the defaults.
        let entries = |is_for_all: bool, has_own: &dyn Fn(&str) -> bool| {
            let own = name.filter(|name| !is_for_all || has_own(name));
            let all = (is_for_all || own.is_none()).then_some("defaults");
            Vec::from_iter(all.into_iter().chain(own).map(|name| agents().section(name)))
        };
        let with = |key| entries(is_for_all, &|name| agent::sets(settings, name, key));
        write.into_iter().for_each(|write| {
            with("allow_write").iter().for_each(|it| it.set("allow_write", write))
        });
        ask.into_iter()
            .for_each(|level| with("ask").iter().for_each(|it| it.set("ask", level.to_string())));
        for (variable, value) in &variables {
            // A key is for one agent alone.
            for entry in
                entries(*variable == "PATH", &|name| agent::sets(settings, name, "env.PATH"))
            {
                entry.section("env").set(variable, value.as_str());
            }
        }
        if sandbox.changes() {
            with("sandbox").iter().for_each(|entry| sandbox.save(&entry.section("sandbox")));
        }
    })?;
    let next = match channel {
        Some(_) => "send the bot a direct message",
        None => "`ringclaw chat` in another terminal",
    };
    let run = if chosen.is_installed { "Run" } else { "Once your agent is installed, run" };
    let path = home.config();
    let done = if fs::read(&path).ok() == before { "Nothing changed in" } else { "Saved" };
    Ok(dialogue
        .tell(&format!("{done} {}. {run} `ringclaw start`, then {next}.", path.display()))?)
}

/// The current folder, unless it is too wide or too private to suggest.
fn project_here(home: &Home) -> Option<PathBuf> {
    let (here, user) = (env::current_dir().ok()?, env::home_dir()?);
    let [user, ours] = [&*user, home.path()].map(|path| path.canonicalize().unwrap_or(path.into()));
    let is_hidden =
        here.strip_prefix(&user).is_ok_and(|rest| rest.to_string_lossy().starts_with('.'));
    let is_shared = here.components().count() <= 2 && !here.join(".git").exists();
    let is_wide = is_shared || user.starts_with(&here) || ours.starts_with(&here);
    (!is_wide && !is_hidden && !here.starts_with(ours)).then_some(here)
}

fn workspace(dialogue: &mut dyn Dialogue, suggested: &Path) -> io::Result<PathBuf> {
    loop {
        let answer = dialogue.ask(&format!("The agent's folder [{}]", suggested.display()))?;
        if answer.is_empty() {
            return Ok(suggested.into());
        }
        match fs::canonicalize(expand_tilde(answer.trim_matches(['"', '\'']).into())) {
            Ok(path) if path.is_dir() => return Ok(path),
            _ => dialogue.tell("There is no such folder.")?,
        }
    }
}
