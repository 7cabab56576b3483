//! What the bot does with a session's branch: pushing it, and clearing its clone away.

use ringclaw_proxy::Home;
use ringclaw_proxy::repository::{Branch, Pushed};
use tokio::task::spawn_blocking;
use tracing::warn;

use super::invocation::Invocation;
use crate::audit::{Audit, Record};
use crate::channels::Post;
use crate::sessions::SessionList;

pub(crate) async fn push(from: &Invocation, home: &Home, audit: &Audit) -> Post {
    if let Err(why) = from.permits().push() {
        return Post::failure(format!("Not pushed: {why}."));
    }
    let Some(branch) = from.session_spec().branch(home).filter(|it| !it.is_unused()) else {
        return Post::failure("This session has no branch yet. Give the agent a task first.");
    };
    let name = branch.name.clone();
    let pushed = spawn_blocking(move || branch.push()).await;
    match pushed.unwrap_or_else(|error| Err(std::io::Error::from(error).into())) {
        Ok(Pushed { remote, commit, link, .. }) => {
            let sender_id = &from.sender().id;
            audit.record(Record::BranchPushed {
                sender_id,
                branch: &name,
                commit: &commit,
                remote: &remote,
            });
            let link = link.map(|link| format!("\n{link}")).unwrap_or_default();
            Post::plain(format!("Pushed {name} to {remote}.{link}"))
        }
        Err(why) => Post::failure(format!("{name} was not pushed: {why}.")),
    }
}

/// Ends each branch whose session is gone, as when its agent never started. Call it at the start.
pub(crate) fn end_orphans(home: &Home, list: &SessionList) {
    let is_orphan = |branch: &Branch| branch.session.is_some_and(|id| list.lacks(id));
    // One that cannot be ended is only listed for longer.
    Branch::all(home).into_iter().filter(is_orphan).for_each(|branch| _ = branch.end());
}

/// Removes the clones of ended sessions whose work is in the host's repository, in the background.
/// A proxy that still runs removes its own.
pub(crate) fn prune(home: &Home) {
    let home = home.clone();
    spawn_blocking(move || {
        let is_spare = |branch: &Branch| branch.has_ended() && branch.is_saved();
        for branch in Branch::all(&home).into_iter().filter(is_spare) {
            if let Err(error) = branch.remove_clone() {
                warn!(branch = branch.name, %error, "cannot remove a clone");
            }
        }
    });
}
