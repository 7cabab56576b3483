//! Brings in what others have done on the remote: their commits on a session's branch, and its merge.

use super::branch::Branch;
use super::git::GitError;
use super::host::HostRepository;
use super::mirror::{self, Mirror};
use super::objects;
use super::remote::Remote;
use crate::Home;

impl Branch {
    /// The commit that the session has put on `ringclaw/ID`.
    pub fn tip(&self) -> Option<String> {
        self.work().ok()?.now.tip
    }

    /// Fetches now, so that each session's next turn has the remote as it is. It moves no ref of the user's.
    /// Gives the remote's commit of this branch, if someone else has made that and the session lacks it.
    pub fn fetch(&self, home: &Home, remote: &Remote) -> Result<Option<String>, GitError> {
        let host = HostRepository::around(&self.repository)?;
        let mirror = Mirror::of(home, &host);
        mirror.level(&host)?;
        mirror.fetch_now(&host, &remote.name, Some(&self.name))?;
        let theirs = mirror
            .contents()?
            .refs()
            .remove(&format!("refs/remotes/{}/{}", remote.name, self.name));
        let has = |id: &str| {
            self.tip().is_some_and(|tip| objects::is_ancestor(&self.store_git(), id, &tip))
        };
        Ok(theirs.filter(|id| !self.has_pushed(id) && !has(id)))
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
        objects::copy(&store, &host.git(), &objects::range([to], &known), &host.format)?;
        host.git().run(&["update-ref", "--no-deref", "-m", "ringclaw", &head, to, old])?;
        Ok(true)
    }
}
