//! The check of editors' and agents' settings, and of all else that the survey keeps read-only.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::files;
use super::findings::Findings;
use super::versions::{ByPath, Copies, Version};
use crate::home::follow;
use crate::store;

/// The most entries that are looked at in one folder of settings, at any depth.
const MAX_ENTRIES: usize = 5000;
/// Agents keep large trees under these names, from which they take no settings.
const BULK: [&str; 2] = ["node_modules", "worktrees"];

/// The settings as they were at the prompt.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    /// Each path that is watched, and whether it existed.
    watched: ByPath<bool>,
    versions: ByPath<Version>,
}

impl Settings {
    pub(super) fn of(watched: &BTreeSet<PathBuf>, copies: &mut Copies) -> io::Result<Self> {
        let versions = copies.take(watched.iter().flat_map(|path| within(path)))?;
        let watched = watched.iter().map(|path| (path.clone(), versions.0.contains_key(path)));
        Ok(Self { watched: watched.collect(), versions })
    }

    /// Those that exist now, and did not `before`.
    pub(super) fn new_since(&self, before: &Self) -> impl Iterator<Item = PathBuf> {
        let is_new = |path| before.watched.0.get(path) == Some(&false);
        self.watched
            .0
            .iter()
            .filter(move |(path, exists)| **exists && is_new(*path))
            .map(|it| it.0.clone())
    }

    /// `has_held` tells a path that has been read-only to the agent all along. Earlier versions go
    /// into the folder `earlier`, unless a change is likely the agent's, and the caller `puts_back`.
    pub(super) fn check(
        &self,
        has_held: impl Fn(&Path) -> bool,
        puts_back: bool,
        copies: &Copies,
        earlier: &Path,
        findings: &mut Findings,
    ) {
        for (path, &existed) in self.watched.0.iter().filter(|(path, _)| !has_held(path)) {
            // There was no link on the way, so one that is there now leads to the agent's choice.
            let above = Vec::from_iter(path.ancestors().skip(1));
            if let Some(link) = above.into_iter().rfind(|folder| folder.is_symlink()) {
                findings.set_aside(link);
            }
            let now = within(path);
            if !existed {
                let is_empty =
                    now.len() < MAX_ENTRIES && now.iter().all(|it| is_empty_or_listed(it));
                if !is_empty {
                    findings.set_aside(path);
                }
                continue;
            }
            let before = Vec::from_iter(
                self.versions.0.range(path.clone()..).take_while(|it| it.0.starts_with(path)),
            );
            if now.len() >= MAX_ENTRIES || before.len() >= MAX_ENTRIES {
                findings.changed.extend((before.len() < MAX_ENTRIES).then(|| path.clone()));
            } else {
                let is_new =
                    |it: &&PathBuf| !self.versions.0.contains_key(*it) && !is_empty_or_listed(it);
                now.iter().filter(is_new).for_each(|new| findings.set_aside(new));
            }
            for (file, version) in before.into_iter().filter(|(file, version)| !version.is_at(file))
            {
                if puts_back
                    && file
                        .parent()
                        .is_some_and(|it| follow(it).as_deref() == Some(it) && it.is_dir())
                    && copies.content(version).is_some()
                {
                    findings.note_put_back(file, copies.put_back(file, version));
                    continue;
                }
                findings.changed.insert(file.clone());
                let copy = earlier.join(file.strip_prefix("/").unwrap_or(file));
                let keep = |content| {
                    copy.parent()
                        .map_or(Ok(()), store::create_private)
                        .and_then(|()| fs::write(&copy, content))
                };
                if copies.content(version).is_some_and(|content| keep(content).is_ok()) {
                    findings.earlier = Some(earlier.into());
                }
            }
        }
    }
}

/// Whether it is a folder whose files, if it has any, are looked at by themselves.
fn is_empty_or_listed(path: &Path) -> bool {
    !path.is_symlink() && fs::read_dir(path).is_ok()
}

/// A path that exists, and what is below it.
fn within(path: &Path) -> Vec<PathBuf> {
    let (mut all, mut next) =
        (Vec::from_iter(path.symlink_metadata().ok().map(|_| path.to_owned())), 0);
    while let Some(folder) = all.get(next).filter(|_| all.len() < MAX_ENTRIES).cloned() {
        next += 1;
        let is_bulk = folder != path && BULK.iter().any(|name| folder.ends_with(name));
        if !is_bulk && !folder.is_symlink() {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
            all.extend(entries.filter(|it| !files::is_set_aside(it)).take(MAX_ENTRIES));
        }
    }
    all
}
