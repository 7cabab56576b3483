//! What the host would run from a workspace as it is now, and how each part is to be held.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::files;
use super::git_config::GitConfig;
use super::repositories::Repository;
use crate::fault::Fault;
use crate::home::trace;
use crate::profile::WorkspaceSettings;
use crate::sensitive::Runs;
use crate::{Home, unasked};

/// A `commondir` that names its own folder. Without the slash, libgit2 refuses the repository.
pub(super) const OWN_FOLDER: &str = "./\n";
/// The most repositories in which the agent can commit, each of which takes about ten mounts.
const MAX_OPEN: usize = 50;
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
    /// A repository's folder: pinned, and writable even within a read-only one.
    Git,
    ReadOnly,
}

/// What can stand in for a missing path, and does no harm there.
#[derive(Clone, Copy)]
pub(super) enum Blank {
    File(&'static str),
    /// With the name and text of its one file, if it needs one.
    Folder(Option<(&'static str, &'static str)>),
}

/// The folders that a survey looks at, which stay the same while a sandbox runs.
pub(super) struct SurveyedFolders {
    pub(super) workspace: PathBuf,
    /// The top of the checkout, which is the workspace or a folder above it.
    pub(super) top: PathBuf,
    /// The folders that the agent can write: the workspace, and its repository's.
    trees: Vec<PathBuf>,
    home: Home,
}

/// No path has a link in it, but for a link's own name.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) covers: BTreeMap<PathBuf, Cover>,
    /// The paths that need a placeholder if they are missing.
    pub(super) blanks: BTreeMap<PathBuf, Blank>,
    pub(super) repositories: Vec<Repository>,
}

impl SurveyedFolders {
    pub(super) fn of(workspace: &Path, home: &Home) -> Self {
        let main = Repository::at(workspace).or_else(|| Repository::around(workspace, home));
        let top = main.as_ref().map_or(workspace, |main| &main.checkout).into();
        let trees = [workspace.into()].into_iter().chain(main.map(|main| main.common)).collect();
        Self { workspace: workspace.into(), top, trees, home: home.clone() }
    }

    pub(super) fn survey(&self) -> Result<Survey, Fault> {
        let (mut survey, workspace) = (Survey::default(), &self.workspace);
        for settings in WorkspaceSettings::all() {
            if let Some(folder) = settings.folder {
                let blank = Blank::Folder(settings.needs);
                self.keep_whole(&mut survey, &workspace.join(folder), Some(blank));
            }
        }
        for name in unasked().names(&[Runs::AsSettings, Runs::Locally]) {
            self.keep_whole(&mut survey, &workspace.join(name), None);
        }
        self.keep_marker(&mut survey, workspace);
        let outer = (self.top != *workspace).then(|| Repository::at(&self.top));
        let global = GitConfig::global();
        for main in Repository::at(workspace).into_iter().chain(outer.flatten()) {
            for repository in main.with_submodules(workspace)? {
                if survey.repositories.len() >= MAX_OPEN && survey.is_read_only(&repository.own) {
                    self.keep_marker(&mut survey, &repository.checkout);
                } else if self.is_writable(&repository.own) && !self.home.guards(&repository.own) {
                    self.keep_repository(&mut survey, &repository, &global);
                    survey.repositories.push(repository);
                }
            }
        }
        survey.drop_needless();
        if survey.covers.len() > MAX_COVERS {
            let cause = format!("over {MAX_COVERS} paths of the workspace must be kept read-only");
            return Err(Fault::new(cause, "set sandbox.workspaceAccess to \"branch\""));
        }
        Ok(survey)
    }

    fn keep_repository(&self, survey: &mut Survey, repository: &Repository, global: &GitConfig) {
        let Repository { checkout, own, common } = repository;
        let (folder, empty) = (Some(Blank::Folder(None)), Some(Blank::File("")));
        self.keep_marker(survey, checkout);
        for git in [common, own] {
            self.cover(survey, git, Cover::Git);
            self.keep(survey, &git.join("config.worktree"), empty);
            self.keep(survey, &git.join("modules"), folder);
        }
        self.keep(survey, &common.join("config"), None);
        self.keep(survey, &common.join("worktrees"), folder);
        self.keep(survey, &own.join("gitdir"), None);
        self.keep(survey, &own.join("commondir"), None);
        // This file moves the config and the hooks elsewhere. It would make a bare repository less so.
        let is_bare = own != common && !common.ends_with(".git");
        self.keep(survey, &common.join("commondir"), (!is_bare).then_some(Blank::File(OWN_FOLDER)));

        let config = GitConfig::of([common.join("config"), own.join("config.worktree")]);
        for included in config.files.iter().skip(2).chain(&global.files) {
            self.keep(survey, included, empty);
        }
        let named = config.hooks.iter().chain(&global.hooks).map(|hooks| checkout.join(hooks));
        for hooks in named.chain([common.join("hooks")]) {
            self.keep_whole(survey, &hooks, folder);
        }
    }

    /// A `.git` that is a file or a link says where the repository is.
    fn keep_marker(&self, survey: &mut Survey, checkout: &Path) {
        let marker = checkout.join(".git");
        if marker.is_dir() {
            self.keep_links(survey, &marker);
        } else {
            self.keep(survey, &marker, None);
        }
    }

    /// Also keeps what the links directly in a folder lead to, such as a hook among the project's scripts.
    fn keep_whole(&self, survey: &mut Survey, path: &Path, blank: Option<Blank>) {
        self.keep(survey, path, blank);
        for entry in fs::read_dir(path).into_iter().flatten().flatten().take(MAX_ENTRIES) {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.keep(survey, &entry.path(), None);
            }
        }
    }

    fn keep(&self, survey: &mut Survey, path: &Path, blank: Option<Blank>) {
        let Some(real) = self.keep_links(survey, path) else { return };
        let is_missing = |path: &&Path| path.symlink_metadata().is_err();
        // Whatever is in the way of the first missing name is in the way of all that is below it.
        let first = real.ancestors().take_while(is_missing).last();
        let is_placeholder = |folder: &&Path| {
            folder.parent().is_some_and(|above| self.is_writable(above))
                && **folder != self.workspace
                && files::is_dated(folder)
        };
        let (real, blank) = match first.and_then(Path::parent).filter(is_placeholder).or(first) {
            Some(above) if above != real => (above, blank.and(Some(Blank::Folder(None)))),
            _ => (&*real, blank),
        };
        if !self.is_writable(real) || *real == self.workspace || self.home.guards(real) {
            return;
        }
        survey.blanks.extend(blank.map(|blank| (real.into(), blank)));
        if !is_missing(&real) {
            self.cover(survey, real, Cover::ReadOnly);
        }
    }

    /// Gives where the path leads.
    fn keep_links(&self, survey: &mut Survey, path: &Path) -> Option<PathBuf> {
        trace(path, |link, _| {
            if link.parent().is_some_and(|folder| !self.home.guards(folder)) {
                self.cover(survey, link, Cover::Link);
            }
        })
    }

    fn cover(&self, survey: &mut Survey, real: &Path, cover: Cover) {
        let way = real.ancestors().take_while(|path| self.is_writable(path));
        for path in way.filter(|path| **path != self.workspace) {
            let cover = if path == real { cover } else { Cover::Pin };
            let known = survey.covers.entry(path.into()).or_insert(cover);
            *known = cover.max(*known);
        }
    }

    fn is_writable(&self, real: &Path) -> bool {
        self.trees.iter().any(|tree| real.starts_with(tree))
    }
}

impl Survey {
    /// Whether a folder above the path makes it so.
    fn is_read_only(&self, path: &Path) -> bool {
        let mut outer = path.ancestors().skip(1).filter_map(|folder| self.covers.get(folder));
        outer.find(|cover| **cover >= Cover::Git) == Some(&Cover::ReadOnly)
    }

    /// Within what is read-only, nothing needs a cover or a placeholder, and a pin would open it.
    fn drop_needless(&mut self) {
        let all = Self { covers: self.covers.clone(), ..Self::default() };
        self.covers.retain(|path, cover| *cover == Cover::Git || !all.is_read_only(path));
        self.blanks.retain(|path, _| !all.is_read_only(path));
    }
}
