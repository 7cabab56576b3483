//! Makes a change on the disk. Each file is replaced whole, and doing it twice does no harm, so
//! whatever interrupts it, the same command finishes it.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{
    AtFlags, Mode, OFlags, RenameFlags, openat, readlinkat, renameat, renameat_with, statat,
    symlinkat, unlinkat,
};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::change::{FileChange, Version};
use super::disk::{self, split};
use super::moves::{Moves, ancestors};
use super::pack::Pack;
use super::site::Site;

/// A file is written under this name, and then renamed.
const DRAFT: &[u8] = b".ringclaw-undo";
const CHANGED: &str = "changed since";

#[derive(Default)]
pub(super) struct Restored {
    pub(super) written: Vec<Vec<u8>>,
    pub(super) removed: Vec<Vec<u8>>,
    /// Each with the reason.
    pub(super) left_alone: Vec<(Vec<u8>, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Way {
    Back,
    Forth,
}

/// What it takes to undo or redo a turn.
pub(super) struct Plan {
    pub(super) changes: Vec<FileChange>,
    /// Each ignored file or folder, and where it goes.
    pub(super) renames: Vec<(Vec<u8>, Vec<u8>)>,
    pub(super) spared: Vec<Vec<u8>>,
}

impl Plan {
    pub(super) fn new(turn: &[FileChange], moves: &Moves, way: Way) -> Self {
        let arrived: HashSet<_> = moves.moved.iter().map(|(_, to)| to.as_slice()).collect();
        // A rename takes care of what arrived, so only what that replaced is left to change.
        let changes = turn.iter().map(|change| {
            let has_arrived = ancestors(&change.path).any(|path| arrived.contains(path));
            FileChange { after: change.after.filter(|_| !has_arrived), ..change.clone() }
        });
        let (changes, moved) = (changes.filter(|it| it.before != it.after), moves.moved.iter());
        match way {
            Way::Back => Self {
                changes: changes
                    .filter(|it| !moves.spared.contains(&it.path))
                    .map(|it| it.reversed())
                    .collect(),
                renames: moved.map(|(from, to)| (to.clone(), from.clone())).collect(),
                spared: moves.spared.iter().cloned().collect(),
            },
            Way::Forth => Self {
                changes: changes.collect(),
                renames: moved.rev().cloned().collect(),
                spared: Vec::new(),
            },
        }
    }
}

pub(super) fn restore(plan: &Plan, site: &Site, pack: &Pack) -> io::Result<Restored> {
    let (top, mut restored) = (site.open()?, Restored::default());
    // Removals come first, since a file or a link may stand where a folder belongs.
    let (removals, writes) = plan.changes.iter().partition(|it| it.after.is_none());
    apply_all(removals, &top, site, pack, &mut restored)?;
    let mut waiting = Vec::from_iter(&plan.renames);
    // One rename can make room for another, so each gets a second try.
    for is_last in [false, true] {
        for pair @ (from, to) in std::mem::take(&mut waiting) {
            match rename(from, to, &top, site) {
                Ok(()) => restored.written.push(to.clone()),
                Err(error) if error.kind() == ErrorKind::StorageFull => return Err(error),
                Err(_) if !is_last => waiting.push(pair),
                Err(error) => {
                    let why = format!("ignored, and cannot be moved: {}", error.kind());
                    restored.left_alone.push((from.clone(), why));
                }
            }
        }
    }
    apply_all(writes, &top, site, pack, &mut restored)?;
    let why = "it may be the only copy of a file that no checkpoint had";
    restored.left_alone.extend(plan.spared.iter().map(|path| (path.clone(), why.into())));
    Ok(restored)
}

/// Replaces nothing but an empty folder.
fn rename(from: &[u8], to: &[u8], top: &OwnedFd, site: &Site) -> io::Result<()> {
    let find = |path| {
        let folder = disk::parent(top, path, false)?;
        statat(&folder, split(path).1, AtFlags::SYMLINK_NOFOLLOW)?;
        io::Result::Ok(folder)
    };
    // An attempt that was cut short may have moved it already.
    let Ok(source) = find(from) else { return find(to).map(drop) };
    let target = disk::parent(top, to, true)?;
    _ = unlinkat(&target, split(to).1, AtFlags::REMOVEDIR);
    renameat_with(source, split(from).1, target, split(to).1, RenameFlags::NOREPLACE)?;
    remove_empty_folders(top, split(from).0, site);
    Ok(())
}

/// Takes each file that is still as it was `before` to what it is `after`.
fn apply_all(
    changes: Vec<&FileChange>,
    top: &OwnedFd,
    site: &Site,
    pack: &Pack,
    restored: &mut Restored,
) -> io::Result<()> {
    for change in changes {
        let unkept = change.before.iter().chain(&change.after).find_map(|it| it.blob().err());
        let why = match unkept.map_or_else(|| apply(change, top, site, pack), |why| Ok(Some(why))) {
            Ok(why) => why,
            Err(error) => match error.kind() {
                ErrorKind::PermissionDenied | ErrorKind::ResourceBusy => {
                    Some(error.kind().to_string())
                }
                _ => return Err(error),
            },
        };
        match why {
            None if change.after.is_none() => restored.removed.push(change.path.clone()),
            None => restored.written.push(change.path.clone()),
            Some(why) => restored.left_alone.push((change.path.clone(), why)),
        }
    }
    Ok(())
}

/// Gives the reason if it leaves the file alone.
fn apply(
    FileChange { path, before, after }: &FileChange,
    top: &OwnedFd,
    site: &Site,
    pack: &Pack,
) -> io::Result<Option<String>> {
    let name = split(path).1;
    let folder = match disk::parent(top, path, before.is_none()) {
        Ok(folder) => folder,
        Err(error) => {
            return match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                    Ok(after.map(|_| CHANGED.into()))
                }
                _ => Err(error),
            };
        }
    };
    if before.is_none() {
        // This removes only an empty folder, which no checkpoint holds.
        _ = unlinkat(&folder, name, AtFlags::REMOVEDIR);
    }
    let is = |version| is_at(&folder, name, version, pack);
    if is(*after)? {
        return Ok(None);
    }
    _ = unlinkat(&folder, DRAFT, AtFlags::empty());
    // The draft comes first, so that little time passes between the check and the rename.
    let replaced = after.map_or(Ok(()), |after| draft(&folder, after, pack)).and_then(|()| {
        match (is(*before)?, after) {
            (false, _) => return Ok(Some(CHANGED.into())),
            (true, Some(_)) => renameat(&folder, DRAFT, &folder, name)?,
            (true, None) => unlinkat(&folder, name, AtFlags::empty())?,
        }
        Ok(None)
    });
    _ = unlinkat(&folder, DRAFT, AtFlags::empty());
    if after.is_none() {
        remove_empty_folders(top, split(path).0, site);
    }
    replaced
}

fn is_at(folder: &OwnedFd, name: &[u8], version: Option<Version>, pack: &Pack) -> io::Result<bool> {
    match version {
        None => Ok(matches!(statat(folder, name, AtFlags::SYMLINK_NOFOLLOW), Err(Errno::NOENT))),
        Some(Version::File { bytes, mode }) => disk::file(folder, name).map_or(Ok(false), |file| {
            Ok(file.metadata()?.permissions().mode() & 0o777 == mode && pack.holds(bytes, file)?)
        }),
        Some(Version::Link { target }) => readlinkat(folder, name, Vec::new())
            .map_or(Ok(false), |found| pack.holds(target, found.as_bytes())),
        Some(Version::TooLarge { .. } | Version::Unreadable { .. }) => Ok(false),
    }
}

fn draft(folder: &OwnedFd, version: Version, pack: &Pack) -> io::Result<()> {
    let mut bytes = pack.read(version.blob().map_err(io::Error::other)?);
    if let Version::File { mode, .. } = version {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(folder, DRAFT, flags, Mode::RUSR)?);
        io::copy(&mut bytes, &mut file)?;
        return file.set_permissions(Permissions::from_mode(mode));
    }
    let mut target = Vec::new();
    bytes.read_to_end(&mut target)?;
    Ok(symlinkat(target.as_slice(), folder, DRAFT)?)
}

/// As git does. The agent's own folder stays.
fn remove_empty_folders(top: &OwnedFd, mut path: &[u8], site: &Site) {
    while !disk::is_within(&site.workspace, path)
        && let Ok(parent) = disk::parent(top, path, false)
        && unlinkat(parent, split(path).1, AtFlags::REMOVEDIR).is_ok()
    {
        path = split(path).0;
    }
}
