//! In a read-only workspace the agent has the user's own git folders, but for those with a secret.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::anchor::{Anchor, END_AFTER};
use super::baseline::look;
use super::hiding::{Hidden, secrets_of};
use super::repositories::Repository;
use crate::Home;
use crate::fault::Fault;
use crate::kernel::Mounts;
use crate::sandbox::view::{Access, Purpose, View};
use crate::turn_hooks::{Inside, Told, TurnHooks};

pub(super) fn add_git(view: &mut View, workspace: &Path, home: &Home) -> Result<(), Fault> {
    let main = Repository::at(workspace);
    main.iter().for_each(|it| view.show(&it.common, Access::Read, Purpose::Git));
    for secret in secrets_of(workspace, look(workspace, home)?, main) {
        view.mounts.retain(|it| it.target != secret.folder);
        view.keep(secret.folder.clone(), Access::Hidden, Purpose::Git);
        view.git_secrets.push(secret);
    }
    Ok(())
}

/// Looks again before each prompt, since the user goes on working in the workspace.
pub(in crate::sandbox) struct ReadOnlyGuard {
    workspace: PathBuf,
    anchor: Anchor,
    home: Home,
    /// `None` if no mount can be added.
    mounts: Option<Mounts>,
    hidden: Hidden,
}

impl ReadOnlyGuard {
    pub(in crate::sandbox) fn new(
        workspace: &Path,
        home: &Home,
        view: &View,
        mounts: Option<Mounts>,
    ) -> Self {
        let (anchor, hidden) = (Anchor::at(workspace), Hidden::new(&view.git_secrets));
        Self { workspace: workspace.into(), anchor, home: home.clone(), mounts, hidden }
    }
}

impl TurnHooks for ReadOnlyGuard {
    fn before_turn(&mut self, _: &dyn Inside, _: &str) -> Result<Told, Fault> {
        let Self { workspace, anchor, home, mounts, hidden } = self;
        anchor.check()?;
        let secrets = secrets_of(workspace, look(workspace, home)?, Repository::at(workspace));
        hidden.add(secrets, mounts.as_ref())?;
        Ok(Told { sender: Vec::from_iter(hidden.notice(workspace)), agent: Vec::new() })
    }

    fn period(&self) -> Option<Duration> {
        self.anchor.check().is_err().then_some(END_AFTER)
    }

    fn patrol(&mut self, _: &dyn Inside) -> Result<(), Fault> {
        self.anchor.check()
    }
}
