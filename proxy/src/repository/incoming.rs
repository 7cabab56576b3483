//! Brings in what others have done on the remote: their commits on a session's branch, and its merge.

use std::collections::HashSet;
use std::fs;

use super::branch::Branch;
use super::git::GitError;
use super::host::HostRepository;
use super::mirror::{self, Mirror};
use super::objects;
use super::remote::Remote;
use crate::Home;

/// In the branch's folder, one commit to a line.
const TAKEN_IN: &str = "taken-in";

impl Branch {
    /// The commit that the session has put on `ringclaw/ID`.
    pub fn tip(&self) -> Option<String> {
        self.work().ok()?.now.tip
    }

    /// Fetches now, so that each session's next turn has the remote as it is. It moves no ref of the user's.
    /// Gives the remote's commit of this branch, if the session lacks what someone else has put there.
    pub fn fetch(&self, home: &Home, remote: &Remote) -> Result<Option<String>, GitError> {
        let host = HostRepository::around(&self.repository)?;
        let mirror = Mirror::of(home, &host);
        mirror.level(&host)?;
        mirror.fetch_now(&host, &remote.name, Some(&self.name))?;
        let mut others = mirror.contents()?.refs();
        let theirs = others.remove(&format!("refs/remotes/{}/{}", remote.name, self.name));
        others.remove(&self.head());
        let Some(theirs) = theirs else { return Ok(None) };
        let mut added =
            objects::commits(&mirror.git(), &objects::range([&theirs], others.values()))?;
        let (made, mut taken) = (Self::made_on(&self.beside(home)), self.taken_in());
        added.retain(|commit| !made.contains(commit) && taken.insert(commit.clone()));
        self.add_to_list(TAKEN_IN, &added)?;
        let Some(tip) = self.tip() else { return Ok(Some(theirs)) };
        let git = self.store_git();
        let is_lacking = match self.has_pushed(&theirs) {
            true => self.drops_others(&git, &tip, &theirs)?,
            false => !objects::is_ancestor(&git, &theirs, &tip),
        };
        Ok(is_lacking.then_some(theirs))
    }

    /// The commits that others have pushed to the remote's branch, as far as we have fetched them.
    pub(super) fn taken_in(&self) -> HashSet<String> {
        let record = fs::read_to_string(self.folder().join(TAKEN_IN)).unwrap_or_default();
        record.split_whitespace().map(String::from).collect()
    }

    /// Whether a commit that was fetched has all of the session's.
    pub fn leads_to(&self, commit: &str) -> bool {
        self.tip().is_some_and(|tip| objects::is_ancestor(&self.store_git(), &tip, commit))
    }

    /// Moves `ringclaw/ID` on to a commit that was fetched, if that only adds to it, and says whether it
    /// has. The clone follows before its next turn, as it does the user's own commits.
    pub fn fast_forward(&self, to: &String) -> Result<bool, GitError> {
        let (host, store, head) =
            (HostRepository::around(&self.repository)?, self.store_git(), self.head());
        let user = host.refs()?;
        let old = user.all.get(&head).filter(|old| objects::is_ancestor(&store, old, to));
        let Some(old) = old.filter(|_| !user.checked_out.contains(&head)) else { return Ok(false) };
        let known = mirror::present(&store, user.all.values())?;
        objects::deliver(&store, &host.git(), &objects::range([to], &known), &host.format)?;
        host.git().run(&["update-ref", "--no-deref", "-m", "ringclaw", &head, to, old])?;
        Ok(true)
    }
}
