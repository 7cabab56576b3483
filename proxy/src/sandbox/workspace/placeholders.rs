//! Empty files and folders that hold a path's place, since only what exists can be made read-only.
//!
//! Each session that relies on one has a shared lock on it, and the last to end removes it. It is
//! known by its date, so a later session also removes what a killed one left.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, unlinkat};

use super::files::{self, date};
use super::survey::{Blank, OWN_FOLDER};
use crate::kernel::open_exactly;

#[derive(Default)]
pub(super) struct Placeholders(BTreeMap<PathBuf, (File, Blank)>);

impl Placeholders {
    /// Makes those that are missing, and gives their paths.
    pub(super) fn hold(&mut self, blanks: &BTreeMap<PathBuf, Blank>) -> Vec<PathBuf> {
        self.0.retain(|_, (file, _)| file.metadata().is_ok_and(|about| about.nlink() > 0));
        let mut made = Vec::new();
        for (path, &blank) in blanks {
            // Where this fails, the agent could not make it either.
            if path.symlink_metadata().is_err() && make(path, blank).is_ok() {
                self.0.remove(path);
                made.push(path.clone());
            }
            if !self.0.contains_key(path)
                && is_placeholder(path, blank)
                && let Ok(file) = files::open(path)
                && file.try_lock_shared().is_ok()
            {
                self.0.insert(path.clone(), (file, blank));
            }
        }
        made
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        for (path, (file, blank)) in &self.0 {
            // Of two sessions that end at once, the second then gets the lock.
            if file.unlock().is_ok() && file.try_lock().is_ok() && is_placeholder(path, *blank) {
                _ = remove(path, *blank);
            }
        }
    }
}

/// Makes a placeholder of the `commondir` that version 0.1.0 left, and says whether there was one.
pub(super) fn mend_old(commondir: &Path) -> bool {
    let rewrite = || {
        // In place, so that it stays read-only in a sandbox of that version.
        let mut file = File::from(open_exactly(commondir, OFlags::WRONLY | OFlags::NONBLOCK)?);
        file.write_all(OWN_FOLDER.as_bytes()).and_then(|()| date(&file))
    };
    files::read(commondir).is_some_and(|text| text == b".\n") && rewrite().is_ok()
}

fn make(path: &Path, blank: Blank) -> io::Result<()> {
    let (folder, name) = files::place(path)?;
    match blank {
        Blank::File(text) => {
            let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(&folder, name, new, Mode::from_raw_mode(0o666))?);
            // On a full disk, an empty `commondir` would stop git.
            file.write_all(text.as_bytes())
                .inspect_err(|_| _ = unlinkat(&folder, name, AtFlags::empty()))?;
            date(&file)
        }
        Blank::Folder(needs) => {
            mkdirat(&folder, name, Mode::from_raw_mode(0o777))?;
            needs.inspect(|(name, text)| _ = make(&path.join(name), Blank::File(text)));
            date(&files::open(path)?)
        }
    }
}

fn is_placeholder(path: &Path, blank: Blank) -> bool {
    files::is_dated(path)
        && match blank {
            Blank::File(text) => files::read(path).is_some_and(|held| held == text.as_bytes()),
            Blank::Folder(needs) => needs.is_none_or(|(name, text)| {
                let file = path.join(name);
                !file.exists() || is_placeholder(&file, Blank::File(text))
            }),
        }
}

fn remove(path: &Path, blank: Blank) -> io::Result<()> {
    let (folder, name) = files::place(path)?;
    let Blank::Folder(needs) = blank else { return Ok(unlinkat(folder, name, AtFlags::empty())?) };
    needs.inspect(|(name, text)| _ = remove(&path.join(name), Blank::File(text)));
    Ok(unlinkat(folder, name, AtFlags::REMOVEDIR)?)
}
