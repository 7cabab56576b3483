//! JSON files that say which version of their format they hold.

use std::io::ErrorKind::{IsADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The content of a file: a JSON object, to which the store adds `version`.
pub trait Versioned: Serialize + DeserializeOwned {
    const VERSION: u32;
}

/// Why a file stays where it is, and must not be written.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(
        "{} has version {version} of its format, from another release of RingClaw; run that \
         release, or move the file away",
        path.display()
    )]
    OtherRelease { path: PathBuf, version: u32 },
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize)]
struct Stamped<'a, T> {
    version: u32,
    #[serde(flatten)]
    content: &'a T,
}

/// Gives `None` if there is no file, or if a damaged one has just been set aside.
pub fn read<T: Versioned>(path: &Path) -> Result<Option<T>, Unreadable> {
    let Some(bytes) = read_bytes(path)? else { return Ok(None) };
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    match serde_json::from_slice(json) {
        Ok(Header { version }) if version != T::VERSION => {
            Err(Unreadable::OtherRelease { path: path.into(), version })
        }
        header => header.and_then(|_| serde_json::from_slice(json)).map(Some).or_else(|damage| {
            let failed = |cause| Unreadable::Io { path: path.into(), cause };
            set_aside(path, &damage).map(|_| None).map_err(failed)
        }),
    }
}

/// Does what [`read`] does, for a file that is not one JSON object.
pub fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>, Unreadable> {
    let read = fs::read(path).map(Some).or_else(|error| match error.kind() {
        NotFound => Ok(None),
        PermissionDenied | IsADirectory => set_aside(path, &error).map(|_| None),
        // The fault is the machine's, so the file may well be sound.
        _ => Err(error),
    });
    read.map_err(|cause| Unreadable::Io { path: path.into(), cause })
}

/// Renames a damaged file to `NAME.bad`, or to `NAME.2.bad` and so on, and logs that.
pub fn set_aside(path: &Path, damage: &dyn std::fmt::Display) -> io::Result<PathBuf> {
    let endings = ["bad".into()].into_iter().chain((2..=u16::MAX).map(|n| format!("{n}.bad")));
    let mut names = endings.map(|ending: String| path.with_added_extension(ending));
    let kept = names.find(|name| name.symlink_metadata().is_err());
    let kept = kept.ok_or(io::ErrorKind::AlreadyExists)?;
    fs::rename(path, &kept)?;
    let name = path.file_name().unwrap_or_default().display();
    tracing::warn!(error = %damage, ?kept, "cannot use {name}, so it was set aside");
    Ok(kept)
}

/// It waits for the disk, as [`super::replace`] does.
pub fn write<T: Versioned>(path: &Path, content: &T) -> io::Result<()> {
    super::replace(path, &encode(content)?)
}

pub fn encode<T: Versioned>(content: &T) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec_pretty(&Stamped { version: T::VERSION, content })?)
}

impl From<Unreadable> for io::Error {
    fn from(error: Unreadable) -> Self {
        Self::other(error)
    }
}
