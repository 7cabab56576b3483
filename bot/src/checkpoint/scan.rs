//! Brings the remembered tree up to date with the disk, and says what differed.
//!
//! What has not changed costs one `stat`: a file is not read again, and a folder not listed. A
//! first pass only measures, so that nothing is copied from a workspace that is past the limit.
#![allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "`Stat` differs by system")]

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Seek};
use std::mem::{replace, take};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use rayon::prelude::*;
use ringclaw_proxy::sensitive::Unasked;
use ringclaw_proxy::unasked;
use rustix::fs::{AtFlags, Dir, FileType, Stat, fstat, readlinkat, statat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::change::{FileChange, MAX_FILE, Version};
use super::disk::{self, join};
use super::ignore::{Rules, Tracked};
use super::pack::Pack;
use super::site::{MAX_RULES, Site};
use crate::lock;

/// The pack's size at the start of a turn. The turn may add as much again.
pub(super) const MAX_KEPT: u64 = 1 << 30;
const MAX_NAMES: usize = 1_000_000;
/// A folder with no git may be a whole home, which must not take long to refuse.
const MAX_NAMES_WITHOUT_GIT: usize = 50_000;
/// Many ignore rules for many files could otherwise take days.
const MAX_TIME: Duration = Duration::from_mins(5);
const MAX_DEPTH: usize = 64;
const MAX_INDEX: u64 = 256 << 20;
pub(super) const RULES: &[u8] = b".gitignore";
pub(super) const SECOND: i128 = 1_000_000_000;

#[derive(Debug, thiserror::Error)]
pub(super) enum ScanError {
    #[error(
        "the workspace has over {} GiB or {MAX_NAMES} files that are not ignored \
         ({MAX_NAMES_WITHOUT_GIT} if it has no git), or takes over {} minutes to read",
        MAX_KEPT >> 30,
        MAX_TIME.as_secs() / 60
    )]
    TooMuch,
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Folder {
    /// Its stamp and its rules' fingerprint, when `entries` was made.
    listed: Option<(Stamp, u64)>,
    /// In order of name.
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: Vec<u8>,
    /// By git's rules. It may be covered all the same.
    is_ignored: bool,
    node: Node,
    /// The first pass has left it, or something in it, for the second.
    #[serde(skip)]
    is_due: bool,
}

#[derive(Default, Serialize, Deserialize)]
enum Node {
    /// Not seen yet, gone, or something like a socket.
    #[default]
    Nothing,
    LeftOut,
    File(Option<Stamp>, Version),
    Folder(Folder),
}

/// No program can change a file and keep this, since none can set its `ctime`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    BeforeTurn,
    /// What was covered stays so, and what was left out too. Otherwise a turn could hide a change
    /// by adding a rule, and by dropping one make the user's `.env` look like its own new file.
    AfterTurn,
}

pub(super) struct Scanned {
    /// In order of path. Only after a turn.
    pub(super) changes: Vec<FileChange>,
    /// Whether the tree changed by more than its stamps.
    pub(super) is_news: bool,
    /// The inodes that the changed and removed files had before.
    pub(super) vacated: HashSet<u64>,
}

struct Scan<'a> {
    site: &'a Site,
    top: &'a OwnedFd,
    pack: &'a Pack,
    moment: Moment,
    began: i128,
    deadline: Instant,
    hooks: &'a [Vec<u8>],
    tracked: OnceLock<Tracked>,
    names: AtomicUsize,
    max_names: usize,
    is_measuring: bool,
    /// Where the pack would end with what the first pass has found so far.
    measured: AtomicU64,
    vacated: Mutex<HashSet<u64>>,
    changes: Mutex<Vec<FileChange>>,
    is_news: AtomicBool,
}

/// A folder on the disk.
struct Place<'a> {
    fd: &'a OwnedFd,
    path: &'a [u8],
    is_ignored: bool,
}

/// After an error the tree is half done, and must be dropped.
pub(super) fn scan(
    tree: &mut Folder,
    site: &Site,
    pack: &Pack,
    moment: Moment,
) -> Result<Scanned, ScanError> {
    let top = &site.open()?;
    let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().cast_signed();
    let (tracked, names, changes, is_news, vacated) = Default::default();
    let deadline = Instant::now() + MAX_TIME;
    let hooks = &site.hooks();
    let max_names = if site.has_git() { MAX_NAMES } else { MAX_NAMES_WITHOUT_GIT };
    let mut scan = Scan {
        site,
        top,
        pack,
        moment,
        began,
        deadline,
        hooks,
        tracked,
        names,
        max_names,
        is_measuring: true,
        measured: pack.end().into(),
        vacated,
        changes,
        is_news,
    };
    let rules = Rules::new(None, b"", &site.ignore_rules(top)).despite(hooks);
    let stat = fstat(top).map_err(io::Error::from)?;
    let place = Place { fd: top, path: b"", is_ignored: false };
    if scan.folder(tree, &place, &stat, &rules)? {
        (scan.is_measuring, scan.names) = (false, 0.into());
        scan.folder(tree, &place, &stat, &rules)?;
    }
    let mut changes = take(&mut *lock(&scan.changes));
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    let vacated = take(&mut *lock(&scan.vacated));
    Ok(Scanned { changes, is_news: scan.is_news.into_inner(), vacated })
}

impl Folder {
    /// The paths that are ignored and not covered, given this folder's own.
    pub(super) fn left_out(&self, path: &[u8]) -> Vec<Vec<u8>> {
        let mut paths = Vec::new();
        for Entry { name, node, .. } in &self.entries {
            match node {
                Node::LeftOut => paths.push(join(path, name)),
                Node::Folder(folder) => paths.extend(folder.left_out(&join(path, name))),
                Node::Nothing | Node::File(..) => {}
            }
        }
        paths
    }
}

impl Scan<'_> {
    /// `None` if it changed so lately that a second change could get the same time.
    fn stamp(&self, stat: &Stat) -> Option<Stamp> {
        let changed = i128::from(stat.st_ctime) * SECOND + i128::from(stat.st_ctime_nsec);
        let tick = if stat.st_ctime_nsec == 0 { 2 * SECOND } else { SECOND / 40 };
        let (inode, size) = (stat.st_ino as u64, stat.st_size as u64);
        (changed + tick < self.began).then_some(Stamp { inode, size, changed: changed as i64 })
    }

    /// Says whether anything in it is left for the second pass.
    fn folder(
        &self,
        folder: &mut Folder,
        place: &Place<'_>,
        stat: &Stat,
        outer: &Rules<'_>,
    ) -> Result<bool, ScanError> {
        let stamp = self.stamp(stat);
        let has_no_rules = folder.listed.is_some_and(|(listed, _)| Some(listed) == stamp)
            && folder.entries.binary_search_by(|entry| entry.name.as_slice().cmp(RULES)).is_err()
            && self.site.covers(&join(place.path, RULES));
        let text = if has_no_rules { Vec::new() } else { disk::read(place.fd, RULES, MAX_RULES) };
        let rules = Rules::new(Some(outer), place.path, &text);
        let listed = stamp.map(|stamp| (stamp, rules.fingerprint));
        if listed.is_none() || listed != folder.listed {
            let obeys_rules = self.list(folder, place, &rules)?;
            folder.listed = listed.filter(|_| obeys_rules);
        }
        if self.names.fetch_add(folder.entries.len(), Relaxed) + folder.entries.len()
            > self.max_names
        {
            return Err(ScanError::TooMuch);
        }
        let entries = folder.entries.par_iter_mut().filter(|it| self.is_measuring || it.is_due);
        let visit = |entry: &mut Entry| {
            entry.is_due = self.entry(entry, place, &rules)?;
            Ok(entry.is_due)
        };
        entries.map(visit).try_reduce(|| false, |a, b| Ok(a || b))
    }

    /// Says whether each entry is now as the rules would have it.
    fn list(
        &self,
        folder: &mut Folder,
        place: &Place<'_>,
        rules: &Rules<'_>,
    ) -> Result<bool, ScanError> {
        let known = take(&mut folder.entries).into_iter().map(|entry| (entry.name, entry.node));
        let (mut known, mut obeys_rules) = (known.collect::<BTreeMap<_, _>>(), true);
        for found in Dir::read_from(place.fd).map_err(io::Error::from)? {
            let found = found.map_err(io::Error::from)?;
            let name = found.file_name().to_bytes();
            let path = join(place.path, name);
            let is_gits = Unasked::is_bookkeeping(&path) && !self.leads_to_hook(&path);
            // That of a nested repository is noted, since it must travel with its folder.
            if matches!(name, b"." | b"..")
                || !self.site.covers(&path)
                || (is_gits && disk::is_within(&path, b".git"))
            {
                continue;
            } else if folder.entries.len() == self.max_names || Instant::now() > self.deadline {
                return Err(ScanError::TooMuch);
            }
            let is_folder = match found.file_type() {
                FileType::Unknown => statat(place.fd, name, AtFlags::SYMLINK_NOFOLLOW)
                    .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir()),
                kind => kind.is_dir(),
            };
            let is_ignored = place.is_ignored || rules.ignore(&path, is_folder);
            let is_covered = !is_gits && (!is_ignored || self.is_covered_anyway(&path, name));
            let node = match known.remove(name) {
                Some(node) if matches!(node, Node::LeftOut) != is_covered => node,
                Some(node) if self.moment == Moment::AfterTurn => {
                    obeys_rules = false;
                    self.is_news.store(true, Relaxed);
                    node
                }
                _ => {
                    self.is_news.store(true, Relaxed);
                    if is_covered { Node::Nothing } else { Node::LeftOut }
                }
            };
            folder.entries.push(Entry { name: name.into(), is_ignored, node, is_due: true });
        }
        folder.entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        known.into_iter().for_each(|(name, node)| self.gone(&join(place.path, &name), node));
        Ok(obeys_rules)
    }

    fn is_covered_anyway(&self, path: &[u8], name: &[u8]) -> bool {
        let read = || Tracked::read(&disk::read(self.top, b".git/index", MAX_INDEX));
        name == RULES
            || disk::is_within(&self.site.workspace, path)
            || unasked().runs(path).is_some()
            || unasked().leads_to_some(name)
            || self.leads_to_hook(path)
            || self.tracked.get_or_init(read).has(path)
    }

    fn leads_to_hook(&self, path: &[u8]) -> bool {
        self.hooks.iter().any(|it| disk::is_within(path, it) || disk::is_within(it, path))
    }

    fn max_kept(&self) -> u64 {
        if self.moment == Moment::AfterTurn { 2 * MAX_KEPT } else { MAX_KEPT }
    }

    /// Says whether it is left for the second pass.
    fn entry(
        &self,
        Entry { name, is_ignored, node, .. }: &mut Entry,
        place: &Place<'_>,
        rules: &Rules<'_>,
    ) -> Result<bool, ScanError> {
        if matches!(node, Node::LeftOut) {
            return Ok(false);
        }
        let path = || join(place.path, name);
        let stat = match statat(place.fd, name.as_slice(), AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => stat,
            Err(Errno::NOENT | Errno::ACCESS) => {
                self.gone(&path(), take(node));
                return Ok(false);
            }
            Err(error) => return Err(io::Error::from(error).into()),
        };
        let stamp = self.stamp(&stat);
        let before = match node {
            Node::File(known, _) if stamp.is_some() && *known == stamp => return Ok(false),
            Node::File(_, version) => Some(*version),
            _ => None,
        };
        let (path, kind) = (path(), FileType::from_raw_mode(stat.st_mode));
        if kind.is_dir() && disk::names(&path).count() <= MAX_DEPTH {
            match disk::folder(place.fd, name) {
                Ok(fd) => {
                    let mut folder = match take(node) {
                        Node::Folder(folder) => folder,
                        other => {
                            self.gone(&path, other);
                            Folder::default()
                        }
                    };
                    let place = Place { fd: &fd, path: &path, is_ignored: *is_ignored };
                    let is_due = self.folder(&mut folder, &place, &stat, rules)?;
                    *node = Node::Folder(folder);
                    return Ok(is_due);
                }
                Err(Errno::ACCESS | Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
                Err(error) => return Err(io::Error::from(error).into()),
            }
        } else if !(kind.is_dir() || kind.is_file() || kind.is_symlink()) {
            self.gone(&path, take(node));
            return Ok(false);
        }
        let (inode, size) = (stat.st_ino as u64, stat.st_size as u64);
        if self.is_measuring {
            // A file of the same size may only have been touched, and then takes no room.
            let may_be_kept =
                before.and_then(|it| it.blob().ok()).is_some_and(|it| it.size == size);
            let added = if may_be_kept || size > MAX_FILE { 0 } else { size };
            let fits = self.measured.fetch_add(added, Relaxed) + added <= self.max_kept();
            return if fits { Ok(true) } else { Err(ScanError::TooMuch) };
        }
        let after = self.keep(place.fd, name, &stat, before)?;
        // This matches no later stamp, but still tells which file was here.
        let stamp = stamp.or(Some(Stamp { inode, size, changed: i64::MIN }));
        match replace(node, Node::File(stamp, after)) {
            Node::File(known, _) => lock(&self.vacated).extend(known.map(|it| it.inode)),
            other => self.gone(&path, other),
        }
        self.record(&path, before, Some(after));
        Ok(false)
    }

    /// Puts a file or a link in the pack, unless its bytes are those that it had `before`.
    fn keep(
        &self,
        folder: &OwnedFd,
        name: &[u8],
        stat: &Stat,
        before: Option<Version>,
    ) -> Result<Version, ScanError> {
        let modified = i128::from(stat.st_mtime) * SECOND + i128::from(stat.st_mtime_nsec);
        let (size, pack) = (stat.st_size as u64, self.pack);
        let known = before.and_then(|before| before.blob().ok()).filter(|blob| blob.size == size);
        if size > MAX_FILE {
            return Ok(Version::TooLarge { size, modified });
        } else if pack.end() + size > self.max_kept() {
            return Err(ScanError::TooMuch);
        } else if FileType::from_raw_mode(stat.st_mode).is_symlink()
            && let Ok(target) = readlinkat(folder, name, Vec::new())
        {
            let target = match (known, target.as_bytes()) {
                (Some(blob), target) if pack.holds(blob, target)? => blob,
                (_, target) => pack.add(target, target.len() as u64)?,
            };
            return Ok(Version::Link { target });
        }
        let Ok(mut file) = disk::file(folder, name) else {
            return Ok(Version::Unreadable { modified });
        };
        let bytes = match known {
            Some(blob) if pack.holds(blob, &file)? => blob,
            Some(_) => file.rewind().and_then(|()| pack.add(file, size))?,
            None => pack.add(file, size)?,
        };
        Ok(Version::File { bytes, mode: stat.st_mode as u32 & 0o777 })
    }

    fn gone(&self, path: &[u8], node: Node) {
        match node {
            Node::Nothing | Node::LeftOut => {}
            Node::File(known, version) => {
                lock(&self.vacated).extend(known.map(|it| it.inode));
                self.record(path, Some(version), None);
            }
            Node::Folder(Folder { entries, .. }) => {
                entries
                    .into_iter()
                    .for_each(|entry| self.gone(&join(path, &entry.name), entry.node));
            }
        }
    }

    fn record(&self, path: &[u8], before: Option<Version>, after: Option<Version>) {
        if before != after {
            self.is_news.store(true, Relaxed);
            if self.moment == Moment::AfterTurn {
                lock(&self.changes).push(FileChange { path: path.into(), before, after });
            }
        }
    }
}
