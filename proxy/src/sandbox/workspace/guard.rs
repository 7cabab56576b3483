//! The turn hooks of a workspace that the agent writes in place, while the host goes on working in it.

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::anchor::{Anchor, END_AFTER};
use super::baseline::Checker;
use super::files::{Identity, identity};
use super::findings::named;
use super::git_layout::{GitLayout, MAX_PRIVATE};
use super::hiding::{Hidden, secrets_in, secrets_of};
use super::leftovers;
use super::repositories::Repository;
use super::survey::{Cover, Survey};
use crate::fault::Fault;
use crate::home::follow;
use crate::kernel::{Covering, Mounts};
use crate::repository::{Exposure, PrivateGit};
use crate::sandbox::view::{Access, View};
use crate::turn_hooks::{Inside, SandboxPaths, Told, TurnHooks};
use crate::{Home, process};

const USE_A_BRANCH: &str = "start again, or set sandbox.workspaceAccess to \"branch\"";

pub(crate) struct Guard {
    workspace: PathBuf,
    anchor: Anchor,
    home: Home,
    layout: GitLayout,
    /// Each private git folder, with the user's that it stands for.
    private: Vec<(PrivateGit, PathBuf, Option<Identity>)>,
    /// Those that stand for none any more. The sandbox still has them, so no other proxy may.
    retired: Vec<PrivateGit>,
    hidden: Hidden,
    checker: Checker,
    can_mount: bool,
    /// `None` if no mount can be added, or the sandbox has yet to start.
    mounts: Option<Mounts>,
    /// Where no mount can be added later: what each covered path was at the start.
    fixed: Vec<(PathBuf, Option<Identity>)>,
    sandbox: SandboxPaths,
    has_had_turn: bool,
    /// What the sender has yet to hear.
    notices: Vec<String>,
}

impl Guard {
    /// Comes before the sandbox's plan, which mounts the private git folders that this makes.
    pub(in crate::sandbox) fn begin(
        workspace: &Path,
        home: &Home,
        can_mount: bool,
    ) -> Result<Self, Fault> {
        let anchor = Anchor::at(workspace);
        let (mut checker, mut notices) = Checker::open(workspace, home, can_mount)?;
        let found = checker.walk()?;
        let repositories = Repository::all(workspace, home, &found)?;
        leftovers::clear(workspace, &repositories);
        let checkouts = repositories.iter().map(|it| it.checkout.clone()).collect();
        let (mut layout, mut private) =
            (GitLayout { checkouts, ..GitLayout::default() }, Vec::new());
        let mut read_only = Vec::new();
        for repository in repositories.iter().filter(|_| can_mount) {
            let Repository { checkout, own, .. } = repository;
            let opened = match () {
                () if repository.is_in_settings(workspace) => None,
                () if private.len() >= MAX_PRIVATE => {
                    Some(Err(format!("it is not among the first {MAX_PRIVATE}")))
                }
                // Its agent could lead our git to another repository of the user's.
                () if Exposure::of(home, own) == Exposure::Now => {
                    Some(Err("another session's agent can write it".into()))
                }
                () => Some(
                    PrivateGit::open(home, workspace, checkout, own).map_err(|it| it.to_string()),
                ),
            };
            let opened = opened
                .and_then(|it| it.map_err(|why| read_only.push((checkout.join(".git"), why))).ok());
            layout.cover(workspace, repository, opened.as_ref().map(PrivateGit::layout));
            private.extend(opened.map(|git| (git, own.clone(), identity(own))));
        }
        if can_mount {
            found.bare(workspace).take(MAX_PRIVATE).for_each(|it| layout.cover_bare(it));
            let readable = found.bare(workspace).cloned().chain(layout.read_only()).collect();
            layout.hide(secrets_in(&readable, workspace));
        } else {
            layout.secrets = secrets_of(workspace, found, Repository::main(workspace, home));
        }
        let paths = named(workspace, &read_only.iter().map(|it| it.0.clone()).collect());
        notices.extend(paths.zip(read_only.first()).map(|(paths, (_, why))| {
            format!("The agent cannot commit to {paths}, because {why}.")
        }));
        checker.cover(&layout);
        let (workspace, home) = (workspace.into(), home.clone());
        let (retired, mounts, fixed, sandbox, has_had_turn) = Default::default();
        let mut guard = Self {
            anchor,
            workspace,
            home,
            hidden: Hidden::new(&layout.secrets),
            layout,
            private,
            retired,
            checker,
            can_mount,
            mounts,
            fixed,
            sandbox,
            has_had_turn,
            notices,
        };
        let (survey, found) = (guard.survey()?, guard.checker.walk()?);
        guard.checker.note(&survey, &found, false)?;
        Ok(guard)
    }

    pub(in crate::sandbox) fn layout(&self) -> &GitLayout {
        &self.layout
    }

    /// The git folders for the sandbox of the last step.
    pub(crate) fn last_layout(&mut self) -> GitLayout {
        // The next sandbox must not be planned around what the agent has planted.
        let notices = self.checker.check(self.can_mount);
        self.notices.extend(notices);
        self.drop_replaced();
        // A backend would make a mount point that is missing, and follow a link to one.
        let mut layout = self.layout.clone();
        let is_there = |path: &Path| path.exists() && follow(path).as_deref() == Some(path);
        layout.mounts.retain(|it| !it.target.starts_with(&self.workspace) || is_there(&it.target));
        layout
    }

    /// Adds the covers that the backend could not, before the agent starts.
    pub(in crate::sandbox) fn take_over(&mut self, mounts: Mounts) -> Result<(), Fault> {
        self.mounts = Some(mounts);
        self.mount(&self.survey()?)
    }

    /// Notes the covers of a sandbox that can get no others.
    pub(in crate::sandbox) fn rely_on(&mut self, view: &View) {
        let islands =
            view.mounts.iter().filter(|it| it.access == Access::Island && it.source == it.target);
        let covers = islands.chain(self.layout.covers(&self.workspace));
        self.fixed = covers.map(|it| (it.target.clone(), identity(&it.target))).collect();
    }

    fn survey(&self) -> Result<Survey, Fault> {
        Survey::of(&self.workspace, &self.home, &self.layout, self.can_mount)
    }

    /// Fails once a cover has fallen off that this sandbox cannot be given again.
    fn check_fixed(&self) -> Result<(), Fault> {
        self.anchor.check()?;
        let replaced = self.fixed.iter().find(|(path, was)| identity(path) != *was);
        replaced.map_or(Ok(()), |(path, _)| {
            let cause = format!("{path:?} was replaced, and is no longer read-only");
            Err(Fault::new(cause, USE_A_BRANCH))
        })
    }

    /// A mount falls off a file that the host saves by renaming another.
    fn mount(&self, survey: &Survey) -> Result<(), Fault> {
        let Some(mounts) = &self.mounts else { return Ok(()) };
        // Innermost first, so that they also hold for a process that is already within a folder.
        let covers = survey.covers.iter().rev().map(|(path, cover)| match cover {
            Cover::ReadOnly => (&**path, Covering::ReadOnly),
            Cover::Pin | Cover::Link => (&**path, Covering::Pinned),
        });
        let lacking: Vec<_> =
            covers.filter(|&(path, covering)| mounts.lacks(path, covering)).collect();
        let Some((first, _)) = lacking.first() else { return Ok(()) };
        mounts.add(&lacking).map_err(|error| {
            Fault::new(format!("{first:?} cannot be kept read-only ({error})"), USE_A_BRANCH)
        })
    }

    /// Lets go of each git folder that the user has replaced, since its mount went with it.
    fn drop_replaced(&mut self) {
        let replaced = self.private.extract_if(.., |(_, own, was)| identity(own) != *was);
        let (retired, replaced): (Vec<_>, _) = replaced.map(|(git, own, _)| (git, own)).unzip();
        self.retired.extend(retired);
        let replaced = named(&self.workspace, &replaced);
        self.notices.extend(replaced.map(|paths| {
            format!("{paths} was replaced or removed, so no more of the agent's commits reach it in this session.")
        }));
        self.layout.mounts.retain(|mount| !self.checker.has_lost(&mount.target));
        self.checker.cover(&self.layout);
    }

    /// Covers and names what has appeared since the last turn.
    fn cover_again(&mut self) -> Result<(), Fault> {
        self.drop_replaced();
        self.notices.extend(self.checker.check_between_turns());
        let (mut found, mut late) = (self.checker.walk()?, BTreeSet::new());
        for repository in Repository::all(&self.workspace, &self.home, &found)? {
            let is_open = found.folders.contains(&repository.own);
            if is_open && self.checker.knows(&repository.own) {
                continue;
            } else if is_open && self.mounts.is_some() {
                self.layout.cover(&self.workspace, &repository, None);
                late.insert(repository.own);
            }
            if !self.layout.checkouts.contains(&repository.checkout) {
                self.layout.checkouts.push(repository.checkout);
            }
        }
        let survey = self.survey()?;
        self.mount(&survey)?;
        if let Some(paths) = named(&self.workspace, &late) {
            self.notices.push(format!(
                "{paths} appeared since the last turn. The agent can commit there once its session has \
                 started again."
            ));
            self.checker.cover(&self.layout);
            found = self.checker.walk()?;
        }
        // The checks after a turn go on in these, since a process of the agent's may still be in one.
        let readable = found.folders.iter().cloned().chain(self.layout.read_only()).collect();
        self.hidden.add(secrets_in(&readable, &self.workspace), self.mounts.as_ref())?;
        self.notices.extend(self.hidden.notice(&self.workspace));
        let new = self.checker.note(&survey, &found, true)?;
        self.notices.extend(named(&self.workspace, &new).filter(|_| self.has_had_turn).map(|paths| {
            format!("Your machine may run what is in {paths}, which has appeared since the last turn. If you did not make it, look at it.")
        }));
        Ok(())
    }

    fn end_turn(&mut self, inside: &dyn Inside, is_last: bool) -> Vec<String> {
        // This comes first, since the import runs the host's git in the workspace.
        let mut notices = self.checker.check(self.can_mount);
        self.drop_replaced();
        notices.append(&mut self.notices);
        self.checker.end_turn();
        for (git, ..) in &mut self.private {
            let said = git.after_turn(inside, &self.sandbox, is_last);
            notices.extend(placed(&self.workspace, git, said));
        }
        notices
    }
}

/// Has each notice about a repository within the workspace name it.
fn placed(workspace: &Path, git: &PrivateGit, notices: Vec<String>) -> Vec<String> {
    let inner = Some(git.checkout().to_owned()).filter(|it| !workspace.starts_with(it));
    let place = named(workspace, &inner.into_iter().collect()).map(|it| format!("In {it}: "));
    notices.into_iter().map(|notice| place.clone().unwrap_or_default() + &notice).collect()
}

impl TurnHooks for Guard {
    fn enter(&mut self, sandbox: SandboxPaths) {
        self.sandbox = sandbox;
    }

    fn before_turn(&mut self, inside: &dyn Inside, _: &str) -> Result<Told, Fault> {
        self.check_fixed()?;
        self.cover_again()?;
        let mut agent = Vec::new();
        for (git, ..) in &mut self.private {
            let told = git.before_turn(inside, &self.sandbox)?;
            self.notices.extend(placed(&self.workspace, git, told.sender));
            agent.extend(told.agent);
        }
        self.has_had_turn = true;
        Ok(Told { sender: mem::take(&mut self.notices), agent })
    }

    fn after_turn(&mut self, inside: &dyn Inside) -> Vec<String> {
        self.end_turn(inside, false)
    }

    fn period(&self) -> Option<Duration> {
        // This is asked at each edge of a turn. Only a new sandbox mends it, so the agent is ended.
        self.check_fixed().is_err().then_some(END_AFTER)
    }

    fn patrol(&mut self, _: &dyn Inside) -> Result<(), Fault> {
        self.check_fixed()
    }

    fn has_last_step(&self) -> bool {
        self.has_had_turn && !self.private.is_empty()
    }

    fn last_step(&mut self, inside: &dyn Inside) -> Vec<String> {
        // The sender may have gone, so the next session repeats these.
        self.notices = self.end_turn(inside, true);
        self.notices.clone()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // The agent may have ended within a turn, or planted something as it ended.
        let _waiting = process::waiting_for_own_children();
        let found = self.has_had_turn.then(|| self.checker.check(self.can_mount));
        self.notices.extend(found.into_iter().flatten());
        self.notices.iter().for_each(|said| tracing::warn!("{said}"));
        self.checker.close(&self.notices);
    }
}
