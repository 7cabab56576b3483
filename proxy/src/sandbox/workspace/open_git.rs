//! The check of the git folders that the agent can write: its own, and under Landlock the user's.
//!
//! Afterwards none has a config, a hook or a link that is new and could make git run or read anything.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::findings::Findings;
use super::versions::{ByPath, Copies, Version};
use super::walk::Found;
use super::{files, harmless, repositories};
use crate::home::follow;
use crate::wary;

const CONFIGS: [&str; 2] = ["config", "config.worktree"];
/// These lead git to the settings, the hooks or the objects of another folder.
const POINTERS: [&str; 3] = ["commondir", "hooks", "objects/info/alternates"];
const STORES: [&str; 2] = ["objects", "refs"];

/// Those git folders as they were at the prompt.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenGit {
    /// Each one, with its `HEAD` if git accepted that.
    pub(super) folders: ByPath<Option<Vec<u8>>>,
    versions: ByPath<Version>,
}

impl OpenGit {
    pub(super) fn of(found: &Found, copies: &mut Copies) -> io::Result<Self> {
        let folders = found.folders.iter().map(|folder| (folder.clone(), head(folder))).collect();
        Ok(Self { folders, versions: copies.take(deciding(found))? })
    }

    /// Git passes over a `.git` that lacks a valid `HEAD`, `objects` or `refs`, and goes on to look
    /// for a repository in the checkout itself.
    pub(super) fn keep_valid(&self, findings: &mut Findings) {
        for (folder, was) in &self.folders.0 {
            let Some(was) = was.as_ref().filter(|_| is_folder(folder)) else { continue };
            if fs::read_dir(folder).is_err() || folder.join(".").metadata().is_err() {
                findings.note_put_back(folder, files::open_up(folder));
            }
            let file = folder.join("HEAD");
            if head(folder).is_none() {
                findings.note_put_back(
                    &file,
                    files::set_aside(&file).and_then(|()| files::create(&file, was, 0o666)),
                );
            }
            let has_own_stores = !self.versions.0.contains_key(&folder.join("commondir"));
            for store in STORES.map(|name| folder.join(name)).iter().filter(|_| has_own_stores) {
                if !store.is_dir() {
                    findings.note_put_back(
                        store,
                        files::set_aside(store).and_then(|()| files::create_folder(store)),
                    );
                } else if rustix::fs::access(store, rustix::fs::Access::EXEC_OK).is_err() {
                    findings.note_put_back(store, files::open_up(store));
                }
            }
        }
    }

    /// `is_covered` tells a path below a git folder of the user's that the agent cannot write.
    /// Outside a turn, a new remote is far more likely the user's than the agent's.
    pub(super) fn check(
        &self,
        found: &Found,
        is_covered: impl Fn(&Path) -> bool,
        is_in_turn: bool,
        copies: &Copies,
        findings: &mut Findings,
    ) {
        let is_gone = |folder: &&PathBuf| !is_folder(folder) && folder.ends_with(".git");
        findings.moved.extend(self.folders.0.keys().filter(is_gone).cloned());
        let is_kept = |path: &&PathBuf| path.ancestors().any(|it| found.folders.contains(it));
        let known = self.versions.0.keys().filter(is_kept).cloned();
        // A folder comes before what is in it, so no path is reached through a new link.
        for path in BTreeSet::from_iter(deciding(found).chain(known)) {
            let (was, Some(folder)) = (self.versions.0.get(&path), path.parent()) else { continue };
            let exists = path.symlink_metadata().is_ok();
            let is_config =
                found.folders.contains(folder) && CONFIGS.iter().any(|it| path.ends_with(it));
            // What is gone runs nothing, but git needs a config.
            if was.is_some_and(|it| it.is_at(&path))
                || !is_folder(folder)
                || !(exists || (is_config && was.is_some()))
            {
                continue;
            }
            let content =
                path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() < wary::MAX_READ);
            let content = content.then(|| wary::read_exactly(&path)).flatten();
            let is_known = self.folders.0.contains_key(folder);
            let earlier = was.and_then(|it| copies.content(it));
            let is_harmless = match &content {
                Some(text) if is_config => {
                    harmless::adds_nothing(text, earlier.as_deref(), !(is_known && is_in_turn))
                }
                Some(text) if path.ends_with("commondir") => {
                    let common = folder
                        .parent()
                        .filter(|it| it.ends_with("worktrees"))
                        .and_then(Path::parent);
                    text == b"../..\n" && common.is_some_and(|it| found.folders.contains(it))
                }
                _ if found.markers.contains(&path) => {
                    let target = if path.is_dir() {
                        follow(&path)
                    } else {
                        repositories::pointer(&path, "gitdir:")
                    };
                    was.is_none()
                        && target.is_some_and(|it| found.folders.contains(&it) || is_covered(&it))
                }
                _ => was.is_none() && path.ends_with("hooks") && is_folder(&path),
            };
            match was {
                _ if is_harmless => {}
                Some(version) => findings.note_put_back(&path, copies.put_back(&path, version)),
                None => {
                    findings.set_aside(&path);
                    // Without these, git could not read the repository at all.
                    if let Some(text) = content.filter(|_| is_config) {
                        _ = files::create(&path, harmless::part_of(&text).as_bytes(), 0o666);
                    }
                }
            }
        }
        self.keep_valid(findings);
    }
}

/// The paths that decide what git runs and reads in these folders. They need not exist.
fn deciding(found: &Found) -> impl Iterator<Item = PathBuf> {
    let in_folders = found.folders.iter().flat_map(|folder| {
        let hooks = Some(folder.join("hooks")).filter(|it| is_folder(it));
        // Git can run a hook from a folder that cannot be listed.
        let hooks =
            hooks.inspect(|it| _ = fs::read_dir(it).map(drop).or_else(|_| files::open_up(it)));
        let hooks =
            hooks.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
        let hooks = hooks.filter(|hook| hook.extension().is_none_or(|end| end != "sample"));
        CONFIGS.into_iter().chain(POINTERS).map(|name| folder.join(name)).chain(hooks)
    });
    let markers = found.markers.iter().filter(|marker| !is_folder(marker));
    in_folders.chain(markers.chain(&found.links).cloned()).filter(|path| !files::is_set_aside(path))
}

/// Whether it is a folder, with no link on the way to it.
fn is_folder(path: &Path) -> bool {
    path.is_dir() && follow(path).as_deref() == Some(path)
}

/// A `HEAD` that passes git's `validate_headref`.
fn head(folder: &Path) -> Option<Vec<u8>> {
    let path = folder.join("HEAD");
    if let Ok(target) = fs::read_link(&path) {
        let target = target.to_str().filter(|target| target.starts_with("refs/"))?;
        return Some(format!("ref: {target}\n").into());
    }
    let mut text = wary::read(&path)?;
    text.truncate(4096);
    let start = text.get(..255).unwrap_or(&text);
    let is_valid = match start.strip_prefix(b"ref:") {
        Some(name) => name.iter().skip_while(|byte| b" \t\r\n".contains(byte)).take(5).eq(b"refs/"),
        None => start.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit)),
    };
    is_valid.then_some(text)
}
