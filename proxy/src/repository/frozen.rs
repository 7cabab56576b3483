//! The copies of carried folders that clones share, in `frozen/`. None is ever written once it is made.
//!
//! Every copy is screened alike, so it holds nothing that only some owners may see.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::branch::Branch;
use super::carried_folders::CarriedFolders;
use super::mirror::open_lock;
use super::screening::remove_secrets;
use super::slot::Slot;
use super::tree::{Entry, Tree};
use crate::Home;
use crate::home::follow;
use crate::store::{self, Versioned, create_private, remove_tree};

const RECORD: &str = "frozen.json";
/// The stamp of each entry, by which the next copy knows what it can share with this one.
const STAMPS: &str = "stamps";
const LOCK: &str = "lock";
/// How long a folder's latest copy stays while nothing asks for it.
const KEEP_LATEST: Duration = Duration::from_secs(14 * 24 * 3600);

/// While one exists, no copy is pruned.
pub(super) struct Freezer {
    all: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Record {
    source: PathBuf,
    secrets: Vec<String>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

pub(super) fn folder_of_all(home: &Home) -> PathBuf {
    follow(&home.frozen()).unwrap_or_else(|| home.frozen())
}

/// Holds a copy's folder at its path from the top of the checkout, and nothing else.
pub(super) fn layer(all: &Path, name: &str) -> PathBuf {
    all.join(name).join("layer")
}

impl Freezer {
    pub(super) fn open(home: &Home) -> io::Result<Self> {
        let all = folder_of_all(home);
        create_private(&all)?;
        let lock = open_lock(&all.join(LOCK))?;
        lock.lock_shared()?;
        Ok(Self { all, _lock: lock })
    }

    /// Gives the name of a copy that is as `tree` is now, and the files that it lacks for their secrets.
    pub(super) fn freeze(&self, tree: &Tree, folder: &Path) -> io::Result<(String, Vec<String>)> {
        let key = [&*tree.top, folder].map(|path| path.as_os_str().as_bytes()).join(&0);
        let key = String::from_iter(Slot::digest(&key).chars().take(16));
        // A later release may find secrets that this one misses, so it makes its own copy.
        let release = env!("CARGO_PKG_VERSION").replace('.', "_");
        let name = format!("{key}-{:016x}-{release}", tree.stamp());
        let (copy, making) =
            (self.all.join(&name), open_lock(&self.all.join(format!("{key}.lock")))?);
        making.lock()?;
        if !copy.exists() {
            let draft = self.all.join(format!("{key}.draft"));
            remove_tree(&draft)?;
            self.make(tree, folder, &key, &draft).inspect_err(|_| _ = remove_tree(&draft))?;
            fs::rename(draft, &copy)?;
        }
        File::open(&copy)?.set_modified(SystemTime::now())?;
        let record: Record = store::read(&copy.join(RECORD))?.ok_or(io::ErrorKind::NotFound)?;
        Ok((name, record.secrets))
    }

    fn make(&self, tree: &Tree, folder: &Path, key: &str, draft: &Path) -> io::Result<()> {
        let last = copies(&self.all).remove(key).and_then(|mut all| all.pop()).unwrap_or_default();
        let stamps = fs::read(self.all.join(&last).join(STAMPS)).unwrap_or_default();
        let stamps: HashSet<_> =
            stamps.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
        let (old, new) = (layer(&self.all, &last).join(folder), layer(draft, "").join(folder));
        tree.copy(&new, |it: &Entry| stamps.contains(&it.stamp).then(|| old.join(&it.path)))?;
        let secrets = remove_secrets(tree, &new)?;
        let stamps = tree.entries.iter().flat_map(|entry| entry.stamp.to_le_bytes());
        fs::write(draft.join(STAMPS), Vec::from_iter(stamps))?;
        // A copy that a power cut had left with empty files would pass for a whole one.
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(File::open(draft)?)?;
        store::write(&draft.join(RECORD), &Record { source: tree.top.clone(), secrets })
    }
}

/// The names of each folder's copies. The one that was last asked for comes last.
fn copies(all: &Path) -> BTreeMap<String, Vec<String>> {
    let mut copies = BTreeMap::<_, Vec<_>>::new();
    for name in names(all) {
        if let Some((key, _)) = name.split_once('-').filter(|_| !name.contains('.')) {
            copies.entry(key.to_owned()).or_default().push(name);
        }
    }
    copies.values_mut().for_each(|names| names.sort_by_key(|name| asked_at(&all.join(name))));
    copies
}

fn names(all: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(all).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn asked_at(copy: &Path) -> Option<SystemTime> {
    copy.metadata().and_then(|it| it.modified()).ok()
}

/// Removes the copies that no clone uses. With `keeps_latest`, each that the next clone may want stays.
pub fn prune_frozen(home: &Home, keeps_latest: bool) -> io::Result<()> {
    let all = folder_of_all(home);
    let Some(lock) = open_lock(&all.join(LOCK)).ok().filter(|it| it.try_lock().is_ok()) else {
        return Ok(());
    };
    let is_wanted = |name: &mut String| {
        let (copy, record) =
            (all.join(&name), store::read::<Record>(&all.join(&name).join(RECORD)));
        let idle = asked_at(&copy).and_then(|at| at.elapsed().ok()).unwrap_or_default();
        keeps_latest && idle < KEEP_LATEST && matches!(record, Ok(Some(it)) if it.source.is_dir())
    };
    let mut spare = BTreeSet::from_iter(names(&all).filter(|name| name.ends_with(".draft")));
    for mut names in copies(&all).into_values() {
        names.pop_if(is_wanted);
        spare.extend(names);
    }
    if !spare.is_empty() {
        for branch in fs::read_dir(Branch::folder_of_all(home)).into_iter().flatten() {
            let folder = branch?.path();
            if folder.is_dir() {
                CarriedFolders::read(&folder)?
                    .layers
                    .values()
                    .for_each(|name| _ = spare.remove(name));
            }
        }
    }
    for name in spare {
        fs::rename(all.join(name), all.join(crate::secrets::random::<8>()? + ".gone"))?;
    }
    names(&all).filter(|it| it.ends_with(".lock")).for_each(|it| _ = fs::remove_file(all.join(it)));
    // No new session waits for the slow part.
    drop(lock);
    names(&all).filter(|it| it.ends_with(".gone")).try_for_each(|it| remove_tree(&all.join(it)))
}
