//! Ends a session's branch, and clears its clone away.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ringclaw_proxy::repository::{Branch, Clearing, freeze_carried, prune_frozen};
use ringclaw_proxy::{Home, Permits};
use tokio::task::spawn_blocking;
use tracing::warn;

use crate::session_list::SessionList;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// After this long without a turn, a clone is removed even if it is slow to build again.
const KEEP_CLONE: Duration = DAY.saturating_mul(3);
/// After this long, the store of a closed session is removed if its work has been merged.
const KEEP_STORE: Duration = DAY.saturating_mul(7);
const PRUNE_EVERY: Duration = Duration::from_secs(6 * 60 * 60);

/// Ends each branch whose session is gone, as when its agent never started. Call it at the start.
pub(crate) fn end_orphans(home: &Home, list: &Arc<SessionList>) {
    // A session that begins later has a branch before the list keeps it, so the numbers are read now.
    let (sessions, home, list) = (Branch::sessions(home), home.clone(), Arc::clone(list));
    spawn_blocking(move || {
        // One that cannot be ended is only listed for longer.
        sessions
            .into_iter()
            .filter(|&id| list.lacks(id))
            .for_each(|id| _ = Branch::abandon(&home, id));
    });
}

/// Removes what idle and closed sessions no longer need, and freezes what new ones in `folders`
/// would carry. It does so in the background, now and from then on.
pub(crate) fn tend(home: &Home, folders: fn(&Home) -> Vec<(PathBuf, Permits)>) {
    let home = home.clone();
    tokio::spawn(async move {
        loop {
            let home = home.clone();
            _ = spawn_blocking(move || {
                // If this fails, the next session says why.
                folders(&home)
                    .iter()
                    .for_each(|(folder, permits)| _ = freeze_carried(&home, folder, permits));
                Branch::each(&home).for_each(|it| prune_one(&it));
                if let Err(error) = prune_frozen(&home, true) {
                    warn!(%error, "cannot remove a frozen copy");
                }
            })
            .await;
            tokio::time::sleep(PRUNE_EVERY).await;
        }
    });
}

fn prune_one(branch: &Branch) {
    let used = branch.folder().metadata().and_then(|folder| folder.modified());
    let how = match used.ok().and_then(|used| used.elapsed().ok()).unwrap_or_default() {
        idle if idle > KEEP_STORE => Clearing::Merged,
        idle if idle > KEEP_CLONE || branch.has_ended() => Clearing::Cache,
        _ => Clearing::Idle,
    };
    if let Err(error) = branch.clear(how) {
        warn!(branch = branch.name, %error, "cannot remove a clone");
    }
}

/// Ends a session's branch, once its agent has gone, and says where its work stays. It blocks.
pub(super) fn end(branch: &Branch) -> Vec<String> {
    let (name, work) = (&branch.name, branch.work());
    let mut words = Vec::from_iter(
        work.is_ok_and(|it| it.has_commits()).then(|| format!("The work so far stays on {name}.")),
    );
    let (saved, kept) = (branch.only_in_store(), branch.only_in_clone());
    if !saved.is_empty() {
        words.push(format!("Saved in {}: {}.", branch.store().display(), saved.join("; ")));
    }
    if !kept.is_empty() {
        words.push(format!(
            "Its clone stays at {}, for {}.",
            branch.checkout().display(),
            kept.join(", ")
        ));
    }
    // A failure leaves it for the bot's next start.
    let branch = branch.clone();
    _ = branch.end().map(|()| spawn_blocking(move || branch.clear(Clearing::Cache)));
    words
}
