//! A change, as a list of files with the version of each before and after.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pack::Blob;

/// A larger file is named when it changes, but its bytes are not kept.
pub(super) const MAX_FILE: u64 = 100 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Version {
    File { bytes: Blob, mode: u32 },
    Link { target: Blob },
    TooLarge { size: u64, modified: i128 },
    Unreadable { modified: i128 },
}

/// `None` means that there is no such file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileChange {
    /// From the top of the repository.
    pub(super) path: Vec<u8>,
    pub(super) before: Option<Version>,
    pub(super) after: Option<Version>,
}

impl Version {
    /// Its bytes, or why they were not kept.
    pub(super) fn blob(self) -> Result<Blob, String> {
        match self {
            Self::File { bytes: blob, .. } | Self::Link { target: blob } => Ok(blob),
            Self::TooLarge { .. } => Err(format!("over {} MiB, so not kept", MAX_FILE >> 20)),
            Self::Unreadable { .. } => Err("unreadable or too deep, so not kept".into()),
        }
    }
}

impl FileChange {
    pub(super) fn reversed(&self) -> Self {
        Self { path: self.path.clone(), before: self.after, after: self.before }
    }
}

/// One change that does what these do in turn, in order of path.
pub(super) fn combine<'a>(changes: impl IntoIterator<Item = &'a FileChange>) -> Vec<FileChange> {
    let mut all = BTreeMap::new();
    for change in changes {
        all.entry(&change.path).or_insert_with(|| change.clone()).after = change.after;
    }
    all.into_values().filter(|change| change.before != change.after).collect()
}
