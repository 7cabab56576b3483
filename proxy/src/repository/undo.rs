//! `/undo` and `/redo` on a branch. They change the record, and the clone follows before its next turn.

use super::branch::Branch;
use super::diff::Comparison;
use super::git::GitError;
use super::host::HostRepository;
use super::work::{Point, Turn, Way, Work};

pub struct Stepped {
    /// What has changed on the branch.
    pub change: Comparison,
    pub tip: Option<String>,
    /// Set if the branch's name had to change.
    pub notice: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotStepped {
    #[error("There is no turn to {}.", if *.0 == Way::Back { "undo" } else { "redo" })]
    NoTurn(Way),
    #[error(
        "You have added commits to the branch since that turn, and they would go too. Ask the agent to revert it."
    )]
    UsersCommits,
    #[error("That did not finish: {0}. Nothing is lost. Put that right, and send it again.")]
    Git(#[from] GitError),
}

impl Branch {
    /// Takes one turn back, or brings one again. `run` stands for this run of the bot: a step that
    /// an earlier run took and never answered is only finished, since the sender is sending it again.
    pub fn step(&mut self, way: Way, run: u64) -> Result<Stepped, NotStepped> {
        let _turn = self.lock_work().map_err(GitError::from)?;
        *self = self.reread().map_err(GitError::from)?;
        let (old, host) = (self.work()?, HostRepository::around(&self.repository)?);
        let mut work = old.clone();
        let is_repeat =
            work.unanswered.is_some_and(|(earlier, taken)| earlier != run && taken == way);
        // A turn that was never saved is the last one, and its work is set aside at the next start.
        if way == Way::Back && !is_repeat && self.is_behind_clone(&work) {
            work.add_turn(Point { state: work.seen.clone(), ..work.now.clone() }, None);
        }
        let (from, to) = match way {
            Way::Back => (&mut work.done, &mut work.undone),
            Way::Forth => (&mut work.undone, &mut work.done),
        };
        if !is_repeat {
            to.push(from.pop().ok_or(NotStepped::NoTurn(way))?);
        }
        let Turn { before, after, .. } = to.last().cloned().ok_or(NotStepped::NoTurn(way))?;
        let (left, point) = if way == Way::Back { (after, before) } else { (before, after) };
        if !is_repeat && left.tip != work.now.tip {
            return Err(NotStepped::UsersCommits);
        }
        (work.now, work.must_restore, work.unanswered) = (point, true, Some((run, way)));
        work.is_rebuilt = false;
        let (user, tip) = (host.refs()?, work.now.tip.clone());
        // The branch moves first. If we crash before the record is written, the same step finds it moved.
        let is_published = user.all.contains_key(&self.head()) || tip != left.tip;
        let notice = if is_published {
            self.publish(&host, &user, &left.tip, tip.as_ref(), &[])?
        } else {
            None
        };
        self.write_work(&work).map_err(GitError::from)?;
        Ok(Stepped {
            change: self.compare(left.tip.as_ref(), tip.as_ref())?,
            tip: tip.filter(|_| is_published),
            notice,
        })
    }

    /// Call it once the sender has heard of a step.
    pub fn note_answered(&self) -> Result<(), GitError> {
        let _turn = self.lock_work()?;
        Ok(self.write_work(&Work { unanswered: None, ..self.work()? })?)
    }
}
