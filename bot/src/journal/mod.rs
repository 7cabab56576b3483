//! Keeps the [`Ledger`] in the home, so that each admitted message gets one outcome.
//!
//! Each entry is a file of changes, one to a line. The file and its text are deleted when the entry
//! closes. A write is not synced, since it outlasts the process anyway; [`Journal::sync`] later
//! syncs the files that remain. If a write fails, the ledger goes on in memory.

mod cause;
mod ledger;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use jiff::Timestamp;
use ringclaw_proxy::store::{self, Draft, Unreadable};
use serde::{Deserialize, Serialize};
use tracing::warn;

pub(crate) use self::cause::Cause;
pub(crate) use self::ledger::{Address, Change, Entry, Id, Mark, Placeholder, Stage};
use self::ledger::{Ledger, Letter, MAX_KNOWN};

const VERSION: u32 = 1;
/// The file for changes that belong to no entry. It holds no text.
const GENERAL: Id = 0;
const MAX_EXCERPT: usize = 60;
const MAX_LETTERS: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;
const TOO_MUCH: &str = "A reply was dropped, since 64 MiB of replies already waited to be posted.";

#[derive(Serialize, Deserialize)]
struct Line<C> {
    version: u32,
    #[serde(default)]
    change: C,
}

pub(crate) struct Journal {
    folder: PathBuf,
    ledger: Ledger,
    last_id: Id,
    general_lines: usize,
    /// The files that were not read, and so are never written.
    left_alone: BTreeSet<Id>,
    unsynced: BTreeSet<Id>,
    /// Wakes the task that syncs, so that it need not poll.
    pub(crate) changed: std::sync::Arc<tokio::sync::Notify>,
    /// Whether the last write failed. Only the first of a run of failures is logged.
    failing: bool,
}

impl Journal {
    pub(crate) fn open(folder: PathBuf) -> Self {
        let (ledger, last_id, general_lines, left_alone, unsynced, changed, failing) =
            Default::default();
        let mut journal =
            Self { folder, ledger, last_id, general_lines, left_alone, unsynced, changed, failing };
        let read = journal.read();
        journal.report(read);
        journal
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Opens an entry for a message, which stays until its outcome is posted.
    pub(crate) fn admit(&mut self, to: Address, message: Mark, text: &str) -> Id {
        let (id, excerpt) = (self.next_id(), excerpt(text));
        self.record(id, Change::Opened { to, excerpt, answers: vec![message], letter: None });
        id
    }

    pub(crate) fn answer(&mut self, id: Id, parts: Vec<String>, anew: bool) {
        let letter = self.letter(parts, anew);
        self.record(id, Change::Answered(letter));
    }

    /// Keeps a letter that has no entry yet. The posts that it `answers` count as dealt with.
    pub(crate) fn write(
        &mut self,
        to: Address,
        parts: Vec<String>,
        answers: Vec<Mark>,
    ) -> io::Result<Id> {
        if self.ledger.letters().count() >= MAX_LETTERS {
            return Err(io::Error::other(format!("{MAX_LETTERS} posts already wait")));
        }
        let (id, letter) = (self.next_id(), Some(self.letter(parts, false)));
        self.record(id, Change::Opened { to, excerpt: String::new(), answers, letter });
        Ok(id)
    }

    /// Notes that a post is dealt with, and says whether that is news.
    pub(crate) fn know(&mut self, mark: Mark) -> bool {
        let news = !self.ledger.knows(&mark.post);
        if news {
            self.record(GENERAL, Change::Known(mark));
        }
        news
    }

    pub(crate) fn settle_until(&mut self, at: Timestamp) {
        if self.ledger.settled_until < Some(at) {
            self.record(GENERAL, Change::SettledUntil(at));
        }
    }

    pub(crate) fn record(&mut self, id: Id, change: Change) {
        let written = match change {
            _ if self.left_alone.contains(&id) => Ok(()),
            Change::Closed => fs::remove_file(self.path(id)),
            _ => self.append(id, &change),
        };
        self.report(written);
        self.unsynced.insert(id);
        self.changed.notify_one();
        self.general_lines += usize::from(id == GENERAL);
        let marks = change.marks().to_vec();
        self.ledger.apply(id, change);
        // Copy the marks to the general file, since they must outlast the entry's file.
        marks.into_iter().for_each(|mark| self.record(GENERAL, Change::Known(mark)));
        if self.general_lines > 2 * MAX_KNOWN && !self.left_alone.contains(&GENERAL) {
            let compacted = self.compact();
            self.report(compacted);
        }
    }

    /// Gives the blocking work that makes every change so far outlast a loss of power.
    pub(crate) fn sync(&mut self) -> Option<impl FnOnce() + use<>> {
        let changed = mem::take(&mut self.unsynced).into_iter().map(|id| self.path(id));
        let paths: Vec<_> = changed.chain([self.folder.clone()]).collect();
        (paths.len() > 1).then_some(move || {
            // Most have been delivered and removed by now.
            paths.iter().flat_map(File::open).for_each(|file| _ = file.sync_all());
        })
    }

    /// Fails if a letter of these parts would be replaced by a notice, for lack of room.
    pub(crate) fn check_room(&self, parts: &[String]) -> io::Result<()> {
        let waiting = self.ledger.letters().flat_map(|(.., letter)| &letter.parts);
        match waiting.chain(parts).map(String::len).sum::<usize>() > MAX_BYTES {
            true => Err(io::Error::other("64 MiB of posts already wait; try again later")),
            false => Ok(()),
        }
    }

    fn letter(&mut self, mut parts: Vec<String>, anew: bool) -> Letter {
        if self.check_room(&parts).is_err() {
            parts = vec![TOO_MUCH.into()];
        }
        Letter { order: self.next_id(), written: Timestamp::now(), parts: parts.into(), anew }
    }

    fn next_id(&mut self) -> Id {
        self.last_id = self.last_id.saturating_add(1);
        self.last_id
    }

    fn path(&self, id: Id) -> PathBuf {
        self.folder.join(format!("{id}.jsonl"))
    }

    fn read(&mut self) -> io::Result<()> {
        store::create_private(&self.folder)?;
        let id_of =
            |file: fs::DirEntry| file.file_name().to_str()?.strip_suffix(".jsonl")?.parse().ok();
        let ids: BTreeSet<Id> = fs::read_dir(&self.folder)?.flatten().filter_map(id_of).collect();
        self.last_id = ids.last().copied().unwrap_or_default();
        for id in ids {
            if let Err(error) = self.replay(id) {
                warn!(%error, path = ?self.path(id), "leaving out a file of the journal");
                self.left_alone.insert(id);
            }
        }
        let last_letter = self.ledger.letters().map(|(.., letter)| letter.order).max();
        self.last_id = self.last_id.max(last_letter.unwrap_or_default());
        Ok(())
    }

    fn replay(&mut self, id: Id) -> io::Result<()> {
        let path = self.path(id);
        let Some(bytes) = store::read_bytes(&path)? else { return Ok(()) };
        let texts = bytes.split(|&byte| byte == b'\n').filter(|text| !text.is_empty());
        // A crash or a full disk may have left half a line.
        let lines = texts.clone().flat_map(serde_json::from_slice);
        let lines: Vec<Line<serde_json::Value>> = lines.collect();
        if let Some(&Line { version, .. }) = lines.iter().find(|line| line.version != VERSION) {
            return Err(Unreadable::OtherRelease { path, version }.into());
        }
        let changes =
            Vec::from_iter(lines.into_iter().flat_map(|it| Change::deserialize(it.change)));
        let is_whole = changes.len() == texts.count();
        for change in changes {
            for mark in change.marks() {
                self.know(mark.clone());
            }
            self.general_lines += usize::from(id == GENERAL);
            self.ledger.apply(id, change);
        }
        let is_of_use =
            if id == GENERAL { self.general_lines > 0 } else { self.ledger.entry(id).is_some() };
        match (is_of_use, is_whole) {
            (true, _) => Ok(()),
            (false, true) => fs::remove_file(path),
            (false, false) => store::set_aside(&path, &"its lines are damaged").map(drop),
        }
    }

    fn append(&self, id: Id, change: &Change) -> io::Result<()> {
        let mut file = File::options().append(true).create(true).mode(0o600).open(self.path(id))?;
        file.write_all(&line(change)?)
    }

    fn compact(&mut self) -> io::Result<()> {
        self.general_lines = self.ledger.known.len();
        let known = self.ledger.known.iter().cloned().map(Change::Known);
        let changes = known.chain(self.ledger.settled_until.map(Change::SettledUntil));
        let lines = changes.map(|change| line(&change)).collect::<io::Result<Vec<_>>>()?;
        let draft = Draft::of(&self.path(GENERAL))?;
        draft.file().write_all(&lines.concat())?;
        draft.commit_unsynced().map(drop)
    }

    fn report(&mut self, outcome: io::Result<()>) {
        if let (Err(error), false) = (&outcome, mem::replace(&mut self.failing, outcome.is_err())) {
            warn!(%error, folder = ?self.folder, "cannot write the journal; a crash may lose replies");
        }
    }
}

/// The line feed comes first, so that half a line before it does not spoil this one.
fn line(change: &Change) -> io::Result<Vec<u8>> {
    let mut line = vec![b'\n'];
    serde_json::to_writer(&mut line, &Line { version: VERSION, change })?;
    Ok(line)
}

/// Returns the start of a message on one line, enough for its sender to recognize it.
pub(crate) fn excerpt(text: &str) -> String {
    let mut letters =
        text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let start: String = letters.by_ref().take(MAX_EXCERPT).collect();
    if letters.next().is_some() { start + "…" } else { start }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn admit(journal: &mut Journal, post: &str) -> Id {
        let mark = Mark { post: post.into(), at: Timestamp::UNIX_EPOCH, cause: None };
        journal.admit(
            Address { chat: "c".into(), thread: None, reader: None },
            mark,
            "a\n question",
        )
    }

    #[test]
    fn a_journal_cut_at_any_byte_opens_and_takes_the_next_change() {
        let home = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(home.path().into());
        let id = admit(&mut journal, "p");
        let opened = fs::read(journal.path(id)).unwrap().len();
        journal.answer(id, vec!["reply".into()], false);
        let (path, whole) = (journal.path(id), fs::read(journal.path(id)).unwrap());
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        for length in opened..=whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            let mut journal = Journal::open(home.path().into());
            for (id, notice) in journal.ledger.interrupted() {
                journal.answer(id, vec![notice], false);
            }
            let letter =
                Journal::open(home.path().into()).ledger.entries[&id].letter.clone().unwrap();
            let expected = if length == whole.len() { "reply" } else { "“a question”" };
            assert!(letter.parts[0].contains(expected), "{length}: {letter:?}");
        }
    }

    #[test]
    fn a_file_of_another_version_is_left_as_it_is() {
        let home = tempfile::tempdir().unwrap();
        let (path, text) =
            (Journal::open(home.path().into()).path(1), r#"{"version":2,"change":7}"#);
        fs::write(&path, text).unwrap();
        assert_eq!(admit(&mut Journal::open(home.path().into()), "p"), 2);
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
}
