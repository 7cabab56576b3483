//! A project for each team, whether its guests may read it, and the generated files that it carries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{fs, io};

use ringclaw_proxy::AgentPolicy;
use ringclaw_proxy::config::edit::Settings;
use ringclaw_proxy::config::expand_tilde;
use ringclaw_proxy::repository::generated_files;

use crate::config::Config;
use crate::words::Dialogue;

/// The most generated files that a question names.
const MAX_NAMED: usize = 6;

/// A project, and what is added to it.
pub(super) struct Answer {
    name: String,
    path: PathBuf,
    /// The branch that guests read.
    read_at: Option<String>,
    /// `None` if the chat is in the config already.
    chat: Option<String>,
    /// More entries for its `carry`.
    carry: Vec<String>,
    is_new: bool,
}

/// Asks about each of `teams`, given as ids and labels, that has no project yet.
pub(super) fn ask(
    dialogue: &mut dyn Dialogue,
    config: &Config,
    teams: &[(String, String)],
) -> io::Result<Vec<Answer>> {
    let known = config.agents.projects().iter().map(|project| Answer {
        name: project.name.clone(),
        path: project.path.canonicalize().unwrap_or_else(|_| project.path.clone()),
        read_at: project.reference.clone().filter(|_| project.guests_read),
        chat: None,
        carry: Vec::new(),
        is_new: false,
    });
    let mut answers: Vec<_> = known.collect();
    for (id, label) in teams.iter().filter(|(id, _)| config.project_of(id).is_none()) {
        let Some(path) = repository(dialogue, label)? else { continue };
        let (chat, carry) = (Some(id.clone()), Vec::new());
        // Reuse the repository's existing project: a second one would not hide what the first
        // hides.
        let answer = match answers.iter().find(|other| other.path == path) {
            Some(Answer { name, read_at, .. }) => {
                let question = format!("Guests can read the project {name}. Those of {label} too?");
                if read_at.is_some() && !dialogue.confirm(&question, false)? {
                    continue;
                }
                Answer {
                    name: name.clone(),
                    path,
                    read_at: read_at.clone(),
                    chat,
                    carry,
                    is_new: false,
                }
            }
            None => {
                let (name, read_at) = (name(&path, &answers), branch(dialogue, &path)?);
                Answer { name, path, read_at, chat, carry, is_new: true }
            }
        };
        answers.push(answer);
    }
    Ok(answers)
}

/// Offers to carry what was generated in each project, and in the agent's `folder`, which then
/// becomes one. Enter says yes for a project that is new, and for any if `is_suggested`.
pub(super) fn offer_generated(
    dialogue: &mut dyn Dialogue,
    config: &Config,
    answers: &mut Vec<Answer>,
    (policy, folder): (&AgentPolicy, &Path),
    is_suggested: bool,
) -> io::Result<()> {
    let path = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let is_in_none = !answers.iter().any(|project| path.starts_with(&project.path));
    let own = is_in_none.then(|| {
        let (name, (read_at, chat, carry)) = (name(&path, answers), Default::default());
        Answer { name, path, read_at, chat, carry, is_new: true }
    });
    answers.extend(own);
    let mut seen = BTreeSet::new();
    for project in answers.iter_mut().filter(|project| seen.insert(project.path.clone())) {
        let policy = config.agents.folder_settings().apply(policy.clone(), &project.path);
        let found = generated_files(&policy, &project.path);
        if found.is_empty() {
            continue;
        }
        let mut names = Vec::from_iter(found.iter().take(MAX_NAMED).cloned());
        names.extend(
            (found.len() > MAX_NAMED).then(|| format!("and {} more", found.len() - MAX_NAMED)),
        );
        let (name, names) = (&project.name, names.join(", "));
        dialogue.tell(&format!("Git ignores generated source files in {name}: {names}."))?;
        let is_new = project.is_new && project.chat.is_some();
        if dialogue.confirm("Copy them into each session's clone?", is_suggested || is_new)? {
            project.carry = found;
        }
    }
    Ok(())
}

impl Answer {
    pub(super) fn save(&self, settings: &Settings) {
        if self.chat.is_none() && self.carry.is_empty() {
            return;
        }
        let project = settings.section("projects").section(&self.name);
        if self.is_new {
            project.set("path", self.path.display().to_string());
            if let Some(branch) = &self.read_at {
                project.set("guests", "read");
                project.set("ref", branch.as_str());
            }
        }
        self.chat.iter().for_each(|chat| project.push("chats", chat));
        self.carry.iter().for_each(|entry| project.push("carry", entry));
    }
}

fn repository(dialogue: &mut dyn Dialogue, team: &str) -> io::Result<Option<PathBuf>> {
    loop {
        let answer =
            dialogue.text(&format!("A git repository as the project of {team}"), "none")?;
        if answer.eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        match fs::canonicalize(expand_tilde(answer.trim_matches(['"', '\'']).into())) {
            Ok(path) if path.join(".git").exists() => return Ok(Some(path)),
            _ => dialogue.tell("That is not the top folder of a git repository.")?,
        }
    }
}

fn branch(dialogue: &mut dyn Dialogue, path: &Path) -> io::Result<Option<String>> {
    while dialogue.confirm("May guests there ask about its committed files?", false)? {
        let branch = dialogue.text("The branch that they read", "main")?;
        let mut git = ringclaw_proxy::programs::command("git")?;
        git.current_dir(path).args(["show-ref", "--verify", "--quiet"]).stdin(Stdio::null());
        if git.arg(format!("refs/heads/{branch}")).status().is_ok_and(|git| git.success()) {
            return Ok(Some(branch));
        }
        dialogue.tell("Git finds no such branch there.")?;
    }
    Ok(None)
}

/// The folder's name, in plain letters and unlike any other project's.
fn name(path: &Path, others: &[Answer]) -> String {
    let folder = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let plain = words.collect::<Vec<_>>().join("-");
    let plain = if plain.is_empty() { "project".into() } else { plain };
    let mut names = [plain.clone()].into_iter().chain((2..).map(|n| format!("{plain}-{n}")));
    names.find(|name| !others.iter().any(|it| it.name.eq_ignore_ascii_case(name))).unwrap_or(plain)
}
