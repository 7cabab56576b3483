//! How much a branch changes.

use serde::Serialize;

use super::branch::Branch;
use super::git::{Git, GitError, fields};

#[derive(Clone, Copy, Default, Serialize)]
pub struct ChangeSize {
    pub files: u64,
    /// Lines. A binary file has none.
    pub added: u64,
    pub removed: u64,
}

impl Branch {
    /// From its base to what has reached the host.
    pub fn size(&self) -> Result<ChangeSize, GitError> {
        let (git, mut size) = (Git::at(&self.repository), ChangeSize::default());
        let Some(tip) = &self.tip else { return Ok(size) };
        let nothing = || git.line(&["hash-object", "-t", "tree", "--stdin"]);
        let base = self.base.clone().map_or_else(nothing, Ok)?;
        for file in fields(&git.run(&["diff-tree", "-r", "-z", "--numstat", &base, tip])?) {
            let file = String::from_utf8_lossy(file);
            let mut counts = file.split('\t').map(|count| count.parse().unwrap_or(0));
            size.files += 1;
            size.added += counts.next().unwrap_or(0);
            size.removed += counts.next().unwrap_or(0);
        }
        Ok(size)
    }
}
