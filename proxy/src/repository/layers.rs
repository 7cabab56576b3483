//! A clone that lies over frozen copies. Its own folder is the writable layer, so on the host that
//! has every file but the carried ones which the agent has not changed.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fs, io};

use rustix::fs::OFlags;

use super::branch::{Branch, Mark};
use super::carried_folders::{CarriedFolders, SCRATCH};
use super::frozen;
use super::tree::Tree;
use crate::kernel::{Overlay, open_exactly};
use crate::policy::sandbox::BackendName;
use crate::store::{open_up_tree, remove_tree};
use crate::{Home, Permits, programs};

/// The most links that one path may pass.
const MAX_LINKS: usize = 40;

/// Whether all that runs in a session's clone can be started over a mount of ours.
pub(super) fn can_mount(permits: &Permits) -> bool {
    let confinement = &permits.confinement;
    // Without the shield, an elevated command has no user namespace, and `sudo` must go on working.
    confinement.backends.first() == Some(&BackendName::Bubblewrap)
        && (!permits.elevatable || (confinement.under_bot && confinement.shielded))
        && programs::find("bwrap", None).is_ok()
}

/// A running proxy's clone, with the mount if it has one.
pub(crate) struct Layers {
    branch: Branch,
    frozen: PathBuf,
    overlay: Mutex<Option<Arc<Overlay>>>,
}

impl Layers {
    /// A clone that cannot be mounted gets copies of its own. Also gives notices of what it has lost.
    pub(super) fn open(
        home: &Home,
        branch: &Branch,
        may_mount: bool,
    ) -> io::Result<(Self, Vec<String>)> {
        let (frozen, mut carried) =
            (frozen::folder_of_all(home), CarriedFolders::read(branch.folder())?);
        let lost = carried.layers.extract_if(.., |_, name| !frozen::layer(&frozen, name).is_dir());
        let notices = Vec::from_iter(lost.map(|(folder, _)| {
            format!("The agent must install {folder:?} again, since its frozen copy was removed.")
        }));
        if !notices.is_empty() {
            carried.write(branch.folder())?;
        }
        let layers = Self { branch: branch.clone(), frozen, overlay: Mutex::default() };
        if !carried.layers.is_empty() {
            match may_mount.then(|| layers.mount(&carried)) {
                Some(Ok(overlay)) => *layers.held() = Some(Arc::new(overlay)),
                Some(Err(error)) => {
                    tracing::info!(%error, "copying the carried folders, since no overlay works");
                    layers.flatten()?;
                }
                None => layers.flatten()?,
            }
        }
        Ok((layers, notices))
    }

    fn mount(&self, carried: &CarriedFolders) -> io::Result<Overlay> {
        let (top, layer) = (self.branch.checkout(), |name| frozen::layer(&self.frozen, name));
        let layers = carried.layers.iter().map(|(folder, name)| (layer(name), folder));
        let bwrap = programs::command("bwrap")?;
        // The host's git keeps a read-only clone current, and an overlay would not show its writes.
        if !self.branch.has(Mark::Touched) {
            let binds = layers.map(|(layer, folder)| (layer.join(folder), folder.clone()));
            return Overlay::bind(bwrap, &top, &Vec::from_iter(binds));
        }
        let scratch = self.empty_scratch()?;
        let overlay =
            Overlay::mount(bwrap, &top, &Vec::from_iter(layers.map(|it| it.0)), &scratch)?;
        // The kernel makes folders here with no rights, at which the user's `rm`, `du` or backup would fail.
        open_up_tree(&scratch).map(|()| overlay)
    }

    fn empty_scratch(&self) -> io::Result<PathBuf> {
        let scratch = self.branch.folder().join(SCRATCH);
        remove_tree(&scratch)?;
        fs::create_dir(&scratch).map(|()| scratch)
    }

    fn held(&self) -> MutexGuard<'_, Option<Arc<Overlay>>> {
        crate::lock(&self.overlay)
    }

    pub(crate) fn overlay(&self) -> Option<Arc<Overlay>> {
        self.held().clone()
    }

    /// Opens the clone, for the host to write in.
    pub(super) fn open_top(&self) -> io::Result<OwnedFd> {
        match self.overlay() {
            Some(overlay) => overlay.open_top(),
            None => open_exactly(&self.branch.checkout(), OFlags::RDONLY | OFlags::DIRECTORY),
        }
    }

    /// Makes the clone a plain folder that holds the same. Nothing may run in it.
    pub(crate) fn flatten(&self) -> io::Result<()> {
        let (top, mut carried) =
            (self.branch.checkout(), CarriedFolders::read(self.branch.folder())?);
        if carried.layers.is_empty() {
            return Ok(());
        }
        *self.held() = None;
        let mut removed = Vec::new();
        for name in std::mem::take(&mut carried.layers).values() {
            let (mut tree, draft) =
                (Tree::list(&frozen::layer(&self.frozen, name))?, self.empty_scratch()?);
            tree.entries.retain(|entry| {
                let state = state(&top, &entry.path);
                removed.extend((state == State::Removed).then(|| top.join(&entry.path)));
                state == State::Beneath
            });
            // Each comes whole, so after a crash the next start only has less to do.
            let all: HashSet<_> = tree.entries.iter().map(|entry| &*entry.path).collect();
            let outermost = all.iter().filter_map(|path| Some((*path, path.parent()?)));
            let outermost = Vec::from_iter(outermost.filter(|(_, above)| !all.contains(above)));
            outermost.iter().try_for_each(|(_, above)| fs::create_dir_all(draft.join(above)))?;
            tree.copy(&draft, |_| None)?;
            for (path, above) in outermost {
                let into = open_exactly(&top.join(above), OFlags::RDONLY | OFlags::DIRECTORY)?;
                let name = path.file_name().unwrap_or_default();
                rustix::fs::renameat(rustix::fs::CWD, draft.join(path), into, name)?;
            }
        }
        carried.write(self.branch.folder())?;
        removed.iter().for_each(|mark| _ = fs::remove_file(mark));
        remove_tree(&self.branch.folder().join(SCRATCH))
    }
}

/// What a writable layer says of a path.
#[derive(PartialEq)]
enum State {
    Own,
    /// It has the mark of a frozen entry that was removed.
    Removed,
    /// A folder above was removed or replaced.
    Hidden,
    Beneath,
}

fn state(top: &Path, path: &Path) -> State {
    let (mut place, mut is_covered, mut steps) = (top.to_owned(), false, path.iter().peekable());
    while let Some(step) = steps.next() {
        place.push(step);
        match (place.symlink_metadata(), steps.peek()) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound && !is_covered => {
                return State::Beneath;
            }
            (Ok(it), None) if it.file_type().is_char_device() && it.rdev() == 0 => {
                return State::Removed;
            }
            (Ok(_), None) => {}
            (Ok(it), Some(_)) if it.is_dir() => {
                let mut mark = [0];
                _ = rustix::fs::lgetxattr(&place, "user.overlay.opaque", &mut mark);
                is_covered |= mark == *b"y";
            }
            _ => return State::Hidden,
        }
    }
    State::Own
}

/// Where the host has one of a clone's files.
pub struct Located {
    /// The clone, or a frozen copy beneath it.
    pub top: PathBuf,
    /// From there, with no link in it.
    pub path: PathBuf,
    pub is_carried: bool,
}

impl Branch {
    /// Follows a path from the top of the clone as its agent would. `None` if it leads out or nowhere.
    pub fn locate(&self, home: &Home, path: &Path) -> Option<Located> {
        let (own, carried) =
            (self.checkout().canonicalize().ok()?, CarriedFolders::read(self.folder()).ok()?);
        let layers =
            carried.layers.values().map(|it| frozen::layer(&frozen::folder_of_all(home), it));
        let layers = Vec::from_iter(layers);
        let holder = |path: &Path| match state(&own, path) {
            State::Own => Some(&own),
            State::Beneath => layers.iter().find(|it| it.join(path).symlink_metadata().is_ok()),
            State::Removed | State::Hidden => None,
        };
        let (mut left, mut real, mut links) = (path.to_owned(), PathBuf::new(), 0);
        while let Some(step) = left.components().next() {
            let mut rest = PathBuf::from_iter(left.components().skip(1));
            match step {
                Component::Normal(name) => {
                    real.push(name);
                    if let Ok(target) = holder(&real)?.join(&real).read_link() {
                        links += 1;
                        (links <= MAX_LINKS && real.pop()).then_some(())?;
                        rest = target.join(rest);
                    }
                }
                Component::ParentDir => real.pop().then_some(())?,
                Component::CurDir => {}
                _ => (real, rest) = (PathBuf::new(), left.strip_prefix(&own).ok()?.into()),
            }
            left = rest;
        }
        let is_carried = carried.layers.keys().any(|folder| real.starts_with(folder));
        Some(Located { top: holder(&real)?.clone(), path: real, is_carried })
    }
}
