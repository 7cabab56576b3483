//! The workspace in a sandbox: git works in it, and what the host would later run is read-only.
//!
//! The `git_layout` keeps the user's git folders from the agent, and a `survey` finds the other
//! paths. The plan covers both at the start. The `guard` covers them again before each prompt, and
//! after each turn checks the workspace against its `baseline`.

mod anchor;
mod baseline;
mod files;
mod findings;
mod git_config;
mod git_layout;
mod guard;
mod harmless;
mod hiding;
mod leftovers;
mod open_git;
mod read_only;
mod repositories;
mod settings;
mod survey;
mod versions;
mod walk;

use std::fs;
use std::path::{Path, PathBuf};

use self::git_config::GitConfig;
pub(crate) use self::git_layout::GitLayout;
use self::git_layout::MAX_PRIVATE;
pub(crate) use self::guard::Guard;
pub(super) use self::read_only::ReadOnlyGuard;
use self::repositories::Repository;
pub use self::survey::is_in_settings;
use self::survey::{Cover, Survey};
use super::view::{Access, Purpose, View};
use crate::fault::Fault;
use crate::repository::PrivateLayout;
use crate::wary;
use crate::{Home, Permits};

/// Files above a subfolder that tell git how to treat what is in it.
const RULES: [&str; 2] = [".gitattributes", ".gitignore"];
/// The most entries beside a subfolder that are shut, each of which takes a mount.
const MAX_SHUT: usize = 200;

pub(super) fn add(
    view: &mut View,
    workspace: &Path,
    home: &Home,
    git: Option<&GitLayout>,
    access: Access,
    can_mount: bool,
) -> Result<(), Fault> {
    view.show(workspace, access, Purpose::Workspace);
    if access != Access::Write {
        return read_only::add_git(view, workspace, home);
    }
    let git = git.cloned().map_or_else(|| foresee(workspace, home, can_mount), Ok)?;
    for (path, cover) in Survey::of(workspace, home, &git, can_mount)?.covers {
        match cover {
            _ if git.mounts.iter().any(|mount| mount.target == path) => {}
            Cover::Pin => view.keep(path, Access::Write, Purpose::Workspace),
            Cover::ReadOnly => view.keep(path, Access::Island, Purpose::Settings),
            // Bubblewrap would follow it, so the guard covers it.
            Cover::Link => {}
        }
    }
    view.mounts.extend(git.mounts);
    view.git_secrets = git.secrets;
    let Some(main) = Repository::main(workspace, home) else { return Ok(()) };
    if !can_mount && !main.common.starts_with(workspace) && !home.guards(&main.common) {
        view.keep(main.common, Access::Write, Purpose::Git);
    }
    view.is_in_subfolder = main.checkout != workspace;
    for above in workspace.ancestors().skip(1).take_while(|above| above.starts_with(&main.checkout))
    {
        for entry in fs::read_dir(above).into_iter().flatten().flatten() {
            let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
            if kind.is_file()
                && ((name == ".git" && !can_mount) || RULES.iter().any(|rules| name == *rules))
            {
                view.show(&entry.path(), Access::Read, Purpose::Git);
            } else if view.shut.len() < MAX_SHUT {
                // Were they missing, `git commit -a` would record that they have been deleted.
                view.shut.push((entry.path(), kind.is_dir()));
            }
        }
    }
    Ok(())
}

/// The layout that a start would have, with nothing made.
fn foresee(workspace: &Path, home: &Home, can_mount: bool) -> Result<GitLayout, Fault> {
    let found = baseline::look(workspace, home)?;
    let all = Repository::all(workspace, home, &found)?;
    let checkouts = all.iter().map(|it| it.checkout.clone()).collect();
    let mut layout = GitLayout { checkouts, ..GitLayout::default() };
    for (number, repository) in all.iter().enumerate().filter(|_| can_mount) {
        let is_private = number < MAX_PRIVATE && !repository.is_in_settings(workspace);
        layout.cover(workspace, repository, is_private.then(|| PrivateLayout::foreseen(home)));
    }
    if can_mount {
        layout.hide(hiding::secrets_in(&layout.read_only().collect(), workspace));
    } else {
        layout.secrets = hiding::secrets_of(workspace, found, Repository::main(workspace, home));
    }
    Ok(layout)
}

/// A repository that lies in or around the workspace, if there is any.
pub(super) fn first_repository(workspace: &Path, home: &Home) -> Result<Option<PathBuf>, Fault> {
    let found = baseline::look(workspace, home)?;
    let checkouts = Repository::all(workspace, home, &found)?.into_iter().map(|it| it.checkout);
    Ok(checkouts.chain(found.folders).next())
}

/// What is left open where the agent writes in place.
pub(crate) fn gaps(
    permits: &Permits,
    workspace: &Path,
    home: &Home,
    can_mount: bool,
    has_image: bool,
) -> Vec<Fault> {
    let mut causes = Vec::new();
    if permits.files.writes_in_place() {
        causes.push(
            "editors' settings and repositories that the agent makes are made safe only after its \
             turn, and your machine may run them before that"
                .into(),
        );
        if !can_mount && permits.confinement.backends.len() == 1 {
            // Only the user's own choice of backend gets a repository this far.
            causes.push(
                "the agent can read your git config and stash, delete your history and plant a \
                 rebase; git's config, hooks and HEAD are put back only after its turn"
                    .into(),
            );
        } else if can_mount && !has_image {
            causes.extend([
                "a settings file that you save is writable to the agent until the next prompt".into(),
                "the agent's git cannot check out a change to a read-only file, such as one in .vscode"
                    .into(),
            ]);
        }
        causes.extend(Repository::around(workspace, home).map(|Repository { checkout, .. }| {
            format!(
                "the agent can read and commit to the history of all of {}, and `git commit -a` may \
                 fail on the files there that it cannot read",
                checkout.display()
            )
        }));
    }
    let fix = format!("set {} to \"branch\"", permits.key("sandbox.workspaceAccess"));
    causes.into_iter().map(|cause: String| Fault::new(cause, &fix)).collect()
}

/// The rules of git's global ignore files and of this checkout's `info/exclude`. It runs no git.
pub fn uncommitted_ignore_rules(checkout: &Path) -> Vec<u8> {
    let own = Repository::at(checkout).map(|it| it.common.join("info/exclude"));
    let named = configs(checkout).into_iter().flat_map(|it| it.ignores).chain(own);
    Vec::from_iter(named.filter_map(|it| wary::read(&checkout.join(it)))).join(&b'\n')
}

fn configs(checkout: &Path) -> [GitConfig; 2] {
    let files = Repository::at(checkout)
        .map(|Repository { own, common, .. }| [common.join("config"), own.join("config.worktree")]);
    [GitConfig::global(), GitConfig::of(files.into_iter().flatten())]
}

/// The user's name and email as a git config, without which git refuses to commit.
pub(super) fn git_identity() -> Option<Vec<u8>> {
    let ask = ["config", "--global", "--includes", "--get-regexp", r"^user\.(name|email)$"];
    let output = crate::programs::command("git")
        .ok()?
        .args(ask)
        .stdin(std::process::Stdio::null())
        .output()
        .ok()?;
    let settings = String::from_utf8(output.stdout).ok()?;
    let quoted = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"");
    let lines = settings.lines().filter_map(|line| line.strip_prefix("user.")?.split_once(' '));
    let lines: String =
        lines.map(|(key, value)| format!("{key} = \"{}\"\n", quoted(value))).collect();
    Some(format!("[user]\n{lines}").into())
}
