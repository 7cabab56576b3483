//! Lists and copies a large folder, on several cores and through no link.

use std::fs::{self, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::thread;

use rustix::fs::OFlags;

use crate::kernel::open_exactly;

const MAX_ENTRIES: usize = 2_000_000;
const MAX_THREADS: usize = 8;
/// Less work than this many items is not worth a thread.
const MIN_SHARE: usize = 16;

pub(super) struct Tree {
    /// With no link in it.
    pub(super) top: PathBuf,
    /// A folder comes before what it holds. Sockets, pipes and devices are left out.
    pub(super) entries: Vec<Entry>,
}

pub(super) struct Entry {
    /// From the top.
    pub(super) path: PathBuf,
    pub(super) size: u64,
    /// It changes whenever the entry does.
    pub(super) stamp: u64,
    kind: fs::FileType,
    mode: u32,
}

impl Entry {
    fn new(path: PathBuf, about: &Metadata) -> Option<Self> {
        let (kind, mode, mut stamp) = (about.file_type(), about.mode(), DefaultHasher::new());
        (path.as_os_str(), mode).hash(&mut stamp);
        if !kind.is_dir() {
            (about.ino(), about.len(), about.mtime(), about.mtime_nsec()).hash(&mut stamp);
            // Each project that links a file of a shared store changes this time.
            (about.nlink() == 1).then(|| (about.ctime(), about.ctime_nsec())).hash(&mut stamp);
        }
        let entry = Self { path, size: about.len(), stamp: stamp.finish(), kind, mode };
        (kind.is_dir() || kind.is_file() || kind.is_symlink()).then_some(entry)
    }
}

impl Tree {
    pub(super) fn list(top: &Path) -> io::Result<Self> {
        let (mut entries, mut level) = (Vec::new(), vec![PathBuf::new()]);
        while !level.is_empty() {
            let found = in_parallel(&level, |folder, found| {
                for entry in fs::read_dir(top.join(folder))? {
                    let entry = entry?;
                    match entry.metadata() {
                        Err(error) if error.kind() == NotFound => {}
                        about => found.extend(Entry::new(folder.join(entry.file_name()), &about?)),
                    }
                }
                Ok(())
            })?;
            level = found.iter().filter(|it| it.kind.is_dir()).map(|it| it.path.clone()).collect();
            entries.extend(found);
            if entries.len() > MAX_ENTRIES {
                return Err(io::Error::other(format!("it has over {MAX_ENTRIES} files")));
            }
        }
        Ok(Self { top: top.into(), entries })
    }

    /// The same as long as nothing in it changes.
    pub(super) fn stamp(&self) -> u64 {
        self.entries.iter().fold(0, |sum, entry| sum.wrapping_add(entry.stamp))
    }

    /// No file shares its inode with the original. `twin` may name an earlier copy of one, to link to.
    pub(super) fn copy(
        &self,
        to: &Path,
        twin: impl Fn(&Entry) -> Option<PathBuf> + Sync,
    ) -> io::Result<()> {
        fs::create_dir_all(to)?;
        for folder in self.entries.iter().filter(|it| it.kind.is_dir()) {
            fs::create_dir_all(to.join(&folder.path))?;
            let mode = Permissions::from_mode(folder.mode & 0o777 | 0o700);
            fs::set_permissions(to.join(&folder.path), mode)?;
        }
        let copy = |entry: &Entry, _: &mut Vec<()>| {
            let (from, to) = (self.top.join(&entry.path), to.join(&entry.path));
            if entry.kind.is_symlink() {
                symlink(fs::read_link(from)?, to)
            } else if entry.kind.is_dir()
                || twin(entry).is_some_and(|twin| fs::hard_link(twin, &to).is_ok())
            {
                Ok(())
            } else {
                copy_file(&from, &to)
            }
        };
        in_parallel(&self.entries, copy).map(drop)
    }
}

/// Where the file system can, the copy shares the original's blocks until either is written.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let mut from = File::from(open_exactly(from, OFlags::RDONLY | OFlags::NONBLOCK)?);
    let about = from.metadata()?;
    if !about.is_file() {
        return Ok(());
    }
    #[cfg(target_os = "macos")]
    if rustix::fs::fclonefileat(&from, rustix::fs::CWD, to, rustix::fs::CloneFlags::empty()).is_ok()
    {
        return Ok(());
    }
    let mut to = File::create_new(to)?;
    // On Linux this is `copy_file_range`, which makes a reflink.
    io::copy(&mut from, &mut to)?;
    to.set_permissions(Permissions::from_mode(about.mode() & 0o777))?;
    to.set_modified(about.modified()?)
}

/// Gathers what `work` finds, in order. It passes over an item that has gone meanwhile.
fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T, &mut Vec<U>) -> io::Result<()> + Sync,
) -> io::Result<Vec<U>> {
    let share = |items: &[T]| {
        let mut found = Vec::new();
        for item in items {
            work(item, &mut found)
                .or_else(|it| if it.kind() == NotFound { Ok(()) } else { Err(it) })?;
        }
        Ok(found)
    };
    if items.len() <= MIN_SHARE {
        return share(items);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads).max(MIN_SHARE));
        let running = Vec::from_iter(shares.map(|items| scope.spawn(|| share(items))));
        running.into_iter().try_fold(Vec::new(), |mut all, thread| {
            all.extend(thread.join().map_err(|_| io::Error::other("a thread failed"))??);
            Ok(all)
        })
    })
}
