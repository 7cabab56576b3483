//! A running proxy's branch: found or made at its start.

mod current;
mod making;
mod turns;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use self::making::{begin, rebuild};
use super::base::{Source, holds_home, marker_around};
use super::branch::{Branch, Mark};
use super::clearing::Clearing;
use super::exposure::Exposure;
use super::frozen::prune_frozen;
use super::git::GitError;
use super::host::HostRepository;
use super::layers::{Layers, can_mount};
use super::layout::Layout;
use super::local_settings;
use super::mirror::Mirror;
use super::saving::Saving;
use super::work::Work;
use crate::fault::Fault;
use crate::policy::{BranchRules, Workspace};
use crate::turn_hooks::{Inside, SandboxPaths};
use crate::{Home, Permits};

/// In the branch's folder: the project's setup command, once it has run in this clone.
const SET_UP: &str = "set-up";

pub(crate) struct BranchSession {
    branch: Branch,
    source: Source,
    layers: Arc<Layers>,
    lock: File,
    rules: BranchRules,
    is_writable: bool,
    /// What the agent is told before its first turn.
    briefing: Option<String>,
    /// Whether an earlier proxy had the clone, and may have been killed with it.
    is_resumed: bool,
    /// The title of the turn's commit.
    title: String,
    /// How long to wait before the next look for work that goes on in the background.
    next_look: Option<Duration>,
    has_had_turn: bool,
    sandbox: SandboxPaths,
    /// What the sender last heard about the user's ignored settings.
    settings_notices: Vec<String>,
}

impl Layout {
    /// Returns the layout that a start would use, and makes nothing.
    pub(crate) fn foreseen(
        permits: &Permits,
        home: &Home,
        workspace: &Path,
    ) -> Result<Option<Self>, Fault> {
        if !permits.is_on_branch() {
            return Ok(None);
        }
        let (host, _) = locate(permits, home, workspace)?;
        let new = || Branch::folder_of_all(home).join("ID");
        let folder = earlier(permits, home, workspace).map_or_else(new, |it| it.folder().into());
        let lenders = [Mirror::of(home, &host).repository(), folder.join("saved.git")];
        Ok(Some(Self { root: host.root, checkout: folder.join("work"), lenders, layers: None }))
    }
}

/// The branch in whose folder the session goes on.
fn earlier(permits: &Permits, home: &Home, workspace: &Path) -> Option<Branch> {
    let is_begun = |it: &Branch| it.has(Mark::Ready) && it.has_work() && !it.is_unused();
    Branch::latest(home, workspace, permits).filter(|it| it.follows_pruned() || is_begun(it))
}

/// Also says whether its remotes are sure to be the user's own choice.
fn locate(
    permits: &Permits,
    home: &Home,
    workspace: &Path,
) -> Result<(HostRepository, bool), Fault> {
    let (key, shown) = (permits.key("sandbox.workspaceAccess"), workspace.display());
    let host = HostRepository::around(workspace).map_err(|error| match error {
        GitError::Start(_) => {
            Fault::new(format!("a branch needs git, and we {error}"), "install git")
        }
        // Git gives this advice in every language.
        GitError::Failed { complaint, .. } if complaint.contains("safe.directory") => Fault::new(
            format!("git refuses the repository around {shown}, since another user owns it"),
            "work in a clone of your own, or add it to git's `safe.directory`",
        ),
        error => Fault::new(
            format!("a branch needs a git repository, and {shown} is not in one ({error})"),
            format!("run `git init` there, or set {key} to \"rw\""),
        ),
    })?;
    if holds_home(&host.root, home) {
        let cause = format!("the repository around {shown} also holds RingClaw's home");
        return Err(Fault::new(
            cause,
            format!("work in a repository of its own, or set {key} to \"rw\""),
        ));
    }
    let marked = marker_around(workspace).into_iter().chain([host.common.clone()]);
    match marked.map(|git| Exposure::of(home, &git)).max() {
        Some(Exposure::Now) => Err(Fault::new(
            format!("an agent that works in place can write the git folder of {shown}"),
            "end that agent's session, and try again",
        )),
        exposure => Ok((host, exposure == Some(Exposure::Never))),
    }
}

impl BranchSession {
    /// `None` if the session works on no branch.
    pub(crate) fn open(
        permits: &Permits,
        home: &Home,
        workspace: &Path,
    ) -> Result<Option<Self>, Fault> {
        let Some(rules) = permits.files.branch.clone() else { return Ok(None) };
        let (host, has_users_remotes) = locate(permits, home, workspace)?;
        let mut source =
            Source::new(home, host, permits.confinement.under_bot && has_users_remotes);
        source.may_mount = can_mount(permits);
        let failed = |error: GitError| {
            Fault::new(
                format!("cannot make the session's clone: {error}"),
                "check the disk and the repository, and try again",
            )
        };
        source.mirror.create(&source.host).map_err(|error| failed(error.into()))?;
        let earlier = earlier(permits, home, workspace).map(take_over).transpose()?;
        // It may have been pruned while we waited for it.
        let goes_on = earlier
            .as_ref()
            .is_some_and(|(it, _)| it.has(Mark::Ready) && it.has_work() && !it.is_unused());
        let (branch, lock) = match earlier {
            Some(taken) if goes_on => taken,
            pruned => begin(&rules, &mut source, workspace, pruned).map_err(failed)?,
        };
        branch.reopen().map_err(|error| failed(error.into()))?;
        if branch.needs_new_clone() {
            let kept = branch.set_clone_aside().map_err(|error| failed(error.into()))?;
            source.notices.push(format!("The agent has a new clone, since git failed in the old one. That is kept as {kept}."));
        }
        let is_resumed = goes_on && branch.checkout().exists();
        if !is_resumed {
            _ = std::fs::remove_file(branch.folder().join(SET_UP));
        }
        if goes_on && !is_resumed {
            rebuild(&branch, &rules, &mut source).map_err(failed)?;
        }
        let is_writable = permits.files.workspace == Workspace::Writable;
        if is_writable {
            branch.mark(Mark::Touched, true).map_err(|error| failed(error.into()))?;
        }
        let (layers, lost) =
            Layers::open(home, &branch, source.may_mount).map_err(|error| failed(error.into()))?;
        source.notices.extend(lost);
        // An agent reads its settings before its first turn, which also gives the notices.
        local_settings::refresh(&source.host, &branch, &layers, &rules).map_err(failed)?;
        let has_lost_installs = goes_on
            && !is_resumed
            && is_writable
            && branch.work().is_ok_and(|work| !work.lacks_installs);
        let briefing = Some(briefing(permits, &branch, has_lost_installs));
        let (title, next_look, has_had_turn, sandbox, settings_notices) = Default::default();
        Ok(Some(Self {
            branch,
            source,
            layers: Arc::new(layers),
            lock,
            rules,
            is_writable,
            briefing,
            is_resumed,
            title,
            next_look,
            has_had_turn,
            sandbox,
            settings_notices,
        }))
    }

    fn saving<'a>(&'a self, inside: &'a dyn Inside) -> Saving<'a> {
        let (branch, format) = (&self.branch, &self.source.host.format);
        Saving {
            store: branch.store(),
            checkout: branch.checkout(),
            format,
            sandbox: &self.sandbox,
            inside: self.is_writable.then_some(inside),
        }
    }

    fn write(&self, old: &Work, work: &Work) -> Result<(), Fault> {
        if old == work { Ok(()) } else { self.branch.write_work(work).map_err(of_record) }
    }

    pub(crate) fn setup_record(&self) -> std::path::PathBuf {
        self.branch.folder().join(SET_UP)
    }

    pub(crate) fn layout(&self) -> Layout {
        let lenders = [self.source.mirror.repository(), self.branch.store()];
        Layout {
            root: self.source.host.root.clone(),
            checkout: self.branch.checkout(),
            lenders,
            layers: Some(Arc::clone(&self.layers)),
        }
    }
}

fn briefing(permits: &Permits, branch: &Branch, has_lost_installs: bool) -> String {
    let work = match permits.has_writable_workspace() {
        true => format!(
            "Commit as usual. After each turn, the branch that you last committed on reaches the \
             user's repository as {}, with what you left uncommitted. An unfinished merge or rebase \
             waits for your next turn. You cannot push: the user does that with /push or /pr.",
            branch.name
        ),
        false => "It is read-only.".into(),
    };
    let network = match permits.asks_about_destinations() {
        true => "Reaching a network address that is not listed waits for the user's approval.",
        false => "Only listed network addresses can be reached.",
    };
    let installs = match has_lost_installs {
        true => {
            " The clone was built again while you were idle, so install or build again what you need."
        }
        false => "",
    };
    format!(
        "[RingClaw: you are in a sandbox, in a private clone of the user's repository. It gets their \
         branches, tags and origin/* before each turn. {work} {network} A command outside the \
         sandbox needs their approval.{installs}]"
    )
}

fn take_over(branch: Branch) -> Result<(Branch, File), Fault> {
    branch.take_over().and_then(|lock| Ok((branch.reread()?, lock))).map_err(|error| {
        let cause = format!("cannot take the clone of {} ({error})", branch.name);
        Fault::new(cause, "end the other proxy that has this session key")
    })
}

impl Drop for BranchSession {
    fn drop(&mut self) {
        if self.branch.conversation.is_none() || self.branch.is_unused() {
            _ = self.branch.end();
        }
        // If this fails, the clone only stays for longer.
        let how = if self.branch.has(Mark::Ended) { Clearing::Cache } else { Clearing::Idle };
        _ = self.branch.clear_locked(&self.lock, how);
        if self.layers.overlay().is_some() {
            _ = prune_frozen(&self.source.home, true);
        }
    }
}

fn of_record(error: impl std::fmt::Display) -> Fault {
    Fault::new(
        format!("the branch cannot be kept up ({error})"),
        "check the disk and the repository",
    )
}
