//! A running proxy's branch: found or made at its start.

mod turns;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::base::{Source, holds_home};
use super::branch::{Branch, Mark};
use super::clearing::Clearing;
use super::git::{GitError, fields};
use super::host::{HostRepository, UserRefs};
use super::layout::Layout;
use super::mirror::{self, Contents, Mirror};
use super::state::State;
use super::work::{GIVEN, Given, Point, Work};
use super::{clone, objects};
use crate::fault::Fault;
use crate::policy::{BranchRules, Workspace};
use crate::turn_hooks::SandboxPaths;
use crate::{Home, Permits, store};

/// How long the session's last proxy may take to end.
const HANDOVER: Duration = Duration::from_secs(15);

pub(crate) struct BranchSession {
    branch: Branch,
    source: Source,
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
}

impl Layout {
    /// That of the branch which a start would use, with nothing made.
    pub(crate) fn foreseen(
        permits: &Permits,
        home: &Home,
        workspace: &Path,
    ) -> Result<Option<Self>, Fault> {
        if !permits.is_on_branch() {
            return Ok(None);
        }
        let host = locate(permits, home, workspace)?;
        let new = || Branch::folder_of_all(home).join("ID");
        let folder = earlier(permits, home, workspace).map_or_else(new, |it| it.folder().into());
        let lenders = [Mirror::of(home, &host).repository(), folder.join("saved.git")];
        Ok(Some(Self { root: host.root, checkout: folder.join("work"), lenders }))
    }
}

fn earlier(permits: &Permits, home: &Home, workspace: &Path) -> Option<Branch> {
    Branch::of(home, workspace, permits).filter(|branch| !branch.is_unused())
}

fn locate(permits: &Permits, home: &Home, workspace: &Path) -> Result<HostRepository, Fault> {
    let (key, shown) = (permits.key("sandbox.workspaceAccess"), workspace.display());
    let host = HostRepository::around(workspace).map_err(|error| match error {
        GitError::Start(_) => {
            Fault::new(format!("a branch needs git, and we {error}"), "install git")
        }
        error => Fault::new(
            format!("a branch needs a git repository, and {shown} is not in one ({error})"),
            format!("run `git init` there, or set {key} to \"rw\""),
        ),
    })?;
    if holds_home(&host, home) {
        let cause = format!("the repository around {shown} also holds RingClaw's home");
        return Err(Fault::new(
            cause,
            format!("work in a repository of its own, or set {key} to \"rw\""),
        ));
    }
    Ok(host)
}

impl BranchSession {
    /// `None` if the session works on no branch.
    pub(crate) fn open(
        permits: &Permits,
        home: &Home,
        workspace: &Path,
    ) -> Result<Option<Self>, Fault> {
        let Some(rules) = permits.files.branch.clone() else { return Ok(None) };
        let mut source =
            Source::new(home, locate(permits, home, workspace)?, permits.confinement.under_bot);
        let failed = |error: GitError| {
            Fault::new(
                format!("cannot make the session's clone: {error}"),
                "check the disk and the repository, and try again",
            )
        };
        source.mirror.create(&source.host).map_err(|error| failed(error.into()))?;
        let resumed = earlier(permits, home, workspace).filter(Branch::has_work);
        let (branch, lock) = match &resumed {
            Some(branch) => (branch.clone(), take_over(branch)?),
            None => begin(&rules, &mut source, workspace).map_err(failed)?,
        };
        let is_resumed = resumed.is_some() && branch.checkout().exists();
        if resumed.is_some() && !is_resumed {
            rebuild(&branch, &rules, &mut source).map_err(failed)?;
        }
        let is_writable = permits.files.workspace == Workspace::Writable;
        if is_writable {
            branch.mark(Mark::Touched, true).map_err(|error| failed(error.into()))?;
        }
        let briefing = Some(briefing(permits, &branch));
        let (title, next_look, has_had_turn, sandbox) = Default::default();
        Ok(Some(Self {
            branch,
            source,
            lock,
            rules,
            is_writable,
            briefing,
            is_resumed,
            title,
            next_look,
            has_had_turn,
            sandbox,
        }))
    }

    pub(crate) fn layout(&self) -> Layout {
        let lenders = [self.source.mirror.repository(), self.branch.store()];
        Layout { root: self.source.host.root.clone(), checkout: self.branch.checkout(), lenders }
    }
}

fn briefing(permits: &Permits, branch: &Branch) -> String {
    let work = match permits.has_writable_workspace() {
        true => format!(
            "Commit as usual. After each turn, the branch that you last committed on reaches the \
             user's repository as {}, with what you left uncommitted. An unfinished merge or rebase \
             waits for your next turn. You cannot push: the user does that with /push.",
            branch.name
        ),
        false => "It is read-only.".into(),
    };
    let network = match permits.asks_about_destinations() {
        true => "Reaching a network address that is not listed waits for the user's approval.",
        false => "Only listed network addresses can be reached.",
    };
    format!(
        "[RingClaw: you are in a sandbox, in a private clone of the user's repository. It gets their \
         branches, tags and origin/* before each turn. {work} {network} A command outside the \
         sandbox needs their approval.]"
    )
}

fn take_over(branch: &Branch) -> Result<File, Fault> {
    let start = Instant::now();
    loop {
        match branch.lock() {
            Ok(lock) => return Ok(lock),
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && start.elapsed() < HANDOVER =>
            {
                thread::sleep(Duration::from_millis(20));
            }
            Err(error) => {
                let cause = format!("cannot take the clone of {} ({error})", branch.name);
                return Err(Fault::new(cause, "end the other proxy that has this session key"));
            }
        }
    }
}

fn begin(
    rules: &BranchRules,
    source: &mut Source,
    workspace: &Path,
) -> Result<(Branch, File), GitError> {
    let host = source.host.clone();
    thread::scope(|scope| {
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=normal",
            "--ignore-submodules",
        ];
        let git = host.git();
        let changes =
            scope.spawn(move || git.run(&status).map_or(0, |changes| fields(&changes).count()));
        let user = source.refresh(None, false)?;
        let (branch, lock) = Branch::begin(&source.home, |new| {
            (new.repository, new.workspace) = (host.root.clone(), workspace.into());
            (new.session, new.sender) = (rules.id, rules.sender.clone());
            new.conversation = rules.session.as_ref().map(ToString::to_string);
            new.name = new.first_name(&user);
        })?;
        let made = (branch.mark(Mark::Unused, rules.is_ahead).map_err(GitError::from))
            .and_then(|()| first_work(&branch, source, &user))
            .and_then(|work| clone::make(&branch, &work, source, &rules.carry))
            .and_then(|made| Ok(branch.mark(Mark::Ready, true).map(|()| made)?));
        let made = made.inspect_err(|_| _ = store::remove_tree(branch.folder()))?;
        if let Ok(changes @ 1..) = changes.join() {
            let name = &branch.name;
            source.notices.push(format!(
                "{name} starts from your last commit, without your uncommitted changes ({changes})."
            ));
        }
        source.notices.extend(made);
        Ok((branch, lock))
    })
}

fn first_work(branch: &Branch, source: &Source, user: &UserRefs) -> Result<Work, GitError> {
    let (Source { host, mirror, .. }, _borrowed) = (source, source.mirror.borrow()?);
    let (contents, store) = (mirror.contents()?, branch.store_git());
    branch.create_store(mirror, &host.format)?;
    let head = match &user.current {
        Some(current) => user.all.get(current).cloned(),
        None => host.commit("HEAD")?,
    };
    let is_mirrored = |name: &&String| contents.user.get(*name) == head.as_ref();
    let newest = user
        .current
        .as_ref()
        .filter(is_mirrored)
        .and_then(|name| source.newest(name, user, &contents));
    let base = newest.clone().or(head);
    let now = Point::clean(&branch.name, base.clone());
    let mut work = Work {
        seen: now.state.clone(),
        now,
        base: base.clone(),
        base_ref: user.current.clone(),
        ..Work::default()
    };
    // A long history is not waited for. A partial clone may have fetched files since it was mirrored.
    if let Some(base) = base.as_ref().filter(|_| newest.is_none() || host.format.is_partial) {
        let only_one = format!("--shallow {base}\n{base}\n");
        let known = mirror::present(&host.git(), contents.user.values())?;
        let whole = objects::range([base], &known);
        if !contents.is_made || host.format.is_partial {
            objects::copy(&host.git(), &store, &only_one, &host.format)?;
        }
        match contents.is_made {
            true => drop(objects::copy(&host.git(), &store, &whole, &host.format)?),
            false => work.stops_at = Some(base.clone()),
        }
    }
    give(branch, &work, &contents)?;
    branch.write_work(&work)?;
    Ok(work)
}

/// Records the refs that the clone is to have, and says whether they are new.
fn give(branch: &Branch, work: &Work, contents: &Contents) -> Result<bool, GitError> {
    let mut refs = contents.refs();
    let own = ["/", "-"].map(|separator| format!("refs/heads/ringclaw{separator}{}", branch.id));
    refs.retain(|name, _| !own.iter().any(|own| name.starts_with(own)));
    if !contents.is_made {
        refs.extend(work.base_ref.clone().zip(work.stops_at.clone()));
    }
    let stop = work.stops_at.iter().flat_map(|commit| [commit, "\n"]);
    objects::write_shallow(
        &branch.store(),
        &String::from_iter([&*contents.shallow].into_iter().chain(stop)),
    )?;
    let file = branch.store().join(GIVEN);
    let is_new = !file.exists() || branch.given()? != refs;
    if is_new {
        store::write(&file, &Given { refs })?;
    }
    Ok(is_new)
}

/// Makes the clone again from the store. Its first turn brings back the rest of the saved state.
fn rebuild(branch: &Branch, rules: &BranchRules, source: &mut Source) -> Result<(), GitError> {
    let _turn = branch.lock_work()?;
    let mut work = branch.work()?;
    work.seen = State::at(&work.now.followed, work.now.tip.as_ref());
    (work.must_restore, work.only_in_clone) = (work.seen != work.now.state, Vec::new());
    branch.write_work(&work)?;
    [Mark::Open, Mark::Unsaved].into_iter().try_for_each(|mark| branch.mark(mark, false))?;
    let made = clone::make(branch, &work, source, &rules.carry)?;
    source.notices.extend(made);
    Ok(())
}

impl Branch {
    /// Gives a store and a record to a branch whose commits are only in the user's repository.
    /// `tips` are its commit before and after each turn, and the first `done` turns are not undone.
    pub fn import(
        &self,
        home: &Home,
        [base, tip]: [Option<String>; 2],
        tips: &[[Option<String>; 2]],
        done: usize,
        must_restore: bool,
    ) -> Result<(), GitError> {
        let mut source = Source::new(home, HostRepository::around(&self.repository)?, false);
        source.mirror.create(&source.host)?;
        source.mirror.level(&source.host)?;
        let (user, _borrowed) = (source.refresh(None, false)?, source.mirror.borrow()?);
        let (Source { host, mirror, .. }, git) = (&source, source.host.git());
        self.create_store(mirror, &host.format)?;
        let (contents, named) =
            (mirror.contents()?, tips.iter().flatten().chain([&base, &tip]).flatten());
        let (wanted, known) =
            (mirror::present(&git, named)?, mirror::present(&git, contents.user.values())?);
        objects::copy(&git, &self.store_git(), &objects::range(&wanted, &known), &host.format)?;
        self.note_made(&objects::commits(&git, &objects::range(&wanted, &base))?)?;

        let point = |tip: &Option<String>| Point::clean(&self.name, tip.clone());
        let is_whole = |tips: &&[Option<String>; 2]| {
            tips[0] != tips[1] && tips.iter().flatten().all(|id| wanted.contains(id))
        };
        let turns = |tips: &[[Option<String>; 2]]| {
            Vec::from_iter(tips.iter().filter(is_whole).map(|[before, after]| super::work::Turn {
                before: point(before),
                after: point(after),
            }))
        };
        let (done, undone) = tips.split_at_checked(done).unwrap_or((tips, &[]));
        let whole = [[base.clone(), tip.clone()]];
        let (done, undone) = (turns(if tips.is_empty() { &whole } else { done }), turns(undone));
        let (now, base_ref) = (point(&tip), user.current);
        let work = Work {
            seen: now.state.clone(),
            now,
            done,
            undone,
            base,
            base_ref,
            must_restore,
            ..Work::default()
        };
        give(self, &work, &contents)?;
        self.mark(Mark::Touched, true)?;
        // Nothing has looked for ignored files or other branches in it yet.
        self.mark(Mark::Open, true)?;
        clone::reconfigure(self, &work, &source)?;
        Ok(self.write_work(&work)?)
    }
}

impl Drop for BranchSession {
    fn drop(&mut self) {
        if self.branch.conversation.is_none()
            || self.branch.has(Mark::Ended)
            || self.branch.is_unused()
        {
            _ = self.branch.end();
            _ = self.branch.clear_locked(&self.lock, Clearing::Cache);
        }
    }
}
