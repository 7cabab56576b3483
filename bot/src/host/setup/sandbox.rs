//! The questions about the owner's sandbox.

use std::path::Path;
use std::{env, io};

use ringclaw_proxy::config::edit::Settings;
use ringclaw_proxy::repository::can_branch;
use ringclaw_proxy::{AgentPolicy, Home, Permits, Registry, explain, registries};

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
    registries: Option<Vec<Registry>>,
}

/// `now` is what the config gives the operator.
pub(super) async fn ask(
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
    answers.registries = registries(dialogue, now, answers.furnishes()).await?;
    let registries = answers.registries.as_deref().or(now.registries()).unwrap_or_default();
    let servers = Vec::from_iter(registries.iter().filter_map(Registry::server));
    let (listed, mut named) = (now.destinations(), lock_files::destinations(folder));
    named.retain(|destination| !listed.contains(destination) && !servers.contains(destination));
    let question = format!(
        "The lock files also name {}. May the sandbox reach that, and send it anything?",
        named.join(", ")
    );
    if !named.is_empty() && dialogue.confirm(&question, false)? {
        answers.destinations = Some([listed, named].concat());
    }
    Ok(answers)
}

/// Gives the whole list, if the user's package managers have a registry that the config lacks.
async fn registries(
    dialogue: &mut dyn Dialogue,
    now: &Permits,
    furnishes: bool,
) -> io::Result<Option<Vec<Registry>>> {
    let Some(listed) = now.registries().or(furnishes.then_some(&[])) else {
        return Ok(None);
    };
    let registries::Learned { registries: mut found, silent } = registries::of_this_user().await;
    for registry in silent.iter().filter(|registry| !listed.contains(registry)) {
        dialogue.tell(&format!("{registry} did not answer, so its files may be missing from the list. Run the setup again once it does."))?;
    }
    found.retain(|registry| !listed.contains(registry));
    if found.is_empty() {
        return Ok(None);
    }
    let lines = String::from_iter(found.iter().map(|registry| format!("\n  {registry}")));
    dialogue.tell(&format!("Your package managers use these registries, from which a sandbox can download and to which it cannot upload:{lines}"))?;
    let is_wanted = furnishes || dialogue.confirm("Save them in the config?", false)?;
    Ok(is_wanted.then(|| [listed, &found].concat()))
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
        self.mode.is_some()
            || self.furnishes()
            || self.destinations.is_some()
            || self.registries.is_some()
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
        if let Some(all) = &self.registries {
            let network = section.section("network");
            // The user may have set it to `false` while the sandbox was off.
            if !(self.mode.is_some() && network.has("registries")) {
                network.set("registries", Vec::from_iter(all.iter().map(Registry::to_string)));
            }
        }
    }
}
