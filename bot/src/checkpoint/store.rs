//! One session's checkpoints, as RingClaw's home keeps them in `checkpoints/KEY/`.
//!
//! `pack` holds the bytes. `state` says what they are, and is replaced whole once they are on the
//! disk. `turn` exists while a turn is under way, so that one which a crash cut short still counts.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use ringclaw_proxy::store::{create_private, replace, set_aside};
use serde::{Deserialize, Serialize};

use super::change::{FileChange, combine};
use super::pack::Pack;
use super::scan::{Folder, Moment, ScanError, scan};
use super::site::Site;

/// The start of `state`.
const VERSION: &[u8] = b"ringclaw checkpoints 1\n";
/// How many turns can be taken back.
const MAX_TURNS: usize = 100;
/// For all sessions together. Past it, the one that was used longest ago loses its checkpoints.
const MAX_TOTAL: u64 = 4 << 30;

pub(super) struct Store {
    folder: PathBuf,
    pub(super) pack: Pack,
    pub(super) state: State,
    /// Whether the last scan found nothing new, and we have written no file since.
    pub(super) is_quiet: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) site: Site,
    pack_end: u64,
    /// Counts the turns that changed something.
    serial: u64,
    tree: Folder,
    /// What the turns before `done` changed.
    earlier: Vec<FileChange>,
    /// The last of each is the next to be undone, or redone.
    pub(super) done: Vec<Turn>,
    pub(super) undone: Vec<Turn>,
    /// The files that `/undo` and `/redo` have changed since the agent's last turn.
    pub(super) untold: Option<Vec<Vec<u8>>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) changes: Vec<FileChange>,
    /// The branch's commit.
    pub(super) tip_before: Option<String>,
    pub(super) tip_after: Option<String>,
}

impl Store {
    /// `None` if there is none, or if a damaged one has just been set aside.
    pub(super) fn open(folder: &Path) -> io::Result<Option<Self>> {
        let opened = fs::read(folder.join("state")).and_then(|bytes| {
            let state = bytes.strip_prefix(VERSION).and_then(|it| postcard::from_bytes(it).ok());
            Self::with(folder, state.ok_or(ErrorKind::InvalidData)?)
        });
        match opened {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                set_aside(folder, &error).map(|_| None)
            }
            opened => opened.map(Some),
        }
    }

    /// Takes the place of whatever the folder held.
    pub(super) fn create(folder: &Path, site: Site) -> io::Result<Self> {
        remove(folder)?;
        create_private(folder)?;
        let mut store = Self::with(folder, State { site, ..State::default() })?;
        store.save().map(|()| store)
    }

    fn with(folder: &Path, state: State) -> io::Result<Self> {
        let pack = Pack::open(&folder.join("pack"), state.pack_end)?;
        Ok(Self { folder: folder.into(), pack, state, is_quiet: false })
    }

    /// Another session may have needed the room.
    pub(super) fn exists(&self) -> bool {
        self.folder.exists()
    }

    pub(super) fn begin_turn(&mut self, tip: Option<&str>) -> Result<(), ScanError> {
        // Only the agent writes in a clone, so the last turn's end is this one's start.
        if !(self.state.site.is_clone && self.is_quiet) {
            let State { tree, site, .. } = &mut self.state;
            if scan(tree, site, &self.pack, Moment::BeforeTurn)?.is_news {
                self.save()?;
            }
        }
        let mark = serde_json::to_vec(&(self.state.serial, tip)).map_err(io::Error::from)?;
        Ok(fs::write(self.folder.join("turn"), mark)?)
    }

    /// Ends the turn that is under way, if one is, and says whether it changed anything.
    pub(super) fn end_turn(&mut self, tip_after: Option<String>) -> Result<bool, ScanError> {
        let mark = self.folder.join("turn");
        let begun = fs::read(&mark).ok().and_then(|mark| serde_json::from_slice(&mark).ok());
        let begun = begun.filter(|(serial, _): &(u64, _)| *serial == self.state.serial);
        let Some((_, tip_before)) = begun else { return Ok(false) };
        let State { tree, site, done, undone, earlier, serial, .. } = &mut self.state;
        let found = scan(tree, site, &self.pack, Moment::AfterTurn)?;
        let has_changed = !found.changes.is_empty() || tip_before != tip_after;
        if has_changed {
            done.push(Turn { changes: found.changes, tip_before, tip_after });
            undone.clear();
            *serial += 1;
        }
        if done.len() > MAX_TURNS {
            *earlier = combine(earlier.iter().chain(&done.remove(0).changes));
        }
        if has_changed || found.is_news {
            self.save()?;
        }
        self.is_quiet = !found.is_news;
        fs::remove_file(mark)?;
        Ok(has_changed)
    }

    /// What all the turns that are not undone have changed.
    pub(super) fn whole_change(&self) -> Vec<FileChange> {
        let State { earlier, done, .. } = &self.state;
        combine(earlier.iter().chain(done.iter().flat_map(|turn| &turn.changes)))
    }

    pub(super) fn save(&mut self) -> io::Result<()> {
        self.pack.sync()?;
        let saved_end = std::mem::replace(&mut self.state.pack_end, self.pack.end());
        self.write_state().inspect_err(|_| self.state.pack_end = saved_end)?;
        self.make_room();
        Ok(())
    }

    fn write_state(&self) -> io::Result<()> {
        let bytes = postcard::to_extend(&self.state, VERSION.to_vec()).map_err(io::Error::other)?;
        replace(&self.folder.join("state"), &bytes)
    }

    /// Gives back the room that a failed checkpoint took, which a full disk needs.
    pub(super) fn abandon(self) {
        _ = self.pack.cut(self.state.pack_end);
    }

    fn make_room(&self) {
        let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let sessions = list(self.folder.parent().unwrap_or(&self.folder)).filter_map(|session| {
            let files = list(&session.path()).filter_map(|file| file.metadata().ok());
            let size: u64 = files.map(|file| file.len()).sum();
            let used = session.metadata().and_then(|folder| folder.modified()).ok()?;
            Some((session.path() == self.folder, used, size, session.path()))
        });
        let is_kept = |it: &Path| it.extension().is_some_and(|it| it == "bad") || is_foreign(it);
        let mut sessions: Vec<_> = sessions.filter(|(.., folder)| !is_kept(folder)).collect();
        sessions.sort();
        let mut total = 0;
        for (is_own, _, size, folder) in sessions.into_iter().rev() {
            total += size;
            if total > MAX_TOTAL && !is_own {
                _ = remove(&folder);
            }
        }
    }
}

/// Gives the folder, or one beside it if another release has its checkpoints there.
pub(super) fn usable(folder: PathBuf) -> PathBuf {
    if is_foreign(&folder) { folder.with_extension("v1") } else { folder }
}

fn is_foreign(folder: &Path) -> bool {
    let mut start = [0; VERSION.len()];
    let read = File::open(folder.join("state")).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start.starts_with(b"ringclaw checkpoints ") && start != VERSION
}

pub(super) fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// The folder whose changes the checkpoints in `folder` record.
pub(crate) fn workspace_of(folder: &Path) -> Option<PathBuf> {
    Some(Store::open(folder).ok()??.state.site.folder())
}

/// A branch's commit before and after each turn, and how many of those turns are not undone.
pub(crate) fn tips_of(folder: &Path) -> Option<(Vec<[Option<String>; 2]>, usize)> {
    let State { done, undone, .. } = Store::open(folder).ok()??.state;
    let tips = done.iter().chain(&undone).map(|it| [it.tip_before.clone(), it.tip_after.clone()]);
    Some((tips.collect(), done.len()))
}
