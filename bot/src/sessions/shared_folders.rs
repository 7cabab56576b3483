//! Sessions that work in place share their files, so one turn runs at a time in a folder.

use std::path::PathBuf;
use std::sync::Mutex;

use ringclaw_proxy::{Role, SessionId};
use tokio::sync::Notify;

use crate::fleet::SessionSpec;
use crate::identity::SeatId;
use crate::lock;

#[derive(Default)]
pub(super) struct SharedFolders {
    /// The turns that run or wait, in their order of arrival.
    line: Mutex<Vec<Claim>>,
    moved: Notify,
}

struct Claim {
    session: SessionId,
    folder: PathBuf,
    /// With no sandbox, conversations run side by side, and only the sessions of one take turns.
    among: Option<(SeatId, String)>,
}

/// A turn's place in the line. Dropping it lets the next one go.
pub(super) struct InLine<'a> {
    folders: &'a SharedFolders,
    session: SessionId,
}

impl SharedFolders {
    /// `None` for a session that cannot write the user's files.
    pub(super) fn join(&self, spec: &SessionSpec) -> Option<InLine<'_>> {
        let (permits, session) = (spec.permits(), &spec.session);
        let among = match permits.is_sandboxed() {
            _ if spec.role() == Role::Guest => return None,
            true if permits.is_on_branch() || !permits.has_writable_workspace() => return None,
            true => None,
            false => Some((session.seat(), session.agent.clone())),
        };
        let folder = session.folder.canonicalize().ok()?;
        lock(&self.line).push(Claim { session: session.id, folder, among });
        Some(InLine { folders: self, session: session.id })
    }
}

impl InLine<'_> {
    /// The session that it has to wait for.
    pub(super) fn behind(&self) -> Option<SessionId> {
        let line = lock(&self.folders.line);
        let at = line.iter().rposition(|claim| claim.session == self.session)?;
        let (ours, earlier) = line.get(..=at)?.split_last()?;
        let shares = |other: &&Claim| {
            other.among == ours.among
                && (other.folder.starts_with(&ours.folder)
                    || ours.folder.starts_with(&other.folder))
        };
        earlier.iter().find(shares).map(|claim| claim.session)
    }

    pub(super) async fn its_turn(&self) {
        let mut moved = self.folders.moved.notified();
        while self.behind().is_some() {
            moved.await;
            moved = self.folders.moved.notified();
        }
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        let mut line = lock(&self.folders.line);
        line.iter().position(|claim| claim.session == self.session).map(|at| line.remove(at));
        self.folders.moved.notify_waiters();
    }
}
