//! Notices that the workspace has been moved or replaced under a running sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{Identity, identity};
use crate::fault::Fault;

/// The pause before an agent that only a new sandbox can mend is ended.
pub(super) const END_AFTER: Duration = Duration::from_millis(200);

/// A sandbox keeps the folder that it began with, while the checks go by its path.
pub(super) struct Anchor(PathBuf, Option<Identity>);

impl Anchor {
    pub(super) fn at(workspace: &Path) -> Self {
        Self(workspace.into(), identity(workspace))
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        let Self(workspace, was) = self;
        let moved = || Fault::new(format!("{workspace:?} was moved or replaced"), "start again");
        (identity(workspace) == *was).then_some(()).ok_or_else(moved)
    }
}
