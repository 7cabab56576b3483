//! Brings the user's refs into the clone before a turn.

use std::collections::BTreeSet;

use super::{Advance, CloneFolder, read_given};
use crate::repository::git::GitError;
use crate::repository::work::{GIVEN, Given};
use crate::store;

impl CloneFolder<'_> {
    /// A branch that the agent has moved stays where it is.
    pub(super) fn take_given(&self) -> Result<(), GitError> {
        let (old, mut new) = (self.given(), read_given(&self.order.store));
        let ((refs, checked_out), mut orders) = (self.refs()?, Vec::new());
        for name in BTreeSet::from_iter(old.keys().chain(new.keys()).cloned()) {
            let (was, now, wanted) = (old.get(&name), refs.get(&name), new.get(&name).cloned());
            let is_agents = now.is_some() && now != was && !name.starts_with("refs/remotes/");
            if is_agents || now == wanted.as_ref() {
                continue;
            } else if !checked_out.contains(&name) {
                orders.push(
                    wanted.map_or(format!("delete {name}\n"), |id| format!("update {name} {id}\n")),
                );
            } else if !wanted.is_some_and(|to| self.check_out(&name, &to)) {
                // It is tried again before the next turn.
                new.remove(&name);
                new.extend(was.map(|id| (name, id.clone())));
            }
        }
        // A name can only go before its place is taken. A log would keep dropped commits in use.
        orders.sort();
        let update = ["-c", "core.logAllRefUpdates=false", "update-ref", "--no-deref", "--stdin"];
        if !orders.is_empty() && self.git.feed(&update, orders.concat().as_bytes()).is_err() {
            // One name may clash with a branch of the agent's, which must not hold up the rest.
            orders.iter().for_each(|order| _ = self.git.feed(&update, order.as_bytes()));
        }
        if new != old {
            store::write(&self.own.join(GIVEN), &Given { refs: new })?;
        }
        Ok(())
    }

    /// The report shows whether it worked.
    pub(super) fn advance(&self, Advance { branch, from, to }: &Advance) {
        let Ok((refs, checked_out)) = self.refs() else { return };
        if refs.get(branch) == from.as_ref()
            && !self.check_out(branch, to)
            && from.is_some()
            && !checked_out.contains(branch)
        {
            _ = self.git.run(&["update-ref", branch, to]);
        }
    }

    /// Moves the branch that the clone has checked out, with its files, if nothing is in the way.
    fn check_out(&self, branch: &str, to: &str) -> bool {
        let is_busy = self.marked_operation().is_some();
        let name = branch.trim_start_matches("refs/heads/");
        !is_busy
            && self.git.line(&["symbolic-ref", "--quiet", "HEAD"]).is_ok_and(|head| head == branch)
            && self
                .git
                .run(&[
                    "checkout",
                    "--quiet",
                    "--no-overwrite-ignore",
                    "--no-track",
                    "-B",
                    name,
                    to,
                ])
                .is_ok()
    }
}
