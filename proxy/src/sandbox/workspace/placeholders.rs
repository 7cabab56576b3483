//! Empty files and folders that hold a path's place, since only what exists can be made read-only.
//!
//! Each session that relies on one has a shared lock on it, and the last to end removes it. It is
//! known by its date, so a later session also removes what a killed one left.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, mkdirat, openat, renameat_with, unlinkat};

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
            let create = |name: &Path| {
                let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(openat(&folder, name, new, Mode::from_raw_mode(0o666))?);
                file.write_all(text.as_bytes()).and_then(|()| date(&file))
            };
            // The host's git fails at an empty `commondir`, so a file gets its name once it is whole.
            let number = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
            let draft = format!(".ringclaw-{number:08x}");
            let rename = || renameat_with(&folder, &draft, &folder, name, RenameFlags::NOREPLACE);
            create(draft.as_ref()).and_then(|()| Ok(rename()?)).or_else(|_| {
                _ = unlinkat(&folder, &draft, AtFlags::empty());
                // Some network file systems cannot rename so, and must not be left without it.
                create(name)
            })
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

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn the_host_never_sees_half_a_placeholder_and_keeps_its_own_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap().join("commondir");
        let blank = Blank::File(OWN_FOLDER);
        thread::scope(|scope| {
            let churn = || make(&path, blank).and_then(|()| remove(&path, blank)).unwrap();
            let sessions = scope.spawn(move || (0..2000).for_each(|_| churn()));
            while !sessions.is_finished() {
                assert_ne!(fs::read_to_string(&path).ok().as_deref(), Some(""));
            }
        });
        fs::write(&path, "the host's").unwrap();
        assert!(make(&path, blank).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "the host's");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
