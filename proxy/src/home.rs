//! RingClaw's home: the config, the tokens and the logs, which no agent may reach.

use std::path::{Component, Path, PathBuf};
use std::{env, fs, os::unix::fs::MetadataExt};

use crate::kernel;
use crate::policy::fold;

/// Linux follows this many links in one path.
const MAX_LINKS: usize = 40;
/// These folders hold entries, such as `/proc/self`, that lead to a different place for each process.
const UNFOLLOWABLE: &[&str] = if cfg!(target_os = "macos") {
    &["/dev/fd", "/.vol", "/.file", "/.nofollow", "/.resolve"]
} else {
    &["/proc"]
};

/// The folder `~/.ringclaw`, or `RINGCLAW_HOME`. It need not exist.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// The real paths of all that is private to a home.
#[derive(Default)]
pub(crate) struct Private {
    /// `None` if it does not exist.
    pub(crate) home: Option<PathBuf>,
    /// The files elsewhere that its links lead to, such as a config that is kept with other dotfiles.
    pub(crate) linked: Vec<PathBuf>,
}

/// The error when neither `RINGCLAW_HOME` nor `HOME` names a folder.
#[derive(Debug, thiserror::Error)]
#[error("cannot find RingClaw's home: set HOME or RINGCLAW_HOME")]
pub struct NoHome;

impl Home {
    /// The home that the environment names.
    pub fn locate() -> Result<Self, NoHome> {
        let named = env::var_os("RINGCLAW_HOME").filter(|path| !path.is_empty());
        let path = named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".ringclaw")));
        path.and_then(|path| std::path::absolute(path).ok()).map(Self).ok_or(NoHome)
    }

    /// The home at an absolute path.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// What must be hidden to hide the home.
    pub(crate) fn private(&self) -> Private {
        let Ok(home) = self.0.canonicalize() else { return Private::default() };
        let entries = fs::read_dir(&home).into_iter().flatten().flatten();
        let targets = entries.filter_map(|entry| entry.path().canonicalize().ok());
        let linked = targets.filter(|real| real.is_file() && !real.starts_with(&home)).collect();
        Private { home: Some(home), linked }
    }

    /// Whether `path` could lead to a private file of the home, by any spelling or link.
    ///
    /// A path that cannot be followed counts as one that does.
    pub fn guards(&self, path: &Path) -> bool {
        let Some(home) = follow(&self.0) else { return true };
        // Some clients fold `..` before the kernel sees the path.
        let folded = Some(fold(path)).filter(|folded| folded != path);
        [path].into_iter().chain(folded.as_deref()).any(|path| match follow(path) {
            None => true,
            Some(real) if self.aliases(&real) => true,
            Some(real) => real.starts_with(&home) && !real.starts_with(home.join("workspace")),
        })
    }

    /// As [`Self::guards`], but what is within the real path `open` is not private.
    pub(crate) fn guards_but(&self, open: Option<&Path>, path: &Path) -> bool {
        let is_open =
            |path: &Path| follow(path).zip(open).is_some_and(|(real, open)| real.starts_with(open));
        self.guards(path) && !(is_open(path) && is_open(&fold(path)))
    }

    /// Whether `path` is a file of the home under another name: a hard link, or a link's target.
    fn aliases(&self, path: &Path) -> bool {
        let identity = |path: &Path| {
            fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|m| (m.dev(), m.ino()))
        };
        let Some(file) = identity(path) else { return false };
        let mut entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.any(|entry| identity(&entry.path()) == Some(file))
    }
}

/// Where an absolute path leads. Unlike `canonicalize`, this follows dangling links and missing
/// names, as a write would. What is [`UNFOLLOWABLE`] gives `None`.
pub(crate) fn follow(path: &Path) -> Option<PathBuf> {
    trace(path, |_, _| {})
}

/// Like [`follow`], and reports each link on the way with what it holds.
pub(crate) fn trace(path: &Path, mut passed: impl FnMut(&Path, &Path)) -> Option<PathBuf> {
    if !path.is_absolute() {
        return None;
    } else if is_direct(path) {
        return Some(fold(path));
    }
    let mut rest = path.to_owned();
    let (mut real, mut links) = (PathBuf::new(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Some(real) };
        let mut tail = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        if UNFOLLOWABLE.iter().any(|folder| real.starts_with(folder)) || links > MAX_LINKS {
            return None;
        }
        if let Ok(target) = fs::read_link(&real) {
            passed(&real, &target);
            real.pop();
            tail = target.join(tail);
            links += 1;
        } else if cfg!(target_os = "macos") {
            real = respell(real);
        }
        rest = tail;
    }
}

/// Whether a path has no link and no `..` in it. Most are so, and Linux can say it in one call.
fn is_direct(path: &Path) -> bool {
    !path.components().any(|part| part == Component::ParentDir)
        && !UNFOLLOWABLE.iter().any(|folder| path.starts_with(folder))
        && kernel::is_known_to_pass_no_link(path)
}

/// The one spelling of a Mac's path that has no link in it, so that guards can compare paths.
fn respell(path: PathBuf) -> PathBuf {
    // The disk ignores case and Unicode's forms, and Apple's `realpath` gives each name as stored.
    let path = path.canonicalize().unwrap_or(path);
    // A firmlink makes `/System/Volumes/Data/Users` appear as `/Users`, but `readlink` does not show it.
    let short = path.strip_prefix("/System/Volumes/Data").map(|rest| Path::new("/").join(rest));
    let identity = |path: &Path| path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()));
    short
        .ok()
        .filter(|short| identity(short).is_some_and(|it| Some(it) == identity(&path)))
        .unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn the_short_way_leads_where_the_long_one_does() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir(top.join("folder")).unwrap();
        fs::write(top.join("file"), "").unwrap();
        for (link, to) in [("to-folder", "folder"), ("to-file", "file"), ("dangling", "missing")] {
            symlink(top.join(to), top.join(link)).unwrap();
            symlink(top.join(to), top.join("folder").join(link)).unwrap();
        }
        let names = ["", ".", "folder", "file", "missing", "to-folder", "to-file", "dangling"];
        for (first, second) in names.iter().flat_map(|a| names.iter().map(move |b| (a, b))) {
            let path = format!("{}/{first}/{second}", top.display());
            let with_dots = format!("/..{path}");
            assert_eq!(follow(path.as_ref()), follow(with_dots.as_ref()), "{path}");
        }
        assert_eq!(follow(&top.join("folder/dangling/x")), Some(top.join("missing/x")));
    }
}
