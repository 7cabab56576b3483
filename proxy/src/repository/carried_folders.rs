//! The record of the folders that were carried into a clone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::store::{self, Versioned, remove_tree};

/// In the branch's folder: the record, and what the kernel needs beside a mount.
const RECORD: &str = "carried.json";
pub(super) const SCRATCH: &str = "overlay";

/// What a clone was given. One that has no such record is a plain folder.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct CarriedFolders {
    /// As paths from the top of the checkout.
    pub(super) folders: Vec<PathBuf>,
    /// Those of them that lie beneath the clone, each with the name of its frozen copy.
    pub(super) layers: BTreeMap<PathBuf, String>,
    /// The path of the checkout that their scripts name.
    pub(super) top: PathBuf,
    /// Whether one of them names a store of packages.
    pub(super) names_store: bool,
}

impl Versioned for CarriedFolders {
    const VERSION: u32 = 1;
}

impl CarriedFolders {
    /// `folder` is the branch's.
    pub(super) fn read(folder: &Path) -> io::Result<Self> {
        Ok(store::read(&folder.join(RECORD))?.unwrap_or_default())
    }

    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        store::write(&folder.join(RECORD), self)
    }

    /// Call it once the clone has gone. Its frozen copies may then go too.
    pub(super) fn forget(folder: &Path) -> io::Result<()> {
        _ = fs::remove_file(folder.join(RECORD));
        remove_tree(&folder.join(SCRATCH))
    }
}
