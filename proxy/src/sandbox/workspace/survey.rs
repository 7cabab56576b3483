//! What the host would run from a workspace as it is now, and how each part is to be held.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::git_config::GitConfig;
use super::git_layout::GitLayout;
use super::repositories::Repository;
use crate::fault::Fault;
use crate::home::trace;
use crate::sandbox::view::Access;
use crate::sensitive::Runs;
use crate::{Home, unasked};

const MAX_COVERS: usize = 2000;
/// The most entries of one folder of settings that are looked at for links.
const MAX_ENTRIES: usize = 1000;

/// How a path is held. Of two covers for one path, the later variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    /// A folder on the way to another cover, which must not be moved.
    Pin,
    /// A link on the way to one, which must not be replaced.
    Link,
    ReadOnly,
}

/// No path has a link in it, but for a link's own name.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) covers: BTreeMap<PathBuf, Cover>,
    /// The settings and hooks that are checked after a turn, whether or not they exist.
    pub(super) watched: BTreeSet<PathBuf>,
}

struct Surveyor<'a> {
    workspace: &'a Path,
    home: &'a Home,
    /// The git folders in whose place the agent has something else, or that are read-only already.
    covered: Vec<&'a Path>,
    survey: Survey,
}

impl Survey {
    pub(super) fn of(
        workspace: &Path,
        home: &Home,
        git: &GitLayout,
        can_mount: bool,
    ) -> Result<Self, Fault> {
        let covered = git.covers(workspace).map(|mount| &*mount.target).collect();
        let mut surveyor = Surveyor { workspace, home, covered, survey: Self::default() };
        surveyor.keep_settings(workspace);
        for mount in git.covers(workspace) {
            surveyor.cover(
                &mount.target,
                if mount.access == Access::Island { Cover::ReadOnly } else { Cover::Pin },
            );
        }
        surveyor.keep_marker(workspace);
        let global = GitConfig::global();
        for repository in git.checkouts.iter().filter_map(|it| Repository::of(it, workspace)) {
            surveyor.keep_repository(&repository, &global, can_mount);
        }
        let mut survey = surveyor.survey;
        survey.drop_needless();
        if survey.covers.len() > MAX_COVERS {
            let cause = format!("over {MAX_COVERS} paths of the workspace must be kept read-only");
            return Err(Fault::new(cause, "set sandbox.workspaceAccess to \"branch\""));
        }
        Ok(survey)
    }

    /// Within what is read-only, nothing needs a cover, and a pin would open it.
    fn drop_needless(&mut self) {
        let all = self.covers.clone();
        let is_read_only = |folder: &Path| all.get(folder) == Some(&Cover::ReadOnly);
        self.covers.retain(|path, _| !path.ancestors().skip(1).any(is_read_only));
    }
}

/// Whether an agent that writes `root` in place could not write `folder`, which lies below it.
/// Neither path has a link in it.
pub fn is_in_settings(folder: &Path, root: &Path, home: &Home) -> bool {
    let (covered, survey) = Default::default();
    let mut surveyor = Surveyor { workspace: root, home, covered, survey };
    let global = GitConfig::global();
    folder.parent().inspect(|above| surveyor.keep_settings(above));
    for above in folder.ancestors().skip(1) {
        Repository::at(above).inspect(|it| surveyor.keep_repository(it, &global, true));
    }
    surveyor
        .survey
        .covers
        .iter()
        .any(|(path, cover)| *cover == Cover::ReadOnly && folder.starts_with(path))
}

impl Surveyor<'_> {
    /// Keeps the settings of this folder, and whatever those of the folders above it lead to.
    fn keep_settings(&mut self, folder: &Path) {
        for name in unasked().paths(&[Runs::AsSettings, Runs::Locally]) {
            self.keep_whole(&folder.join(&name));
            let above = folder.ancestors().skip(1).map(|above| above.join(&name));
            above.filter(|it| it.symlink_metadata().is_ok()).for_each(|it| self.keep_whole(&it));
        }
    }

    /// Keeps what its config and its hooks lead to among the user's files.
    fn keep_repository(&mut self, repository: &Repository, global: &GitConfig, can_mount: bool) {
        let Repository { checkout, own, common } = repository;
        self.keep_marker(checkout);
        let config = GitConfig::of([common.join("config"), own.join("config.worktree")]);
        for (number, file) in config.files.iter().chain(&global.files).enumerate() {
            // Where the git folder is open, its own check sees to its own two files.
            if can_mount || number >= 2 || file.is_symlink() {
                self.keep(file);
            }
        }
        let named = config.hooks.iter().chain(&global.hooks).map(|hooks| checkout.join(hooks));
        for hooks in named.chain([common.join("hooks")]) {
            self.keep_whole(&hooks);
        }
    }

    /// A `.git` that is a file or a link says where the repository is.
    fn keep_marker(&mut self, checkout: &Path) {
        let real = self.keep_links(&checkout.join(".git"));
        real.filter(|it| it.is_file()).inspect(|file| self.cover(file, Cover::ReadOnly));
    }

    /// Also keeps what the links directly in a folder lead to, such as a hook among the project's scripts.
    fn keep_whole(&mut self, path: &Path) {
        self.keep(path);
        for entry in fs::read_dir(path).into_iter().flatten().flatten().take(MAX_ENTRIES) {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.keep(&entry.path());
            }
        }
    }

    fn keep(&mut self, path: &Path) {
        let Some(real) = self.keep_links(path) else { return };
        if self.is_writable(&real) && real != self.workspace && !self.home.guards(&real) {
            if real.symlink_metadata().is_ok() {
                self.cover(&real, Cover::ReadOnly);
            }
            self.survey.watched.insert(real);
        }
    }

    /// Gives where the path leads.
    fn keep_links(&mut self, path: &Path) -> Option<PathBuf> {
        trace(path, |link, _| {
            if self.is_writable(link) && link.parent().is_some_and(|it| !self.home.guards(it)) {
                self.cover(link, Cover::Link);
                self.survey.watched.insert(link.into());
            }
        })
    }

    fn cover(&mut self, real: &Path, cover: Cover) {
        let is_within = |path: &&Path| path.starts_with(self.workspace) && *path != self.workspace;
        for path in real.ancestors().take_while(is_within) {
            let cover = if path == real { cover } else { Cover::Pin };
            let known = self.survey.covers.entry(path.into()).or_insert(cover);
            *known = cover.max(*known);
        }
    }

    fn is_writable(&self, real: &Path) -> bool {
        real.starts_with(self.workspace) && !self.covered.iter().any(|it| real.starts_with(it))
    }
}
