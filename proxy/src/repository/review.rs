//! What a sound commit can still do to whoever merges it or checks it out.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::git::{Git, GitError, fields, or_nothing};
use super::host::{HostRepository, Settings, filtered};
use super::quoted;
use crate::sensitive::REPOSITORY_FILES;

/// The most files with the names of a repository's own that one import looks into.
const MAX_SUSPECTS: usize = 1000;
/// How a file begins once Git LFS or git-crypt has filtered it, as one that was only renamed does.
const FILTERED: [&[u8]; 2] = [b"version https://git-lfs.github.com/spec/", b"\0GITCRYPT"];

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
    #[error("changes {0}, which your git hooks or git settings name, so a merge could run it")]
    Runs(String),
    #[error(
        "puts a file in the place of your folder {0}, so a merge would delete your ignored {1} there"
    )]
    Replaces(String, String),
    #[error("holds {0} as it is, though your git would pass it through a filter")]
    Raw(String),
    #[error("leaves conflict markers in {0}")]
    Markers(String),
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
    is_submodule: bool,
}

/// `git` sees the objects of these commits. The first is the newest, and would be merged into `base`.
pub(super) fn check(
    host: &HostRepository,
    settings: &Settings,
    git: &Git,
    commits: &[String],
    base: Option<&String>,
) -> Result<Result<(), Objection>, GitError> {
    let steps: String = commits.iter().flat_map(|commit| [commit, "\n"]).collect();
    let compare = [
        "diff-tree",
        "--stdin",
        "-r",
        // Of a merge, this shows what differs from every parent.
        "-c",
        "-z",
        "--root",
        "--raw",
        "--parents",
        "--always",
        "--no-renames",
        "--ignore-submodules=none",
    ];
    let mut listing = git.feed(&compare, steps.as_bytes())?;
    // A merge can also take a file unchanged from an old commit, so then the whole change counts too.
    let is_merge = |field: &[u8]| {
        field.split(|&byte| byte == b' ').nth(2).is_some() && !field.starts_with(b":")
    };
    if let Some((newest, base)) =
        commits.first().zip(base).filter(|_| fields(&listing).any(is_merge))
    {
        let fork = or_nothing(git.line(&["merge-base", newest, base]).map(Some))?;
        listing.extend(
            git.feed(&compare, format!("{newest} {}\n", fork.as_ref().unwrap_or(base)).as_bytes())?,
        );
    }
    let changes = changes(&listing);
    let object = |change: &Change<'_>, harm| {
        Ok(Err(Objection { commit: String::from_utf8_lossy(change.commit).into(), harm }))
    };

    // Some file systems ignore letter case.
    let fold = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
    let running: Vec<_> = host.paths_that_run(settings).iter().map(|path| fold(path)).collect();
    let runs = |change: &&Change<'_>| {
        let path = fold(change.as_path());
        running.iter().any(|other| path.starts_with(other) || other.starts_with(&path))
    };
    if let Some(change) = changes.iter().find(runs) {
        return object(change, Harm::Runs(quoted(change.path)));
    }

    let added: Vec<_> = changes.iter().filter(|change| change.is_new).collect();
    let places: Vec<_> = added.iter().map(|change| change.place_in(&host.root)).collect();
    if let Some(&path) = host.ignored(&places)?.first()
        && let Some((change, _)) = added.iter().zip(&places).find(|(_, place)| **place == path)
    {
        return object(change, Harm::Ignored(quoted(change.path)));
    }
    let is_folder = |change: &&&Change<'_>| {
        host.root.join(change.as_path()).symlink_metadata().is_ok_and(|it| it.is_dir())
    };
    for change in added.iter().filter(is_folder).filter(|change| !change.is_submodule) {
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        if let Some(own) = fields(&Git::at(&host.root.join(change.as_path())).run(&list)?).next() {
            return object(change, Harm::Replaces(quoted(change.path), quoted(own)));
        }
    }

    let paths: Vec<_> = changes.iter().map(|change| change.path).collect();
    let filtered = BTreeSet::from_iter(filtered(&host.git(), &settings.filters(), &paths)?);
    for change in changes.iter().filter(|change| filtered.contains(change.path)) {
        let start = start_of(git, &[change.commit, b":", change.path].concat())?;
        if !start.is_empty() && !FILTERED.iter().any(|mark| start.starts_with(mark)) {
            return object(change, Harm::Raw(quoted(change.path)));
        }
    }

    let mut seen = BTreeSet::new();
    for change in &changes {
        let Some(head) = change.head_beside().filter(|head| seen.insert(head.clone())) else {
            continue;
        };
        if seen.len() > MAX_SUSPECTS {
            return object(change, Harm::TooMany);
        } else if reads_as_head(&start_of(git, &head)?) {
            return object(change, Harm::BareRepository(quoted(change.path)));
        }
    }
    Ok(Ok(()))
}

/// Objects to markers that a branch adds to files of its base. A new file may be an example of some.
pub(super) fn check_markers(
    git: &Git,
    commit: &str,
    base: Option<&String>,
) -> Result<Result<(), Objection>, GitError> {
    let Some(base) = base else { return Ok(Ok(())) };
    let ask = [
        "diff-tree",
        "-r",
        "-U0",
        "--no-renames",
        "--no-prefix",
        "--diff-filter=M",
        "-G^<{7,} ",
        "--merge-base",
        base,
        commit,
    ];
    // With no history in common, the branch has no file of its base.
    let (patch, mut file) = (git.run(&ask).unwrap_or_default(), &b""[..]);
    for line in patch.split(|&byte| byte == b'\n') {
        file = line.strip_prefix(b"+++ ").unwrap_or(file);
        if line.strip_prefix(b"+").is_some_and(is_conflict_marker) {
            return Ok(Err(Objection { commit: commit.into(), harm: Harm::Markers(quoted(file)) }));
        }
    }
    Ok(Ok(()))
}

/// Git's markers have seven signs, unless an attribute asks for more.
pub(super) fn is_conflict_marker(line: &[u8]) -> bool {
    let is_run_of = |sign: &u8| {
        let length = line.iter().take_while(|&byte| byte == sign).count();
        length >= 7 && line.get(length) == Some(&b' ')
    };
    b"<>".iter().any(is_run_of)
}

/// Reads `git diff-tree --stdin -z`: a commit and its parents, then `:MODE MODE ID ID STATUS` and a path for each file.
fn changes(listing: &[u8]) -> Vec<Change<'_>> {
    let (mut fields, mut commit, mut changes) = (fields(listing), &[][..], Vec::new());
    while let Some(field) = fields.next() {
        if !field.starts_with(b":") {
            commit = field.split(|&byte| byte == b' ').next().unwrap_or(field);
        } else if let Some(path) = fields.next().filter(|_| !field.ends_with(b"D")) {
            let statuses = field.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
            let is_submodule = memchr::memmem::find(field, b" 160000 ").is_some();
            changes.push(Change { commit, path, is_new: statuses.contains(&b'A'), is_submodule });
        }
    }
    changes
}

impl<'a> Change<'a> {
    /// Its path, or the link in the user's checkout that lies on the way there and would be replaced.
    fn place_in(&self, root: &Path) -> &'a [u8] {
        let mut folders =
            memchr::memchr_iter(b'/', self.path).filter_map(|end| self.path.get(..end));
        folders
            .find(|folder| root.join(OsStr::from_bytes(folder)).is_symlink())
            .unwrap_or(self.path)
    }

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

/// The first 40 bytes of a file.
fn start_of(git: &Git, object: &[u8]) -> Result<Vec<u8>, GitError> {
    let mut show = git.command(&["cat-file", "blob"])?;
    show.arg(OsStr::from_bytes(object))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let (mut show, mut start) = (show.spawn().map_err(GitError::Start)?, Vec::new());
    show.stdout.take().map(|blob| blob.take(40).read_to_end(&mut start)).transpose()?;
    show.wait()?;
    Ok(start)
}

/// Git takes a file or a link for a `HEAD` if it names a ref or begins with an object's id.
fn reads_as_head(start: &[u8]) -> bool {
    let is_id = start.len() == 40 && start.iter().all(u8::is_ascii_hexdigit);
    is_id || start.starts_with(b"ref:") || start.starts_with(b"refs/")
}
