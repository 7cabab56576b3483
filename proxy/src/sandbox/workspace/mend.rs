//! Keeps a repository's folder one that git accepts.
//!
//! Git passes over a `.git` that lacks a valid `HEAD`, `objects` or `refs`, and goes on to look for
//! a repository in the checkout itself, where the agent can have written a config.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::{self, FchmodatFlags, fchmodat};
use rustix::fs::{Access, Mode, OFlags, access, fchmod, mkdirat, openat, renameat};

use super::files;
use super::repositories::Repository;
use super::survey::OWN_FOLDER;
use crate::home::follow;

/// A repository as it was when git last accepted it.
pub(super) struct LastValidState {
    pub(super) own: PathBuf,
    common: PathBuf,
    /// Open, so that no other folder can pass for it.
    folder: File,
    head: Vec<u8>,
    commondir: Option<Vec<u8>>,
}

impl LastValidState {
    pub(super) fn of(Repository { own, common, .. }: &Repository) -> Option<Self> {
        let (head, commondir) = (head(own)?, files::read(&own.join("commondir")));
        let folder = files::open(own).ok().filter(|_| has_stores(common))?;
        Some(Self { own: own.clone(), common: common.clone(), folder, head, commondir })
    }

    pub(super) fn is_in_place(&self) -> bool {
        let both = self.folder.metadata().ok().zip(self.own.symlink_metadata().ok());
        both.is_some_and(|(was, is)| (was.dev(), was.ino()) == (is.dev(), is.ino()))
    }

    /// Gives the paths that it has mended.
    pub(super) fn mend(&mut self) -> io::Result<Vec<PathBuf>> {
        let mut mended = Vec::new();
        let mode = self.folder.metadata()?.mode();
        if mode & 0o500 != 0o500 {
            fchmod(&self.folder, Mode::from_raw_mode((mode | 0o700) as _))?;
            mended.push(self.own.clone());
        }
        // With no config, which the agent cannot remove, it is the user who is deleting it.
        if !self.is_in_place() || !self.common.join("config").exists() {
            return Ok(mended);
        }
        match head(&self.own) {
            Some(head) => self.head = head,
            None => mended.push(self.restore("HEAD", Some(&self.head))?),
        }
        let commondir = self.own.join("commondir");
        let is_harmless = |text: &Vec<u8>| {
            Some(text) == self.commondir.as_ref()
                || (self.own == self.common
                    && [OWN_FOLDER, ".\n", ""].map(str::as_bytes).contains(&&text[..]))
        };
        let matters = commondir.symlink_metadata().is_ok() || self.own != self.common;
        if matters && !files::read(&commondir).as_ref().is_some_and(is_harmless) {
            let text = self.commondir.as_deref().filter(|text| *text != OWN_FOLDER.as_bytes());
            mended.push(self.restore("commondir", text)?);
        }
        for store in STORES.map(|name| self.common.join(name)) {
            if !is_store(&store) {
                mend_store(&store)?;
                mended.push(store);
            }
        }
        Ok(mended)
    }

    fn restore(&self, name: &str, text: Option<&[u8]>) -> io::Result<PathBuf> {
        let path = self.own.join(name);
        fchmod(&self.folder, Mode::from_raw_mode((self.folder.metadata()?.mode() | 0o700) as _))?;
        set_aside(&path)?;
        if let Some(text) = text {
            let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            File::from(openat(&self.folder, name, new, Mode::from_raw_mode(0o666))?)
                .write_all(text)?;
        }
        Ok(path)
    }
}

const STORES: [&str; 2] = ["objects", "refs"];

/// Whether git would take the folder itself for a repository.
pub(super) fn is_repository(folder: &Path) -> bool {
    head(folder).is_some() && (has_stores(folder) || folder.join("commondir").exists())
}

/// Renames what is at a path, so that git does not find it and nothing is lost.
pub(super) fn set_aside(path: &Path) -> io::Result<()> {
    let (folder, name) = files::place(path)?;
    let number = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
    match renameat(&folder, name, &folder, format!("{}.set-aside-{number:08x}", name.display())) {
        Err(rustix::io::Errno::NOENT) => Ok(()),
        renamed => Ok(renamed?),
    }
}

/// A `HEAD` that passes git's `validate_headref`.
fn head(folder: &Path) -> Option<Vec<u8>> {
    let path = folder.join("HEAD");
    if let Ok(target) = fs::read_link(&path) {
        let target = target.to_str().filter(|target| target.starts_with("refs/"))?;
        return Some(format!("ref: {target}\n").into());
    }
    let text = files::read(&path)?;
    let start = text.get(..255).unwrap_or(&text);
    let is_valid = match start.strip_prefix(b"ref:") {
        Some(name) => name.iter().skip_while(|byte| b" \t\r\n".contains(byte)).take(5).eq(b"refs/"),
        None => start.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit)),
    };
    is_valid.then_some(text)
}

fn has_stores(folder: &Path) -> bool {
    STORES.iter().all(|name| is_store(&folder.join(name)))
}

fn is_store(path: &Path) -> bool {
    follow(path).is_some_and(|real| access(real, Access::EXEC_OK).is_ok())
}

fn mend_store(path: &Path) -> io::Result<()> {
    let (folder, name) = files::place(path)?;
    if path.symlink_metadata().is_ok_and(|about| about.is_dir()) {
        let mode = stat::Mode::from_bits_truncate(0o755);
        return Ok(fchmodat(&folder, name, mode, FchmodatFlags::NoFollowSymlink)?);
    }
    set_aside(path)?;
    Ok(mkdirat(&folder, name, Mode::from_raw_mode(0o777))?)
}
