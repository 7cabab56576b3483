//! Removes from the mirror what no ref reaches any more, such as a secret that was amended away.

use std::fs;
use std::path::PathBuf;

use super::{Contents, Mirror, open_lock};
use crate::repository::git::GitError;
use crate::repository::objects::{self, Format, Refs};

/// Each levelling adds a pack, and git slows down with many.
const MAX_PACKS: usize = 50;

impl Mirror {
    pub(in crate::repository) fn needs_compacting(&self, contents: &Contents) -> bool {
        let is_pack = |file: &&PathBuf| file.extension().is_some_and(|end| end == "pack");
        contents.has_leftovers || self.pack_files().iter().filter(is_pack).count() > MAX_PACKS
    }

    /// Before anything goes, `hand_out` gives each session a copy of what it needs beyond these refs.
    pub(in crate::repository) fn compact(
        &self,
        format: &Format,
        hand_out: impl FnOnce(&Refs) -> Result<(), GitError>,
    ) -> Result<(), GitError> {
        self.change(|contents| {
            if !self.needs_compacting(contents) {
                return Ok(());
            }
            let (refs, mut old) = (contents.refs(), self.pack_files());
            let kept = objects::copy(
                &self.git(),
                &self.git(),
                &objects::range(refs.values(), []),
                format,
            )?;
            let borrowers = open_lock(&self.folder.join("borrowers.lock"))?;
            borrowers.lock()?;
            hand_out(&refs)?;
            old.retain(|file| !file.to_string_lossy().contains(&kept));
            // Git no longer sees a pack once its index has gone.
            old.sort_by_key(|file| file.extension().is_none_or(|end| end != "idx"));
            old.into_iter().try_for_each(fs::remove_file)?;
            contents.has_leftovers = false;
            Ok(())
        })
    }

    fn pack_files(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.repository().join("objects/pack")).into_iter().flatten();
        files.flatten().map(|file| file.path()).collect()
    }
}
