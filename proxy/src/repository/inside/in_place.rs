//! Reports on a private git folder for work in place. It reads none of the user's files.

use super::{CloneFolder, Order, Report, read_given};
use crate::repository::git::{Git, GitError, or_nothing};
use crate::repository::state::State;

/// A given ref that the agent has deleted is reported with this before its name.
pub(in crate::repository) const DELETED: &str = "refs/ringclaw-deleted/";

/// The order's `checkout` is the git folder itself. The state's `index` is a tree, and its
/// `worktrees` are the commits that no ref reaches.
pub(super) fn report(order: &Order, git: Git) -> Result<Report, GitError> {
    let own = order.checkout.clone();
    // Git waits on a pipe for ever, and with no index would seem to have removed every file.
    if let Some(name) = ["HEAD", "config", "index"].iter().find(|it| !own.join(it).is_file()) {
        return Err(std::io::Error::other(format!("the agent's .git/{name} is not a file")).into());
    }
    _ = super::connect(&own, &order.store);
    let git = git.with("GIT_DIR", &own).with("GIT_WORK_TREE", &own);
    let folder = CloneFolder { order, own, git };
    if order.is_thorough {
        folder.clear_locks();
    }
    let (given, (mut refs, _), git) = (read_given(&order.store), folder.refs()?, &folder.git);
    let head = or_nothing(git.line(&["symbolic-ref", "--quiet", "HEAD"]).map(Some))?;
    let commit = match &head {
        Some(head) => refs.get(head).cloned(),
        None => Some(git.line(&["rev-parse", "--verify", "HEAD"])?),
    };
    let stashes = if refs.remove("refs/stash").is_some() { folder.stashes()? } else { Vec::new() };
    let deleted = given.iter().filter(|(name, _)| !refs.contains_key(*name));
    let deleted =
        Vec::from_iter(deleted.map(|(name, id)| (format!("{DELETED}{name}"), id.clone())));
    refs.retain(|name, id| given.get(name) != Some(id));
    refs.extend(deleted);
    let (spare, _file) = CloneFolder::with_spare_index(git, &folder.own)?;
    let index = match spare.line(&["write-tree", "--missing-ok"]) {
        Err(_) if !spare.run(&["ls-files", "--unmerged"])?.is_empty() => None,
        tree => Some(tree?),
    };
    let operation = folder.marked_operation();
    // The folder is about to go, and with it the commits that only its reflog reaches.
    let astray = ["rev-list", "--max-count=50", "--reflog", "--not", "--all"];
    let astray = order.is_thorough.then(|| git.line(&astray).ok()).flatten().unwrap_or_default();
    let worktrees = astray.lines().map(Into::into).collect();
    let state =
        State { head, commit, refs, stashes, index, operation, worktrees, ..State::default() };
    folder.pack(&state)?;
    Ok(Report { state, ..Report::default() })
}
