//! Makes the clone current before a turn: its saved state, the user's refs, and its own branch.

use super::making::give;
use super::{BranchSession, of_record};
use crate::fault::Fault;
use crate::policy::StartPoint;
use crate::repository::branch::Mark;
use crate::repository::git::GitError;
use crate::repository::host::UserRefs;
use crate::repository::inside::{Advance, Report, Task};
use crate::repository::mirror::{self, Contents};
use crate::repository::work::Work;
use crate::repository::{local_settings, objects};
use crate::turn_hooks::{Inside, Told};

const UNDONE: &str = "[RingClaw: since your last turn, your clone was put back to a saved state, as \
    /undo and /redo do. Files and commits may not be as you left them, and any unfinished merge or \
    rebase is gone, so look before you rely on them.]";

impl BranchSession {
    pub(super) fn prepare(&mut self, inside: &dyn Inside, told: &mut Told) -> Result<(), Fault> {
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
        let is_there =
            |name: &String| user.all.contains_key(name) || contents.fetched.contains_key(name);
        if !work.base_ref.as_ref().is_none_or(is_there)
            && work.next_base_ref.as_ref().is_some_and(is_there)
        {
            work.base_ref = work.next_base_ref.take();
        }
        let base = work.base_ref.as_ref().filter(|_| has_news || !self.has_had_turn);
        let new_base = base.and_then(|name| self.source.newest(name, &user, &contents));
        let new_base = new_base.filter(|newest| Some(newest) != work.base.as_ref());
        let edited = self.users_edit(&work, &user, &contents);
        let is_unchanged = work.done.is_empty() && work.now.tip == work.base;
        let to = edited.clone().or(new_base.clone().filter(|_| is_unchanged));
        let advance = to.map(|to| Advance {
            branch: work.now.followed.clone(),
            from: work.now.tip.clone(),
            to,
        });

        let is_stale = has_news || self.is_resumed || work.stops_at != old.stops_at;
        if is_stale || advance.is_some() || work.must_restore {
            self.update_clone(inside, &mut work, advance.clone(), told)?;
        }
        let advanced = advance.filter(|it| work.seen.refs.get(&it.branch) == Some(&it.to));
        if let Some(Advance { branch, from, to }) = &advanced {
            if edited.is_none() && user.all.contains_key(&head) {
                let moved = self.branch.publish(&self.source.host, &user, from, Some(to), &[]);
                told.sender.extend(moved.map_err(of_record)?);
            }
            work.now.state.refs.insert(branch.clone(), to.clone());
            work.now.tip = Some(to.clone());
            let undone = std::mem::take(&mut work.undone);
            work.keep(from.iter().chain(undone.iter().flat_map(|turn| turn.after.state.ids())));
        }
        let name = &self.branch.name;
        told.agent.extend(edited.map(|id| match advanced {
            Some(_) => format!(
                "[RingClaw: the user has changed {name}, and your branch now has their commits.]"
            ),
            None => format!(
                "[RingClaw: the user has moved their {name} to {id}, which your branch lacks.]"
            ),
        }));
        if let Some(new_base) = new_base {
            self.tell_of_base(&work, &new_base, &user, told);
            let earlier = work.base.replace(new_base);
            work.keep(&earlier);
        }
        self.write(&old, &work)
    }

    pub(super) fn refresh_settings(&mut self, told: &mut Told) -> Result<(), Fault> {
        let notices =
            local_settings::refresh(&self.source.host, &self.branch, &self.layers, &self.rules)
                .map_err(of_record)?;
        told.sender
            .extend(notices.iter().filter(|it| !self.settings_notices.contains(it)).cloned());
        self.settings_notices = notices;
        Ok(())
    }

    /// Says once that the session's last branch was pruned, if that one had work on it.
    pub(super) fn tell_of_pruning(&self, told: &mut Told) -> Result<(), Fault> {
        if self.branch.pruned_work().is_some_and(|last| last.has_commits()) {
            let (work, name) = (self.branch.work().map_err(of_record)?, &self.branch.name);
            let start =
                StartPoint { reference: work.base_ref, commit: work.base.unwrap_or_default() };
            let words = format!(
                "earlier branch was merged or deleted, so it goes on in {name}, from {start}."
            );
            told.sender.insert(0, format!("This session's {words}"));
            told.agent.push(format!("[RingClaw: this session's {words}]"));
        }
        self.branch.forget_pruned();
        Ok(())
    }

    fn update_clone(
        &self,
        inside: &dyn Inside,
        work: &mut Work,
        advance: Option<Advance>,
        told: &mut Told,
    ) -> Result<(), Fault> {
        let restore = work.must_restore.then(|| work.now.state.clone());
        told.agent.extend(restore.as_ref().filter(|_| !work.is_rebuilt).map(|_| UNDONE.into()));
        match self.saving(inside).run(work, Task::Prepare { restore, advance }, false) {
            Ok(Report { state, only_in_clone, .. }) => {
                // What could not be landed before this turn is left for the end of it.
                if work.must_restore || work.seen == work.now.state {
                    work.now.state = state.clone();
                }
                (work.seen, work.only_in_clone, work.must_restore) = (state, only_in_clone, false);
            }
            // The agent needs its turn to mend the clone.
            Err(fault) if !work.must_restore => told
                .sender
                .push(format!("The agent's clone is not current, because {}.", fault.cause)),
            Err(fault) => return Err(self.give_up_clone(fault)),
        }
        Ok(())
    }

    /// The agent cannot mend a clone that has to be restored before its turn, so it gets a new one.
    pub(super) fn give_up_clone(&self, Fault { cause, .. }: Fault) -> Fault {
        _ = self.branch.mark(Mark::Broken, true);
        Fault::new(
            format!("the agent's clone cannot be put back ({cause})"),
            "send that again, and it gets a new clone",
        )
    }

    /// Tells both sides that the base has moved, unless the branch has its new commit.
    fn tell_of_base(&self, work: &Work, commit: &String, user: &UserRefs, told: &mut Told) {
        let has_it = |tip: &String| objects::is_ancestor(&self.branch.store_git(), commit, tip);
        let Some(base) =
            work.base_ref.as_ref().filter(|_| !work.now.tip.as_ref().is_some_and(has_it))
        else {
            return;
        };
        let moved =
            user.upstreams.get(base).filter(|_| user.all.get(base) != Some(commit)).unwrap_or(base);
        let (name, moved) = (&self.branch.name, StartPoint::short(moved));
        told.sender.push(format!("{name} is based on {moved}, which has moved on to {commit:.8}. The agent can rebase if you ask."));
        told.agent.push(format!(
            "[RingClaw: {moved} has moved on to {commit:.8} since your branch left it.]"
        ));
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
