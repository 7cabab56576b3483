//! What a reading guest is shown of a project, and what the agent needs to read it.

use serde::Serialize;

use crate::fault::Fault;
use crate::policy;
use crate::profile::Profile;
use crate::repository::Snapshot;
use crate::sandbox::Plan;

#[derive(Serialize)]
pub struct Project {
    pub name: String,
    pub commit: String,
    /// How many files the snapshot has.
    pub shown: usize,
    pub hidden: Vec<Hidden>,
}

/// Something committed that the snapshot leaves out.
#[derive(Serialize)]
pub struct Hidden {
    pub path: String,
    pub reason: String,
}

impl Project {
    pub(super) fn of((project, snapshot): (&policy::Project, &Snapshot)) -> Self {
        let hidden = snapshot
            .hidden
            .iter()
            .map(|(path, reason)| Hidden { path: path.clone(), reason: reason.clone() });
        Self {
            name: project.name.clone(),
            commit: snapshot.commit.clone(),
            shown: snapshot.shown,
            hidden: hidden.collect(),
        }
    }
}

pub(super) fn missing_search(profile: &Profile, plan: &Plan) -> Option<Fault> {
    let program = profile.searches_with.filter(|program| !plan.has_program(program))?;
    Some(Fault::new(
        format!("{} cannot search a project, since its sandbox has no {program}", profile.name),
        format!("install {program} with the system's package manager"),
    ))
}

pub(super) fn own_shell(profile: &Profile) -> Option<Fault> {
    profile.without_nesting.map(|_| {
        Fault::new(
            format!(
                "{} reads only through its own shell, so a guest can run commands in the sandbox",
                profile.name
            ),
            "rely on the sandbox, or use another agent",
        )
    })
}

/// The key of the project's setup command, if that runs. One that cannot is a gap.
pub(super) fn setup(permits: &crate::Permits, gaps: &mut Vec<Fault>) -> Option<String> {
    let policy::SetupRules { key, obstacle, .. } = permits.setup()?;
    let Some(why) = obstacle else { return Some(key) };
    gaps.push(Fault::new(
        format!("{key} does not run: {why}"),
        "change that, or remove the command",
    ));
    None
}
