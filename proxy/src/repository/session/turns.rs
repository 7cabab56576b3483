//! What happens on a branch before a turn, after it, and while the agent works in the background.

use std::thread;
use std::time::Duration;

use super::{BranchSession, give};
use crate::fault::Fault;
use crate::repository::branch::Mark;
use crate::repository::git::GitError;
use crate::repository::host::UserRefs;
use crate::repository::inside::{Advance, Commit, Report, Task};
use crate::repository::landing::Landing;
use crate::repository::mirror::{self, Contents};
use crate::repository::objects;
use crate::repository::saving::Saving;
use crate::repository::work::Work;
use crate::sensitive::holds_secret;
use crate::turn_hooks::{Inside, SandboxPaths, Told, TurnHooks};

/// After a turn, the pause between two looks at the clone doubles from the first of these to the second.
const LOOKS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(10 * 60));
const MAX_TITLE: usize = 72;
const LEFT_OVER: &str = "Save what the agent left uncommitted";
const UNDONE: &str = "[RingClaw: since your last turn, your clone was put back to a saved state, as \
    /undo and /redo do. Files and commits may not be as you left them, and any unfinished merge or \
    rebase is gone, so look before you rely on them.]";

impl BranchSession {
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

    fn saves(&self) -> bool {
        self.is_writable && !self.rules.is_trial
    }

    /// Saves all that the clone holds. With a `title`, it also commits, and lands what is finished.
    fn save(
        &mut self,
        inside: &dyn Inside,
        title: Option<&str>,
        clears_locks: bool,
    ) -> Result<Vec<String>, Fault> {
        let _held = (self.source.mirror.borrow(), self.branch.lock_work().map_err(of_record)?);
        // The bot may have undone a turn meanwhile.
        self.branch = self.branch.reread().map_err(of_record)?;
        let (old, host) = (self.branch.work().map_err(of_record)?, self.source.host.clone());
        let (mut work, mut notices) = (old.clone(), Vec::new());
        let Some(title) = title.filter(|_| !work.must_restore) else {
            let report = self.saving(inside).run(&work, Task::Look, clears_locks)?;
            if report.state != work.seen {
                work.keep(report.state.ids());
            }
            (work.seen, work.only_in_clone) = (report.state, report.only_in_clone);
            return self.write(&old, &work).map(|()| notices);
        };

        let settings = host.settings().map_err(of_record)?;
        let (followed, tip) = (work.now.followed.clone(), work.now.tip.clone());
        let (title, author, filters) =
            (title.into(), self.rules.author.clone(), settings.filters());
        let task = Task::Commit(Commit { title, author, followed, tip, filters });
        let (report, user) = thread::scope(|scope| {
            let user = scope.spawn(|| host.refs());
            (self.saving(inside).run(&work, task, clears_locks), user.join())
        });
        let (report, user) =
            (report?, user.map_err(|_| of_record("git did not answer"))?.map_err(of_record)?);
        (work.seen, work.only_in_clone) = (report.state.clone(), report.only_in_clone.clone());
        let given = self.branch.given().map_err(of_record)?;
        let landing = Landing { host: &host, settings: &settings, user: &user, given: &given };
        let point =
            landing.land(&mut self.branch, &work, report, &mut notices).map_err(of_record)?;
        if point.tip != work.now.tip
            && settings.is_on("commit.gpgsign")
            && !work.has_told_of_signing
        {
            work.has_told_of_signing = true;
            notices.push(format!(
                "You sign your commits, and those on {} are not signed.",
                self.branch.name
            ));
        }
        if point.tip == work.now.tip && point.state.has_same_work(&work.now.state) {
            work.now = point;
        } else {
            work.add_turn(point);
        }
        self.write(&old, &work)?;
        // The bot says this itself, in the line under the reply.
        if work.serial != old.serial && self.rules.id.is_none() {
            notices.extend(work.off_branch(&self.branch.name));
        }
        if !work
            .only_in_clone
            .iter()
            .all(|it| old.only_in_clone.contains(it) || it.ends_with("(ignored)"))
        {
            notices.push(format!("Only in the agent's clone: {}.", work.only_in_clone.join(", ")));
        }
        Ok(notices)
    }

    fn write(&self, old: &Work, work: &Work) -> Result<(), Fault> {
        if old == work { Ok(()) } else { self.branch.write_work(work).map_err(of_record) }
    }

    /// Saves and lands a turn's work, and says what stood in the way.
    fn end_turn(&mut self, inside: &dyn Inside, title: &str, clears_locks: bool) -> Vec<String> {
        match self.save(inside, Some(title), clears_locks) {
            Ok(notices) => {
                // If this fails, the clone is only kept for longer.
                _ = self.branch.mark(Mark::Unsaved, false);
                notices
            }
            Err(Fault { cause, fix }) => {
                let name = &self.branch.name;
                tracing::warn!(branch = name, cause, "the turn's work was not saved");
                _ = self.branch.mark(Mark::Unsaved, true);
                vec![format!(
                    "This work is not in {name}, and stays in the agent's clone, because {cause}. To go on, {fix}."
                )]
            }
        }
    }

    /// Makes the clone current: its saved state, the user's refs, and the session's own branch.
    fn prepare(&mut self, inside: &dyn Inside, told: &mut Told) -> Result<(), Fault> {
        let (head, tip) = (self.branch.head(), self.branch.work().map_err(of_record)?.now.tip);
        let user = self
            .source
            .refresh(tip.as_deref().map(|tip| (&*head, tip)), true)
            .map_err(of_record)?;
        let _held = (self.source.mirror.borrow(), self.branch.lock_work().map_err(of_record)?);
        let (old, contents) = (
            self.branch.work().map_err(of_record)?,
            self.source.mirror.contents().map_err(of_record)?,
        );
        let mut work = old.clone();
        // If this fails, the history stays short until the next turn.
        _ = self.deepen(&mut work, &contents);
        let has_news = give(&self.branch, &work, &contents).map_err(of_record)?;
        let newest = work
            .base_ref
            .as_ref()
            .filter(|_| has_news)
            .and_then(|name| self.source.newest(name, &user, &contents));
        let newest = newest.filter(|newest| Some(newest) != work.base.as_ref());
        let edited = self.users_edit(&work, &user, &contents);
        let is_unchanged = work.done.is_empty() && work.now.tip == work.base;
        let to = edited.clone().or(newest.clone().filter(|_| is_unchanged));
        let advance = to.map(|to| Advance {
            branch: work.now.followed.clone(),
            from: work.now.tip.clone(),
            to,
        });

        let is_stale = has_news || self.is_resumed || work.stops_at != old.stops_at;
        if is_stale || advance.is_some() || work.must_restore {
            let restore = work.must_restore.then(|| work.now.state.clone());
            told.agent.extend(restore.as_ref().map(|_| UNDONE.into()));
            let task = Task::Prepare { restore, advance: advance.clone() };
            match self.saving(inside).run(&work, task, false) {
                Ok(Report { state, only_in_clone, .. }) => {
                    // What the agent has done since its turn is left for the next turn to land.
                    if work.must_restore || work.seen == work.now.state {
                        work.now.state = state.clone();
                    }
                    (work.seen, work.only_in_clone, work.must_restore) =
                        (state, only_in_clone, false);
                }
                // The agent needs its turn to mend the clone.
                Err(fault) if !work.must_restore => told
                    .sender
                    .push(format!("The agent's clone is not current, because {}.", fault.cause)),
                Err(fault) => return Err(fault),
            }
        }
        let advanced = advance.filter(|it| work.seen.refs.get(&it.branch) == Some(&it.to));
        if let Some(Advance { branch, from, to }) = &advanced {
            work.now.state.refs.insert(branch.clone(), to.clone());
            work.now.tip = Some(to.clone());
            let undone = std::mem::take(&mut work.undone);
            work.keep(from.iter().chain(undone.iter().flat_map(|turn| turn.after.state.ids())));
        }
        let name = &self.branch.name;
        match (&edited, &advanced) {
            (Some(_), Some(_)) => told.agent.push(format!(
                "[RingClaw: the user has changed {name}, and your branch now has their commits.]"
            )),
            (Some(id), None) => told.agent.push(format!(
                "[RingClaw: the user has moved their {name} to {id}, which your branch lacks.]"
            )),
            (None, _) => {}
        }
        if let Some(newest) = newest {
            let has_it =
                work.now.tip.as_ref().is_some_and(|tip| {
                    objects::is_ancestor(&self.branch.store_git(), &newest, tip)
                });
            if !has_it {
                let base =
                    work.base_ref.as_deref().unwrap_or_default().trim_start_matches("refs/heads/");
                let base =
                    if work.base_ref.as_ref().and_then(|it| user.all.get(it)) == Some(&newest) {
                        base.into()
                    } else {
                        format!("the upstream of {base}")
                    };
                told.sender.push(format!("{name} is based on {base}, which has moved on to {newest:.8}. The agent can rebase if you ask."));
                told.agent.push(format!(
                    "[RingClaw: {base} has moved on to {newest:.8} since your branch left it.]"
                ));
            }
            let earlier = work.base.replace(newest);
            work.keep(&earlier);
        }
        self.write(&old, &work)
    }

    /// Gives a clone that began without its history all of that, once the mirror has it.
    fn deepen(&self, work: &mut Work, contents: &Contents) -> Result<(), GitError> {
        let Some(start) = work.stops_at.as_ref().filter(|_| contents.is_made) else {
            return Ok(());
        };
        let host = &self.source.host;
        let known = mirror::present(&host.git(), contents.user.values())?;
        objects::copy(
            &host.git(),
            &self.branch.store_git(),
            &objects::range([start], &known),
            &host.format,
        )?;
        work.stops_at = None;
        Ok(())
    }

    /// The commit of `ringclaw/ID`, if the user has added commits there or amended one.
    fn users_edit(&self, work: &Work, user: &UserRefs, contents: &Contents) -> Option<String> {
        let head = self.branch.head();
        let theirs = user.all.get(&head).filter(|&id| {
            Some(id) != work.now.tip.as_ref() && contents.user.get(&head) == Some(id)
        })?;
        let added = self.branch.note_users_commits(&self.branch.store_git(), theirs, user).ok()?;
        // A branch that only points at other commits of theirs has been taken over.
        added.then(|| theirs.clone())
    }
}

impl TurnHooks for BranchSession {
    fn enter(&mut self, sandbox: SandboxPaths) {
        self.sandbox = sandbox;
    }

    fn before_turn(&mut self, inside: &dyn Inside, request: &str) -> Result<Told, Fault> {
        if self.rules.is_trial {
            return Ok(Told::default());
        }
        let mut told = Told { agent: Vec::from_iter(self.briefing.take()), sender: Vec::new() };
        self.branch = self.branch.reread().map_err(of_record)?;
        self.branch.mark(Mark::Unused, false).map_err(of_record)?;
        if self.saves() {
            let work = self.branch.work().map_err(of_record)?;
            if work.must_restore {
                self.save(inside, None, self.is_resumed)?;
            } else if self.is_resumed
                || self.branch.has(Mark::Unsaved)
                || work.seen != work.now.state
            {
                // What a crash or background work has left is a turn of its own, for `/undo`.
                told.sender.extend(self.end_turn(inside, LEFT_OVER, self.is_resumed));
            }
        }
        if self.is_writable || !self.branch.has(Mark::Touched) {
            self.prepare(inside, &mut told)?;
        }
        let marks = [Mark::Open, Mark::Unsaved].into_iter().filter(|_| self.saves());
        marks.into_iter().try_for_each(|mark| self.branch.mark(mark, true)).map_err(of_record)?;
        (self.title, self.is_resumed, self.next_look, self.has_had_turn) =
            (title_of(request), false, None, true);
        told.sender.splice(..0, self.source.notices.drain(..));
        Ok(told)
    }

    fn after_turn(&mut self, inside: &dyn Inside) -> Vec<String> {
        if !self.saves() {
            return Vec::new();
        }
        self.next_look = Some(LOOKS.0);
        let title = std::mem::replace(&mut self.title, LEFT_OVER.into());
        self.end_turn(inside, &title, false)
    }

    fn period(&self) -> Option<Duration> {
        self.next_look
    }

    fn patrol(&mut self, inside: &dyn Inside) -> Result<(), Fault> {
        self.next_look = self.next_look.map(|pause| (pause * 2).min(LOOKS.1));
        // A failure shows at the next turn, and the clone is kept until then.
        _ = self.save(inside, None, false);
        Ok(())
    }

    fn has_last_step(&self) -> bool {
        self.saves() && self.has_had_turn
    }

    fn last_step(&mut self, inside: &dyn Inside) -> Vec<String> {
        let title = std::mem::take(&mut self.title);
        let notices = self.end_turn(inside, &title, true);
        _ = self.branch.mark(Mark::Open, false);
        notices
    }
}

/// The request's first line, cut at a word.
fn title_of(request: &str) -> String {
    let line = request.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or(LEFT_OVER);
    let line =
        if holds_secret(line.as_bytes()) { LEFT_OVER } else { line }.replace(char::is_control, " ");
    match line.char_indices().nth(MAX_TITLE).and_then(|(end, _)| line.get(..end)) {
        Some(start) => format!("{}…", start.rsplit_once(' ').map_or(start, |(words, _)| words)),
        None => line,
    }
}

fn of_record(error: impl std::fmt::Display) -> Fault {
    Fault::new(
        format!("the branch cannot be kept up ({error})"),
        "check the disk and the repository",
    )
}
