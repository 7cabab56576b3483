//! Finds all that git could take for a repository in a workspace. It follows no link.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files;
use crate::fault::Fault;

/// The most folders in a workspace that the agent has in place.
const MAX_FOLDERS: usize = 250_000;
/// What git opens in a repository's folder that has another name than `.git`.
const GITS_OWN: [&str; 8] =
    ["HEAD", "index", "shallow", "packed-refs", "objects", "refs", "info", "logs"];

#[derive(Default)]
pub(super) struct Found {
    /// All that is named `.git`.
    pub(super) markers: BTreeSet<PathBuf>,
    /// The git folders that are not passed over, whatever their names, and the links in them.
    pub(super) folders: BTreeSet<PathBuf>,
    pub(super) links: BTreeSet<PathBuf>,
    /// Whether it stopped at the limit.
    is_cut: bool,
}

/// Looks through `roots`, but for the folders that `passes_over`. Git can enter a folder of the
/// user's that cannot be listed, so with `opens_up` such a folder is made readable.
pub(super) fn walk(
    roots: &[PathBuf],
    passes_over: impl Fn(&Path) -> bool,
    opens_up: bool,
) -> Found {
    let mut found = Found::default();
    let mut waiting: std::collections::VecDeque<_> =
        roots.iter().map(|it| (it.clone(), false)).collect();
    for _ in 0..MAX_FOLDERS {
        let Some((folder, is_within_git)) = waiting.pop_front() else { return found };
        let listing = fs::read_dir(&folder).or_else(|error| {
            let mode = folder.symlink_metadata()?.mode();
            if !opens_up || mode & 0o100 == 0 {
                return Err(error);
            }
            files::open_up(&folder).and_then(|()| fs::read_dir(&folder))
        });
        let entries = listing.into_iter().flatten().flatten();
        let entries =
            Vec::from_iter(entries.filter_map(|it| Some((it.file_name(), it.file_type().ok()?))));
        let has = |name: &str| entries.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
        // `git init` would adopt what is in a `.git` that is no repository yet.
        let is_marker = folder.file_name().is_some_and(is_git);
        let is_repository =
            is_marker || (has("HEAD") && (has("commondir") || (has("objects") && has("refs"))));
        for (name, kind) in &entries {
            if kind.is_file() && !is_git(name) {
                continue;
            }
            let is_gits = is_within_git
                || is_marker
                || (is_repository && GITS_OWN.iter().any(|own| name.eq_ignore_ascii_case(own)));
            let path = folder.join(name);
            found.markers.extend(is_git(name).then(|| path.clone()));
            if kind.is_symlink() && is_gits {
                found.links.insert(path);
            } else if kind.is_dir() && !passes_over(&path) {
                waiting.push_back((path, is_gits));
            }
        }
        found.folders.extend(is_repository.then_some(folder));
    }
    Found { is_cut: !waiting.is_empty(), ..found }
}

/// Some file systems ignore letter case.
fn is_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

impl Found {
    /// The git folders in the workspace that belong to no checkout.
    pub(super) fn bare<'a>(&'a self, workspace: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        self.folders
            .iter()
            .filter(move |it| *it != workspace && !it.iter().any(|name| name == ".git"))
    }

    pub(super) fn check_whole(&self) -> Result<(), Fault> {
        let cause = || {
            format!(
                "the workspace has over {MAX_FOLDERS} folders, too many to check for repositories"
            )
        };
        match self.is_cut {
            true => Err(Fault::new(
                cause(),
                "work in a smaller folder, or in a repository set sandbox.workspaceAccess to \"branch\"",
            )),
            false => Ok(()),
        }
    }
}
