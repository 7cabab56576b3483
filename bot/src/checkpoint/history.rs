//! What a turn and each command do with one session's checkpoints. All of it blocks.

use std::io;
use std::path::PathBuf;

use ringclaw_proxy::Home;
use ringclaw_proxy::repository::{Branch, GitError};

use super::change::FileChange;
use super::disk::{is_within, join};
use super::render;
use super::restore::{Plan, Way, restore};
use super::scan::{MAX_KEPT, ScanError};
use super::site::Site;
use super::store::{self, Store};
use crate::audit::{Audit, Record};
use crate::fleet::SessionSpec;
use crate::projects::HiddenPaths;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    DiffLast,
    DiffAll,
    DiffPath(String),
    /// One of those three, at the length that a file can have.
    Patch(Box<Request>),
    Undo {
        is_confirmed: bool,
    },
    Redo,
}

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
        let branch = spec.branch(&self.home);
        let site = match &branch {
            Some(branch) => Some(Site::of_branch(branch)),
            None if spec.permits().is_on_branch() => None,
            None => Site::in_place(&spec.agent.workspace, &self.home),
        };
        let Some(site) = site else { return Ok(None) };
        if self.is_too_much {
            return Err(ScanError::TooMuch.into());
        }
        let (tip, mut begun) = (branch.and_then(|branch| branch.tip), Begun::default());
        let begin = |store: &mut Store| Ok(store.begin_turn(tip.as_deref())?);
        if self.load()?.is_some_and(|store| store.state.site == site) {
            let resumed = self.attempt(|store| {
                begun.note = store.state.untold.as_deref().map(note);
                store.end_turn(tip.clone())?;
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
    ) -> Result<Option<String>, Failure> {
        let branch = spec.branch(&self.home);
        let line = self.attempt(|store| {
            let has_changed = store.end_turn(branch.as_ref().and_then(|it| it.tip.clone()))?;
            if store.state.untold.take_if(|_| has_told).is_some() {
                store.save()?;
            }
            let turn = store.state.done.last().filter(|it| has_changed && !it.changes.is_empty());
            let name = branch.as_ref().map(|branch| branch.name.as_str());
            let summary =
                turn.map(|turn| render::summary(&turn.changes, &spec.hidden_paths(), name, store));
            Ok(summary.transpose()?.map(|summary| format!("Changed {summary}")))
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
        let branch = spec.branch(&self.home);
        let is_current = |store: &Store| match &branch {
            Some(branch) => store.state.site == Site::of_branch(branch),
            None => !store.state.site.is_clone,
        };
        let none = "This session has no checkpoint. Each turn makes one.";
        if !self.load()?.is_some_and(is_current) {
            return Ok(Err(none));
        }
        let name = branch.as_ref().map(|branch| branch.name.clone());
        let record = |way, files| {
            let id = &spec.session;
            let (conversation, sender_id) = (&*id.key.to_string(), &*id.sender.id);
            let branch = name.as_deref();
            audit.record(match way {
                Way::Back => Record::TurnUndone { conversation, sender_id, branch, files },
                Way::Forth => Record::TurnRedone { conversation, sender_id, branch, files },
            });
        };
        let hidden_paths = &spec.hidden_paths();
        let answer = self.attempt(|store| {
            store.end_turn(branch.as_ref().and_then(|branch| branch.tip.clone()))?;
            match request {
                Request::Undo { is_confirmed } => {
                    step(store, branch, Way::Back, *is_confirmed, hidden_paths, record)
                }
                Request::Redo => step(store, branch, Way::Forth, true, hidden_paths, record),
                _ => Ok(Ok(show(store, branch, request, hidden_paths)?)),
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

fn show(
    store: &Store,
    branch: Option<Branch>,
    request: &Request,
    hidden_paths: &HiddenPaths,
) -> io::Result<String> {
    let last = store.state.done.last().map(|turn| turn.changes.clone()).unwrap_or_default();
    let (request, most) = match request {
        Request::Patch(diff) => (&**diff, render::MAX_PATCH),
        diff => (diff, render::MAX_DIFF),
    };
    let (who, changes) = match request {
        Request::DiffPath(typed) => {
            let typed = typed.trim_start_matches("./").trim_end_matches('/').as_bytes();
            let paths = [typed, &join(&store.state.site.workspace, typed)];
            let only = |mut changes: Vec<FileChange>| {
                changes.retain(|FileChange { path, .. }| {
                    paths.iter().any(|meant| is_within(path, meant))
                        || render::escaped(path).as_bytes() == typed
                });
                changes
            };
            match (only(last), only(store.whole_change())) {
                (last, _) if !last.is_empty() => ("At that path, the last turn", last),
                (_, whole) => ("At that path, this session", whole),
            }
        }
        Request::DiffAll => ("This session", store.whole_change()),
        _ if store.state.done.is_empty() => ("This session", store.whole_change()),
        _ => ("The last turn", last),
    };
    if changes.is_empty() {
        return Ok(format!("{who} has changed no file."));
    }
    let summary =
        render::summary(&changes, hidden_paths, branch.as_ref().map(|it| &*it.name), store)?;
    let changes = render::shown(&changes, hidden_paths);
    if changes.is_empty() {
        return Ok(format!("{who} changed {summary}"));
    }
    Ok(format!(
        "{who} changed {summary}\n{}",
        render::diff(&changes, &store.pack, hidden_paths, most)?
    ))
}

fn step(
    store: &mut Store,
    branch: Option<Branch>,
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
    let Store { state, pack, is_quiet, .. } = store;
    let (from, to) = match way {
        Way::Back => (&mut state.done, &mut state.undone),
        Way::Forth => (&mut state.undone, &mut state.done),
    };
    let (changes, tip, verb) = match (from.last(), way) {
        (None, Way::Back) => return Ok(Err("There is no turn to undo.")),
        (None, Way::Forth) => return Ok(Err("There is no turn to redo.")),
        (Some(turn), Way::Back) => (&turn.changes, &turn.tip_before, "Undone"),
        (Some(turn), Way::Forth) => (&turn.changes, &turn.tip_after, "Redone"),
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
    if branch.is_none() && !is_confirmed {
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
    *is_quiet = false;
    let restored = restore(&plan, &state.site, pack)?;
    let mut text = format!("{verb}. {}{warning}", render::outcome(&restored, hidden_paths));
    if let Some(mut branch) = branch {
        text.extend(branch.rewind(tip.as_deref())?.map(|notice| format!("\n{notice}")));
        text += &match tip {
            Some(tip) => format!("\n{} is at {tip:.8}.", branch.name),
            None => format!("\n{} has no commit now.", branch.name),
        };
    }
    to.extend(from.pop());
    let untold = state.untold.get_or_insert_default();
    untold.extend(restored.written.into_iter().chain(restored.removed));
    untold.sort();
    untold.dedup();
    store.save_step(way, &text)?;
    Ok(Ok(text))
}
