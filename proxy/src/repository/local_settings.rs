//! The agents' own settings that the user's checkout has and git ignores. A clone has current copies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, mkdirat, openat, renameat, unlinkat};
use rustix::io::Errno;

use super::branch::Branch;
use super::git::{GitError, fields};
use super::host::HostRepository;
use super::inside::ignore_rule;
use super::work::{BROUGHT, Brought};
use super::{quoted, screening};
use crate::kernel::open_exactly;
use crate::profile::{WorkspaceSettings, unasked};
use crate::store;

/// The most files and folders that are looked at, and the largest file, in bytes.
const MAX_ENTRIES: usize = 2000;
const MAX_FILE: u64 = 1 << 20;
/// The most files that the sender is told of.
const MAX_NAMED: usize = 5;
const READ: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK);

struct Copy {
    content: Vec<u8>,
    is_program: bool,
}

/// Makes the clone's copies as the user's files are now, and gives notices of what it lacks.
/// Anyone but the operator gets none, and loses those that the clone has.
pub(super) fn refresh(
    host: &HostRepository,
    branch: &Branch,
    is_operators: bool,
) -> Result<Vec<String>, GitError> {
    let (mut wanted, mut notices) = (BTreeMap::new(), Vec::new());
    let within = branch.workspace.strip_prefix(&host.root).unwrap_or(Path::new(""));
    let found = if is_operators { find(&host.root, within, &mut notices) } else { Vec::new() };
    let lacks = |path: &[u8], why| format!("The agent's clone lacks your {}: {why}.", quoted(path));
    for path in host.ignored(&Vec::from_iter(found.iter().map(String::as_bytes)))? {
        match read(&host.root, Path::new(OsStr::from_bytes(path)), &mut notices) {
            Ok(copy) => _ = wanted.insert(String::from_utf8_lossy(path).into_owned(), copy),
            Err(why) => notices.push(lacks(path, why)),
        }
    }
    let (record, had) = (branch.store().join(BROUGHT), Brought::read(&branch.store()).paths);
    let mut all = BTreeSet::from_iter(had.iter().chain(wanted.keys()).cloned());
    let committed = committed(branch, &all)?;
    all.retain(|path| !committed.contains(path));
    // The record comes first, so that no crash leaves a copy that passes for the agent's work.
    if all != had {
        store::write(&record, &Brought { paths: all.clone() })?;
    }
    let mut paths = all.clone();
    for path in &all {
        match wanted.get(path) {
            Some(copy) => {
                let failure = put(branch, path.as_ref(), copy).err();
                notices.extend(failure.map(|why| lacks(path.as_bytes(), why)));
            }
            None if remove(&branch.checkout(), path.as_ref()).is_ok() => _ = paths.remove(path),
            None => {}
        }
    }
    if !paths.is_empty() {
        // This only spares the agent a mistake, since the import refuses a commit with such a file.
        _ = exclude(&branch.checkout(), &paths);
    }
    if paths != all {
        store::write(&record, &Brought { paths })?;
    }
    notices.truncate(MAX_NAMED);
    Ok(notices)
}

/// The settings in the workspace and in each folder above it, as paths from the root.
fn find(root: &Path, within: &Path, notices: &mut Vec<String>) -> Vec<String> {
    let names = || WorkspaceSettings::all().flat_map(|it| it.folder.iter().chain(it.others));
    let starts = within.ancestors().flat_map(|folder| names().map(|name| folder.join(name)));
    // Git answers no question about a path that lies beyond a link.
    let is_direct = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
    let starts = starts.filter(|path| root.join(path).parent().is_some_and(is_direct));
    // Going level by level, the limit spares the main files, which lie at the top.
    let (mut next, mut found, mut looked) = (VecDeque::from_iter(starts), Vec::new(), 0);
    while let Some(path) = next.pop_front() {
        let Ok(about) = root.join(&path).symlink_metadata() else { continue };
        looked += 1;
        if looked > MAX_ENTRIES {
            notices.push(format!(
                "Your agents' settings have over {MAX_ENTRIES} files, so the agent's clone may lack some."
            ));
            break;
        } else if !about.is_dir() {
            found.extend(path.to_str().map(Into::into));
        } else if !root.join(&path).join(".git").exists() {
            let entries = fs::read_dir(root.join(&path)).into_iter().flatten().flatten();
            let paths = entries.take(MAX_ENTRIES).map(|entry| path.join(entry.file_name()));
            next.extend(paths.filter(|it| unasked().runs(it.as_os_str().as_bytes()).is_some()));
        }
    }
    found
}

fn read(root: &Path, path: &Path, notices: &mut Vec<String>) -> io::Result<Copy> {
    // Worktrees often share one file by links. A link under another name could bring any file.
    let real = root.join(path).canonicalize()?;
    if real.file_name() != path.file_name() || !real.is_file() {
        return Err(io::Error::other("it is no file, or is a link to one of another name"));
    }
    let (file, mut content) = (File::from(open_exactly(&real, READ)?), Vec::new());
    if (&file).take(MAX_FILE + 1).read_to_end(&mut content)? as u64 > MAX_FILE {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE >> 20)));
    }
    let is_json = path.extension().is_some_and(|end| end == "json" || end == "jsonc");
    let cleaned = is_json.then(|| screening::json_without_secrets(&content)).flatten();
    let (is_cleaned, content) = (cleaned.is_some(), cleaned.unwrap_or(content));
    if screening::is_secret(path, &content) || crate::sensitive::store_around(&real).is_some() {
        return Err(io::Error::other("it holds a secret"));
    } else if is_cleaned {
        let name = quoted(path.as_os_str().as_bytes());
        notices.push(format!("The agent has your {name} without the secrets in it."));
    }
    Ok(Copy { content, is_program: file.metadata()?.permissions().mode() & 0o100 != 0 })
}

/// Those of `paths` that the session's commits hold. A copy there would be a change to them.
fn committed(branch: &Branch, paths: &BTreeSet<String>) -> Result<BTreeSet<String>, GitError> {
    let mut found = BTreeSet::new();
    if paths.is_empty() {
        return Ok(found);
    }
    let (work, git) = (branch.work()?, branch.store_git());
    for commit in BTreeSet::from_iter(work.now.tip.iter().chain(&work.seen.commit)) {
        let ask = ["--literal-pathspecs", "ls-tree", "-z", "--name-only", commit, "--"];
        let ask = Vec::from_iter(ask.into_iter().chain(paths.iter().map(String::as_str)));
        found.extend(fields(&git.run(&ask)?).map(|it| String::from_utf8_lossy(it).into_owned()));
    }
    Ok(found)
}

fn put(branch: &Branch, path: &Path, Copy { content, is_program }: &Copy) -> io::Result<()> {
    let (folder, name) = place(&branch.checkout(), path, true)?;
    let is_same = |file: File| {
        let about = file.metadata().ok().filter(fs::Metadata::is_file)?;
        let mut old = Vec::new();
        file.take(MAX_FILE + 1).read_to_end(&mut old).ok()?;
        Some(old == *content && (about.permissions().mode() & 0o100 != 0) == *is_program)
    };
    let old = openat(&folder, &name, READ | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    if old.ok().map(File::from).and_then(is_same) == Some(true) {
        return Ok(());
    }
    // The draft lies outside the clone, and the rename replaces a link without following it.
    let draft = branch.folder().join("setting");
    fs::write(&draft, content)?;
    fs::set_permissions(
        &draft,
        PermissionsExt::from_mode(if *is_program { 0o755 } else { 0o644 }),
    )?;
    Ok(renameat(CWD, &draft, &folder, name)?)
}

fn remove(checkout: &Path, path: &Path) -> io::Result<()> {
    let unlink = |(folder, name)| Ok(unlinkat(&folder, name, AtFlags::empty())?);
    match place(checkout, path, false).and_then(unlink) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// The rule that ignores a file on the host may be in no commit.
fn exclude(checkout: &Path, paths: &BTreeSet<String>) -> io::Result<()> {
    let flags = OFlags::RDWR | OFlags::APPEND | OFlags::NONBLOCK;
    let mut file = File::from(open_exactly(&checkout.join(".git/info/exclude"), flags)?);
    if !file.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut old = Vec::new();
    (&file).take(MAX_FILE).read_to_end(&mut old)?;
    let old = BTreeSet::from_iter(old.split(|&byte| byte == b'\n'));
    let rules = paths.iter().map(|path| ignore_rule(path.as_bytes()));
    let new = rules.filter(|rule| !old.contains(rule.trim_ascii_start()));
    file.write_all(&Vec::from_iter(new.flatten()))
}

/// Opens the clone's folder that holds `path`, through no link, and gives the file's name there.
fn place(checkout: &Path, path: &Path, may_make: bool) -> io::Result<(OwnedFd, PathBuf)> {
    let (above, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY;
    let mut folder = open_exactly(checkout, flags)?;
    for step in above {
        if may_make {
            _ = mkdirat(&folder, step, Mode::from_raw_mode(0o755));
        }
        let next = openat(&folder, step, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
        folder = next.map_err(|error| match error {
            Errno::LOOP | Errno::NOTDIR => io::Error::other("a link or a file is in its way there"),
            error => error.into(),
        })?;
    }
    Ok((folder, name.into()))
}
