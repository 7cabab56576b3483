//! What each turn changed, and the way back.
//!
//! On a `branch`, that is read from the session's saved commits. In place, a `scan` before and after
//! a turn copies what is new into the session's `store`, and `restore` takes a `change` back. An agent
//! can put anything in its workspace, so nothing here has git read its files or follows a link in it.
//! `render` puts either kind into words.

mod branch;
mod change;
mod disk;
mod find;
mod history;
mod ignore;
mod moves;
mod pack;
mod render;
mod request;
mod restore;
mod scan;
mod show;
mod site;
mod source;
mod store;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ringclaw_proxy::repository::{NotStepped, Way};
use ringclaw_proxy::{Home, Role};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::warn;

pub(crate) use self::branch::off_branch;
pub(crate) use self::find::{Found, Unreachable, find};
use self::history::{Begun, Failure, History};
pub(crate) use self::render::{TOO_LONG, TurnChange};
pub(crate) use self::request::Request;
pub(crate) use self::store::{tips_of, workspace_of};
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
    home: Home,
    spec: SessionSpec,
    history: Arc<AsyncMutex<History>>,
}

type Held = OwnedMutexGuard<History>;

/// A turn that is under way.
pub(crate) struct Checkpoint {
    spec: SessionSpec,
    begun: Result<Option<(Held, Start)>, Failure>,
}

enum Start {
    InPlace(Begun),
    /// With the serial number that the branch's record had.
    OnBranch(Home, u64),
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
        Trail { home: self.home.clone(), spec: spec.clone(), history }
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
        let home = self.home.clone();
        let begin = move || {
            let start = match spec.branch(&home) {
                Some(branch) => Some(Start::OnBranch(home, branch.work()?.serial())),
                None if spec.permits().is_on_branch() => None,
                None => history.begin_turn(&spec)?.map(Start::InPlace),
            };
            Ok(start.map(|start| (history, start)))
        };
        Checkpoint { begun: blocking(begin).await, spec: self.spec.clone() }
    }

    pub(crate) async fn answer(self, request: Request, audit: Arc<Audit>) -> Post {
        let Ok(mut history) = timeout(TURN_END_WAIT, self.history.lock_owned()).await else {
            return Post::failure("A turn is under way. Let it finish, or send /stop.");
        };
        let spec = self.spec.clone();
        let answer = move || match self.spec.permits().is_on_branch() {
            true => on_branch(&self.spec, &self.home, &request, &audit),
            false => Ok(history.answer(&self.spec, &request, &audit)?.map_err(String::from)),
        };
        match blocking(answer).await {
            Ok(Ok(text)) => Post::plain(text),
            Ok(Err(refusal)) => Post::failure(refusal),
            Err(failure) => Post::failure(format!(
                "That did not finish: {}. Nothing is lost. Put that right, and send it again.",
                spec.session.sender.detail(failure)
            )),
        }
    }

    /// Until this is called, the same undo or redo after a restart only repeats its reply.
    pub(crate) async fn answered(self) {
        _ = timeout(TURN_END_WAIT, self.history.lock()).await.map(|history| history.answered());
        _ = spawn_blocking(move || self.spec.branch(&self.home).map(|it| it.note_answered())).await;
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
        let Ok(Some((_, Start::InPlace(Begun { note, .. })))) = &mut self.begun else {
            return prompt.into();
        };
        // An agent knows a command of its own only at the very start of a prompt.
        note.take_if(|_| prompt.starts_with('/'));
        note.as_ref().map_or_else(|| prompt.into(), |note| format!("{note}\n\n{prompt}"))
    }

    pub(crate) async fn end(self, was_heard: bool) -> TurnChange {
        let Self { spec, begun } = self;
        let (asked_in, Some(begun)) = (spec.clone(), begun.transpose()) else {
            return TurnChange::default();
        };
        let ended = match begun {
            Ok((_turn, Start::OnBranch(home, since))) => {
                let line = move || {
                    spec.branch(&home).map(|it| branch::line(&it, since, &spec.hidden_paths()))
                };
                blocking(move || Ok(line().transpose()?.unwrap_or_default())).await
            }
            Ok((mut history, Start::InPlace(Begun { note, has_started_over }))) => {
                let line = blocking(move || history.end_turn(&spec, was_heard && note.is_some()));
                let dropped =
                    "The checkpoints were full, so earlier turns can no longer be undone.";
                line.await.map(|TurnChange { line, files }| {
                    let lines = line.into_iter().chain(has_started_over.then(|| dropped.into()));
                    TurnChange { line: lines.reduce(|a, b| format!("{a} {b}")), files }
                })
            }
            Err(failure) => Err(failure),
        };
        ended.unwrap_or_else(|error| {
            warn!(%error, "no checkpoint");
            let why = asked_in.session.sender.detail(error);
            let line =
                format!("This turn has no checkpoint, so its changes are not listed: {why}.");
            TurnChange { line: Some(line), files: None }
        })
    }
}

/// The inner error is a refusal, in words for the sender.
fn on_branch(
    spec: &SessionSpec,
    home: &Home,
    request: &Request,
    audit: &Audit,
) -> Result<Result<String, String>, Failure> {
    let Some(mut branch) = spec.branch(home).filter(|it| !it.is_unused()) else {
        return Ok(Err("This session has no branch yet. Give the agent a task first.".into()));
    };
    let way = match request {
        Request::Undo { .. } => Way::Back,
        Request::Redo => Way::Forth,
        _ => return Ok(Ok(branch::diff(&branch, request, &spec.hidden_paths())?)),
    };
    let stepped = match branch::step(&mut branch, way, &spec.hidden_paths()) {
        Err(NotStepped::Git(error)) => return Err(error.into()),
        stepped => stepped.map_err(|why| why.to_string()),
    };
    Ok(stepped.map(|(text, files)| {
        request::record(audit, spec, way, Some(&branch.name), files);
        text
    }))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    spawn_blocking(work).await.map_err(io::Error::other)?
}
