//! Version 0.1 had no mirror and no store. A clone borrowed from the user's repository, in which
//! refs pinned its commits, and the checkpoints knew where each turn had left the branch.

use std::fs;

use ringclaw_proxy::Home;
use ringclaw_proxy::repository::{Branch, Git, GitError};
use ringclaw_proxy::store::remove_tree;
use tracing::{info, warn};

use crate::checkpoint;

/// A branch that cannot be converted now stays as it is, for the next try.
pub fn branches(home: &Home) {
    // One of the bot's waits until its session has a number.
    let is_ready = |it: &Branch| it.sender.is_none() || it.session.is_some() || it.has_ended();
    let is_old = |it: &Branch| it.other.contains_key("tip") && !it.has_work() && !it.is_in_use();
    for branch in Branch::all(home).into_iter().filter(|it| is_old(it) && is_ready(it)) {
        info!(branch = branch.name, "giving a branch its store; a long history takes a while");
        if let Err(error) = convert(home, &branch) {
            warn!(branch = branch.name, %error, "cannot give a branch its store yet");
        }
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
