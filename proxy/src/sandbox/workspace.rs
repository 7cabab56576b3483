//! The workspace in a sandbox: git works in it, and what the host would later run is read-only.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::view::{Access, Purpose, View};
use crate::profile::WorkspaceSettings;

/// Beside the agents' own settings, what the user's editor or git may run.
const OTHER_SETTINGS: &[&str] = &[".husky", ".vscode", ".zed"];
/// The parts of a git folder that can name a command.
const GIT_SETTINGS: &[&str] =
    &["commondir", "config", "config.worktree", "gitdir", "hooks", "modules", "worktrees"];

/// Makes what [`add`] is to keep read-only, which it can do only for what exists.
pub(super) fn reserve(workspace: &Path) {
    // Where one fails, something is there already, or the agent could not make it either.
    let create = |path: PathBuf, text: &str| {
        _ = fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()))
    };
    for settings in WorkspaceSettings::all() {
        let Some(folder) = settings.folder.map(|name| workspace.join(name)) else { continue };
        if folder.is_symlink() {
            tracing::warn!(
                ?folder,
                "the agent can replace this link, and the host would use what it put there"
            );
        } else if fs::create_dir(&folder).is_ok() {
            settings.needs.inspect(|(name, text)| create(folder.join(name), text));
        }
    }
    let Some(Git { common, linked }) = Git::of(workspace) else { return };
    ["hooks", "modules", "worktrees"].iter().for_each(|name| _ = fs::create_dir(common.join(name)));
    [&common]
        .into_iter()
        .chain(&linked)
        .for_each(|folder| create(folder.join("config.worktree"), ""));
    // This file moves the config and the hooks elsewhere. It would make a bare repository less so.
    if common.ends_with(".git") {
        create(common.join("commondir"), ".\n");
    }
}

pub(super) fn add(view: &mut View, workspace: &Path, access: Access) {
    view.show(workspace, access, Purpose::Workspace);
    let names =
        WorkspaceSettings::all().flat_map(|settings| settings.folder.iter().chain(settings.others));
    let mut kept: Vec<_> = names.chain(OTHER_SETTINGS).map(|name| workspace.join(name)).collect();
    let mut trees = vec![workspace.to_owned()];
    if let Some(Git { common, linked }) = Git::of(workspace) {
        // A mount of its own even within the workspace, so that it cannot be swapped for another.
        for folder in [&common].into_iter().chain(&linked) {
            view.show(folder, access, Purpose::Git);
            kept.extend(GIT_SETTINGS.iter().map(|name| folder.join(name)));
        }
        kept.extend(linked.map(|_| workspace.join(".git")));
        trees.push(common);
    }
    // A link that leads out of these trees leads nowhere in the sandbox.
    let real = kept.iter().filter_map(|path| path.canonicalize().ok());
    for island in real
        .filter(|real| access == Access::Write && trees.iter().any(|tree| real.starts_with(tree)))
    {
        view.show(&island, Access::Island, Purpose::Settings);
    }
}

struct Git {
    /// The repository's own folder.
    common: PathBuf,
    /// A linked worktree's folder within that.
    linked: Option<PathBuf>,
}

impl Git {
    fn of(workspace: &Path) -> Option<Self> {
        let marker = workspace.join(".git");
        let kind = marker.symlink_metadata().ok()?;
        if kind.is_dir() {
            return Some(Self { common: marker, linked: None });
        }
        let pointer = |file: &Path, prefix| {
            let is_small_file =
                file.metadata().is_ok_and(|about| about.is_file() && about.len() < 4096);
            let text = is_small_file.then(|| fs::read_to_string(file).ok())??;
            file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
        };
        let linked = pointer(&marker, "gitdir:")?;
        let common = linked.parent().filter(|all| all.ends_with("worktrees"))?.parent()?.to_owned();
        // An agent may have written the marker, so the repository must point back at it.
        let agrees =
            pointer(&linked.join("gitdir"), "")? == marker && !linked.starts_with(workspace);
        agrees.then_some(Self { common, linked: Some(linked) })
    }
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
