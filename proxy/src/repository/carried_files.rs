//! The single files that `carry` brings into a clone, such as a generated `_version.py` or `.env`.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::host::HostRepository;
use super::screening;
use crate::kernel::open_exactly;
use crate::policy::CarryEntry;
use crate::sensitive::{has_secret_name, store_around};

/// The largest file, in bytes.
const MAX_FILE: u64 = 64 << 20;

/// How `carry` means a file. A secret has to be named exactly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Named {
    ByPattern,
    Exactly,
}

impl Named {
    /// A pattern that ends in the file's own name, such as `**/.env`, names it exactly.
    pub(super) fn by(entry: &CarryEntry, path: &Path) -> Self {
        if entry.written.file_name() == path.file_name() { Self::Exactly } else { Self::ByPattern }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("your repository does not ignore it, or there is a link on the way to it")]
    NotIgnored,
    #[error("it is a link to a secret, or to what is no file of your checkout")]
    Link,
    #[error("it looks secret, so only its exact name brings it, and no pattern")]
    Unnamed,
    #[error("it looks secret, so only the operator gets it")]
    NotOperator,
    #[error("it is over {} MiB, so carry its folder", MAX_FILE >> 20)]
    TooLarge,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A file of the user's, as it is now.
pub(super) struct Original {
    pub(super) content: Vec<u8>,
    pub(super) about: Metadata,
    pub(super) is_secret: bool,
}

/// `path` starts at the root, and has to be among the `ignored`.
pub(super) fn read(
    host: &HostRepository,
    ignored: &BTreeSet<PathBuf>,
    path: &Path,
    named: Named,
    is_operators: bool,
) -> Result<Original, Obstacle> {
    ignored.contains(path).then_some(()).ok_or(Obstacle::NotIgnored)?;
    // An agent that works in place can plant a link, which must not bring what it cannot read.
    let real = host.root.join(path).canonicalize()?;
    let within = real.strip_prefix(&host.root).map_err(|_| Obstacle::Link)?;
    if within.iter().any(|step| step.eq_ignore_ascii_case(".git")) || !real.is_file() {
        return Err(Obstacle::Link);
    }
    let file = File::from(open_exactly(&real, OFlags::RDONLY | OFlags::NONBLOCK)?);
    let (about, mut content) = (file.metadata()?, Vec::new());
    if about.len() > MAX_FILE {
        return Err(Obstacle::TooLarge);
    }
    file.take(MAX_FILE).read_to_end(&mut content)?;
    let is_named_secret = has_secret_name(path.as_os_str().as_bytes());
    let is_secret =
        is_named_secret || screening::is_secret(within, &content) || store_around(&real).is_some();
    if is_secret && within != path && !is_named_secret {
        return Err(Obstacle::Link);
    }
    may_come(is_secret, named, is_operators)?;
    Ok(Original { content, about, is_secret })
}

pub(super) fn may_come(is_secret: bool, named: Named, is_operators: bool) -> Result<(), Obstacle> {
    match (is_secret, named, is_operators) {
        (true, Named::ByPattern, _) => Err(Obstacle::Unnamed),
        (true, _, false) => Err(Obstacle::NotOperator),
        _ => Ok(()),
    }
}
