//! A rotated file of events, such as `audit.jsonl`, which the bot and every proxy that was started by
//! hand append to.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::Home;
use crate::store::lock_within;

const VERSION: u32 = 1;
/// The size at which the audit log is rotated, in bytes.
const MAX_SIZE: u64 = 8 << 20;
const ROTATED_FILES: u32 = 4;
/// How long another writer may keep us waiting. One that is suspended must not delay a revoke.
const LOCK_WAIT: Duration = Duration::from_millis(100);

#[derive(Serialize)]
struct Line<T> {
    version: u32,
    time: Timestamp,
    #[serde(flatten)]
    event: T,
}

/// One writer's end of such a file.
pub struct AuditFile {
    path: PathBuf,
    max_size: u64,
    rotated_files: u32,
    /// Whether the last wait for the lock was in vain, so that the next write does not wait.
    was_stuck: AtomicBool,
}

impl AuditFile {
    pub fn of(home: &Home) -> Self {
        Self::at(home.audit_log(), MAX_SIZE, ROTATED_FILES)
    }

    pub fn at(path: PathBuf, max_size: u64, rotated_files: u32) -> Self {
        Self { path, max_size, rotated_files, was_stuck: AtomicBool::new(false) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file, and those of its rotated files that exist, oldest first.
    pub fn paths(&self) -> (PathBuf, Vec<PathBuf>) {
        let rotated = (1..=self.rotated_files).rev().map(|n| self.numbered(n));
        (self.path.clone(), rotated.filter(|file| file.exists()).collect())
    }

    /// Adds a line for each event. The time is read under the lock, so the lines are in order of time.
    pub fn append(&self, events: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
        let (mut file, is_alone) = self.open()?;
        let (whole, mut last) = (file.metadata()?.len(), [b'\n']);
        file.read_at(&mut last, whole.saturating_sub(1))?;
        // A crash has left half a line, which must not take the next one with it.
        let mut lines = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
        let time = Timestamp::now();
        for event in events {
            serde_json::to_writer(&mut lines, &Line { version: VERSION, time, event })?;
            lines.push(b'\n');
        }
        let written = file.write_all(&lines);
        if written.is_err() && is_alone {
            // A full disk leaves half a line.
            _ = file.set_len(whole);
        }
        // Closing would not release the lock while a child that was just forked has the descriptor.
        _ = file.unlock();
        written
    }

    /// Opens the file anew for each write, so that it may be moved or removed at any time. Says
    /// whether we hold its lock. Without that, appending is still safe, and rotating is not.
    fn open(&self) -> io::Result<(File, bool)> {
        loop {
            let mut options = File::options();
            let file = options.read(true).append(true).create(true).mode(0o600).open(&self.path)?;
            if !self.lock(&file) {
                return Ok((file, false));
            }
            let held = file.metadata()?;
            // Whoever had the lock may have rotated the file.
            let is_current = fs::metadata(&self.path).is_ok_and(|named| named.ino() == held.ino());
            if is_current && held.len() < self.max_size {
                return Ok((file, true));
            } else if is_current {
                self.rotate()?;
            }
        }
    }

    fn lock(&self, file: &File) -> bool {
        let limit = if self.was_stuck.load(Relaxed) { Duration::ZERO } else { LOCK_WAIT };
        // Where files cannot be locked, the log must still be rotated.
        let is_locked = !matches!(lock_within(file, limit), Err(TryLockError::WouldBlock));
        self.was_stuck.store(!is_locked, Relaxed);
        is_locked
    }

    fn rotate(&self) -> io::Result<()> {
        for n in (1..self.rotated_files).rev().filter(|&n| self.numbered(n).exists()) {
            fs::rename(self.numbered(n), self.numbered(n + 1))?;
        }
        fs::rename(&self.path, self.numbered(1))
    }

    fn numbered(&self, n: u32) -> PathBuf {
        self.path.with_added_extension(n.to_string())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn lines(log: &AuditFile) -> Vec<Value> {
        let (current, rotated) = log.paths();
        let text = rotated.into_iter().chain([current]).map(|it| fs::read_to_string(it).unwrap());
        text.collect::<String>().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[test]
    fn a_full_file_is_rotated_and_the_oldest_goes() {
        let folder = tempfile::tempdir().unwrap();
        let log = AuditFile::of(&Home::at(folder.path()));
        for n in 0..=ROTATED_FILES + 1 {
            log.append([json!({"n": n})]).unwrap();
            File::options().write(true).open(&log.path).unwrap().set_len(MAX_SIZE).unwrap();
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1 + ROTATED_FILES as usize);
        let oldest = fs::read_to_string(folder.path().join("audit.jsonl.4")).unwrap();
        assert!(oldest.lines().next().unwrap().ends_with(r#""n":1}"#));
    }

    #[test]
    fn writers_that_share_a_rotation_lose_nothing_and_rotate_once() {
        let folder = tempfile::tempdir().unwrap();
        let (home, filler) = (Home::at(folder.path()), "x".repeat(MAX_SIZE as usize - 20_000));
        let log = AuditFile::of(&home);
        log.append([json!({"filler": filler})]).unwrap();
        std::thread::scope(|threads| {
            for writer in 0..4 {
                let log = AuditFile::of(&home);
                let write = move |n| log.append([json!({"writer": writer, "n": n})]).unwrap();
                threads.spawn(move || (0..200).for_each(write));
            }
        });
        assert_eq!(log.paths().1.len(), 1);
        let lines = lines(&log);
        for writer in 0..4 {
            let own = lines.iter().filter(|line| line["writer"] == writer);
            assert!(own.map(|line| line["n"].as_u64().unwrap()).eq(0..200));
        }
    }

    #[test]
    fn a_writer_that_keeps_the_lock_stops_only_the_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let log = AuditFile::of(&Home::at(folder.path()));
        log.append([json!({"filler": "x".repeat(MAX_SIZE as usize)})]).unwrap();
        let stuck = File::open(&log.path).unwrap();
        stuck.lock().unwrap();
        log.append([json!({"n": 1})]).unwrap();
        assert_eq!((lines(&log).len(), log.paths().1.len()), (2, 0));
        stuck.unlock().unwrap();
        log.append([json!({"n": 2})]).unwrap();
        assert_eq!((lines(&log).len(), log.paths().1.len()), (3, 1));
    }
}
