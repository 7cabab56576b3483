//! The workspace in a sandbox: git works in it, and what the host would later run is read-only.
//!
//! A `survey` finds those paths. The plan covers them at the start, and the `watch` from then on.

mod files;
mod git_config;
mod mend;
mod placeholders;
mod repositories;
mod survey;
mod watch;

use std::fs;
use std::path::Path;

use self::git_config::GitConfig;
use self::repositories::Repository;
use self::survey::{Cover, SurveyedFolders};
pub(crate) use self::watch::Watch;
use super::view::{Access, Purpose, View};
use crate::fault::Fault;
use crate::{Home, Permits};

/// Files above a subfolder that tell git how to treat what is in it.
const RULES: [&str; 2] = [".gitattributes", ".gitignore"];
/// The most entries beside a subfolder that are shut, each of which takes a mount.
const MAX_SHUT: usize = 200;

pub(super) fn add(
    view: &mut View,
    workspace: &Path,
    access: Access,
    home: &Home,
) -> Result<(), Fault> {
    view.show(workspace, access, Purpose::Workspace);
    if access != Access::Write {
        Repository::at(workspace).inspect(|found| view.show(&found.common, access, Purpose::Git));
        return Ok(());
    }
    let folders = SurveyedFolders::of(workspace, home);
    for (path, cover) in folders.survey()?.covers {
        match cover {
            Cover::Pin => view.keep(path, Access::Write, Purpose::Workspace),
            Cover::Git => view.keep(path, Access::Write, Purpose::Git),
            Cover::ReadOnly => view.keep(path, Access::Island, Purpose::Settings),
            // Bubblewrap would follow it, so the watch covers it.
            Cover::Link => {}
        }
    }
    for above in workspace.ancestors().skip(1).take_while(|above| above.starts_with(&folders.top)) {
        for entry in fs::read_dir(above).into_iter().flatten().flatten() {
            let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
            if kind.is_file() && (name == ".git" || RULES.iter().any(|rules| name == *rules)) {
                view.show(&entry.path(), Access::Read, Purpose::Git);
            } else if view.shut.len() < MAX_SHUT {
                // Were they missing, `git commit -a` would record that they have been deleted.
                view.shut.push((entry.path(), kind.is_dir()));
            }
        }
    }
    Ok(())
}

/// What is left open where the agent writes in place, even by a backend that can mount.
pub(crate) fn gaps(
    permits: &Permits,
    workspace: &Path,
    home: &Home,
    can_mount: bool,
) -> Vec<Fault> {
    let mut causes = Vec::new();
    if permits.files.writes_in_place() {
        causes
            .push("your git may run what the agent puts in a nested repository or a rebase".into());
        if can_mount {
            causes.extend([
                "git's config, hooks and editors' settings are writable for up to a second after \
                 they appear or you replace them"
                    .into(),
                "the agent's git cannot check out a change to a read-only file, such as one in .vscode"
                    .into(),
            ]);
        }
        causes
            .extend(Repository::around(workspace, home).map(|Repository { checkout, .. }| {
            format!(
                "the agent can read and change the history of all of {}, and `git commit -a` may \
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
    Vec::from_iter(named.filter_map(|it| files::read(&checkout.join(it)))).join(&b'\n')
}

fn configs(checkout: &Path) -> [GitConfig; 2] {
    let files = Repository::at(checkout)
        .map(|Repository { own, common, .. }| [common.join("config"), own.join("config.worktree")]);
    [GitConfig::global(), GitConfig::of(files.into_iter().flatten())]
}

/// The user's name and email as a git config, without which git refuses to commit.
pub(super) fn git_identity() -> Option<Vec<u8>> {
    let ask = ["config", "--global", "--includes", "--get-regexp", r"^user\.(name|email)$"];
    let output = std::process::Command::new("git")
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
