//! Finds the files and folders of the user's checkout that `carry` means.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

use super::carried_files::{self, Named};
use super::carry::{self, Load, USUAL, can_carry};
use super::git::{GitError, fields};
use super::host::HostRepository;
use super::layers::can_mount;
use crate::fault::Fault;
use crate::policy::{CarryEntry, CarryRules};
use crate::sensitive::has_secret_name;
use crate::{Home, Permits};

/// The most entries of ignored folders that patterns are held against.
pub(super) const MAX_SEARCHED: usize = 20_000;
/// A folder with one of these is a build's cache, a Python environment or another repository.
const NOT_SEARCHED: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", ".git"];

/// Each path starts at the root. An entry that is no pattern is listed whether or not it can come.
#[derive(Default)]
pub(super) struct CarryList<'a> {
    pub(super) folders: BTreeMap<PathBuf, &'a CarryEntry>,
    pub(super) files: BTreeMap<PathBuf, (Named, &'a CarryEntry)>,
    /// The patterns that match nothing.
    idle: Vec<&'a CarryEntry>,
    pub(super) is_cut_short: bool,
}

struct Glob<'a> {
    entry: &'a CarryEntry,
    base: PathBuf,
    pattern: Pattern,
    has_matched: bool,
}

/// The folders that a new clone gets, as paths from the root. None lies within another.
pub(super) fn folders(
    host: &HostRepository,
    workspace: &Path,
    rules: &CarryRules,
) -> Result<Vec<PathBuf>, GitError> {
    let mut all = BTreeSet::from_iter(CarryList::of(host, workspace, rules)?.folders.into_keys());
    if rules.has_usual {
        all.extend(carry::usual(host)?);
    }
    let mut all = Vec::from_iter(all);
    all.dedup_by(|inner, outer| inner.starts_with(&*outer) && can_carry(&host.root, outer).is_ok());
    Ok(all)
}

/// Freezes what the session's next clone would get, so that it need not wait for that.
pub fn freeze_carried(home: &Home, workspace: &Path, permits: &Permits) -> Result<(), GitError> {
    let Some(rules) = permits.files.branch.as_ref().filter(|_| can_mount(permits)) else {
        return Ok(());
    };
    let (host, workspace) = (HostRepository::around(workspace)?, workspace.canonicalize()?);
    Load::gather(home, &host, folders(&host, &workspace, &rules.carry)?, true);
    Ok(())
}

/// What a new clone would get, from the workspace. All else that the config names is a gap.
pub(crate) fn foresee(permits: &Permits, workspace: &Path, gaps: &mut Vec<Fault>) -> Vec<PathBuf> {
    let Some(rules) = &permits.files.branch else { return Vec::new() };
    let usual = USUAL.iter().filter(|_| rules.carry.has_usual);
    let mut carried = Vec::from_iter(usual.map(|name| Path::new("**").join(name)));
    let host = (!rules.carry.entries.is_empty()).then(|| HostRepository::around(workspace));
    let Some(Ok(host)) = host else { return carried };
    let Ok(list) = CarryList::of(&host, workspace, &rules.carry) else { return carried };
    let mut lacks = |path: &Path, entry: &CarryEntry, why: String| {
        let fix = format!("correct it in {}, or take it out", entry.key);
        gaps.push(Fault::new(format!("{path:?} is not carried into a clone: {why}"), fix));
    };
    let folders = list.folders.iter().map(|(path, entry)| {
        (path, entry, can_carry(&host.root, path).map_err(|why| why.to_string()))
    });
    let ignored = list.ignored_files(&host).unwrap_or_default();
    let files = list.files.iter().map(|(path, (named, entry))| {
        let read = carried_files::read(&host, &ignored, path, *named, rules.has_local_settings);
        (path, entry, read.map(drop).map_err(|why| why.to_string()))
    });
    let within = workspace.strip_prefix(&host.root).unwrap_or(Path::new(""));
    for (path, entry, outcome) in folders.chain(files) {
        let shown = path.strip_prefix(within).map_or_else(|_| host.root.join(path), Into::into);
        match outcome {
            Ok(()) => carried.push(shown),
            Err(why) => lacks(&shown, entry, why),
        }
    }
    for entry in list.idle {
        lacks(&entry.written, entry, "it matches nothing that git ignores".into());
    }
    carried
}

/// The files, and with a slash the whole folders, that the user's repository ignores.
pub(super) fn ignored(host: &HostRepository) -> Result<Vec<PathBuf>, GitError> {
    // Unlike `ls-files`, this also looks into a folder in which nothing is tracked.
    let ask = "status --porcelain -z --no-renames --ignore-submodules --untracked-files=all --ignored=matching";
    let listing = host.git().run(&Vec::from_iter(ask.split(' ')))?;
    let paths = fields(&listing).filter_map(|line| line.strip_prefix(b"!! "));
    Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
}

/// Whether a folder holds what a tool has installed or cached, and not the project's own files.
pub(super) fn is_installed(folder: &Path) -> bool {
    USUAL.iter().any(|name| folder.ends_with(name))
        || NOT_SEARCHED.iter().any(|name| folder.join(name).exists())
}

/// Whether a path from the root lies in such a folder.
pub(super) fn is_in_installed(root: &Path, path: &Path) -> bool {
    let mut above = path.ancestors().skip(1).filter(|it| it.file_name().is_some());
    above.any(|folder| is_installed(&root.join(folder)))
}

/// Lists a folder, as far as the `budget` goes.
pub(super) fn children(root: &Path, folder: &Path, budget: &mut usize) -> Vec<PathBuf> {
    let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name()).filter(|name| name != ".git");
    let found = Vec::from_iter(names.take(*budget).map(|name| folder.join(name)));
    *budget -= found.len();
    found
}

fn has_wildcard(text: &OsStr) -> bool {
    text.as_bytes().iter().any(|byte| b"*?[".contains(byte))
}

impl<'a> CarryList<'a> {
    pub(super) fn of(
        host: &HostRepository,
        workspace: &Path,
        rules: &'a CarryRules,
    ) -> Result<Self, GitError> {
        let (mut list, mut globs) = (Self::default(), Vec::new());
        for entry in &rules.entries {
            let base = entry.base.as_deref().unwrap_or(workspace);
            let (whole, written) = (base.join(&entry.written), entry.written.as_os_str());
            // A real name may have brackets in it.
            if (has_wildcard(written) || entry.is_exception()) && !whole.exists() {
                let patterns = gix_ignore::parse(written.as_bytes(), false).take(1);
                let glob = |pattern| Glob { entry, base: base.into(), pattern, has_matched: false };
                globs.extend(patterns.map(|(pattern, ..)| glob(pattern)));
            } else if let Ok(path) = whole.strip_prefix(&host.root) {
                match whole.is_file() {
                    true => _ = list.files.insert(path.into(), (Named::Exactly, entry)),
                    false => _ = list.folders.insert(path.into(), entry),
                }
            }
        }
        if !globs.is_empty() {
            list.search(host, &mut globs)?;
        }
        list.open_secret_folders(&host.root);
        let idle = globs.iter().filter(|it| !it.has_matched && !it.entry.is_exception());
        list.idle = idle.map(|glob| glob.entry).collect();
        Ok(list)
    }

    /// As in git, the last pattern that matches decides.
    fn search(&mut self, host: &HostRepository, globs: &mut [Glob<'a>]) -> Result<(), GitError> {
        let (mut next, mut budget) = (ignored(host)?, MAX_SEARCHED);
        // An environment that ignores itself is listed by its parts.
        next.retain(|path| {
            let enters = |it: &Glob<'_>| {
                path.parent().is_some_and(|up| it.enters(&host.root.join(up), true))
            };
            !is_in_installed(&host.root, path) || globs.iter().any(enters)
        });
        while let Some(path) = next.pop() {
            let path = PathBuf::from_iter(&path);
            let whole = host.root.join(&path);
            let is_folder = whole.symlink_metadata().is_ok_and(|about| about.is_dir());
            match globs.iter_mut().rfind(|glob| glob.matches(&whole, is_folder)) {
                Some(glob) if glob.entry.is_exception() => {}
                Some(Glob { entry, has_matched, .. }) => {
                    *has_matched = true;
                    if is_folder {
                        self.folders.entry(path).or_insert(entry);
                    } else {
                        let named = Named::by(entry, &path);
                        let known = self.files.entry(path).or_insert((named, entry));
                        known.0 = known.0.max(named);
                    }
                }
                None if is_folder => {
                    let is_installed = is_installed(&whole);
                    if globs.iter().any(|glob| glob.enters(&whole, is_installed)) {
                        next.extend(children(&host.root, &path, &mut budget));
                    }
                }
                None => {}
            }
        }
        self.is_cut_short = budget == 0;
        Ok(())
    }

    /// A folder is copied alike for everyone, so one such as `secrets` has to come file by file.
    fn open_secret_folders(&mut self, root: &Path) {
        let is_secret =
            |path: &PathBuf, _: &mut _| has_secret_name(path.join("x").as_os_str().as_bytes());
        let mut budget = MAX_SEARCHED;
        for (folder, entry) in Vec::from_iter(self.folders.extract_if(.., is_secret)) {
            let mut next = vec![folder.clone()];
            while let Some(path) = next.pop() {
                if root.join(&path).symlink_metadata().is_ok_and(|about| about.is_dir()) {
                    next.extend(children(root, &path, &mut budget));
                } else {
                    self.files.entry(path).or_insert((Named::by(entry, &folder), entry));
                }
            }
        }
        self.is_cut_short |= budget == 0;
    }

    /// Those of its files that git ignores.
    pub(super) fn ignored_files(
        &self,
        host: &HostRepository,
    ) -> Result<BTreeSet<PathBuf>, GitError> {
        // Git answers no question about a path that lies beyond a link.
        let is_direct = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
        let direct =
            self.files.keys().filter(|it| host.root.join(it).parent().is_some_and(is_direct));
        let ignored = host.ignored(&Vec::from_iter(direct.map(|it| it.as_os_str().as_bytes())))?;
        Ok(ignored.into_iter().map(|path| OsStr::from_bytes(path).into()).collect())
    }
}

impl Glob<'_> {
    fn matches(&self, whole: &Path, is_folder: bool) -> bool {
        let Ok(path) = whole.strip_prefix(&self.base) else { return false };
        let path = path.as_os_str().as_bytes();
        let name = memchr::memrchr(b'/', path).map(|at| at + 1);
        let (case, mode) = (Case::Sensitive, Mode::NO_MATCH_SLASH_LITERAL);
        !path.is_empty()
            && self.pattern.matches_repo_relative_path(
                path.into(),
                name,
                Some(is_folder),
                case,
                mode,
            )
    }

    /// Whether the pattern can match within a folder. An installed folder is searched only if named.
    fn enters(&self, folder: &Path, is_installed: bool) -> bool {
        let plain = self.entry.written.iter().take_while(|step| !has_wildcard(step));
        let start = self.base.join(PathBuf::from_iter(plain));
        !self.entry.is_exception()
            && (start.starts_with(folder) || (folder.starts_with(&start) && !is_installed))
    }
}
