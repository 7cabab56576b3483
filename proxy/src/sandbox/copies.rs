//! Reads files and folders of the user's, for a private home to start with.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::Home;
use crate::home::trace;
use crate::kernel::open_exactly;
use crate::launch::FirstFile;
use crate::sensitive::{is_secret, store_around};

/// The largest file, and the most of all files together, in bytes.
const MAX_FILE: u64 = 4 << 20;
const MAX_TOTAL: u64 = 32 << 20;
/// The most files and folders that are looked at, and how deep.
const MAX_ENTRIES: usize = 4000;
const MAX_DEPTH: usize = 16;

/// The most pages that instructions may import, and the longest chain of imports.
pub(super) const MAX_IMPORTS: usize = 100;
pub(super) const MAX_HOPS: usize = 5;

/// Why something was not copied.
#[derive(Debug, thiserror::Error)]
pub(super) enum Skip {
    #[error("is larger than {} MiB", MAX_FILE >> 20)]
    Large,
    #[error("is past the limit of {MAX_ENTRIES} files and {} MiB in all", MAX_TOTAL >> 20)]
    Full,
    #[error("is more than {MAX_DEPTH} folders deep")]
    Deep,
    #[error("leads into RingClaw's home")]
    Guarded,
    #[error("is a link that leads out of its folder, or one that an agent can change")]
    Link,
    #[error("looks like a secret")]
    Secret,
    #[error("is imported, and is no Markdown or text file in your home folder")]
    NoPage,
    #[error("is past the limit of {MAX_IMPORTS} imports, in chains of {MAX_HOPS}")]
    Imports,
    #[error("is imported from afar by a page that an agent can change")]
    Planted,
    #[error("cannot be read ({0})")]
    Unreadable(#[from] io::Error),
}

pub(super) struct Copies<'a> {
    home: &'a Home,
    /// Where an agent could have planted a link.
    writable: Vec<&'a Path>,
    /// Whether these are an agent's settings, and not files that the config names. Hidden files
    /// and secrets then stay out, and a link to a page of instructions or to a skill is followed.
    are_settings: bool,
    bytes: u64,
    entries: usize,
    /// The copies, by their paths within the private home.
    pub(super) files: BTreeMap<PathBuf, FirstFile>,
    pub(super) skipped: Vec<(PathBuf, Skip)>,
}

impl<'a> Copies<'a> {
    pub(super) fn new(home: &'a Home, writable: Vec<&'a Path>, are_settings: bool) -> Self {
        let (files, skipped) = Default::default();
        Self { home, writable, are_settings, bytes: 0, entries: 0, files, skipped }
    }

    /// Copies the file or folder at `path`, as `name`.
    pub(super) fn add(&mut self, path: &Path, name: &Path) {
        let copied = self.resolve(path).and_then(|real| self.copy(&real, name, &real, 0));
        self.skipped.extend(copied.err().map(|why| (path.into(), why)));
    }

    /// The text of one file, which may be of any size up to the limit for all.
    pub(super) fn text(&self, path: &Path) -> Result<String, Skip> {
        let mut text = String::new();
        open(&self.resolve(path)?)?.take(MAX_TOTAL).read_to_string(&mut text)?;
        Ok(text)
    }

    /// Whether an agent could have written the file at `real`.
    pub(super) fn is_writable(&self, real: &Path) -> bool {
        self.writable.iter().any(|folder| real.starts_with(folder))
            || crate::programs::is_plantable(real)
    }

    /// Where a path leads, unless an agent could have chosen that.
    pub(super) fn resolve(&self, path: &Path) -> Result<PathBuf, Skip> {
        let mut planted = Vec::new();
        let real = trace(path, |link, _| {
            planted.extend(self.writable.iter().filter(|folder| link.starts_with(folder)));
        });
        let real = real.filter(|real| planted.iter().all(|it: &&Path| real.starts_with(it)));
        let real = real.ok_or(Skip::Link)?;
        if self.home.guards(&real) { Err(Skip::Guarded) } else { Ok(real) }
    }

    /// `real` has no link in it, and a link below it must stay within `root`.
    fn copy(&mut self, real: &Path, name: &Path, root: &Path, depth: usize) -> Result<(), Skip> {
        if !real.is_dir() {
            return self.copy_file(real, name);
        } else if depth >= MAX_DEPTH {
            return Err(Skip::Deep);
        }
        let entries = fs::read_dir(real)?.take(MAX_ENTRIES + 1);
        let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(Skip::Full);
            }
            match self.copy_entry(&entry, name, root, depth + 1) {
                Err(Skip::Full) => return Err(Skip::Full),
                copied => self.skipped.extend(copied.err().map(|why| (entry.path(), why))),
            }
        }
        Ok(())
    }

    fn copy_entry(
        &mut self,
        entry: &fs::DirEntry,
        folder: &Path,
        root: &Path,
        depth: usize,
    ) -> Result<(), Skip> {
        let (path, own) = (entry.path(), entry.file_name());
        let own = own.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8"))?;
        let is_clutter = own.starts_with('.') || ["node_modules", "__pycache__"].contains(&own);
        if self.are_settings && is_clutter {
            return Ok(());
        }
        let (name, is_link) = (folder.join(own), entry.file_type()?.is_symlink());
        if !is_link && !path.starts_with(self.home.path()) && self.are_settings {
            return self.copy(&path, &name, root, depth);
        }
        let real = self.resolve(&path)?;
        let is_page = real.is_file() && real.extension().is_some_and(|it| it == "md");
        if is_link && path.starts_with(&real) {
            Err(Skip::Link)
        } else if real.starts_with(root) {
            self.copy(&real, &name, root, depth)
        } else if self.are_settings && (is_page || real.join("SKILL.md").is_file()) {
            self.copy(&real, &name, &real, depth)
        } else {
            Err(Skip::Link)
        }
    }

    fn copy_file(&mut self, real: &Path, name: &Path) -> Result<(), Skip> {
        let (file, mut bytes) = (open(real)?, Vec::new());
        let is_executable = file.metadata()?.permissions().mode() & 0o100 != 0;
        let size = file.take(MAX_FILE + 1).read_to_end(&mut bytes)? as u64;
        if size > MAX_FILE {
            return Err(Skip::Large);
        } else if self.are_settings
            && (store_around(real).is_some() || is_secret(name.as_os_str().as_bytes(), &bytes))
        {
            return Err(Skip::Secret);
        }
        self.bytes += size;
        if self.bytes > MAX_TOTAL {
            return Err(Skip::Full);
        }
        self.files.insert(name.into(), FirstFile::new(bytes, is_executable));
        Ok(())
    }
}

/// Opens a regular file by a path that had no link in it, and makes sure that it still has none.
fn open(real: &Path) -> Result<File, Skip> {
    let file = match open_exactly(real, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY) {
        Err(error) if error.raw_os_error() == Some(nix::libc::ELOOP) => return Err(Skip::Link),
        opened => File::from(opened?),
    };
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is no regular file").into());
    }
    Ok(file)
}
