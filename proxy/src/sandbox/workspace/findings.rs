//! What a check has found in a workspace, in words for the sender.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::files;

/// The most paths that one notice names.
const MAX_NAMED: usize = 8;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) set_aside: BTreeSet<PathBuf>,
    pub(super) put_back: BTreeSet<PathBuf>,
    /// What has changed and stays so, and the folder with the earlier versions.
    pub(super) changed: BTreeSet<PathBuf>,
    pub(super) earlier: Option<PathBuf>,
    pub(super) moved: BTreeSet<PathBuf>,
    pub(super) failed: BTreeSet<PathBuf>,
}

impl Findings {
    pub(super) fn set_aside(&mut self, real: &Path) {
        let list =
            if files::set_aside(real).is_ok() { &mut self.set_aside } else { &mut self.failed };
        list.insert(real.into());
    }

    pub(super) fn note_put_back(&mut self, real: &Path, outcome: io::Result<()>) {
        let list = if outcome.is_ok() { &mut self.put_back } else { &mut self.failed };
        list.insert(real.into());
    }

    pub(super) fn notices(&self, workspace: &Path) -> Vec<String> {
        let earlier =
            self.earlier.iter().map(|it| format!(" The earlier version is in {}.", it.display()));
        let earlier: String = earlier.collect();
        let named = |paths| named(workspace, paths);
        let notices = [
            named(&self.failed).map(|paths| {
                format!("Your machine may run what is in {paths}, and I could not make that safe. Look before you run git or an editor there.")
            }),
            named(&self.set_aside).map(|paths| {
                format!("I set aside {paths}: it is new since the prompt, and your machine could run what it says. If it is yours, take \".set-aside-…\" off its name.")
            }),
            named(&self.put_back).map(|paths| {
                format!("I put back {paths}, which decides what your machine runs. What was there has \".set-aside-…\" after its name.")
            }),
            named(&self.changed).map(|paths| {
                format!("Your machine may run what is in {paths}, which has changed since the prompt. If you did not change it, look at it.{earlier}")
            }),
            named(&self.moved).map(|paths| {
                format!("{paths} was moved or removed since the prompt. Look before you run git there.")
            }),
        ];
        notices.into_iter().flatten().collect()
    }
}

/// Lists some paths, if there are any. An agent may have chosen their names.
pub(super) fn named(workspace: &Path, paths: &BTreeSet<PathBuf>) -> Option<String> {
    listed(paths.iter().map(|path| short(workspace, path)))
}

/// The first few names, if there are any.
pub(super) fn listed(mut all: impl Iterator<Item = String>) -> Option<String> {
    let mut names = Vec::from_iter(all.by_ref().take(MAX_NAMED));
    names.extend(all.next().map(|_| "more".into()));
    (!names.is_empty()).then(|| names.join(", "))
}

/// A path in quotes, from the workspace if it lies there.
pub(super) fn short(workspace: &Path, path: &Path) -> String {
    let path = path.strip_prefix(workspace).unwrap_or(path);
    format!("{:?}", crate::audit::clip(&path.to_string_lossy()))
}
