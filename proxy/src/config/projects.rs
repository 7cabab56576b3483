//! The config's `projects`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::edit::setting;
use super::{Document, Problem};
use crate::home::follow;
use crate::policy::sandbox::{Network, Relative};
use crate::policy::{AgentPolicy, Project, ProjectSettings, expand_tilde};

const KEY: &str = "projects";

/// Unknown keys are errors, since a typo in `hide` would show what was meant to be hidden.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    path: String,
    chats: Vec<String>,
    guests: Guests,
    r#ref: String,
    hide: Vec<String>,
    show: Vec<String>,
    carry: Vec<Relative>,
    env: BTreeMap<String, String>,
    network: Network,
    setup: Option<String>,
}

/// The settings of every project that has some, the outermost first.
#[derive(Clone, Default, PartialEq)]
pub struct FolderSettings(Arc<[ProjectSettings]>);

impl FolderSettings {
    /// An agent's policy for the sessions that work in `folder`.
    pub fn apply(&self, policy: AgentPolicy, folder: &Path) -> AgentPolicy {
        let real = folder.canonicalize().ok();
        let holds =
            |it: &&ProjectSettings| real.as_ref().is_some_and(|at| at.starts_with(&it.path));
        AgentPolicy { projects: self.0.iter().filter(holds).cloned().collect(), ..policy }
    }

    /// The secrets among the projects' variables.
    pub fn secrets(&self) -> Vec<String> {
        crate::secrets::in_projects(&self.0)
    }

    /// Whether the project with this name has any settings.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|project| project.name == name)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Guests {
    #[default]
    None,
    Read,
}

pub(super) fn take(document: &mut Document) -> Result<(Vec<Project>, FolderSettings), Problem> {
    document.claim(KEY);
    let (mut projects, mut settings) = (Vec::<Project>::new(), Vec::new());
    for name in document.keys(&[KEY])? {
        let (project, own) = read(document, &name)?;
        for other in &projects {
            if other.name.eq_ignore_ascii_case(&project.name) {
                return Err(document.problem(&[KEY, &name], "is listed twice; keep one"));
            } else if let Some(chat) = project.chats.iter().find(|chat| other.chats.contains(chat))
            {
                let message =
                    format!("{chat:?} is in the project {:?} too; keep it in one", other.name);
                return Err(document.problem(&[KEY, &name, "chats"], message));
            }
        }
        projects.push(project);
        settings.extend(own);
    }
    settings.sort_by_key(|project| project.path.components().count());
    Ok((projects, FolderSettings(settings.into())))
}

fn read(document: &Document, name: &str) -> Result<(Project, Option<ProjectSettings>), Problem> {
    let written: Written = document.read(&[KEY, name])?;
    let wrong = |key, message| Err(document.problem(&[KEY, name, key], message));
    let (path, reference) =
        (PathBuf::from(expand_tilde(written.path.trim().into())), written.r#ref.trim());
    let guests_read = written.guests == Guests::Read;
    // A suffix such as `~1` or `@{u}` is relative to the name before it, so only that name is checked.
    let start = reference.split(['~', '^', '@', ':']).next().unwrap_or_default();
    let follows_checkout =
        start.is_empty() || start.eq_ignore_ascii_case("head") || start.ends_with("_HEAD");
    if !path.is_absolute() {
        return wrong("path", "expected a path that begins with / or ~/");
    } else if guests_read && follows_checkout {
        return wrong(
            "ref",
            "name the branch, tag or commit that guests read; HEAD is whatever you have checked out",
        );
    }
    // A pattern with `./` or a space before it would match nothing.
    let tidy = |patterns: Vec<String>| {
        let one = |pattern: &str| {
            pattern.strip_prefix("./").map_or(pattern.into(), |rest| format!("/{rest}"))
        };
        patterns.iter().map(|pattern| one(pattern.trim().trim_matches(['“', '”']))).collect()
    };
    let settings = ProjectSettings {
        name: name.trim().into(),
        // Links are followed now, so that an agent which changes one cannot move the settings.
        path: path.canonicalize().ok().or_else(|| follow(&path)).unwrap_or_else(|| path.clone()),
        carry: written.carry.into_iter().map(|entry| entry.0).collect(),
        env: written.env,
        network: written.network.into(),
        setup: setting(written.setup),
    };
    let project = Project {
        name: name.trim().into(),
        path,
        chats: written.chats.iter().map(|chat| chat.trim().to_lowercase()).collect(),
        guests_read,
        reference: (!reference.is_empty()).then(|| reference.into()),
        hide: tidy(written.hide),
        show: tidy(written.show),
    };
    Ok((project, (!settings.is_bare()).then_some(settings)))
}
