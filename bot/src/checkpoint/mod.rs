//! Each turn's checkpoint: what it changed on the disk, and the way back.
//!
//! An agent can put anything in its workspace, so nothing here runs git on it or follows a link in
//! it. A `scan` before and after a turn copies what is new into the session's `store`. What differs
//! is a `change`, which `render` puts into words and `restore` takes back.

mod change;
mod disk;
mod find;
mod history;
mod ignore;
mod moves;
mod pack;
mod render;
mod restore;
mod scan;
mod site;
mod store;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ringclaw_proxy::{Home, Role};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::warn;

pub(crate) use self::find::{Found, Unreachable, find};
pub(crate) use self::history::Request;
use self::history::{Begun, Failure, History};
pub(crate) use self::render::TOO_LONG;
pub(crate) use self::store::workspace_of;
use crate::audit::Audit;
use crate::channels::Post;
use crate::fleet::SessionSpec;
use crate::lock;

/// How long a command waits for a turn to end.
const TURN_END_WAIT: Duration = Duration::from_secs(1);

/// The checkpoints of every session.
pub(crate) struct Checkpoints {
    home: Home,
    in_use: Mutex<HashMap<PathBuf, Weak<AsyncMutex<History>>>>,
}

/// One session's checkpoints. A turn or a command has them to itself.
pub(crate) struct Trail {
    spec: SessionSpec,
    history: Arc<AsyncMutex<History>>,
}

type Held = OwnedMutexGuard<History>;

/// A turn that is under way.
pub(crate) struct Checkpoint {
    spec: SessionSpec,
    begun: Result<Option<(Held, Begun)>, Failure>,
}

impl Checkpoints {
    pub(crate) fn new(home: Home) -> Self {
        Self { home, in_use: Mutex::default() }
    }

    pub(crate) fn of(&self, spec: &SessionSpec) -> Trail {
        let folder = store::usable(self.home.checkpoints().join(spec.session.id.to_string()));
        let mut in_use = lock(&self.in_use);
        in_use.retain(|_, history| history.strong_count() > 0);
        let history = in_use.get(&folder).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(AsyncMutex::new(History::new(self.home.clone(), folder.clone())))
        });
        in_use.insert(folder, Arc::downgrade(&history));
        Trail { spec: spec.clone(), history }
    }
}

impl Trail {
    /// Call it once the agent runs, since its clone is made then.
    pub(crate) async fn begin_turn(&self) -> Checkpoint {
        let spec = self.spec.clone();
        if spec.role() != Role::Owner {
            return Checkpoint { spec, begun: Ok(None) };
        }
        let mut history = Arc::clone(&self.history).lock_owned().await;
        let begin = move || Ok(history.begin_turn(&spec)?.map(|begun| (history, begun)));
        Checkpoint { begun: blocking(begin).await, spec: self.spec.clone() }
    }

    pub(crate) async fn answer(self, request: Request, audit: Arc<Audit>) -> Post {
        let Ok(mut history) = timeout(TURN_END_WAIT, self.history.lock_owned()).await else {
            return Post::failure("A turn is under way. Let it finish, or send /stop.");
        };
        match blocking(move || history.answer(&self.spec, &request, &audit)).await {
            Ok(Ok(text)) => Post::plain(text),
            Ok(Err(refusal)) => Post::failure(refusal),
            Err(failure) => Post::failure(format!(
                "That did not finish: {failure}. Nothing is lost. Put that right, and send it again."
            )),
        }
    }

    /// Until this is called, the same undo or redo after a restart only repeats its reply.
    pub(crate) async fn answered(self) {
        _ = timeout(TURN_END_WAIT, self.history.lock()).await.map(|history| history.answered());
    }

    /// Removes the checkpoints of a session that has ended, as soon as its turn has too.
    pub(crate) async fn forget(self) {
        let removal = tokio::spawn(async {
            let mut history = self.history.lock_owned().await;
            if let Err(error) = blocking(move || Ok(history.forget()?)).await {
                warn!(%error, "cannot remove a session's checkpoints");
            }
        });
        _ = timeout(TURN_END_WAIT, removal).await;
    }
}

impl Checkpoint {
    /// The prompt, after anything that the agent has to hear first.
    pub(crate) fn brief(&mut self, prompt: &str) -> String {
        let Ok(Some((_, Begun { note, .. }))) = &mut self.begun else { return prompt.into() };
        // An agent knows a command of its own only at the very start of a prompt.
        note.take_if(|_| prompt.starts_with('/'));
        note.as_ref().map_or_else(|| prompt.into(), |note| format!("{note}\n\n{prompt}"))
    }

    /// Gives the line that ends the reply: what changed, or why that is not known.
    pub(crate) async fn end(self, was_heard: bool) -> Option<String> {
        let Self { spec, begun } = self;
        let ended = match begun.transpose()? {
            Ok((mut history, Begun { note, has_started_over })) => {
                let line = blocking(move || history.end_turn(&spec, was_heard && note.is_some()));
                let dropped =
                    "The checkpoints were full, so earlier turns can no longer be undone.";
                line.await.map(|line| match line {
                    Some(line) if has_started_over => Some(format!("{line} {dropped}")),
                    line => line.or_else(|| has_started_over.then(|| dropped.into())),
                })
            }
            Err(failure) => Err(failure),
        };
        ended.unwrap_or_else(|error| {
            warn!(%error, "no checkpoint");
            Some(format!("This turn has no checkpoint, so its changes are not listed: {error}."))
        })
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    spawn_blocking(work).await.map_err(io::Error::other)?
}
