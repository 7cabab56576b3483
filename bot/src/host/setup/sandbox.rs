//! The questions about the owner's sandbox.

use std::path::Path;
use std::{env, io};

use ringclaw_proxy::config::edit::Settings;
use ringclaw_proxy::repository::can_branch;
use ringclaw_proxy::{AgentPolicy, Home, Permits, explain};

use super::lock_files;
use crate::words::Dialogue;

const LEFT_OPEN: &str = "Without a sandbox your agent has a shell on this machine: a command can \
                         read, change and send whatever you can.";

/// `None` leaves a setting as it is.
#[derive(Default)]
pub(super) struct Answers {
    pub(super) is_on: bool,
    mode: Option<&'static str>,
    preset: Option<&'static str>,
    access: Option<&'static str>,
    /// The whole list, since an agent's own list replaces that of the defaults.
    destinations: Option<Vec<String>>,
}

/// `now` is what the config gives the operator.
pub(super) fn ask(
    dialogue: &mut dyn Dialogue,
    now: &Permits,
    home: &Home,
    folder: &Path,
    is_new: bool,
) -> io::Result<Answers> {
    let was_on = now.is_sandboxed();
    check_backends(dialogue)?;
    let question = "Run your agent in a sandbox, with that folder and your toolchains?";
    let is_bare = was_on && !now.has_workspace();
    let question = if is_bare { "Run your agent in a sandbox?" } else { question };
    if !dialogue.confirm(question, was_on || is_new)? {
        dialogue.tell(LEFT_OPEN)?;
        return Ok(Answers { mode: (was_on || is_new).then_some("off"), ..Answers::default() });
    }
    let mut answers =
        Answers { is_on: true, mode: (!was_on).then_some("all"), ..Answers::default() };
    let question = "It has an empty folder now. Give it that folder and your toolchains?";
    if !was_on || (is_bare && dialogue.confirm(question, false)?) {
        answers.preset = Some("dev");
        answers.access =
            (!now.has_workspace()).then(|| access(dialogue, home, folder)).transpose()?;
    }
    let (listed, mut named) = (now.destinations(), lock_files::destinations(folder));
    named.retain(|destination| !listed.contains(destination));
    let question = format!("The lock files name {}. May the sandbox reach that?", named.join(", "));
    if !named.is_empty() && dialogue.confirm(&question, answers.furnishes())? {
        answers.destinations = Some([listed, named].concat());
    }
    Ok(answers)
}

/// Tells the user how to mend each backend that is better than the first which works.
fn check_backends(dialogue: &mut dyn Dialogue) -> io::Result<()> {
    // macOS gives the path by which we were started, which may be a link.
    let proxy = env::current_exe()?.canonicalize()?.with_file_name("ringclaw-proxy");
    let (mut failures, mut working) = (Vec::new(), None);
    for (name, tried) in explain::every_backend(&proxy, &AgentPolicy::default()) {
        let Err(broken) = tried else {
            working = Some(name);
            break;
        };
        failures.push(format!("  {name} failed ({}): {}.", broken.cause, broken.fix));
    }
    match &working {
        None => dialogue.tell(
            "No sandbox backend works here. Until one does, guests are turned away and a \
             sandboxed agent does not start.",
        )?,
        Some(_) if failures.is_empty() => {}
        Some(name) => dialogue.tell(&format!("The sandbox will use {name}, the next choice."))?,
    }
    failures.iter().try_for_each(|line| dialogue.tell(line))
}

fn access(dialogue: &mut dyn Dialogue, home: &Home, folder: &Path) -> io::Result<&'static str> {
    let (access, meaning) = match can_branch(home, folder) {
        true => ("branch", "It starts from your last commit, and its work arrives on a branch."),
        false => {
            ("rw", "The folder has no git repository of your own, so it works there in place.")
        }
    };
    dialogue.tell(meaning).map(|()| access)
}

impl Answers {
    /// Whether the sandbox gets the user's toolchains now.
    pub(super) fn furnishes(&self) -> bool {
        self.preset.is_some()
    }

    pub(super) fn changes(&self) -> bool {
        self.mode.is_some() || self.furnishes() || self.destinations.is_some()
    }

    pub(super) fn save(&self, section: &Settings) {
        let words =
            [("mode", self.mode), ("preset", self.preset), ("workspaceAccess", self.access)];
        for (key, word) in words {
            word.into_iter().for_each(|word| section.set(key, word));
        }
        self.destinations
            .iter()
            .for_each(|destinations| section.section("network").set("allow", destinations.clone()));
    }
}
