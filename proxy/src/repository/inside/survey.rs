//! Finds all that the agent has made, and packs it. Its `HEAD`, index and files stay as they are.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::status::Status;
use super::{CloneFolder, PACK, Report};
use crate::repository::git::{Git, GitError, fields};
use crate::repository::objects::{self, Refs};
use crate::repository::quoted;
use crate::repository::state::State;

/// Ignored folders with these names can be installed or built again, which takes a while.
const INSTALLS: &str = "node_modules .pnpm-store .venv .tox .nox .gradle .next .nuxt .svelte-kit \
    .turbo .parcel-cache .zig-cache .dart_tool";
/// Nobody misses ignored folders and files with these names.
const CACHES: &str =
    "__pycache__ .pytest_cache .mypy_cache .ruff_cache .eslintcache .DS_Store .husky/_";
/// These names have other uses, so they count only for a folder that is ignored as a whole.
const INSTALLS_IF_WHOLE: &str = "target vendor venv";
/// The most files that a report names for one reason.
const MAX_NAMED: usize = 5;

impl CloneFolder<'_> {
    pub(super) fn survey(&self, status: Status) -> Result<Report, GitError> {
        let (given, (all, _)) = (self.given(), self.refs()?);
        let commit =
            status.head.as_ref().map_or(status.commit.as_ref(), |head| all.get(head)).cloned();
        let given_ids: BTreeSet<_> = given.values().collect();
        let is_own = |name: &String, id: &String| match name.starts_with("refs/remotes/") {
            true => !given_ids.contains(id),
            false => given.get(name) != Some(id) && name != "refs/stash",
        };
        let stashes = if all.contains_key("refs/stash") { self.stashes()? } else { Vec::new() };
        let (index, files) = snapshot(&self.git, &self.own, &status, commit.as_ref())?;
        let uncommitted: Vec<_> = status.named_as_passed_over().take(MAX_NAMED).collect();
        let mut only_in_clone = uncommitted.clone();
        let (installs, ignored): (Vec<_>, Vec<_>) =
            status.ignored.iter().partition(|path| self.is_install(path));
        let has_installs = !installs.is_empty();
        let ignored = ignored
            .into_iter()
            .filter(|path| !as_path(path).ancestors().any(|it| is_in(CACHES, it)));
        only_in_clone
            .extend(ignored.take(MAX_NAMED).map(|path| format!("{} (ignored)", quoted(path))));
        if self.order.is_thorough {
            only_in_clone.extend(self.unwatched()?);
        }
        let worktrees = self.worktrees(&mut only_in_clone)?;
        let refs = all.into_iter().filter(|(name, id)| is_own(name, id)).collect();
        let (head, operation) = (status.head, status.operation);
        let state = State { head, commit, refs, stashes, index, files, worktrees, operation };
        Ok(Report { state, only_in_clone, has_installs, uncommitted, has_committed: false })
    }

    fn is_install(&self, ignored: &[u8]) -> bool {
        let ignored = as_path(ignored);
        // Such a folder may ignore all that it holds by a rule of its own, as a Python environment does.
        let is_whole = |path: &Path| {
            path == ignored || self.order.checkout.join(path).join(".gitignore").exists()
        };
        ignored
            .ancestors()
            .any(|path| is_in(INSTALLS, path) || (is_in(INSTALLS_IF_WHOLE, path) && is_whole(path)))
    }

    /// Names what `git status` does not look into: other repositories, and files that it was told to skip.
    fn unwatched(&self) -> Result<Vec<String>, GitError> {
        let listing = self.git.run(&["ls-files", "-z", "-v", "--stage"])?;
        let named = fields(&listing).filter_map(|line| {
            let path = line.splitn(2, |&byte| byte == b'\t').nth(1)?;
            let on_disk = || self.order.checkout.join(OsStr::from_bytes(path));
            let why = match line {
                [_, b' ', b'1', b'6', ..] => {
                    on_disk().read_dir().ok()?.next().map(|_| "a repository of its own")?
                }
                [b'H' | b'M', ..] => return None,
                _ => on_disk().symlink_metadata().ok().map(|_| "which git was told to skip")?,
            };
            Some(format!("{} ({why})", quoted(path)))
        });
        Ok(named.take(MAX_NAMED).collect())
    }

    /// Gives every ref, and the branches that some worktree has checked out.
    pub(super) fn refs(&self) -> Result<(Refs, BTreeSet<String>), GitError> {
        let format =
            "--format=%(refname):%(objectname):%(symref):%(if)%(worktreepath)%(then)out%(end)";
        let (mut refs, mut checked_out) = (Refs::new(), BTreeSet::new());
        for line in self.git.line(&["for-each-ref", format])?.lines() {
            let [name, id, "", out] = Vec::from_iter(line.split(':'))[..] else { continue };
            refs.insert(name.into(), id.into());
            checked_out.extend((!out.is_empty()).then(|| name.into()));
        }
        Ok((refs, checked_out))
    }

    pub(super) fn stashes(&self) -> Result<Vec<(String, String)>, GitError> {
        let listing = self.git.line(&["stash", "list", "--format=%H %gs"])?;
        let stashes = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(stashes.map(|(id, title)| (id.into(), title.chars().take(200).collect())).collect())
    }

    fn worktrees(&self, only_in_clone: &mut Vec<String>) -> Result<Vec<String>, GitError> {
        let mut saved = Vec::new();
        for entry in std::fs::read_dir(self.own.join("worktrees")).into_iter().flatten().flatten() {
            let (own, named) =
                (entry.path(), std::fs::read(entry.path().join("gitdir")).unwrap_or_default());
            let marker = own.join(OsStr::from_bytes(named.trim_ascii()));
            let Some(checkout) = marker.parent().filter(|_| marker.is_file()) else {
                // Its files have gone with a temporary folder, and its commit may be on no branch.
                saved.extend(
                    self.git
                        .clone()
                        .with("GIT_DIR", &own)
                        .line(&["rev-parse", "--verify", "HEAD"])
                        .ok(),
                );
                continue;
            };
            let git = Git::at(checkout).with("GIT_DIR", &own).with("GIT_WORK_TREE", checkout);
            let status = Status::of(&git, checkout)?;
            let (index, files) = snapshot(&git, &own, &status, status.commit.as_ref())?;
            saved.extend(index.into_iter().chain(files.or(status.commit)));
            only_in_clone.push(format!("the worktree {}", quoted(entry.file_name().as_bytes())));
        }
        saved.sort();
        Ok(saved)
    }

    /// Writes the objects that neither the store nor the mirror has.
    pub(super) fn pack(&self, state: &State) -> Result<(), GitError> {
        let known: BTreeSet<_> = self.order.seen.ids().chain(&self.order.known).collect();
        let wanted: BTreeSet<_> = state.ids().filter(|id| !known.contains(id)).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let ask = [
            "pack-objects",
            "--quiet",
            "--revs",
            "--local",
            "--missing=allow-promisor",
            "--stdout",
        ];
        let mut file = File::create_new(self.order.temporary.join(PACK))?;
        let range = objects::range(wanted, known);
        self.git.stream(&ask, range.as_bytes(), |mut pack| {
            Ok(io::copy(&mut pack, &mut file).map(drop)?)
        })
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn is_in(list: &str, path: &Path) -> bool {
    list.split_whitespace().any(|name| path.ends_with(name))
}

/// Commits of a worktree's index and files, each if it is not as in `parent`.
fn snapshot(
    git: &Git,
    own: &Path,
    status: &Status,
    parent: Option<&String>,
) -> Result<(Option<String>, Option<String>), GitError> {
    if status.changed.is_empty() {
        return Ok((None, None));
    }
    let (git, _index) = CloneFolder::with_spare_index(git, own)?;
    let committed =
        parent.map(|id| git.line(&["rev-parse", &format!("{id}^{{tree}}")])).transpose()?;
    // An index with a conflict in it is no tree. The files hold both sides.
    let staged = git.line(&["write-tree"]).ok().filter(|tree| Some(tree) != committed.as_ref());
    status.add_all(&git, &[])?;
    let on_disk = git.line(&["write-tree"])?;
    // With a fixed author and time, the same files give the same commit.
    let names =
        ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
    let git = names.into_iter().fold(git, |git, name| git.with(name, "RingClaw"));
    let git = git.with("GIT_AUTHOR_DATE", "@0 +0000").with("GIT_COMMITTER_DATE", "@0 +0000");
    let commit = |tree: &str, title| {
        let args = ["commit-tree", "--no-gpg-sign", "-m", title, tree].into_iter();
        git.line(&Vec::from_iter(args.chain(parent.into_iter().flat_map(|id| ["-p", id]))))
    };
    let index = staged.map(|tree| commit(&tree, "The agent's index")).transpose()?;
    Ok((index, Some(commit(&on_disk, "The agent's uncommitted files")?)))
}
