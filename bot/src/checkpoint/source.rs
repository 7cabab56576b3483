//! Where a changed file's two versions come from: the checkpoints, or a branch's saved commits.

use std::io::{self, Read};

use ringclaw_proxy::repository::{Comparison, FileDiff};

use super::change::{FileChange, Version};
use super::pack::Pack;

/// A larger file is not compared line by line.
const MAX_TEXT: u64 = 4 << 20;

/// A file's bytes before and after, or why they are not to be had.
type Bytes = Result<[Vec<u8>; 2], String>;

pub(super) trait Source: Sync {
    type File: Clone + Sync;

    fn path(file: &Self::File) -> &[u8];

    /// What it is before and after. `None` means that there is no such file.
    fn kinds(file: &Self::File) -> [Option<Kind>; 2];

    /// The lines that it has gained and lost, if that is known without reading it.
    fn counts(file: &Self::File) -> Option<(u64, u64)>;

    fn bytes(&self, file: &Self::File) -> io::Result<Bytes>;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    File { mode: u32 },
    Link,
    Other,
}

impl Kind {
    pub(super) fn name(self) -> Option<String> {
        match self {
            Self::File { mode } => Some(format!("mode {mode:o}")),
            Self::Link => Some("a link".into()),
            Self::Other => None,
        }
    }
}

fn too_large() -> String {
    format!("over {} MiB, so not compared", MAX_TEXT >> 20)
}

impl Source for Pack {
    type File = FileChange;

    fn path(file: &FileChange) -> &[u8] {
        &file.path
    }

    fn kinds(file: &FileChange) -> [Option<Kind>; 2] {
        let kind = |version| match version {
            Version::File { mode, .. } => Kind::File { mode },
            Version::Link { .. } => Kind::Link,
            _ => Kind::Other,
        };
        [file.before.map(kind), file.after.map(kind)]
    }

    fn counts(_: &FileChange) -> Option<(u64, u64)> {
        None
    }

    fn bytes(&self, file: &FileChange) -> io::Result<Bytes> {
        let mut both = [Vec::new(), Vec::new()];
        for (bytes, version) in both.iter_mut().zip([file.before, file.after]) {
            match version.map(Version::blob) {
                None => {}
                Some(Err(why)) => return Ok(Err(why)),
                Some(Ok(blob)) if blob.size > MAX_TEXT => return Ok(Err(too_large())),
                Some(Ok(blob)) => _ = self.read(blob).read_to_end(bytes)?,
            }
        }
        Ok(Ok(both))
    }
}

impl Source for Comparison {
    type File = FileDiff;

    fn path(file: &FileDiff) -> &[u8] {
        &file.path
    }

    fn kinds(file: &FileDiff) -> [Option<Kind>; 2] {
        let kind = |mode: u32| match mode >> 12 {
            0o10 => Kind::File { mode: mode & 0o777 },
            0o12 => Kind::Link,
            _ => Kind::Other,
        };
        file.sides.each_ref().map(|side| side.as_ref().map(|side| kind(side.mode)))
    }

    fn counts(file: &FileDiff) -> Option<(u64, u64)> {
        Some((file.added, file.removed))
    }

    fn bytes(&self, file: &FileDiff) -> io::Result<Bytes> {
        Ok(self.contents(file, MAX_TEXT).map_err(io::Error::other)?.ok_or_else(too_large))
    }
}
