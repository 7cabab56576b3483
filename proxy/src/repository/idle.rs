//! Keeps an idle session small: which clones are worth their disk, and what a store can do without.

use std::fs;
use std::path::{Path, PathBuf};

use super::branch::{Branch, Mark};
use super::git::GitError;
use super::mirror::Mirror;
use super::work::{GIVEN, Given, Work};
use crate::store;

/// An index of this size, in bytes, lists about 20,000 files, which take seconds to check out.
const LARGE_INDEX: u64 = 2 << 20;
/// Each turn adds a pack of three files. Past this many small ones, they are joined.
const MAX_SMALL_PACKS: usize = 8;
const SMALL_PACK: u64 = 1 << 20;

impl Branch {
    /// Whether a person who came back soon would wait long for a new clone, or miss a setting in it.
    pub(super) fn is_costly_to_rebuild(&self, work: &Work) -> bool {
        // The agent can forge all of this, and gains only that its clone stays for longer.
        let about = |name: &str| self.checkout().join(".git").join(name).symlink_metadata().ok();
        let is_changed = |name: &str| {
            let changed = about(name).and_then(|it| it.modified().ok());
            changed.zip(self.marked_at(Mark::Touched)).is_some_and(|(at, begun)| at > begun)
        };
        !work.lacks_installs
            || about("index").is_some_and(|index| index.len() > LARGE_INDEX)
            || ["config", "hooks", "info/exclude"].into_iter().any(is_changed)
    }

    /// Call it once the clone has gone, with the lock.
    pub(super) fn shrink_store(&self, work: &Work) -> Result<(), GitError> {
        // With no work to push, only the base matters until the next clone gets all refs anew.
        if work.is_blank() {
            let mut refs = self.given()?;
            let bases = Vec::from_iter(work.base_refs());
            refs.retain(|name, _| bases.contains(name));
            store::write(&self.store().join(GIVEN), &Given { refs })?;
        }
        let packs = self.packs()?;
        let is_small = |pack: &&PathBuf| pack.metadata().is_ok_and(|it| it.len() <= SMALL_PACK);
        let small = Vec::from_iter(packs.iter().filter(is_small).cloned());
        match Mirror::lending_to(&self.store()).filter(|_| self.has(Mark::Seeded)) {
            Some(mirror) if mirror.contents()?.is_made => {
                // Before the mirror drops an object, it hands a copy to each store that needs it.
                let _borrowed = mirror.borrow()?;
                self.join(&packs, &["--local"])?;
                Ok(self.mark(Mark::Seeded, false)?)
            }
            _ if small.len() > MAX_SMALL_PACKS => self.join(&small, &[]),
            _ => Ok(()),
        }
    }

    fn packs(&self) -> Result<Vec<PathBuf>, GitError> {
        let is_plain = |file: &PathBuf| {
            file.extension().is_some_and(|end| end == "pack")
                && file.with_extension("idx").exists()
                // Such a pack also says which objects a partial clone may lack.
                && !file.with_extension("promisor").exists()
        };
        let files = fs::read_dir(self.store().join("objects/pack"))?.flatten();
        Ok(files.map(|it| it.path()).filter(is_plain).collect())
    }

    fn join(&self, packs: &[PathBuf], options: &[&str]) -> Result<(), GitError> {
        let name = |pack: &Path| pack.file_name().unwrap_or_default().display().to_string();
        let names: String = packs.iter().map(|pack| name(pack) + "\n").collect();
        let ask = ["pack-objects", "--quiet", "--stdin-packs", "--delta-base-offset"];
        let ask = [&ask[..], options, &["objects/pack/pack"]].concat();
        let joined = self.store_git().feed(&ask, names.as_bytes())?;
        let joined = String::from_utf8_lossy(&joined);
        for pack in packs.iter().filter(|pack| !name(pack).contains(joined.trim())) {
            // Git no longer sees a pack once its index has gone.
            fs::remove_file(pack.with_extension("idx"))?;
            ["pack", "rev"].iter().for_each(|end| _ = fs::remove_file(pack.with_extension(end)));
        }
        Ok(())
    }
}
