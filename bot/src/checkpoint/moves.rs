//! Finds where a turn has put ignored files. No checkpoint had them, so an undo must move them back
//! and never delete them.
#![allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "`Stat` differs by system")]

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::iter::successors;
use std::os::fd::OwnedFd;

use ringclaw_proxy::sensitive::Unasked;
use rustix::fs::{AtFlags, Dir, FileType, Stat, statat};
use serde::{Deserialize, Serialize};

use super::change::FileChange;
use super::disk::{self, is_within, join, split};
use super::ignore::is_cache;
use super::scan::{SECOND, Scanned};
use super::site::Site;

/// How many names within ignored folders are noted. The rest are known only by their age.
const MAX_WITHIN: usize = 10_000;
/// How many new files of the same name are compared with one that has gone.
const MAX_NAMESAKES: usize = 100;

type Path = Vec<u8>;

/// What git ignores at one moment.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ignored(BTreeMap<Path, Facts>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Facts {
    inode: u64,
    /// Not every disk knows it.
    born: Option<i128>,
    modified: i128,
    size: u64,
    is_folder: bool,
    has_other_names: bool,
}

/// What one turn did with ignored files.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Moves {
    /// Each path before and after the turn, in the order in which they go back.
    pub(super) moved: Vec<(Path, Path)>,
    /// These may hold an ignored file's content, but have no known place to go back to.
    pub(super) spared: BTreeSet<Path>,
    /// These were ignored, and are not found anywhere.
    pub(super) lost: Vec<Path>,
}

impl Facts {
    fn of(folder: &OwnedFd, name: &[u8]) -> Option<Self> {
        let stat = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(Self {
            inode: stat.st_ino as u64,
            born: born(folder, name, &stat),
            modified: i128::from(stat.st_mtime) * SECOND + i128::from(stat.st_mtime_nsec),
            size: stat.st_size as u64,
            is_folder: FileType::from_raw_mode(stat.st_mode).is_dir(),
            has_other_names: stat.st_nlink > 1,
        })
    }

    fn at(top: &OwnedFd, path: &[u8]) -> Option<Self> {
        Self::of(&disk::parent(top, path, false).ok()?, split(path).1)
    }

    /// The inode is not enough, since a new file often gets that of one just deleted.
    fn identity(self) -> (u64, i128) {
        (self.inode, self.born.unwrap_or(self.modified))
    }
}

#[cfg(target_os = "linux")]
fn born(folder: &OwnedFd, name: &[u8], _: &Stat) -> Option<i128> {
    use rustix::fs::{StatxFlags, statx};
    let found = statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME).ok()?;
    let time = i128::from(found.stx_btime.tv_sec) * SECOND + i128::from(found.stx_btime.tv_nsec);
    (found.stx_mask & StatxFlags::BTIME.bits() != 0 && time > 0).then_some(time)
}

#[cfg(not(target_os = "linux"))]
fn born(_: &OwnedFd, _: &[u8], stat: &Stat) -> Option<i128> {
    let time = i128::from(stat.st_birthtime) * SECOND + i128::from(stat.st_birthtime_nsec);
    (time > 0).then_some(time)
}

impl Ignored {
    /// Notes what a scan has `left_out`, and what lies in those folders, the nearest first.
    pub(super) fn note(left_out: Vec<Path>, top: &OwnedFd, site: &Site) -> Self {
        let (mut all, mut waiting, mut room) =
            (BTreeMap::new(), VecDeque::from(left_out), MAX_WITHIN);
        let mut open: Option<(Path, OwnedFd)> = None;
        while let Some(path) = waiting.pop_front() {
            let (above, name) = split(&path);
            if open.as_ref().is_none_or(|(known, _)| known != above) {
                open = disk::parent(top, &path, false).ok().map(|fd| (above.into(), fd));
            }
            let Some((_, parent)) = &open else { continue };
            let Some(facts) = Facts::of(parent, name) else { continue };
            if facts.is_folder && room > 0 && !is_cache(name) && !Unasked::is_bookkeeping(&path) {
                let listed = disk::folder(parent, name).and_then(Dir::new).into_iter().flatten();
                let within = listed
                    .map_while(Result::ok)
                    .filter(|it| !matches!(it.file_name().to_bytes(), b"." | b".."))
                    .map(|it| join(&path, it.file_name().to_bytes()))
                    .filter(|it| site.covers(it));
                waiting.extend(within.take(room).inspect(|_| room -= 1));
            }
            all.insert(path, facts);
        }
        Self(all)
    }

    /// Compares these, from when the turn `began`, with what is on the disk after it.
    pub(super) fn trace(&self, now: &Self, found: &Scanned, top: &OwnedFd, began: i128) -> Moves {
        let (written, removed): (Vec<_>, Vec<_>) =
            found.changes.iter().partition(|it| it.after.is_some());
        let emptied: HashSet<_> = removed.iter().flat_map(|it| ancestors(&it.path)).collect();
        let paths = written.iter().map(|it| &it.path).chain(now.0.keys());
        let paths: BTreeSet<_> = paths.flat_map(|path| ancestors(path)).collect();
        let look = |path: &[u8]| now.0.get(path).copied().or_else(|| Facts::at(top, path));
        let seen: BTreeMap<_, _> =
            paths.into_iter().filter_map(|path| Some((path, look(path)?))).collect();
        let places: HashMap<_, _> = seen.iter().map(|(path, it)| (it.identity(), *path)).collect();
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        for (path, facts) in &seen {
            if facts.born.is_some_and(|born| born >= began) {
                namesakes.entry((split(path).1, facts.is_folder)).or_default().push(*path);
            }
        }

        let (mut moved, mut lost) = (BTreeMap::<&[u8], &[u8]>::new(), Vec::new());
        let mut taken = HashSet::new();
        for (path, facts) in &self.0 {
            let carried = |path: &[u8]| {
                let moved = ancestors(path).find_map(|above| moved.get_key_value(above));
                let rest = moved.and_then(|(from, to)| Some((*to, path.strip_prefix(*from)?)));
                rest.map_or_else(|| path.to_vec(), |(to, rest)| [to, rest].concat())
            };
            let there = look(&carried(path));
            if there.is_some_and(|there| there.identity() == facts.identity()) {
                continue;
            }
            // A copy, or an editor's save, makes a new file in the folder's new place.
            let copy = || {
                let all = namesakes.get(&(split(path).1, facts.is_folder))?;
                let free = all.iter().take(MAX_NAMESAKES).filter(|to| !taken.contains(*to));
                let renamed = free.map(|to| (renamed_part(path, to), *to));
                renamed.filter(|(part, _)| there.is_none() && emptied.contains(part)).min()
            };
            let outermost = ancestors(path).filter(|above| self.0.contains_key(*above)).last();
            match places.get(&facts.identity()).copied().or_else(|| Some(copy()?.1)) {
                // What happens within one ignored folder is no part of a turn.
                Some(to) if outermost.is_some_and(|it| is_within(to, &carried(it))) => {}
                Some(to) => {
                    taken.insert(to);
                    moved.insert(path, to);
                }
                None if Unasked::is_bookkeeping(path) => {}
                None if there.is_none() && !facts.is_folder => lost.push((path, facts.size)),
                None => {}
            }
        }

        let names: HashSet<_> = lost.iter().map(|(path, _)| split(path).1).collect();
        let sizes: HashSet<_> = lost.iter().map(|it| it.1).filter(|size| *size > 0).collect();
        let is_spared = |FileChange { path, .. }: &FileChange| {
            let Some(facts) = seen.get(path.as_slice()) else { return false };
            let is_stranger = facts.born.is_some_and(|born| born < began)
                && !facts.has_other_names
                && !found.vacated.contains(&facts.inode);
            !ancestors(path).any(|above| taken.contains(above))
                && (is_stranger || names.contains(split(path).1) || sizes.contains(&facts.size))
        };
        let spared = written.iter().filter(|it| is_spared(it)).map(|it| it.path.clone()).collect();
        let mut moved: Vec<(Path, Path)> =
            moved.into_iter().map(|(from, to)| (from.into(), to.into())).collect();
        // What was put into a moved folder must leave it before the folder goes back.
        moved.sort_by_cached_key(|(_, to)| !ancestors(to).skip(1).any(|it| taken.contains(it)));
        Moves { moved, spared, lost: lost.into_iter().map(|(path, _)| path.clone()).collect() }
    }
}

/// The path itself, and then each folder above it.
pub(super) fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    successors(Some(path), |path| Some(split(path).0)).take_while(|path| !path.is_empty())
}

/// What is left of `from` without the last names that it shares with `to`.
fn renamed_part<'a>(from: &'a [u8], to: &[u8]) -> &'a [u8] {
    let shared = ancestors(from).zip(ancestors(to)).take_while(|(a, b)| split(a).1 == split(b).1);
    shared.last().map_or(from, |(last, _)| split(last).0)
}
