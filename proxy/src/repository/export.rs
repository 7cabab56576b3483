//! Reads a session's files from its store, for when it has no clone.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use super::branch::Branch;
use super::git::{GitError, fields};

impl Branch {
    /// Writes a file below `top` as the clone last had it. `path` is from the top of the checkout.
    /// It gives `false` for a link, a folder or a file that was not saved.
    pub fn export(&self, path: &Path, top: &Path) -> Result<bool, GitError> {
        let (work, git) = (self.work()?, self.store_git());
        let is_plain = path.components().all(|step| matches!(step, Component::Normal(_)));
        let (Some(commit), Some(name)) =
            (work.now.state.on_disk(), path.to_str().filter(|_| is_plain))
        else {
            return Ok(false);
        };
        let listing = git
            .clone()
            .with("GIT_LITERAL_PATHSPECS", "1")
            .run(&["ls-tree", "-z", commit, "--", name])?;
        let blob = fields(&listing).find_map(|line| {
            let about = line.strip_suffix(path.as_os_str().as_bytes())?.strip_suffix(b"\t")?;
            str::from_utf8(about).ok()?.strip_prefix("100")?.rsplit(' ').next()
        });
        let Some(blob) = blob else { return Ok(false) };
        let file = top.join(path);
        file.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create(file)?;
        git.stream(&["cat-file", "blob", blob], &[], |mut bytes| {
            Ok(io::copy(&mut bytes, &mut file).map(|_| true)?)
        })
    }
}
