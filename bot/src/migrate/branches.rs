//! Version 0.1 had no mirror and no store. A clone borrowed from the user's repository, in which
//! refs pinned its commits, and the checkpoints knew where each turn had left the branch. Up to 0.3,
//! no link led from a session to its branch.

use std::fs;

use ringclaw_proxy::Home;
use ringclaw_proxy::repository::{Branch, Git, GitError};
use ringclaw_proxy::store::remove_tree;
use tracing::{info, warn};

use crate::checkpoint;

/// In `branches/`: every branch there is in today's form, so no start has to read them all.
const DONE: &str = "converted";

/// A branch that cannot be converted now stays as it is, for the next try.
pub fn branches(home: &Home) {
    let done = home.branches().join(DONE);
    if done.exists() {
        return;
    }
    // One of the bot's waits until its session has a number.
    let is_ready = |it: &Branch| it.sender.is_none() || it.session.is_some() || it.has_ended();
    let is_old = |it: &Branch| it.other.contains_key("tip") && !it.has_work();
    let (mut all, mut is_done) = (Branch::all(home), true);
    // The link goes to a session's latest branch that is still open.
    all.sort_by_cached_key(|branch| !branch.has_ended());
    for branch in &all {
        let mut outcome = branch.link().map_err(GitError::from);
        if is_old(branch) && is_ready(branch) && !branch.is_in_use() {
            info!(branch = branch.name, "giving a branch its store; a long history takes a while");
            outcome = outcome.and_then(|()| convert(home, branch));
        }
        is_done &= outcome.is_ok() && !is_old(branch);
        if let Err(error) = outcome {
            warn!(branch = branch.name, %error, "cannot convert a branch yet");
        }
    }
    // Without the mark, the next start only looks again.
    if is_done {
        _ = fs::File::create(done);
    }
}

fn convert(home: &Home, branch: &Branch) -> Result<(), GitError> {
    let commits = ["base", "tip"].map(|key| Some(branch.other.get(key)?.as_str()?.to_owned()));
    let checkpoints = branch.session.map(|id| home.checkpoints().join(id.to_string()));
    let (tips, done) = checkpoints.as_deref().and_then(checkpoint::tips_of).unwrap_or_default();
    branch.import(home, commits, &tips, done, branch.folder().join("rewound").exists())?;

    let pins =
        ["base", "tip", "undone"].map(|pin| format!("delete refs/ringclaw/{pin}/{}\n", branch.id));
    Git::at(&branch.repository).feed(&["update-ref", "--stdin"], pins.concat().as_bytes())?;
    ["objects", "rewound"].iter().for_each(|name| _ = fs::remove_file(branch.folder().join(name)));
    Ok(checkpoints.iter().try_for_each(|folder| remove_tree(folder))?)
}
