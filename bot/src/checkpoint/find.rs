//! Opens one file of a session's workspace, for sending it out.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use ringclaw_proxy::config::expand_tilde;
use ringclaw_proxy::repository::{Branch, Located};
use ringclaw_proxy::{Home, uncommitted_ignore_rules};
use tempfile::TempDir;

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
    #[error(
        "this idle session has saved no such file. For a link or an installed file, write to the agent first"
    )]
    NotSaved,
    /// One answer for all, so that it tells nothing of what is outside.
    #[error("it is no readable file within the workspace, or a link on its way leads out of that")]
    NotWithin,
}

/// On a branch, it looks in the session's clone, or in its store while it has no clone.
pub(crate) fn find(spec: &SessionSpec, home: &Home, typed: &str) -> Result<Found, Unreachable> {
    let permits = spec.permits();
    if permits.is_sandboxed() && !permits.has_workspace() {
        return Err(Unreachable::NoWorkspace);
    }
    let branch = permits.is_on_branch().then(|| spec.branch(home).ok_or(Unreachable::NoBranch));
    let branch = branch.transpose()?;
    let (own, typed) =
        (spec.agent.workspace.canonicalize(), PathBuf::from(expand_tilde(typed.into())));
    let own = own.map_err(|_| Unreachable::NotWithin)?;
    let typed = typed.strip_prefix(&own).unwrap_or(&typed);
    let exported = match &branch {
        Some(it) if !it.checkout().exists() => {
            Some(export(it, typed).ok_or(Unreachable::NotSaved)?)
        }
        Some(it) if it.work().is_ok_and(|work| work.is_clone_stale()) => {
            return Err(Unreachable::Stale);
        }
        _ => None,
    };
    let open = || {
        // On a branch too the user's own rules count, since the agent can change the clone's copy.
        let rules = uncommitted_ignore_rules(crate::checkout_top(&own).unwrap_or(&own));
        let Some(branch) = &branch else {
            let real = own.join(typed).canonicalize().ok()?;
            (real.starts_with(&own) && !home.guards(&real)).then_some(())?;
            return open_beneath(crate::checkout_top(&own).unwrap_or(&own), real, &rules);
        };
        let within = branch.workspace.strip_prefix(&branch.repository).ok()?;
        let Located { top, path, is_carried } = match &exported {
            Some(top) => {
                let top = top.path().canonicalize().ok()?;
                let real = top.join(within).join(typed).canonicalize().ok()?;
                Located { path: real.strip_prefix(&top).ok()?.into(), top, is_carried: false }
            }
            None => branch.locate(home, &within.join(typed))?,
        };
        path.starts_with(within).then_some(())?;
        // The rule that ignores a carried folder may lie in another layer than the file.
        let found = open_beneath(&top, top.join(path), &rules)?;
        Some(Found { is_ignored: found.is_ignored || is_carried, ..found })
    };
    open().ok_or(Unreachable::NotWithin)
}

/// Writes one saved file into a temporary folder, with the ignore rules that bear on it.
fn export(branch: &Branch, typed: &Path) -> Option<TempDir> {
    let path = branch.workspace.strip_prefix(&branch.repository).ok()?.join(typed);
    let path = PathBuf::from_iter(path.components().filter(|step| *step != Component::CurDir));
    let top = TempDir::new_in(branch.folder()).ok()?;
    branch.export(&path, top.path()).ok()?.then_some(())?;
    let mut rules = path.ancestors().skip(1).map(|folder| folder.join(OsStr::from_bytes(RULES)));
    rules.try_for_each(|rules| branch.export(&rules, top.path()).map(drop)).ok().map(|()| top)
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
