//! Replaces a file whole, so that a crash leaves either the old content or the new.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The next content of a file, with mode 0600. Dropping it leaves the file as it was.
pub struct Draft {
    new: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    /// The draft has the file's name in its own, since that is how a sandbox knows to hide it too.
    pub fn of(path: &Path) -> io::Result<Self> {
        let prefix = format!(".{}.", path.file_name().unwrap_or_default().display());
        let new = NamedTempFile::with_prefix_in(prefix, path.parent().unwrap_or(path))?;
        Ok(Self { new, path: path.into() })
    }

    pub fn file(&self) -> &File {
        self.new.as_file()
    }

    /// Waits for the disk, and then puts the draft in the file's place. A power cut just after this
    /// can bring the old content back.
    pub fn commit(self) -> io::Result<File> {
        self.file().sync_data()?;
        self.commit_unsynced()
    }

    /// Does not wait for the disk, so a power cut can empty the file until the caller syncs it.
    pub fn commit_unsynced(self) -> io::Result<File> {
        Ok(self.new.persist(self.path)?)
    }
}

/// It waits for the disk, so the bot calls it on a thread that may block.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = Draft::of(path)?;
    draft.file().write_all(content)?;
    draft.commit().map(drop)
}

#[test]
fn a_draft_is_named_for_the_file_that_it_replaces() {
    let folder = tempfile::tempdir().unwrap();
    let draft = Draft::of(&folder.path().join("mine.jsonc")).unwrap();
    let name = draft.new.path().strip_prefix(&folder).unwrap();
    assert!(name.to_string_lossy().starts_with(".mine.jsonc."), "{name:?}");
}
