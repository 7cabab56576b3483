//! The steward of a workspace that the agent writes in place, while the host goes on working in it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, mem};

use super::mend::{self, LastValidState};
use super::placeholders::{self, Placeholders};
use super::survey::{Cover, Survey, SurveyedFolders};
use crate::Home;
use crate::fault::Fault;
use crate::kernel::Mounts;
use crate::sandbox::view::{Access, View};
use crate::turn_hooks::{Inside, Told, TurnHooks};

const PERIOD: Duration = Duration::from_millis(200);
/// The most paths that one notice names.
const MAX_NAMED: usize = 8;
const USE_A_BRANCH: &str = "start again, or set sandbox.workspaceAccess to \"branch\"";

pub(crate) struct Watch {
    folders: SurveyedFolders,
    /// `None` if the backend cannot mount, or the sandbox has yet to start.
    mounts: Option<Mounts>,
    /// Where no cover can be added later: what each read-only path was at the start.
    fixed: Vec<(PathBuf, Option<(u64, u64)>)>,
    placeholders: Placeholders,
    repositories: Vec<LastValidState>,
    /// Whether a subfolder of a repository had no `.git` when the turn began.
    is_plain_subfolder: bool,
    /// What the sender has yet to hear of.
    mended: BTreeSet<PathBuf>,
    exposed: BTreeSet<PathBuf>,
    moved: BTreeSet<PathBuf>,
}

impl Watch {
    /// Comes before the sandbox's plan, which can keep read-only only what exists.
    pub(in crate::sandbox) fn begin(
        workspace: &Path,
        home: &Home,
        can_mount: bool,
    ) -> Result<Self, Fault> {
        let folders = SurveyedFolders::of(workspace, home);
        let (mut survey, mut placeholders) = (folders.survey()?, Placeholders::default());
        let commondirs = survey.repositories.iter().map(|found| found.common.join("commondir"));
        let old: Vec<_> = commondirs.filter(|file| placeholders::mend_old(file)).collect();
        survey.blanks.retain(|path, _| can_mount || old.contains(path));
        placeholders.hold(&survey.blanks);
        let repositories = survey.repositories.iter().filter_map(LastValidState::of).collect();
        let (mended, exposed, moved) = Default::default();
        Ok(Self {
            folders,
            mounts: None,
            fixed: Vec::new(),
            placeholders,
            repositories,
            is_plain_subfolder: false,
            mended,
            exposed,
            moved,
        })
    }

    /// Adds the covers that the backend could not, before the agent starts.
    pub(in crate::sandbox) fn take_over(&mut self, mounts: Mounts) -> Result<(), Fault> {
        self.mounts = Some(mounts);
        self.cover()
    }

    /// Notes the covers of a sandbox that can get no others.
    pub(in crate::sandbox) fn rely_on(&mut self, view: &View) {
        let covers = view.mounts.iter().filter(|mount| mount.access == Access::Island);
        self.fixed = covers.map(|it| (it.source.clone(), identity(&it.source))).collect();
    }

    fn mend(&mut self) -> Result<(), Fault> {
        self.try_mend().map_err(|error| {
            let cause = format!("its repository is broken, and cannot be mended ({error})");
            Fault::new(cause, "look at .git and the workspace before you run git there")
        })
    }

    fn try_mend(&mut self) -> io::Result<()> {
        for repository in &mut self.repositories {
            self.mended.extend(repository.mend()?);
        }
        let gone = self.repositories.extract_if(.., |repository| !repository.is_in_place());
        self.moved.extend(gone.map(|repository| repository.own));
        // In a subfolder, git would come upon these before the repository's own folder.
        let workspace = &self.folders.workspace;
        let marker = Some(workspace.join(".git")).filter(|path| path.symlink_metadata().is_ok());
        let head = mend::is_repository(workspace).then(|| workspace.join("HEAD"));
        for planted in marker.into_iter().chain(head).filter(|_| self.is_plain_subfolder) {
            mend::set_aside(&planted)?;
            self.mended.insert(planted);
        }
        Ok(())
    }

    fn cover(&mut self) -> Result<(), Fault> {
        // A cover falls off a file that the host saves by renaming another.
        if let Some((path, _)) = self.fixed.iter().find(|(path, was)| identity(path) != *was) {
            return Err(Fault::new(
                format!("{path:?} was replaced, and is no longer read-only"),
                USE_A_BRANCH,
            ));
        }
        let mut survey = self.folders.survey()?;
        let made = self.mounts.as_ref().map(|_| self.placeholders.hold(&survey.blanks));
        let made = made.unwrap_or_default();
        if !made.is_empty() {
            survey = self.folders.survey()?;
        }
        let Survey { covers, repositories, .. } = survey;
        for found in repositories {
            if !self.repositories.iter().any(|known| known.own == found.own) {
                self.repositories.extend(LastValidState::of(&found));
            }
        }
        let Some(mounts) = &self.mounts else { return Ok(()) };
        // Innermost first, so that they also hold for a process that is already within a folder.
        let covers = covers.iter().rev().map(|(path, cover)| (&**path, *cover == Cover::ReadOnly));
        let lacking: Vec<_> = covers.filter(|&(path, only)| mounts.lacks(path, only)).collect();
        let Some((first, _)) = lacking.first() else { return Ok(()) };
        mounts.add(&lacking).map_err(|error| {
            Fault::new(format!("{first:?} cannot be kept read-only ({error})"), USE_A_BRANCH)
        })?;
        let exposed = lacking.iter().filter(|(_, read_only)| *read_only);
        let exposed = exposed.map(|(path, _)| path.to_path_buf());
        self.exposed.extend(exposed.filter(|path| !made.contains(path)));
        Ok(())
    }

    /// A sentence about some paths, if there are any. An agent may have chosen their names.
    fn notice(&self, paths: BTreeSet<PathBuf>, say: fn(String) -> String) -> Option<String> {
        let short = |path: &PathBuf| {
            let path = path.strip_prefix(&self.folders.workspace).unwrap_or(path);
            format!("{:?}", crate::audit::clip(&path.to_string_lossy()))
        };
        let mut names: Vec<_> = paths.iter().take(MAX_NAMED).map(short).collect();
        names.extend((paths.len() > MAX_NAMED).then(|| "more".into()));
        (!names.is_empty()).then(|| say(names.join(", ")))
    }

    fn tell_of_mending(&mut self) -> Option<String> {
        let mended = mem::take(&mut self.mended);
        self.notice(mended, |paths| {
            format!(
                "Git would have looked elsewhere for this repository, so I mended {paths}. \
                 Look through the workspace for files that you did not ask for."
            )
        })
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()))
}

impl TurnHooks for Watch {
    fn before_turn(&mut self, inside: &dyn Inside, _: &str) -> Result<Told, Fault> {
        self.patrol(inside)?;
        // Between turns, these are the user's doing.
        (self.exposed, self.moved) = Default::default();
        let SurveyedFolders { workspace, top, .. } = &self.folders;
        self.is_plain_subfolder =
            top != workspace && workspace.join(".git").symlink_metadata().is_err();
        Ok(Told { sender: Vec::from_iter(self.tell_of_mending()), agent: Vec::new() })
    }

    fn after_turn(&mut self, inside: &dyn Inside) -> Vec<String> {
        let failure = self.patrol(inside).err();
        self.is_plain_subfolder = false;
        let (exposed, moved) = (mem::take(&mut self.exposed), mem::take(&mut self.moved));
        let notices = [
            failure.map(|fault| format!("The workspace is not safe from the agent, as {fault}.")),
            self.tell_of_mending(),
            self.notice(moved, |paths| {
                format!("{paths} was moved or removed in this turn. Look before you run git there.")
            }),
            self.notice(exposed, |paths| {
                format!(
                    "Your machine may run what is in {paths}, which was made or replaced in this \
                     turn. It is read-only now, but the agent could write to it before that."
                )
            }),
        ];
        notices.into_iter().flatten().collect()
    }

    fn period(&self) -> Option<Duration> {
        Some(PERIOD)
    }

    fn patrol(&mut self, _: &dyn Inside) -> Result<(), Fault> {
        self.mend()?;
        self.cover()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // The agent may have ended within a turn, or broken something as it ended.
        let failure = self.mend().err().map(|fault| fault.to_string());
        failure.into_iter().chain(self.tell_of_mending()).for_each(|said| tracing::warn!("{said}"));
    }
}
