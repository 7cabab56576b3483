//! What the bot does with a session's branch: clearing its clone away.

use ringclaw_proxy::Home;
use ringclaw_proxy::repository::Branch;
use tokio::task::spawn_blocking;
use tracing::warn;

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
