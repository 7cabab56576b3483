//! Tracks the home and the session that a guest leaves on the disk, and removes both when due.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use ringclaw_proxy::store::{self, create_private};
use ringclaw_proxy::{GuestHome, Home, Project, SessionKey};
use tracing::warn;

use crate::lock;
use crate::session_list::SessionList;

const MAX_IDLE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A file beside the private home, out of the agent's reach. It holds the [`Access`] under which
/// the home was filled, and was last written at the guest's last turn.
const MARK: &str = "access";

/// What a guest may read, as text. It is empty for a guest who reads no files.
pub(crate) struct Access(String);

pub(super) struct Traces {
    home: Home,
    /// Keeps a sweep from judging a home while a turn begins in it.
    turn: Mutex<()>,
    sweep: Mutex<()>,
}

impl Access {
    pub(crate) fn to(project: Option<&Project>) -> Self {
        let terms = project.map(|Project { name, path, reference, hide, show, .. }| {
            serde_json::json!([name, path.to_string_lossy(), reference, hide, show]).to_string()
        });
        Self(terms.unwrap_or_default())
    }

    /// Whether this access includes everything that `earlier` allowed.
    fn covers(&self, earlier: &str) -> bool {
        earlier.is_empty() || earlier == self.0
    }
}

impl Traces {
    pub(super) fn new(home: Home) -> Self {
        Self { home, turn: Mutex::default(), sweep: Mutex::default() }
    }

    /// Notes a turn, after removing what was read under another access. It blocks.
    pub(super) fn enter(
        &self,
        key: &SessionKey,
        access: &Access,
        list: &SessionList,
    ) -> io::Result<()> {
        let (_turn, own) = (lock(&self.turn), GuestHome::of(&self.home, key));
        if !may_stay(&own, access) {
            list.forget_guest(key);
            own.remove()?;
        }
        // A failed write, as on a full disk, does not stop a guest who reads no files.
        mark(&own, &access.0).or_else(|error| access.0.is_empty().then_some(()).ok_or(error))
    }

    /// Removes the homes that are due. `access` returns `None` for someone who is no longer a
    /// guest, and fails if that is unknown. It blocks.
    pub(super) fn sweep(
        &self,
        list: &SessionList,
        access: impl Fn(&SessionKey) -> Result<Option<Access>, Unknown>,
    ) {
        // Two sweeps at once could each list a home, and the second would make it again.
        let _only_sweep = lock(&self.sweep);
        let keys: BTreeSet<_> = GuestHome::keys(&self.home).chain(list.guests()).collect();
        // Any other key was made by hand, and the bot does not know when that is in use.
        for key in keys.iter().filter(|key| key.chat().is_some()) {
            let (_turn, own) = (lock(&self.turn), GuestHome::of(&self.home, key));
            let stays = match access(key) {
                Ok(access) => access.is_some_and(|access| may_stay(&own, &access)),
                Err(Unknown) => !is_idle(&own),
            };
            let done = if !stays {
                list.forget_guest(key);
                own.remove()
            } else if own.path().join(MARK).exists() {
                Ok(())
            } else {
                // The home has no mark yet, so its idle days count from now.
                mark(&own, "")
            };
            if let Err(error) = done {
                warn!(%error, conversation = %key, "cannot tidy a guest's home");
            }
        }
    }
}

/// The guest's channel is not connected.
pub(crate) struct Unknown;

fn may_stay(own: &GuestHome, access: &Access) -> bool {
    let is_covered = match fs::read_to_string(own.path().join(MARK)) {
        Ok(earlier) => access.covers(&earlier),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    };
    is_covered && !is_idle(own)
}

fn is_idle(own: &GuestHome) -> bool {
    let used = fs::metadata(own.path().join(MARK)).and_then(|mark| mark.modified());
    used.is_ok_and(|used| used.elapsed().is_ok_and(|idle| idle > MAX_IDLE))
}

fn mark(own: &GuestHome, access: &str) -> io::Result<()> {
    create_private(own.path())?;
    store::replace(&own.path().join(MARK), access.as_bytes())
}
