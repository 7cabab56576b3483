//! Brings the clone to a saved state, after `/undo` or `/redo`, or once it has been built again.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use super::CloneFolder;
use crate::repository::git::{GitError, fields};
use crate::repository::host;
use crate::repository::state::{Operation, State};

/// The most renamed folders that an ignored file is looked for in.
const MAX_RENAMES: usize = 20;

impl CloneFolder<'_> {
    /// All that the clone holds has been saved as `seen`, so nothing that this replaces is lost.
    pub(super) fn restore(&self, to: &State) -> Result<(), GitError> {
        let (from, git) = (&self.order.seen, &self.git);
        self.clear_locks();
        let leftovers = ["MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "BISECT_START"];
        for mark in Operation::MARKS.iter().map(|(mark, _)| *mark).chain(leftovers) {
            _ = fs::remove_file(self.own.join(mark))
                .or_else(|_| fs::remove_dir_all(self.own.join(mark)));
        }
        let nothing = git.line(&["hash-object", "-t", "tree", "--stdin"])?;
        let [old, new] = [from, to].map(|state| state.on_disk().unwrap_or(&nothing));
        // The first step makes git track every file that the second has to remove.
        git.run(&["read-tree", "--reset", old])?;
        git.run(&["read-tree", "--reset", "-u", new])?;
        self.put_back_ignored(old, new)?;
        self.ignore_leftovers()?;
        git.run(&[
            "read-tree",
            "--reset",
            to.index.as_ref().or(to.commit.as_ref()).unwrap_or(&nothing),
        ])?;

        let given = self.given();
        let dropped = from.refs.keys().filter(|name| !to.refs.contains_key(*name));
        let dropped = dropped.map(|name| {
            given.get(name).map_or(format!("delete {name}\n"), |id| format!("update {name} {id}\n"))
        });
        // The files are those of `commit`, even if the user has moved that branch since.
        let head = to.head.iter().zip(&to.commit).filter(|(name, _)| !to.refs.contains_key(*name));
        let set = to.refs.iter().chain(head).map(|(name, id)| format!("update {name} {id}\n"));
        for orders in [String::from_iter(dropped), String::from_iter(set)] {
            git.feed(&["update-ref", "--no-deref", "--stdin"], orders.as_bytes())?;
        }
        match (&to.head, &to.commit) {
            (Some(branch), _) => git.run(&["symbolic-ref", "HEAD", branch])?,
            (None, commit) => git.run(&[
                "update-ref",
                "--no-deref",
                "HEAD",
                commit.as_deref().unwrap_or_default(),
            ])?,
        };
        if self.stashes()? != to.stashes {
            git.run(&["stash", "clear"])?;
            to.stashes.iter().rev().try_for_each(|(id, title)| {
                git.run(&["stash", "store", "-m", title, id]).map(drop)
            })?;
        }
        Ok(())
    }

    /// What the undone turn ignored is in no saved state, so it stays. It must not pass for new work.
    fn ignore_leftovers(&self) -> Result<(), GitError> {
        let left = self.git.run(&[
            "ls-files",
            "-z",
            "--others",
            "--exclude-standard",
            "--directory",
            "--no-empty-directory",
        ])?;
        let rules = fields(&left).flat_map(ignore_rule);
        let mut exclude =
            fs::File::options().append(true).create(true).open(self.own.join("info/exclude"))?;
        Ok(exclude.write_all(&Vec::from_iter(rules))?)
    }

    /// A turn can make git track an ignored file, by a change of the rules or of its folder's name.
    /// No saved state has that file where it was, so it would just have been removed.
    fn put_back_ignored(&self, old: &str, new: &str) -> Result<(), GitError> {
        let listing = self.git.run(&[
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--diff-filter=AD",
            old,
            new,
        ])?;
        let (mut removed, mut added) = (Vec::new(), HashMap::new());
        for [about, path] in Vec::from_iter(fields(&listing)).as_chunks().0 {
            match Vec::from_iter(about.split(|&byte| byte == b' '))[..] {
                [_, _, _, id, b"A"] => _ = added.insert(id, *path),
                [b":100644" | b":100755", _, id, _, _] => removed.push((id, *path)),
                _ => {}
            }
        }
        let renames =
            removed.iter().filter_map(|(id, path)| Some(renamed_folder(path, added.get(id)?)));
        let renames = BTreeSet::from_iter(renames.chain([(&b""[..], &b""[..])]));
        let mut places = HashMap::new();
        for (id, path) in removed.iter().filter(|(id, _)| !added.contains_key(id)) {
            let earlier = renames
                .iter()
                .take(MAX_RENAMES)
                .filter_map(|(now, then)| Some([then, path.strip_prefix(*now)?].concat()));
            places.extend(earlier.map(|place| (place, *id)));
        }
        let all: Vec<_> = places.keys().map(Vec::as_slice).collect();
        for place in host::ignored(&self.git, &["--no-index"], &all).unwrap_or_default() {
            let file = self.order.checkout.join(OsStr::from_bytes(place));
            if let Some(id) = places.get(place).filter(|_| file.symlink_metadata().is_err()) {
                file.parent().map(fs::create_dir_all).transpose()?;
                fs::write(
                    file,
                    self.git.run(&["cat-file", "blob", &String::from_utf8_lossy(id)])?,
                )?;
            }
        }
        Ok(())
    }
}

/// Gives what is left of a file's two paths without the names that end both.
fn renamed_folder<'a>(now: &'a [u8], then: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let names = |path: &'a [u8]| path.split_inclusive(|&byte| byte == b'/').rev();
    let shared: usize =
        names(now).zip(names(then)).take_while(|(a, b)| a == b).map(|(name, _)| name.len()).sum();
    let start = |path: &'a [u8]| path.get(..path.len() - shared).unwrap_or_default();
    (start(now), start(then))
}

/// A new line for an ignore file, which matches this path from the root.
pub(in crate::repository) fn ignore_rule(path: &[u8]) -> Vec<u8> {
    let escaped = |&byte: &u8| match byte {
        b'\n' => vec![b'?'],
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', byte],
        _ => vec![byte],
    };
    b"\n/".iter().copied().chain(path.iter().flat_map(escaped)).collect()
}
