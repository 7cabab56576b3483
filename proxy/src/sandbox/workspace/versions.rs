//! What files held before a turn, with copies from which they can be put back.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::files;
use crate::repository::Slot;
use crate::store;
use crate::wary;

/// The most that is copied before one turn, in bytes. Of a further file only a change is seen.
const MAX_COPIED: u64 = 64 << 20;

/// A map by path, which can be stored even if a name is not text.
#[derive(Clone, PartialEq)]
pub(super) struct ByPath<T>(pub(super) BTreeMap<PathBuf, T>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Version {
    /// With the digest of its content, and its mode.
    File(String, u32),
    Link(OsString),
    Folder,
    /// Anything else, with the time of its last change.
    Uncopied(i64, i64),
}

/// The copies, each named by its digest.
pub(super) struct Copies {
    folder: PathBuf,
    room: u64,
}

impl Version {
    /// Whether the path, which has no link on the way to it, still holds this.
    pub(super) fn is_at(&self, real: &Path) -> bool {
        let limit = if matches!(self, Self::Uncopied(..)) { 0 } else { wary::MAX_READ };
        Self::of(real, limit).is_some_and(|(now, _)| now == *self)
    }

    /// Also gives the content of a file that is smaller than `limit`.
    fn of(real: &Path, limit: u64) -> Option<(Self, Vec<u8>)> {
        let about = real.symlink_metadata().ok()?;
        let content = (about.is_file() && about.len() < limit).then(|| wary::read_exactly(real));
        let version = match content.flatten() {
            Some(content) => {
                return Some((Self::File(Slot::digest(&content), about.mode() & 0o777), content));
            }
            None if about.is_symlink() => Self::Link(fs::read_link(real).ok()?.into()),
            None if about.is_dir() => Self::Folder,
            None => Self::Uncopied(about.ctime(), about.ctime_nsec()),
        };
        Some((version, Vec::new()))
    }
}

impl Copies {
    pub(super) fn of(slot: &Slot) -> Self {
        Self { folder: slot.path().join("copies"), room: MAX_COPIED }
    }

    /// Notes and copies those of the paths that exist.
    pub(super) fn take(
        &mut self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> io::Result<ByPath<Version>> {
        let mut versions = ByPath::default();
        store::create_private(&self.folder)?;
        for path in paths {
            let Some((version, content)) = Version::of(&path, self.room.min(wary::MAX_READ)) else {
                continue;
            };
            self.room = self.room.saturating_sub(content.len() as u64);
            if let Version::File(digest, _) = &version
                && !self.folder.join(digest).exists()
            {
                store::replace(&self.folder.join(digest), &content)?;
            }
            versions.0.insert(path, version);
        }
        Ok(versions)
    }

    pub(super) fn content(&self, version: &Version) -> Option<Vec<u8>> {
        let Version::File(digest, _) = version else { return None };
        fs::read(self.folder.join(digest)).ok()
    }

    /// Sets aside what is at the path, and makes it what it was.
    pub(super) fn put_back(&self, real: &Path, version: &Version) -> io::Result<()> {
        files::set_aside(real)?;
        match (version, self.content(version)) {
            (Version::File(_, mode), Some(content)) => files::create(real, &content, *mode),
            (Version::Folder, _) => files::create_folder(real),
            (Version::Link(target), _) => {
                let (folder, name) = files::place_to_change(real)?;
                Ok(rustix::fs::symlinkat(target, folder, name)?)
            }
            _ => Err(io::Error::other("there is no copy of it")),
        }
    }

    pub(super) fn clear(&self) {
        _ = fs::remove_dir_all(&self.folder);
    }
}

impl<T> Default for ByPath<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> FromIterator<(PathBuf, T)> for ByPath<T> {
    fn from_iter<I: IntoIterator<Item = (PathBuf, T)>>(all: I) -> Self {
        Self(all.into_iter().collect())
    }
}

impl<T: Serialize> Serialize for ByPath<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.iter().map(|(path, value)| (path.as_os_str(), value)))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ByPath<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let all = Vec::<(OsString, T)>::deserialize(from)?;
        Ok(all.into_iter().map(|(path, value)| (path.into(), value)).collect())
    }
}
