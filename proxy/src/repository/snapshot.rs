//! The files that a project's guests read, as RingClaw's home keeps them in `snapshots/`.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::git::{Git, GitError, or_nothing};
use super::listing::Listing;
use crate::home::follow;
use crate::store::remove_tree;
use crate::{Home, Project, sensitive, unasked};

/// A change of what is shown, or how, takes a new version, and so new snapshots.
const VERSION: u32 = 2;
const FILES: &str = "files";
/// Whoever uses the snapshot holds a shared lock on it.
const RECORD: &str = "snapshot.json";
/// How long the snapshot of another project stays unused, since that project may have gone.
const KEPT_UNUSED: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotId {
    pub commit: String,
    /// It changes with the commit, `hide` and `show`.
    pub name: String,
}

/// It is not removed while this lives.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    version: u32,
    #[serde(skip)]
    pub folder: PathBuf,
    pub commit: String,
    pub shown: usize,
    /// Each path, and why.
    pub hidden: Vec<(String, String)>,
    #[serde(skip)]
    _in_use: Option<File>,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}; {fix}")]
pub struct NoSnapshot {
    pub cause: String,
    pub fix: String,
}

impl From<NoSnapshot> for crate::fault::Fault {
    fn from(NoSnapshot { cause, fix }: NoSnapshot) -> Self {
        Self::new(cause, fix)
    }
}

impl Snapshot {
    /// Which snapshot the project's guests would get now.
    pub fn id(project: &Project) -> Result<SnapshotId, NoSnapshot> {
        let reference = project.reference.as_deref().unwrap_or_default();
        let ask = [
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ];
        let found = or_nothing(Git::at(&project.path).line(&ask).map(Some));
        let commit = found.map_err(|error| failed(project, error))?.ok_or_else(|| NoSnapshot {
            cause: format!("the project {:?} has no commit called {reference:?}", project.name),
            fix: format!("correct projects.{}.ref", project.name),
        })?;
        let built_in = (VERSION, sensitive::fingerprint(), unasked());
        let rules = digest((&project.path, &project.hide, &project.show, built_in));
        Ok(SnapshotId { name: format!("{}-{commit}-{rules}", digest(&project.name)), commit })
    }

    /// What [`Self::open`] would give. It makes nothing, so the folder may not be there.
    pub fn foresee(home: &Home, project: &Project) -> Result<Self, NoSnapshot> {
        let SnapshotId { commit, name } = Self::id(project)?;
        let listing = Listing::of(&Git::at(&project.path), project, &commit, |_, _| Ok(()));
        let listing = listing.map_err(|error| failed(project, error))?;
        Ok(Self::of(&listing, commit, &all(home).join(name)))
    }

    /// Makes the snapshot unless it is there, and removes those that are out of date and unused.
    pub fn open(home: &Home, project: &Project) -> Result<Self, NoSnapshot> {
        let (SnapshotId { commit, name }, all) = (Self::id(project)?, all(home));
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&all)?;
            let turn = File::open(&all)?;
            turn.lock()?;
            remove_others(&all, &name, &digest(&project.name));
            let place = all.join(&name);
            if !Self::read(&place).is_ok_and(|stored| stored.version == VERSION) {
                remove_tree(&place)?;
                make(project, commit, &place).inspect_err(|_| _ = remove_tree(&place))?;
            }
            Ok(Self::read(&place)?)
        };
        open().map_err(|error| failed(project, error))
    }

    fn of(listing: &Listing, commit: String, place: &Path) -> Self {
        let (shown, hidden) = (listing.files.len() + listing.links.len(), listing.hidden.clone());
        Self { version: VERSION, folder: place.join(FILES), commit, shown, hidden, _in_use: None }
    }

    fn read(place: &Path) -> io::Result<Self> {
        let (mut record, mut text) = (File::open(place.join(RECORD))?, Vec::new());
        record.lock_shared()?;
        record.read_to_end(&mut text)?;
        _ = record.set_modified(SystemTime::now());
        Ok(Self {
            folder: place.join(FILES),
            _in_use: Some(record),
            ..serde_json::from_slice(&text)?
        })
    }
}

/// The record comes last, so a snapshot that has one is whole.
fn make(project: &Project, commit: String, place: &Path) -> Result<(), GitError> {
    let (git, top) = (Git::at(&project.path), place.join(FILES));
    fs::create_dir_all(&top)?;
    let mut last_folder = top.clone();
    let mut prepare = |entry: &[u8]| {
        let path = top.join(OsStr::from_bytes(entry));
        if let Some(folder) = path.parent().filter(|folder| *folder != last_folder) {
            fs::create_dir_all(folder).map_err(clash(entry))?;
            last_folder = folder.into();
        }
        io::Result::Ok(path)
    };
    let listing = Listing::of(&git, project, &commit, |entry, content| {
        let mode = if entry.is_program { 0o555 } else { 0o444 };
        let path = prepare(&entry.path)?;
        let file = File::options().write(true).create_new(true).mode(mode).open(path);
        io::copy(content, &mut file.map_err(clash(&entry.path))?).map(drop)
    })?;
    // Every folder is made before any link, so that nothing is written through one.
    let links = listing.links.iter().map(|(path, target)| Ok((path, prepare(path)?, target)));
    for (entry, path, target) in links.collect::<io::Result<Vec<_>>>()? {
        symlink(OsStr::from_bytes(target), path).map_err(clash(entry))?;
    }
    let record =
        serde_json::to_vec(&Snapshot::of(&listing, commit, place)).map_err(io::Error::from)?;
    Ok(fs::write(place.join(RECORD), record)?)
}

/// A commit can hold both `a` and `A`, which are one name on a Mac's disk.
fn clash(entry: &[u8]) -> impl Fn(io::Error) -> io::Error {
    move |error| match error.kind() {
        io::ErrorKind::AlreadyExists => io::Error::other(format!(
            "this disk cannot tell {:?} from another path of the commit",
            String::from_utf8_lossy(entry)
        )),
        _ => error,
    }
}

/// `ours` starts the name of each of this project's.
fn remove_others(all: &Path, kept: &str, ours: &str) {
    for entry in
        fs::read_dir(all).into_iter().flatten().flatten().filter(|it| it.file_name() != kept)
    {
        let is_spare = File::open(entry.path().join(RECORD)).ok().is_none_or(|record| {
            let unused = record
                .metadata()
                .and_then(|file| file.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            let is_old = entry.file_name().as_bytes().starts_with(ours.as_bytes())
                || unused > Some(KEPT_UNUSED);
            is_old && record.try_lock().is_ok()
        });
        if is_spare {
            // First, so that half a removal leaves nothing that looks whole.
            _ = fs::remove_file(entry.path().join(RECORD));
            _ = remove_tree(&entry.path());
        }
    }
}

fn all(home: &Home) -> PathBuf {
    follow(home.path()).unwrap_or_else(|| home.path().into()).join("snapshots")
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn failed(project: &Project, error: GitError) -> NoSnapshot {
    NoSnapshot {
        cause: format!("cannot take a snapshot of the project {:?}: {error}", project.name),
        fix: format!("check the disk, and the path and hide of projects.{}", project.name),
    }
}
