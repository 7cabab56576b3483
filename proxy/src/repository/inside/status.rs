//! What `git status` says of a worktree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{CloneFolder, Task};
use crate::repository::git::{Git, GitError, fields};
use crate::repository::quoted;
use crate::repository::state::Operation;
use crate::repository::work::Brought;

/// A larger file is committed only if the agent does that itself. GitHub refuses one too.
const MAX_FILE: u64 = 100 << 20;

#[derive(Default)]
pub(super) struct Status {
    pub(super) head: Option<String>,
    pub(super) commit: Option<String>,
    /// The files that are not as in that commit, but for those that are passed over.
    pub(super) changed: Vec<Vec<u8>>,
    /// Those of them that have been removed.
    gone: BTreeSet<Vec<u8>>,
    /// The files that git cannot take, or should not, each with the reason.
    pub(super) passed_over: Vec<(Vec<u8>, String)>,
    pub(super) ignored: Vec<Vec<u8>>,
    pub(super) operation: Option<Operation>,
}

impl CloneFolder<'_> {
    pub(super) fn status(&self) -> Result<Status, GitError> {
        // A refreshed index spares the next look from reading every file, but takes git's lock.
        let may_lock = if matches!(self.order.task, Task::Look) { "0" } else { "1" };
        let mut status = Status::of(
            &self.git.clone().with("GIT_OPTIONAL_LOCKS", may_lock),
            &self.order.checkout,
        )?;
        status.operation = self.marked_operation().or(status.operation);
        // The copies of the user's files are no work, whatever becomes of the ignore rules.
        let Brought { paths: mut brought, carried } = Brought::read(&self.order.store);
        let is_in = |set: &_, path: &[u8]| self.is_brought(set, Path::new(OsStr::from_bytes(path)));
        status.changed.retain(|path| !is_in(&brought, path));
        // A carried file that the agent has changed could not be brought again.
        for (path, copied) in carried {
            if self
                .order
                .checkout
                .join(&path)
                .symlink_metadata()
                .is_ok_and(|it| !copied.describes(&it))
            {
                brought.remove(&path);
            }
        }
        status.ignored.retain(|path| !is_in(&brought, path));
        Ok(status)
    }

    /// Whether this is one of those files, or a folder with nothing else in it.
    fn is_brought(&self, brought: &BTreeSet<String>, path: &Path) -> bool {
        let has_only_those = |mut entries: std::fs::ReadDir| {
            entries
                .all(|it| it.is_ok_and(|it| self.is_brought(brought, &path.join(it.file_name()))))
        };
        path.to_str().is_some_and(|path| brought.contains(path))
            || (brought.iter().any(|file| Path::new(file).starts_with(path))
                && self.order.checkout.join(path).read_dir().is_ok_and(has_only_those))
    }
}

impl Status {
    pub(super) fn of(git: &Git, checkout: &Path) -> Result<Self, GitError> {
        let ask = "status --porcelain=v2 --branch --no-ahead-behind -z --no-renames --untracked-files=all \
                   --ignored=matching --ignore-submodules=dirty";
        let (listing, mut status) =
            (git.run(&Vec::from_iter(ask.split_whitespace()))?, Self::default());
        for line in fields(&listing) {
            let path = |before: usize| {
                line.splitn(before + 1, |&byte| byte == b' ').last().unwrap_or_default()
            };
            let header = |name: &[u8], none: &[u8]| {
                line.strip_prefix(name)
                    .filter(|it| *it != none)
                    .map(|it| String::from_utf8_lossy(it).into_owned())
            };
            match line.first() {
                Some(b'1') if line.iter().take(4).any(|&letter| letter == b'D') => {
                    status.changed.push(path(8).into());
                    status.gone.insert(path(8).into());
                }
                Some(b'1') => status.note(checkout, path(8)),
                Some(b'?') => {
                    // The index may have dropped a file that is still there.
                    status.gone.remove(path(1));
                    status.note(checkout, path(1));
                }
                Some(b'u') => {
                    status.operation = Some(Operation::Conflict);
                    status.note(checkout, path(10));
                }
                Some(b'!') => status.ignored.push(path(1).into()),
                _ => {
                    status.commit = status.commit.or(header(b"# branch.oid ", b"(initial)"));
                    let head = header(b"# branch.head ", b"(detached)");
                    status.head = status.head.or(head.map(|name| format!("refs/heads/{name}")));
                }
            }
        }
        Ok(status)
    }

    fn note(&mut self, checkout: &Path, path: &[u8]) {
        let size =
            checkout.join(OsStr::from_bytes(path)).symlink_metadata().map_or(0, |file| file.len());
        match path.ends_with(b"/") {
            true => self.passed_over.push((path.into(), "a repository of its own".into())),
            false if size > MAX_FILE => {
                self.passed_over.push((path.into(), format!("over {} MiB", MAX_FILE >> 20)))
            }
            false => self.changed.push(path.into()),
        }
    }

    /// Stages the changed files but those in `left`. Unlike `git add`, it reads no other file.
    pub(super) fn add_all(&self, git: &Git, left: &[&[u8]]) -> Result<(), GitError> {
        let there = self
            .changed
            .iter()
            .filter(|path| !self.gone.contains(*path) && !left.contains(&path.as_slice()));
        for (paths, how) in
            [(Vec::from_iter(&self.gone), "--force-remove"), (there.collect(), "--replace")]
        {
            let paths: Vec<u8> =
                paths.into_iter().flat_map(|path| path.iter().copied().chain([0])).collect();
            if !paths.is_empty() {
                git.feed(&["update-index", "--add", "--remove", how, "-z", "--stdin"], &paths[..])?;
            }
        }
        Ok(())
    }

    pub(super) fn named_as_passed_over(&self) -> impl Iterator<Item = String> {
        self.passed_over.iter().map(|(path, why)| format!("{} ({why})", quoted(path)))
    }
}
