//! What the user's shell has activated within the project, such as `.venv`. The agent gets its own copy of that.

use std::path::{Path, PathBuf};

use super::plan::{Plan, SYSTEM_PATH};
use crate::home::follow;
use crate::launch::Launch;
use crate::{Ask, Permits};

/// Each names the folder of an environment that is active.
const VARIABLES: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];

/// The sandbox's `PATH`: the user's folders that it shows, and the clone's in the place of the project's.
pub(super) fn search_path(plan: &Plan, permits: &Permits, users: &str) -> String {
    let (mut first, mut last) = (Vec::new(), Vec::new());
    for folder in users.split(':') {
        match in_clone(plan, Path::new(folder)) {
            // Where each command needs a yes, an edit must not replace a program that runs unasked.
            Some(own) if permits.ask() >= Ask::Commands => last.push(own),
            Some(own) => first.push(own),
            None if is_another_projects(plan, Path::new(folder)) => {}
            None if plan.view.has_programs_in(Path::new(folder)) => first.push(folder.into()),
            None => {}
        }
    }
    [first, SYSTEM_PATH.map(Into::into).into(), last].concat().join(":")
}

pub(super) fn variables(plan: &Plan, launch: &Launch) -> Vec<(String, String)> {
    let inside = |name: &str| {
        let folder = PathBuf::from(launch.var(name)?);
        let is_carried = plan.clone.as_ref()?.in_clone(&follow(&folder)?).is_dir();
        Some((name.to_owned(), in_clone(plan, &folder).filter(|_| is_carried)?))
    };
    VARIABLES.into_iter().filter_map(inside).collect()
}

/// The setup saves one `PATH` for all projects, with whichever environment was active then.
fn is_another_projects(plan: &Plan, bin: &Path) -> bool {
    let top = bin.ancestors().nth(2).filter(|top| top.join(".git").exists()).and_then(follow);
    let own = plan.clone.as_ref().map_or(&plan.folder, |clone| &clone.root);
    bin.with_file_name("pyvenv.cfg").exists() && top.is_some_and(|top| !own.starts_with(top))
}

fn in_clone(plan: &Plan, folder: &Path) -> Option<String> {
    let (root, real) =
        (&plan.clone.as_ref()?.root, follow(folder).filter(|_| folder.is_absolute())?);
    let inside = plan.folder.join(real.strip_prefix(root).ok()?);
    inside.into_os_string().into_string().ok().filter(|it| !it.contains(':'))
}
