//! Opens one file of a session's workspace, for sending it out.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ringclaw_proxy::config::expand_tilde;
use ringclaw_proxy::{Home, uncommitted_ignore_rules};

use super::disk;
use super::ignore::Rules;
use super::scan::RULES;
use super::site::MAX_RULES;
use crate::fleet::SessionSpec;

pub(crate) struct Found {
    pub(crate) file: File,
    /// From the top of the checkout, with no link in it.
    pub(crate) path: PathBuf,
    /// On the host.
    pub(crate) real: PathBuf,
    pub(crate) is_ignored: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreachable {
    #[error("this session has no workspace")]
    NoWorkspace,
    #[error("this session has no branch yet. Give the agent a task first")]
    NoBranch,
    #[error("the agent's files are put back at its next turn, so write to it first")]
    Stale,
    /// One answer for all, so that it tells nothing of what is outside.
    #[error("it is no readable file within the workspace, or a link on its way leads out of that")]
    NotWithin,
}

/// On a branch, it looks in the session's clone.
pub(crate) fn find(spec: &SessionSpec, home: &Home, typed: &str) -> Result<Found, Unreachable> {
    let permits = spec.permits();
    if permits.is_sandboxed() && !permits.has_workspace() {
        return Err(Unreachable::NoWorkspace);
    }
    let branch = permits.is_on_branch().then(|| spec.branch(home).ok_or(Unreachable::NoBranch));
    let branch = branch.transpose()?;
    if branch.as_ref().is_some_and(|it| {
        it.work().is_ok_and(|work| work.is_clone_stale()) || !it.checkout().exists()
    }) {
        return Err(Unreachable::Stale);
    }
    let open = || {
        let own = spec.agent.workspace.canonicalize().ok()?;
        // An agent can make a link of any folder in its clone, so only the top is resolved.
        let (top, workspace) = match &branch {
            Some(branch) => {
                let top = branch.checkout().canonicalize().ok()?;
                (top.clone(), top.join(branch.workspace.strip_prefix(&branch.repository).ok()?))
            }
            None => {
                let top = crate::checkout_top(&own);
                (top.unwrap_or(&own).to_owned(), own.clone())
            }
        };
        let typed = PathBuf::from(expand_tilde(typed.into()));
        let real =
            workspace.join(typed.strip_prefix(&own).unwrap_or(&typed)).canonicalize().ok()?;
        if !real.starts_with(&workspace) || (branch.is_none() && home.guards(&real)) {
            return None;
        }
        // On a branch too the user's own rules count, since the agent can change the clone's copy.
        let rules = uncommitted_ignore_rules(crate::checkout_top(&own).unwrap_or(&own));
        open_beneath(&top, real, &rules)
    };
    open().ok_or(Unreachable::NotWithin)
}

/// Follows no link, so one that was planted since `real` was resolved leads nowhere.
fn open_beneath(top: &Path, real: PathBuf, rules: &[u8]) -> Option<Found> {
    let (path, top) = (real.strip_prefix(top).ok()?.to_owned(), disk::top(top).ok()?);
    let bytes = path.as_os_str().as_bytes();
    let file = disk::file(&disk::parent(&top, bytes, false).ok()?, disk::split(bytes).1).ok()?;
    let (excluded, names) = (Rules::new(None, b"", rules), Vec::from_iter(disk::names(bytes)));
    let is_gits = names.iter().any(|name| name.eq_ignore_ascii_case(b".git"));
    let is_ignored = is_gits || is_ignored(&top, &excluded, b"", &names);
    Some(Found { file, path, real, is_ignored })
}

fn is_ignored(top: &OwnedFd, outer: &Rules<'_>, folder: &[u8], names: &[&[u8]]) -> bool {
    let [name, below @ ..] = names else { return false };
    let text = disk::read(top, &disk::join(folder, RULES), MAX_RULES);
    let (rules, path) = (Rules::new(Some(outer), folder, &text), disk::join(folder, name));
    rules.ignore(&path, !below.is_empty()) || is_ignored(top, &rules, &path, below)
}
