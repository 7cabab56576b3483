//! What happens on a branch before a turn, after it, and while the agent works in the background.

use std::thread;
use std::time::Duration;

use super::{BranchSession, of_record};
use crate::fault::Fault;
use crate::repository::branch::{Branch, Mark};
use crate::repository::carried_folders::CarriedFolders;
use crate::repository::inside::{Commit, Settle, Task};
use crate::repository::landing::Landing;
use crate::sensitive::holds_secret;
use crate::turn_hooks::{Inside, SandboxPaths, Told, TurnHooks};

/// After a turn, the pause between two looks at the clone doubles from the first of these to the second.
const LOOKS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(10 * 60));
const MAX_TITLE: usize = 72;
const LEFT_OVER: &str = "Save what the agent left uncommitted";

impl BranchSession {
    fn saves(&self) -> bool {
        self.is_writable && !self.rules.is_trial
    }

    /// Has the sandbox correct the paths that the carried folders name, if any can be wrong there.
    fn settle_carried(&self, inside: &dyn Inside) -> Result<(), Fault> {
        let carried = CarriedFolders::read(self.branch.folder()).map_err(of_record)?;
        let has_moved = !carried.folders.is_empty() && carried.top != self.sandbox.checkout;
        if has_moved || carried.names_store {
            let settle = Settle { folders: carried.folders.clone(), top: carried.top.clone() };
            let work = self.branch.work().map_err(of_record)?;
            self.saving(inside).run(&work, Task::Settle(settle), false)?;
        }
        if has_moved {
            let carried = CarriedFolders { top: self.sandbox.checkout.clone(), ..carried };
            carried.write(self.branch.folder()).map_err(of_record)?;
        }
        Ok(())
    }

    /// Saves all that the clone holds. With a `title`, it also commits, and lands what is finished.
    fn save(
        &mut self,
        inside: &dyn Inside,
        title: Option<&str>,
        is_thorough: bool,
    ) -> Result<Vec<String>, Fault> {
        let _held = (self.source.mirror.borrow(), self.branch.lock_work().map_err(of_record)?);
        // The bot may have undone a turn meanwhile.
        self.branch = self.branch.reread().map_err(of_record)?;
        let (old, host) = (self.branch.work().map_err(of_record)?, self.source.host.clone());
        let (mut work, mut notices) = (old.clone(), Vec::new());
        let Some(title) = title.filter(|_| !work.must_restore) else {
            let report = self.saving(inside).run(&work, Task::Look, is_thorough)?;
            work.complete(&report.state);
            if report.state != work.seen {
                work.keep(report.state.ids());
            }
            (work.seen, work.only_in_clone) = (report.state, report.only_in_clone);
            work.lacks_installs = !report.has_installs;
            self.branch.measure(&mut work);
            return self.write(&old, &work).map(|()| notices);
        };

        let settings = host.settings().map_err(of_record)?;
        let (followed, tip) = (work.now.followed.clone(), work.now.tip.clone());
        let (title, author, filters) =
            (title.into(), self.rules.author.clone(), settings.filters());
        let task = Task::Commit(Commit { title, author, followed, tip, filters });
        let (report, user) = thread::scope(|scope| {
            let user = scope.spawn(|| host.refs());
            (self.saving(inside).run(&work, task, is_thorough), user.join())
        });
        let (report, user) =
            (report?, user.map_err(|_| of_record("git did not answer"))?.map_err(of_record)?);
        work.complete(&report.state);
        (work.seen, work.only_in_clone) = (report.state.clone(), report.only_in_clone.clone());
        work.lacks_installs = !report.has_installs;
        let (given, mirrored) = (
            self.branch.given().map_err(of_record)?,
            self.source.mirror.contents().map_err(of_record)?,
        );
        let theirs = given.into_values().chain(mirrored.refs().into_values()).collect();
        let landing = Landing { host: &host, settings: &settings, user: &user, theirs: &theirs };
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
        // An incomplete record never knew what was off the branch.
        let leaves_more = !old.is_incomplete
            && point.off_branch.iter().any(|it| !work.now.off_branch.contains(it));
        if point.tip == work.now.tip && point.state.has_same_work(&work.now.state) && !leaves_more {
            work.now = point;
        } else {
            // The branch has moved already, so the turn is recorded even if git fails here.
            let forks = (self.branch.forks(&work, work.now.tip.as_ref(), point.tip.as_ref()))
                .inspect_err(|error| tracing::warn!(%error, "cannot tell the base's changes apart"))
                .unwrap_or_default();
            work.add_turn(point, forks);
        }
        // No reply waits for this: after a turn, the first look does it.
        if is_thorough {
            self.branch.measure(&mut work);
        }
        self.write(&old, &work)?;
        // The bot says this itself, in the line under the reply.
        if work.serial != old.serial && self.rules.id.is_none() {
            notices.extend(work.off_branch(&self.branch.name));
        }
        Ok(notices)
    }

    /// Saves and lands a turn's work, and says what stood in the way.
    fn end_turn(&mut self, inside: &dyn Inside, title: &str, is_thorough: bool) -> Vec<String> {
        match self.save(inside, Some(title), is_thorough) {
            Ok(notices) => {
                // If this fails, the clone is only kept for longer.
                [Mark::Unsaved, Mark::Broken]
                    .into_iter()
                    .for_each(|mark| _ = self.branch.mark(mark, false));
                notices
            }
            Err(Fault { cause, fix }) => {
                let name = &self.branch.name;
                tracing::warn!(branch = name, cause, "the turn's work was not saved");
                [Mark::Unsaved, Mark::Broken]
                    .into_iter()
                    .for_each(|mark| _ = self.branch.mark(mark, true));
                vec![format!(
                    "This work is not in {name}, and stays in the agent's clone, because {cause}. To go on, {fix}."
                )]
            }
        }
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
                self.save(inside, None, self.is_resumed)
                    .map_err(|fault| self.give_up_clone(fault))?;
            } else if self.is_resumed
                || self.branch.has(Mark::Unsaved)
                || work.seen != work.now.state
            {
                // What a crash or background work has left is a turn of its own, for `/undo`.
                told.sender.extend(self.end_turn(inside, LEFT_OVER, self.is_resumed));
            }
        }
        if self.saves() && !self.has_had_turn {
            self.settle_carried(inside)?;
        }
        // A copy must go before a commit brings that file, and can come once a commit has taken it.
        self.refresh_settings(&mut told)?;
        if self.is_writable || !self.branch.has(Mark::Touched) {
            let commit =
                |branch: &Branch| branch.work().map(|it| it.seen.commit).map_err(of_record);
            let before = commit(&self.branch)?;
            self.prepare(inside, &mut told)?;
            if commit(&self.branch)? != before {
                self.refresh_settings(&mut told)?;
            }
        }
        self.tell_of_pruning(&mut told)?;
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
