//! Which folders `/cwd` may choose, and what kind of folder a session works in.

use std::path::{Path, PathBuf};

use ringclaw_proxy::config::expand_tilde;
use ringclaw_proxy::repository::can_branch;
use ringclaw_proxy::sensitive::store_around;
use ringclaw_proxy::{Caller, FolderKind, Home, Launcher, SessionContext, is_in_settings};

use crate::Config;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Barred {
    #[error(
        "That is not a folder. Give a project's name, or a path from /, from ~ or from the \
         current workspace."
    )]
    Missing,
    #[error(
        "That folder is outside the allowed workspaces. Add it to agent_allow_workspace_list, and \
         send /reload."
    )]
    Outside,
    #[error("No agent may work in {0}, which holds credentials. Choose another folder.")]
    Denied(&'static str),
}

/// Resolves `typed` against `current`, or else as a project's name, and returns that folder if it is allowed.
pub(crate) fn choose(
    typed: &str,
    current: &Path,
    config: &Config,
    home: &Home,
) -> Result<PathBuf, Barred> {
    // Try the exact spelling first: a name may really contain the special spaces that phones
    // insert.
    let plain = typed.replace(['\u{a0}', '\u{202f}'], " ").replace("\\ ", " ");
    let unstopped = plain.strip_suffix('.').filter(|rest| !rest.ends_with('.')).unwrap_or(&plain);
    let spellings = [typed, unquote(typed), unquote(&plain), unquote(unstopped)];
    let paths = spellings.map(|path| current.join(expand_tilde(path.into())));
    let project = || config.agents.project(unquote(unstopped)).map(|project| &project.path);
    check(
        paths.iter().find(|path| path.is_dir()).or_else(project).ok_or(Barred::Missing)?,
        config,
        home,
    )
}

/// The folder with its links resolved, if it is allowed.
pub(crate) fn check(path: &Path, config: &Config, home: &Home) -> Result<PathBuf, Barred> {
    let path = path.canonicalize().map_err(|_| Barred::Missing)?;
    let within = |root: &Path| root.canonicalize().is_ok_and(|root| path.starts_with(root));
    match store_around(&path) {
        Some(name) => Err(Barred::Denied(name)),
        None if path.ancestors().any(is_git_folder) => Err(Barred::Denied("git's own folder")),
        None if within(&home.workspace()) => Ok(path),
        None if within(home.path()) => Err(Barred::Denied("RingClaw's home")),
        None if roots(config).any(|root| within(root)) => Ok(path),
        None => Err(Barred::Outside),
    }
}

/// Looks at a folder. `own` are the agents' folders, which the config gives as they are.
pub(super) fn kind<'a>(
    folder: &Path,
    own: impl Iterator<Item = &'a PathBuf>,
    config: &'a Config,
    home: &Home,
) -> FolderKind {
    let (usual, real) = (home.workspace(), folder.canonicalize().unwrap_or_default());
    let given = own.chain(roots(config)).flat_map(|root| root.canonicalize());
    let given = given.chain(usual.canonicalize()).filter(|root| real.starts_with(root));
    let nearest = given.max_by_key(|root| root.as_os_str().len());
    FolderKind {
        is_in_repository: can_branch(home, folder),
        is_in_settings: nearest
            .is_some_and(|root| root != real && is_in_settings(&real, &root, home)),
    }
}

/// A new main session in a folder that the config names, as the bot would start it.
pub(crate) fn main_session(caller: Caller, home: &Home, folder: &Path) -> SessionContext {
    let folder = FolderKind { is_in_repository: can_branch(home, folder), is_in_settings: false };
    SessionContext { folder, ..SessionContext::new(Launcher::Bot, caller, None) }
}

fn roots(config: &Config) -> impl Iterator<Item = &PathBuf> {
    let listed = config.agent_workspace.iter().chain(&config.agent_allow_workspace_list);
    listed.chain(config.agents.projects().iter().map(|project| &project.path))
}

/// A sandbox keeps such a folder's config and hooks from the agent, unless it is the workspace.
fn is_git_folder(folder: &Path) -> bool {
    folder.ends_with(".git") || (folder.join("HEAD").is_file() && folder.join("objects").is_dir())
}

fn unquote(text: &str) -> &str {
    const QUOTES: &[char] = &['"', '\'', '`', '“', '”', '„', '‘', '’', '«', '»'];
    text.strip_prefix(QUOTES).and_then(|text| text.strip_suffix(QUOTES)).unwrap_or(text)
}
