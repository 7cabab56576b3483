//! One bare copy of each repository, in `mirrors/`, from which every session's clone borrows.
//!
//! It holds what the user's branches, tags and remote branches reach. So it has no stash, and no
//! file that was only ever staged.

mod compact;
mod fetch;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::{Git, GitError};
use super::host::HostRepository;
use super::objects::{self, Refs};
use crate::Home;
use crate::home::follow;
use crate::store::{self, Versioned};

#[derive(Clone)]
pub(super) struct Mirror {
    folder: PathBuf,
}

/// What the mirror holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) is_made: bool,
    /// The user's refs when it was last made level with them.
    pub(super) user: Refs,
    /// The remote branches that we have fetched since the user last did.
    pub(super) fetched: Refs,
    pub(super) shallow: String,
    /// Whether it has objects that no ref reaches any more.
    has_leftovers: bool,
    /// The time before which the remote is left alone, in seconds since 1970.
    next_fetch: u64,
    failed_fetches: u32,
}

impl Versioned for Contents {
    const VERSION: u32 = 1;
}

impl Contents {
    /// The refs that a clone is given.
    pub(super) fn refs(&self) -> Refs {
        self.user.iter().chain(&self.fetched).map(|(name, id)| (name.clone(), id.clone())).collect()
    }
}

impl Mirror {
    pub(super) fn of(home: &Home, host: &HostRepository) -> Self {
        let digest = ring::digest::digest(
            &ring::digest::SHA256,
            &[host.common.as_os_str().as_bytes(), host.format.hash.as_bytes()].concat(),
        );
        let name: String =
            digest.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        Self { folder: follow(&home.mirrors()).unwrap_or_else(|| home.mirrors()).join(name) }
    }

    /// The bare repository, which is all of the mirror that a sandbox sees.
    pub(super) fn repository(&self) -> PathBuf {
        self.folder.join("mirror.git")
    }

    pub(super) fn git(&self) -> Git {
        Git::bare(&self.repository())
    }

    pub(super) fn create(&self, host: &HostRepository) -> io::Result<()> {
        objects::create_bare(&self.repository(), &host.format)
    }

    /// The one that this store borrows from.
    pub(super) fn lending_to(store: &Path) -> Option<Self> {
        let objects = std::fs::read_to_string(store.join("objects/info/alternates")).ok()?;
        Some(Self { folder: Path::new(&objects).parent()?.parent()?.into() })
    }

    pub(super) fn lends_to(&self, store: &Path) -> bool {
        Self::lending_to(store).is_some_and(|lender| lender.folder == self.folder)
    }

    pub(super) fn contents(&self) -> Result<Contents, GitError> {
        Ok(store::read(&self.folder.join("mirror.json"))?.unwrap_or_default())
    }

    /// No object leaves the mirror while a session holds this.
    pub(super) fn borrow(&self) -> io::Result<File> {
        open_lock(&self.folder.join("borrowers.lock")).and_then(|it| it.lock_shared().map(|()| it))
    }

    /// Changes the contents, as the only writer.
    fn change<T>(
        &self,
        change: impl FnOnce(&mut Contents) -> Result<T, GitError>,
    ) -> Result<T, GitError> {
        let lock = open_lock(&self.folder.join("writer.lock"))?;
        lock.lock()?;
        let mut contents = self.contents()?;
        let before = contents.refs();
        let outcome = change(&mut contents)?;
        let after = contents.refs();
        if before != after {
            let left = objects::range(before.values().filter(changed_from(&after)), after.values());
            contents.has_leftovers |=
                !before.is_empty() && !objects::commits(&self.git(), &left)?.is_empty();
            objects::write_refs(&self.repository(), &as_a_remote(after))?;
        }
        store::write(&self.folder.join("mirror.json"), &contents)?;
        Ok(outcome)
    }

    /// Brings in what the user's refs reach now.
    pub(super) fn level(&self, host: &HostRepository) -> Result<(), GitError> {
        self.change(|contents| {
            let (user, shallow) = (host.refs()?.all, host.shallow());
            // The user's repository may have lost an old tip, which git then cannot pass over.
            let held = if shallow == contents.shallow { contents.refs() } else { Refs::new() };
            let wanted: Vec<_> = user.values().filter(changed_from(&held)).collect();
            if !wanted.is_empty() {
                let known = present(&host.git(), held.values())?;
                objects::copy(
                    &host.git(),
                    &self.git(),
                    &objects::range(wanted, &known),
                    &host.format,
                )?;
            }
            objects::write_shallow(&self.repository(), &shallow)?;
            contents.fetched.retain(|name, _| user.get(name) == contents.user.get(name));
            (contents.user, contents.shallow, contents.is_made) = (user, shallow, true);
            Ok(())
        })
    }
}

/// Tells the ids that none of these refs has.
fn changed_from(refs: &Refs) -> impl Fn(&&String) -> bool {
    let ids: BTreeSet<_> = refs.values().collect();
    move |id| !ids.contains(id)
}

/// Those of the ids whose objects a repository has.
pub(super) fn present<'a>(
    git: &Git,
    ids: impl Iterator<Item = &'a String>,
) -> Result<Vec<String>, GitError> {
    let ask = ["cat-file", "--batch-check=%(objectname)", "--buffer"];
    let found = git.feed(&ask, objects::range(ids, []).as_bytes())?;
    Ok(String::from_utf8_lossy(&found)
        .lines()
        .filter(|it| !it.contains(' '))
        .map(Into::into)
        .collect())
}

/// The mirror is `origin` to a clone, so its branches are those of the user's `origin`, if any.
fn as_a_remote(refs: Refs) -> Refs {
    const ORIGIN: &str = "refs/remotes/origin/";
    let branches =
        if refs.keys().any(|name| name.starts_with(ORIGIN)) { ORIGIN } else { "refs/heads/" };
    let renamed = |name: String| match name.strip_prefix(branches) {
        Some(branch) => format!("refs/heads/{branch}"),
        None if name.starts_with("refs/tags/") => name,
        None => name.replacen("refs/", "refs/user/", 1),
    };
    refs.into_iter().map(|(name, id)| (renamed(name), id)).collect()
}

pub(super) fn open_lock(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}
