//! What a turn and each command do with one session's checkpoints. All of it blocks.

use std::io;
use std::path::PathBuf;

use ringclaw_proxy::Home;
use ringclaw_proxy::repository::{GitError, Way};

use super::render::{self, Changed, TurnChange};
use super::request::{Request, record};
use super::restore::{Plan, restore};
use super::scan::{MAX_KEPT, ScanError};
use super::show::show;
use super::site::Site;
use super::store::{self, State, Store};
use crate::audit::Audit;
use crate::fleet::SessionSpec;
use crate::projects::HiddenPaths;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Scan(#[from] ScanError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Git(#[from] GitError),
}

pub(super) struct History {
    home: Home,
    folder: PathBuf,
    /// Read from the folder when it is first needed, and again after a failure.
    store: Option<Store>,
    /// Finding that out again would measure the workspace in every turn.
    is_too_much: bool,
}

#[derive(Default)]
pub(super) struct Begun {
    /// What the agent has yet to hear.
    pub(super) note: Option<String>,
    pub(super) has_started_over: bool,
}

impl History {
    pub(super) fn new(home: Home, folder: PathBuf) -> Self {
        Self { home, folder, store: None, is_too_much: false }
    }

    /// `None` if the session has no folder to work in.
    pub(super) fn begin_turn(&mut self, spec: &SessionSpec) -> Result<Option<Begun>, Failure> {
        let Some(site) = Site::in_place(&spec.agent.workspace, &self.home) else { return Ok(None) };
        if self.is_too_much {
            return Err(ScanError::TooMuch.into());
        }
        let mut begun = Begun::default();
        let begin = |store: &mut Store| Ok(store.begin_turn()?);
        if self.load()?.is_some_and(|store| store.state.site == site) {
            let resumed = self.attempt(|store| {
                begun.note = store.state.untold.as_deref().map(note);
                store.end_turn()?;
                if store.pack.end() > MAX_KEPT {
                    Err(ScanError::TooMuch.into())
                } else {
                    begin(store)
                }
            });
            match resumed {
                Err(Failure::Scan(ScanError::TooMuch)) => begun.has_started_over = true,
                resumed => return resumed.map(|_| Some(begun)),
            }
        }
        self.store = None;
        self.store = Some(Store::create(&self.folder, site)?);
        let first = self.attempt(begin);
        self.is_too_much = matches!(first, Err(Failure::Scan(ScanError::TooMuch)));
        if self.is_too_much {
            store::remove(&self.folder)?;
        }
        first.map(|_| Some(begun))
    }

    /// Gives the line for the reply, if the turn changed files.
    pub(super) fn end_turn(
        &mut self,
        spec: &SessionSpec,
        has_told: bool,
    ) -> Result<TurnChange, Failure> {
        let line = self.attempt(|store| {
            let has_changed = store.end_turn()?;
            if store.state.untold.take_if(|_| has_told).is_some() {
                store.save()?;
            }
            let Some(turn) = store.state.done.last().filter(|_| has_changed) else {
                return Ok(TurnChange { line: None, files: Some(Vec::new()) });
            };
            let (hidden_paths, hooks) = (&spec.hidden_paths(), &store.state.site.hooks());
            let changed = Changed {
                source: &store.pack,
                files: turn.changes.clone(),
                hidden_paths,
                branch: None,
                hooks,
            };
            let files = Some(turn.changes.iter().map(|it| it.path.clone()).collect());
            Ok(TurnChange { line: Some(format!("Changed {}", changed.summary()?)), files })
        })?;
        line.ok_or_else(|| io::Error::other("another session needed the room").into())
    }

    /// The inner error is a refusal, in words for the sender.
    pub(super) fn answer(
        &mut self,
        spec: &SessionSpec,
        request: &Request,
        audit: &Audit,
    ) -> Result<Result<String, &'static str>, Failure> {
        let none = "This session has no checkpoint. Each turn makes one.";
        if self.load()?.is_none_or(|store| store.state.site.is_clone) {
            return Ok(Err(none));
        }
        let (hidden_paths, record) =
            (&spec.hidden_paths(), |way, files| record(audit, spec, way, None, files));
        let answer = self.attempt(|store| {
            store.end_turn()?;
            match request {
                Request::Undo { is_confirmed } => {
                    step(store, Way::Back, *is_confirmed, hidden_paths, record)
                }
                Request::Redo => step(store, Way::Forth, true, hidden_paths, record),
                _ => {
                    let State { site, done, .. } = &store.state;
                    let (source, hooks) = (&store.pack, &site.hooks());
                    let changed =
                        |files| Changed { source, files, hidden_paths, branch: None, hooks };
                    let last = done.last().map(|turn| changed(turn.changes.clone()));
                    Ok(Ok(show(request, last, changed(store.whole_change()), &site.workspace)?))
                }
            }
        })?;
        Ok(answer.unwrap_or(Err(none)))
    }

    pub(super) fn answered(&self) {
        store::answered(&self.folder);
    }

    pub(super) fn forget(&mut self) -> io::Result<()> {
        (self.store, self.is_too_much) = (None, false);
        store::remove(&self.folder)
    }

    fn load(&mut self) -> io::Result<Option<&Store>> {
        if !self.store.as_ref().is_some_and(Store::exists) {
            self.store = Store::open(&self.folder)?;
        }
        Ok(self.store.as_ref())
    }

    /// After a failure, only what is on the disk is believed.
    fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Store) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        self.load()?;
        let outcome = self.store.as_mut().map(work).transpose();
        if let Some(store) = self.store.take_if(|_| outcome.is_err()) {
            store.abandon();
        }
        outcome
    }
}

fn note(paths: &[Vec<u8>]) -> String {
    let files = if paths.is_empty() {
        "none".into()
    } else {
        render::paths(paths, &HiddenPaths::default())
    };
    format!(
        "[RingClaw: since your last turn, the user has used /undo or /redo on your work. Files \
         and commits may not be as you left them, so look before you rely on them. Files: {files}.]"
    )
}

fn step(
    store: &mut Store,
    way: Way,
    is_confirmed: bool,
    hidden_paths: &HiddenPaths,
    record: impl FnOnce(Way, usize),
) -> Result<Result<String, &'static str>, Failure> {
    if let Some(reply) = store.unanswered(way) {
        return Ok(Ok(format!(
            "The bot stopped before it could answer the last time, so nothing more was changed now. \
             That answer was:\n{reply}"
        )));
    }
    let next = if way == Way::Back { &store.state.done } else { &store.state.undone };
    let moves = next.last().map(|turn| store.moves(turn)).transpose()?.unwrap_or_default();
    let Store { state, pack, .. } = store;
    let (from, to) = match way {
        Way::Back => (&mut state.done, &mut state.undone),
        Way::Forth => (&mut state.undone, &mut state.done),
    };
    let (changes, verb) = match (from.last(), way) {
        (None, Way::Back) => return Ok(Err("There is no turn to undo.")),
        (None, Way::Forth) => return Ok(Err("There is no turn to redo.")),
        (Some(turn), Way::Back) => (&turn.changes, "Undone"),
        (Some(turn), Way::Forth) => (&turn.changes, "Redone"),
    };
    let plan = Plan::new(changes, &moves, way);
    let removes = way == Way::Back && plan.changes.iter().any(|it| it.before.is_some());
    let warning = (removes && !moves.lost.is_empty()).then(|| {
        format!(
            "\nThat turn deleted ignored files, which no checkpoint had: {}. If it put their content \
             into other files, /redo brings those back until the next turn.",
            render::paths(&moves.lost, hidden_paths)
        )
    });
    let warning = warning.unwrap_or_default();
    if !is_confirmed {
        let mut steps = vec![render::plan(&plan.changes, hidden_paths)];
        let places = plan.renames.iter().map(|(_, to)| to.clone()).collect();
        for (verb, paths) in [("move back the ignored", &places), ("leave alone", &plan.spared)] {
            let named = render::paths(paths, hidden_paths);
            steps.extend((!named.is_empty()).then(|| format!("{verb} {named}")));
        }
        steps.retain(|step| !step.is_empty());
        return Ok(Ok(format!(
            "This would {}.{warning}\nEdits that you made during that turn look like the agent's, and would \
             go too. Ignored files and commits are not covered. To go ahead, send /undo yes.",
            steps.join(", and ")
        )));
    }
    // First, so that one which a crash cuts short is on record too.
    record(way, changes.len());
    let restored = restore(&plan, &state.site, pack)?;
    let text = format!("{verb}. {}{warning}", render::outcome(&restored, hidden_paths));
    to.extend(from.pop());
    let untold = state.untold.get_or_insert_default();
    untold.extend(restored.written.into_iter().chain(restored.removed));
    untold.sort();
    untold.dedup();
    store.save_step(way, &text)?;
    Ok(Ok(text))
}
