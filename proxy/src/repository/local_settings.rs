//! The agents' own settings that git ignores, and the files that `carry` names. A clone has current copies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, unlinkat};
use rustix::io::Errno;

use super::branch::Branch;
use super::carried_files::{self, Original, may_come};
use super::carry_list::{CarryList, MAX_SEARCHED};
use super::git::{GitError, fields};
use super::host::HostRepository;
use super::inside::ignore_rule;
use super::layers::Layers;
use super::work::{BROUGHT, Brought, Carried};
use super::{quoted, screening};
use crate::kernel::open_exactly;
use crate::policy::BranchRules;
use crate::profile::{INSTRUCTIONS, WorkspaceSettings, unasked};
use crate::store;

/// The most files and folders that are looked at, and the largest file, in bytes.
const MAX_ENTRIES: usize = 2000;
const MAX_FILE: u64 = 1 << 20;
/// The most bytes of single files that `carry` brings.
const MAX_CARRIED: u64 = 256 << 20;
/// The most files that the sender is told of.
const MAX_NAMED: usize = 5;
const READ: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK);

struct Copy {
    content: Vec<u8>,
    is_program: bool,
    /// The time of a carried file's original.
    modified: Option<SystemTime>,
}

/// What a clone is to have. A file with no [`Copy`] stays as it is there.
#[derive(Default)]
struct Wanted {
    files: BTreeMap<String, Option<Copy>>,
    carried: BTreeMap<String, Carried>,
    notices: Vec<String>,
}

fn lacks(path: &[u8], why: impl Display) -> String {
    format!("The agent's clone lacks your {}: {why}.", quoted(path))
}

/// Makes the clone's copies as the user's files are now, and gives notices of what it lacks.
/// Anyone but the operator gets no settings and no secret, and loses those that the clone has.
pub(super) fn refresh(
    host: &HostRepository,
    branch: &Branch,
    layers: &Layers,
    rules: &BranchRules,
) -> Result<Vec<String>, GitError> {
    let (record, had) = (branch.store().join(BROUGHT), Brought::read(&branch.store()));
    let mut wanted = Wanted::default();
    if rules.has_local_settings {
        wanted.add_settings(host, branch)?;
    }
    wanted.add_carried(host, branch, rules, &had)?;
    let Wanted { files, carried, mut notices } = wanted;
    let mut all = BTreeSet::from_iter(had.paths.iter().chain(files.keys()).cloned());
    let committed = committed(branch, &all)?;
    all.retain(|path| !committed.contains(path));
    // The record comes first, so that no crash leaves a copy that passes for the agent's work.
    let before = Brought { paths: all.clone(), carried: had.carried.clone() };
    if before != had {
        store::write(&record, &before)?;
    }
    let mut now = Brought { paths: all.clone(), carried };
    for path in &all {
        // What the agent has generated again is its own, unless that began as a secret.
        let is_agents = |old: &Carried| !old.is_secret && is_changed(branch, path, old);
        match files.get(path) {
            Some(None) => {}
            Some(Some(copy)) => {
                if let Err(why) = put(layers, path.as_ref(), copy) {
                    notices.push(lacks(path.as_bytes(), why));
                    now.carried.remove(path);
                }
            }
            None if had.carried.get(path).is_some_and(is_agents)
                || remove(layers, path.as_ref()).is_ok() =>
            {
                now.paths.remove(path);
            }
            None => {}
        }
    }
    now.carried.retain(|path, _| now.paths.contains(path));
    if !now.paths.is_empty() {
        // This only spares the agent a mistake, since the import refuses a commit with such a file.
        _ = exclude(layers, &now.paths);
    }
    if now != before {
        store::write(&record, &now)?;
    }
    notices.truncate(MAX_NAMED);
    Ok(notices)
}

/// Whether the agent has changed its copy of a carried file.
fn is_changed(branch: &Branch, path: &str, copied: &Carried) -> bool {
    branch.checkout().join(path).symlink_metadata().is_ok_and(|now| !copied.describes(&now))
}

impl Wanted {
    fn add_settings(&mut self, host: &HostRepository, branch: &Branch) -> Result<(), GitError> {
        let within = branch.workspace.strip_prefix(&host.root).unwrap_or(Path::new(""));
        let found = find(&host.root, within, &mut self.notices);
        for path in host.ignored(&Vec::from_iter(found.iter().map(String::as_bytes)))? {
            match read(&host.root, Path::new(OsStr::from_bytes(path)), &mut self.notices) {
                Ok(copy) => _ = self.files.insert(String::from_utf8_lossy(path).into(), Some(copy)),
                Err(why) => self.notices.push(lacks(path, why)),
            }
        }
        Ok(())
    }

    /// A copy is renewed when the user's file changes, unless the agent has changed it too.
    fn add_carried(
        &mut self,
        host: &HostRepository,
        branch: &Branch,
        rules: &BranchRules,
        had: &Brought,
    ) -> Result<(), GitError> {
        let list = CarryList::of(host, &branch.workspace, &rules.carry)?;
        let (ignored, is_operators) = (list.ignored_files(host)?, rules.has_local_settings);
        let (mut room, mut is_cut_short) = (MAX_CARRIED, list.is_cut_short);
        for (path, &(named, _)) in &list.files {
            let Some(name) = path.to_str().filter(|it| !self.files.contains_key(*it)) else {
                continue;
            };
            let original = host.root.join(path).metadata();
            let size = original.as_ref().map_or(0, fs::Metadata::len);
            if self.carried.len() >= MAX_ENTRIES || size > room {
                is_cut_short = true;
                continue;
            }
            let is_there = branch.checkout().join(path).symlink_metadata().is_ok();
            let stays = |old: &&Carried| {
                is_there
                    && ignored.contains(path)
                    && may_come(old.is_secret, named, is_operators).is_ok()
                    && (original.is_ok_and(|it| old.describes(&it))
                        || is_changed(branch, name, old))
            };
            let (carried, copy) = match had.carried.get(name).filter(stays) {
                Some(&old) => (old, None),
                None => match carried_files::read(host, &ignored, path, named, is_operators) {
                    Ok(Original { content, about, is_secret }) => {
                        let is_program = about.permissions().mode() & 0o100 != 0;
                        // The agent may have made this file before the user had one.
                        let is_agents = is_there && !had.paths.contains(name);
                        let copy = Copy { content, is_program, modified: about.modified().ok() };
                        (Carried::of(&about, is_secret), (!is_agents).then_some(copy))
                    }
                    Err(why) => {
                        self.notices.push(lacks(name.as_bytes(), why));
                        continue;
                    }
                },
            };
            room -= size;
            self.carried.insert(name.into(), carried);
            self.files.insert(name.into(), copy);
        }
        if is_cut_short {
            let notice = format!(
                "The agent's clone may lack files that carry names, since it brings at most \
                 {MAX_ENTRIES} single files and {} MiB, and searches {MAX_SEARCHED}. Name their folders.",
                MAX_CARRIED >> 20
            );
            self.notices.insert(0, notice);
        }
        Ok(())
    }
}

/// The settings in the workspace and in each folder above it, as paths from the root.
fn find(root: &Path, within: &Path, notices: &mut Vec<String>) -> Vec<String> {
    let names = || {
        WorkspaceSettings::all()
            .flat_map(|it| it.folder.iter().chain(it.others))
            .chain(INSTRUCTIONS)
    };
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
            let is_setting = |it: &PathBuf| {
                unasked().runs(it.as_os_str().as_bytes()).is_some()
                    || (it.ancestors().any(is_instructions) && !it.ends_with("node_modules"))
            };
            next.extend(paths.filter(is_setting));
        }
    }
    found
}

fn is_instructions(path: &Path) -> bool {
    INSTRUCTIONS.iter().any(|name| path.ends_with(name))
}

fn read(root: &Path, path: &Path, notices: &mut Vec<String>) -> io::Result<Copy> {
    // Worktrees often share one file by links. A link under another name could bring any file.
    let real = root.join(path).canonicalize()?;
    let is_shared_page = is_instructions(path) && is_instructions(&real);
    if !(real.file_name() == path.file_name() || is_shared_page) || !real.is_file() {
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
    Ok(Copy {
        content,
        is_program: file.metadata()?.permissions().mode() & 0o100 != 0,
        modified: None,
    })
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

fn put(
    clone: &Layers,
    path: &Path,
    Copy { content, is_program, modified }: &Copy,
) -> io::Result<()> {
    let (folder, name) = place(clone, path, true)?;
    let is_same = |file: File| {
        let about = file.metadata().ok().filter(fs::Metadata::is_file)?;
        let mut old = Vec::new();
        file.take(MAX_FILE + 1).read_to_end(&mut old).ok()?;
        Some(old == *content && (about.permissions().mode() & 0o100 != 0) == *is_program)
    };
    let old = openat(&folder, &name, READ | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    if modified.is_none() && old.ok().map(File::from).and_then(is_same) == Some(true) {
        return Ok(());
    }
    // The draft is no file of the checkout, and the rename replaces a link without following it.
    let (own, draft) = place(clone, Path::new(".git/ringclaw-draft"), true)?;
    _ = unlinkat(&own, &draft, AtFlags::empty());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(&own, &draft, flags, Mode::RUSR | Mode::WUSR)?);
    file.write_all(content)?;
    file.set_permissions(PermissionsExt::from_mode(if *is_program { 0o755 } else { 0o644 }))?;
    modified.map(|time| file.set_modified(time)).transpose()?;
    Ok(renameat(&own, &draft, &folder, name)?)
}

fn remove(clone: &Layers, path: &Path) -> io::Result<()> {
    let unlink = |(folder, name)| Ok(unlinkat(&folder, name, AtFlags::empty())?);
    match place(clone, path, false).and_then(unlink) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// The rule that ignores a file on the host may be in no commit.
fn exclude(clone: &Layers, paths: &BTreeSet<String>) -> io::Result<()> {
    let flags = OFlags::RDWR | OFlags::APPEND | OFlags::NONBLOCK;
    let (folder, name) = place(clone, Path::new(".git/info/exclude"), false)?;
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut file = File::from(openat(folder, name, flags, Mode::empty())?);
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
fn place(clone: &Layers, path: &Path, may_make: bool) -> io::Result<(OwnedFd, PathBuf)> {
    let (above, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY;
    let mut folder = clone.open_top()?;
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
