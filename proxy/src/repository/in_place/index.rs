//! The user's index, which is copied for the agent, and changed only by a checked list of paths.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use rustix::fs::OFlags;

use crate::kernel::open_exactly;
use crate::repository::git::{Git, GitError, fields};
use crate::repository::host::HostRepository;

/// How long another git may hold the user's index.
const UNLOCKED_WITHIN: Duration = Duration::from_secs(2);

/// A copy of the user's index in a folder that holds nothing else.
pub(super) struct SpareIndex {
    folder: tempfile::TempDir,
    /// Git relies on the index's time to see a file that changed in the same moment.
    time: Option<SystemTime>,
    /// It sees no file of the checkout, so it runs no filter on one.
    git: Git,
}

/// Git's own lock on the user's index.
pub(super) struct IndexLock {
    index: PathBuf,
    is_held: bool,
}

/// Changes whenever git writes the index.
pub(super) fn stamp(host: &HostRepository) -> String {
    let about = host.own.join("index").symlink_metadata();
    about
        .map(|it| format!("{} {} {}.{}", it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
        .unwrap_or_default()
}

impl SpareIndex {
    pub(super) fn of(host: &HostRepository, slot: &Path) -> Result<Self, GitError> {
        let folder = tempfile::tempdir_in(slot)?;
        let (file, empty) = (folder.path().join("index"), folder.path().join("empty"));
        fs::create_dir(&empty)?;
        let git = Git::at(&empty).with("GIT_DIR", &host.own).with("GIT_WORK_TREE", &empty);
        let mut spare = Self { folder, time: None, git: git.with("GIT_INDEX_FILE", &file) };
        match open_exactly(&host.own.join("index"), OFlags::RDONLY | OFlags::NONBLOCK) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                spare.git.run(&["read-tree", "--empty"])?;
            }
            index => {
                let mut index = File::from(index?);
                spare.time = Some(index.metadata()?.modified()?);
                io::copy(&mut index, &mut File::create(&file)?)?;
            }
        }
        Ok(spare)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().join("index")
    }

    /// Makes it stand alone, and drops the names of untracked files that git has noted in it.
    pub(super) fn detach(&self) -> Result<(), GitError> {
        let plain = ["update-index", "--no-split-index", "--no-untracked-cache", "--no-fsmonitor"];
        self.git.run(&plain).map(drop)
    }

    /// The ids of the files that are staged and not in `commit`, one to a line.
    pub(super) fn staged(&self, commit: Option<&String>) -> Result<Vec<u8>, GitError> {
        let nothing = || self.git.line(&["hash-object", "-t", "tree", "--stdin"]);
        let tree = commit.cloned().map_or_else(nothing, Ok)?;
        let compare = ["diff-index", "--cached", "-z", "--raw", "--no-renames", &tree];
        let (changed, unmerged) = (self.git.run(&compare)?, self.git.run(&["ls-files", "-uz"])?);
        let changed = entries(&changed).map(|(mode, id, _)| (mode, id));
        let unmerged = fields(&unmerged).filter_map(|line| {
            let mut words = line.split(|&byte| byte == b' ');
            words.next().zip(words.next())
        });
        let files = changed
            .chain(unmerged)
            .filter(|(mode, _)| mode.starts_with(b"10") || mode.starts_with(b"12"));
        Ok(files.flat_map(|(_, id)| [id, b"\n"].concat()).collect())
    }

    /// A path that two trees of the store and this index each have in another version.
    pub(super) fn clash(
        self,
        store: &Git,
        old: &str,
        new: &str,
    ) -> Result<Option<Vec<u8>>, GitError> {
        self.detach()?;
        let git = store.clone().with("GIT_INDEX_FILE", self.path());
        let differing = |ask: &[&str]| -> Result<BTreeSet<Vec<u8>>, GitError> {
            let listing = git.run(&[ask, &["-r", "-z", "--name-only", "--no-renames"]].concat())?;
            Ok(fields(&listing).map(Into::into).collect())
        };
        let (from_old, from_new) = (
            differing(&["diff-index", "--cached", old])?,
            differing(&["diff-index", "--cached", new])?,
        );
        let changed = differing(&["diff-tree", old, new])?;
        Ok(changed.into_iter().find(|path| from_old.contains(path) && from_new.contains(path)))
    }

    /// Changes the paths in which two trees of the store differ, and no others. Gives those that stay.
    pub(super) fn apply(
        &self,
        store: &Git,
        old: &str,
        new: &str,
    ) -> Result<Vec<Vec<u8>>, GitError> {
        let compare =
            ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new];
        let listing = store.run(&compare)?;
        let mut entries = Vec::from_iter(entries(&listing));
        // Removals have the lowest mode, and must make room first.
        entries.sort_by_key(|(mode, ..)| *mode);
        let lines = entries
            .iter()
            .flat_map(|&(mode, id, path)| [mode, b" ", id, b"\t", path, b"\0"].concat());
        self.git.feed(&["update-index", "-z", "--index-info"], &Vec::from_iter(lines)[..])?;
        Ok(entries
            .iter()
            .filter(|(mode, ..)| *mode != b"000000")
            .map(|&(.., path)| path.into())
            .collect())
    }

    pub(super) fn write_to(&self, mut file: &File) -> io::Result<()> {
        io::copy(&mut File::open(self.path())?, &mut file)?;
        self.time.map_or(Ok(()), |time| file.set_modified(time))
    }
}

/// Reads git's raw differences as each path's new mode and id, and the path.
fn entries(listing: &[u8]) -> impl Iterator<Item = (&[u8], &[u8], &[u8])> {
    let mut fields = fields(listing);
    std::iter::from_fn(move || {
        let mut words = fields.next()?.split(|&byte| byte == b' ');
        Some((words.nth(1)?, words.nth(1)?, fields.next()?))
    })
}

impl IndexLock {
    pub(super) fn take(host: &HostRepository) -> io::Result<(Self, File)> {
        let (index, began) = (host.own.join("index"), Instant::now());
        loop {
            match File::create_new(index.with_extension("lock")) {
                Ok(file) => return Ok((Self { index, is_held: true }, file)),
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                Err(_) if began.elapsed() > UNLOCKED_WITHIN => {
                    return Err(io::Error::other("another git holds your index.lock"));
                }
                Err(_) => thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    /// Makes what was written to the lock the index.
    pub(super) fn commit(mut self) -> io::Result<()> {
        fs::rename(self.index.with_extension("lock"), &self.index)?;
        self.is_held = false;
        Ok(())
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        if self.is_held {
            _ = fs::remove_file(self.index.with_extension("lock"));
        }
    }
}
