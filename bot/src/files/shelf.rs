//! The folder in which one owner's session keeps the files that were sent to it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ringclaw_proxy::Home;
use ringclaw_proxy::secrets;
use ringclaw_proxy::store::create_private;

use crate::channels::File;
use crate::fleet::SessionSpec;

/// Past either limit, the oldest files are removed. One message's files always fit.
const MAX_BYTES: u64 = 300_000_000;
const MAX_FILES: usize = 200;

#[derive(Clone)]
pub(crate) struct Shelf(PathBuf);

impl Shelf {
    /// Returns `None` for a guest, who has no such folder.
    /// The shelf that a session's record names.
    pub(crate) fn named(name: &str, home: &Home) -> Self {
        Self(home.attachments().join(name))
    }

    pub(crate) fn of(spec: &SessionSpec, home: &Home) -> Option<Self> {
        spec.attachments(home).map(Self)
    }

    /// Each file gets a folder of its own, so that it keeps its name and replaces no other.
    pub(super) fn put(&self, file: &File) -> io::Result<PathBuf> {
        let folder = self.0.join(secrets::random::<4>()?);
        create_private(&self.0)?;
        fs::create_dir(&folder)?;
        let path = folder.join(&file.name);
        fs::write(&path, &file.bytes)?;
        self.keep_newest(MAX_FILES);
        path.canonicalize()
    }

    /// The folder itself stays, since a running agent has it mounted.
    pub(crate) fn clear(&self) {
        self.keep_newest(0);
    }

    fn keep_newest(&self, most: usize) {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let mut folders: Vec<_> = entries(&self.0).collect();
        folders.sort_by_cached_key(|it| Reverse(it.metadata().and_then(|it| it.modified()).ok()));
        let mut bytes = 0;
        for (newer, folder) in folders.iter().map(fs::DirEntry::path).enumerate() {
            bytes += entries(&folder).flat_map(|it| it.metadata()).map(|it| it.len()).sum::<u64>();
            if (newer >= most || bytes > MAX_BYTES)
                && let Err(error) = fs::remove_dir_all(&folder)
            {
                tracing::warn!(%error, "cannot remove an attachment");
            }
        }
    }
}
