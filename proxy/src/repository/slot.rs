//! A folder in `in-place/` that one proxy has at a time, and that a later one takes over.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::home::follow;
use crate::repository::mirror::open_lock;
use crate::{Home, store};

/// The most proxies that work in place in one folder at once.
const MAX_SLOTS: usize = 1000;

pub(crate) struct Slot {
    path: PathBuf,
    _lock: File,
}

impl Slot {
    /// Takes a free one of those that `key` names. One that `is_urgent` comes first.
    pub(crate) fn take(
        home: &Home,
        key: &[&Path],
        is_urgent: impl Fn(&Path) -> bool,
    ) -> io::Result<Self> {
        let all = Self::folder_of(home, key);
        let numbered = || (0..MAX_SLOTS).map(|number| all.join(number.to_string()));
        let urgent = numbered().take_while(|path| path.exists()).filter(|path| is_urgent(path));
        for path in urgent.chain(numbered()) {
            store::create_private(&path)?;
            let lock = open_lock(&path.join("lock"))?;
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path, _lock: lock }),
                Err(fs::TryLockError::WouldBlock) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(io::Error::other(format!("{MAX_SLOTS} sessions work in this folder already")))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The slots that `key` names, whether or not a proxy has them.
    pub(super) fn all(home: &Home, key: &[&Path]) -> Vec<PathBuf> {
        let entries = fs::read_dir(Self::folder_of(home, key)).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    }

    /// The slots with the same key that other proxies have now.
    pub(super) fn others(&self) -> Vec<PathBuf> {
        let all = self.path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        all.map(|entry| entry.path()).filter(|it| *it != self.path && Self::is_held(it)).collect()
    }

    pub(super) fn is_held(slot: &Path) -> bool {
        open_lock(&slot.join("lock")).is_ok_and(|it| it.try_lock_shared().is_err())
    }

    fn folder_of(home: &Home, key: &[&Path]) -> PathBuf {
        let key = Vec::from_iter(key.iter().map(|path| path.as_os_str().as_bytes())).join(&0);
        let all = follow(&home.in_place()).unwrap_or_else(|| home.in_place());
        all.join(Self::digest(&key).get(..16).unwrap_or_default())
    }

    /// A name for some bytes.
    pub(crate) fn digest(bytes: &[u8]) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
        digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
