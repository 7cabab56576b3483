//! What a sound commit can still do to whoever merges it or checks it out.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::git::{Git, GitError, fields};
use super::host::HostRepository;
use super::quoted;
use crate::sensitive::REPOSITORY_FILES;

/// The most files with the names of a repository's own that one import looks into.
const MAX_SUSPECTS: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("commit {commit:.8} {harm}")]
pub(super) struct Objection {
    commit: String,
    harm: Harm,
}

#[derive(Debug, thiserror::Error)]
enum Harm {
    #[error("adds {0}, which your repository ignores, so a merge could replace your own file")]
    Ignored(String),
    #[error("changes {0}, which is among your git hooks or git settings, so a merge could run it")]
    Runs(String),
    #[error("holds an embedded bare repository, at {0}, whose settings git would obey there")]
    BareRepository(String),
    #[error("is one of a set that changes over {MAX_SUSPECTS} files named HEAD or config")]
    TooMany,
}

/// A file that a commit adds or changes.
struct Change<'a> {
    commit: &'a [u8],
    path: &'a [u8],
    is_new: bool,
}

/// Each of `steps` is a commit, or a commit and another to compare it with. `git` sees their objects.
pub(super) fn check<'a>(
    host: &HostRepository,
    git: &Git,
    steps: impl Iterator<Item = &'a str>,
) -> Result<Result<(), Objection>, GitError> {
    let steps: String = steps.flat_map(|step| [step, "\n"]).collect();
    let compare = [
        "diff-tree",
        "--stdin",
        "-r",
        "-m",
        "-z",
        "--root",
        "--no-renames",
        "--ignore-submodules=none",
    ];
    let listing = git.feed(&compare, steps.as_bytes())?;
    let changes = changes(&listing);
    let object = |change: &Change<'_>, harm| {
        Ok(Err(Objection { commit: String::from_utf8_lossy(change.commit).into(), harm }))
    };

    // Some file systems ignore letter case.
    let fold = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
    let running: Vec<_> = host.paths_that_run()?.iter().map(|path| fold(path)).collect();
    let runs = |change: &&Change<'_>| {
        let path = fold(change.as_path());
        running.iter().any(|other| path.starts_with(other) || other.starts_with(&path))
    };
    if let Some(change) = changes.iter().find(runs) {
        return object(change, Harm::Runs(quoted(change.path)));
    }

    let added: Vec<_> =
        changes.iter().filter(|change| change.is_new).map(|change| change.path).collect();
    if let Some(path) = host.ignored(&added)?.first()
        && let Some(change) = changes.iter().find(|change| change.path == *path)
    {
        return object(change, Harm::Ignored(quoted(path)));
    }

    let mut seen = BTreeSet::new();
    for change in &changes {
        let Some(head) = change.head_beside().filter(|head| seen.insert(head.clone())) else {
            continue;
        };
        if seen.len() > MAX_SUSPECTS {
            return object(change, Harm::TooMany);
        } else if reads_as_head(git, &head)? {
            return object(change, Harm::BareRepository(quoted(change.path)));
        }
    }
    Ok(Ok(()))
}

/// Reads `git diff-tree --stdin -z`: a commit, then `:MODE MODE ID ID STATUS` and a path for each file.
fn changes(listing: &[u8]) -> Vec<Change<'_>> {
    let (mut fields, mut commit, mut changes) = (fields(listing), &[][..], Vec::new());
    while let Some(field) = fields.next() {
        if !field.starts_with(b":") {
            commit = field;
        } else if let Some(path) = fields.next().filter(|_| !field.ends_with(b"D")) {
            changes.push(Change { commit, path, is_new: field.ends_with(b"A") });
        }
    }
    changes
}

impl Change<'_> {
    fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.path))
    }

    /// `COMMIT:PATH` of the `HEAD` that would make this a repository's file.
    fn head_beside(&self) -> Option<Vec<u8>> {
        let name = self.as_path().file_name()?;
        let known = REPOSITORY_FILES.into_iter().find(|known| name.eq_ignore_ascii_case(known))?;
        let head = if known == "HEAD" {
            self.as_path().into()
        } else {
            self.as_path().with_file_name("HEAD")
        };
        Some([self.commit, b":", head.as_os_str().as_bytes()].concat())
    }
}

/// Git takes a file or a link for a `HEAD` if it names a ref or begins with an object's id.
fn reads_as_head(git: &Git, object: &[u8]) -> Result<bool, GitError> {
    let mut show = git.command(&["cat-file", "blob"]);
    show.arg(OsStr::from_bytes(object))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let (mut show, mut start) = (show.spawn().map_err(GitError::Start)?, Vec::new());
    show.stdout.take().map(|blob| blob.take(40).read_to_end(&mut start)).transpose()?;
    show.wait()?;
    let is_id = start.len() == 40 && start.iter().all(u8::is_ascii_hexdigit);
    Ok(is_id || start.starts_with(b"ref:") || start.starts_with(b"refs/"))
}
