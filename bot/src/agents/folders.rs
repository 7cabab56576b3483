//! Which folders `/cwd` may choose.

use std::path::{Path, PathBuf};

use ringclaw_proxy::Home;
use ringclaw_proxy::config::expand_tilde;
use ringclaw_proxy::sensitive::store_around;

use crate::Config;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Barred {
    #[error("That is not a folder. Give a path from /, from ~ or from the current workspace.")]
    Missing,
    #[error(
        "That folder is outside the allowed workspaces. Add it to agent_allow_workspace_list, and \
         send /reload."
    )]
    Outside,
    #[error("No agent may work in {0}, which holds credentials. Choose another folder.")]
    Denied(&'static str),
}

/// Resolves `typed` against `current`, and returns that folder if it is allowed.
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
    check(paths.iter().find(|path| path.is_dir()).ok_or(Barred::Missing)?, config, home)
}

/// The folder with its links resolved, if it is allowed.
pub(crate) fn check(path: &Path, config: &Config, home: &Home) -> Result<PathBuf, Barred> {
    let path = path.canonicalize().map_err(|_| Barred::Missing)?;
    let within = |root: &Path| root.canonicalize().is_ok_and(|root| path.starts_with(root));
    let listed = config.agent_workspace.iter().chain(&config.agent_allow_workspace_list);
    let mut roots = listed.chain(config.agents.projects().iter().map(|project| &project.path));
    match store_around(&path) {
        Some(name) => Err(Barred::Denied(name)),
        None if within(&home.workspace()) => Ok(path),
        None if within(home.path()) => Err(Barred::Denied("RingClaw's home")),
        None if roots.any(|root| within(root)) => Ok(path),
        None => Err(Barred::Outside),
    }
}

fn unquote(text: &str) -> &str {
    const QUOTES: &[char] = &['"', '\'', '`', '“', '”', '„', '‘', '’', '«', '»'];
    text.strip_prefix(QUOTES).and_then(|text| text.strip_suffix(QUOTES)).unwrap_or(text)
}
