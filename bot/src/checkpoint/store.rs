//! One session's checkpoints, as RingClaw's home keeps them in `checkpoints/KEY/`.
//!
//! `pack` holds the bytes. `state` says what they are, and is replaced whole once they are on the
//! disk. `turn` exists while a turn is under way, so that one which a crash cut short still counts.
//! `ignored` notes what was ignored when it began, and `moves-DIGEST` what a turn did with that.
//! `unanswered` holds the reply to an undo or a redo until that reply is on its way.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use ring::digest::{SHA256, digest};
use ringclaw_proxy::repository::Way;
use ringclaw_proxy::store::{create_private, replace, set_aside};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::change::{FileChange, combine};
use super::moves::{Ignored, Moves};
use super::pack::Pack;
use super::scan::{Folder, Moment, SECOND, ScanError, Scanned, scan};
use super::site::Site;

/// The start of `state`.
const VERSION: &[u8] = b"ringclaw checkpoints 1\n";
/// How many turns can be taken back.
const MAX_TURNS: usize = 100;
/// For all sessions together. Past it, the one that was used longest ago loses its checkpoints.
const MAX_TOTAL: u64 = 4 << 30;
/// How much a pack grows between two looks at that total, each of which reads every session's folder.
const MEASURE_EVERY: u64 = 64 << 10;

const IGNORED: &str = "ignored";
const UNANSWERED: &str = "unanswered";

/// Tells this run of the bot from the others.
static RUN: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

#[derive(Serialize, Deserialize)]
struct Unanswered {
    run: SystemTime,
    way: Way,
    /// The serial and the number of turns done, once the step is saved.
    position: (u64, usize),
    reply: String,
}

pub(super) struct Store {
    folder: PathBuf,
    pub(super) pack: Pack,
    pub(super) state: State,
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
    /// The stored format has a branch's commit before and after here. Only the migration reads them.
    tips: [Option<String>; 2],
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
        Ok(Self { folder: folder.into(), pack, state })
    }

    /// Another session may have needed the room.
    pub(super) fn exists(&self) -> bool {
        self.folder.exists()
    }

    pub(super) fn begin_turn(&mut self) -> Result<(), ScanError> {
        let State { tree, site, .. } = &mut self.state;
        if scan(tree, site, &self.pack, Moment::BeforeTurn)?.is_news {
            self.save()?;
        }
        let (ignored, path) = (encode(&self.ignored()?)?, self.folder.join(IGNORED));
        if fs::read(&path).ok().as_ref() != Some(&ignored) {
            // An empty workspace should not wait for the disk.
            if ignored.len() > 1 { replace(&path, &ignored) } else { fs::write(&path, ignored) }?;
        }
        let mark = serde_json::to_vec(&[self.state.serial]).map_err(io::Error::from)?;
        Ok(fs::write(self.folder.join("turn"), mark)?)
    }

    /// Ends the turn that is under way, if one is, and says whether it changed anything.
    pub(super) fn end_turn(&mut self) -> Result<bool, ScanError> {
        let mark = self.folder.join("turn");
        let begun = fs::read(&mark).ok().and_then(|mark| serde_json::from_slice(&mark).ok());
        if begun
            .is_none_or(|mark: serde_json::Value| mark.get(0) != Some(&self.state.serial.into()))
        {
            return Ok(false);
        }
        let found = scan(&mut self.state.tree, &self.state.site, &self.pack, Moment::AfterTurn)?;
        self.keep_moves(&found, &mark)?;
        let State { done, undone, earlier, serial, .. } = &mut self.state;
        let mut dropped = Vec::new();
        let has_changed = !found.changes.is_empty();
        if has_changed {
            done.push(Turn { changes: found.changes, tips: Default::default() });
            dropped.append(undone);
            *serial += 1;
        }
        if done.len() > MAX_TURNS {
            let oldest = done.remove(0);
            *earlier = combine(earlier.iter().chain(&oldest.changes));
            dropped.push(oldest);
        }
        if has_changed || found.is_news {
            self.save()?;
        }
        for turn in dropped {
            _ = fs::remove_file(self.moves_file(&turn.changes)?);
        }
        fs::remove_file(mark)?;
        Ok(has_changed)
    }

    fn ignored(&self) -> io::Result<Ignored> {
        let State { tree, site, .. } = &self.state;
        Ok(Ignored::note(tree.left_out(b""), &site.open()?, site))
    }

    fn keep_moves(&self, found: &Scanned, mark: &Path) -> io::Result<()> {
        if found.changes.is_empty() {
            return Ok(());
        }
        // Without the note, a moved file is still known by its age.
        let before: Ignored = read(&self.folder.join(IGNORED)).ok().flatten().unwrap_or_default();
        // The mark's time is from the clock that stamps files, which lags behind ours.
        let mark = mark.metadata()?;
        let began = i128::from(mark.mtime()) * SECOND + i128::from(mark.mtime_nsec());
        let moves = before.trace(&self.ignored()?, found, &self.state.site.open()?, began);
        if moves == Moves::default() {
            return Ok(());
        }
        replace(&self.moves_file(&found.changes)?, &encode(&moves)?)
    }

    pub(super) fn moves(&self, turn: &Turn) -> io::Result<Moves> {
        Ok(read(&self.moves_file(&turn.changes)?)?.unwrap_or_default())
    }

    /// A turn has no id in `state`, so its changes name it.
    fn moves_file(&self, changes: &[FileChange]) -> io::Result<PathBuf> {
        let digest = crate::hex(digest(&SHA256, &encode(&changes)?).as_ref());
        Ok(self.folder.join(format!("moves-{digest}")))
    }

    /// Saves an undo or a redo. Its reply is kept first, so that no crash comes between the two.
    pub(super) fn save_step(&mut self, way: Way, reply: &str) -> io::Result<()> {
        let position = (self.state.serial, self.state.done.len());
        let unanswered = Unanswered { run: *RUN, way, position, reply: reply.into() };
        replace(&self.folder.join(UNANSWERED), &encode(&unanswered)?)?;
        self.save()
    }

    /// The reply to the last step, if it went this way and the bot stopped before it could say so.
    pub(super) fn unanswered(&self, way: Way) -> Option<String> {
        let last: Unanswered = read(&self.folder.join(UNANSWERED)).ok()??;
        let position = (self.state.serial, self.state.done.len());
        (last.run != *RUN && last.way == way && last.position == position).then_some(last.reply)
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
        if saved_end / MEASURE_EVERY != self.state.pack_end / MEASURE_EVERY {
            self.make_room();
        }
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

/// Notes that the reply to an undo or a redo is on its way.
pub(super) fn answered(folder: &Path) {
    _ = fs::remove_file(folder.join(UNANSWERED));
}

fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_extend(value, Vec::new()).map_err(io::Error::other)
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let damaged = |_| io::Error::other("a file of the checkpoints is damaged");
    let bytes = ringclaw_proxy::store::read_bytes(path)?;
    bytes.map(|bytes| postcard::from_bytes(&bytes).map_err(damaged)).transpose()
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
    let tips = done.iter().chain(&undone).map(|it| it.tips.clone());
    Some((tips.collect(), done.len()))
}
