//! Finds the session that a message is for, and says whether it may go on in that chat.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringclaw_proxy::{
    ChatKind, FolderKind, Home, Launcher, Place, Role, SessionContext, SessionId, SessionKey,
};

use crate::agents::{AgentSelection, AgentSpec};
use crate::channels::{Aim, Standing};
use crate::identity::{Sender, Session};
use crate::projects;
use crate::session_list::{Record, Saved, SessionList, State, Thread};

pub(crate) struct Router {
    pub(crate) selection: Arc<AgentSelection>,
    pub(crate) list: Arc<SessionList>,
    pub(crate) home: Home,
}

/// Who sends a message, and where.
#[derive(Clone)]
pub(crate) struct Position {
    pub(crate) sender: Sender,
    pub(crate) standing: Standing,
    /// Set where each thread is a conversation of its own.
    pub(crate) thread: Option<String>,
}

/// A session, with its agent in its folder.
pub(crate) struct Target {
    pub(crate) agent: Arc<AgentSpec>,
    pub(crate) session: Session,
}

/// Why a session cannot go on in a chat.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Unreachable {
    #[error("You have no session {0}. /sessions lists yours.")]
    NotYours(SessionId),
    #[error(
        "This thread was of session {0}, which is no longer kept. Write outside it, or send /start."
    )]
    Forgotten(SessionId),
    #[error("Session {0} is closed. /resume {0} opens it again.")]
    Closed(SessionId),
    #[error("Session {0} cannot go on, because its agent has left the config.")]
    AgentGone(SessionId),
    #[error(
        "Session {0} cannot go on here, because this chat does not give you its project. Resume it \
         where it began, if its folder is still there and allowed."
    )]
    OtherProject(SessionId),
    #[error(
        "Session {0} cannot go on here, because its sandbox would differ. Resume it where it began, \
         with the sandbox.mode that it had."
    )]
    OtherSandbox(SessionId),
    #[error(
        "Session {0} has a history from a direct chat, which its agent may repeat to everyone here. \
         To go on here all the same, send /resume {0} yes."
    )]
    Private(SessionId),
    #[error(
        "The folder that you chose with /cwd is gone or no longer allowed, so you are back in the usual one."
    )]
    FolderGone,
}

impl Unreachable {
    pub(crate) fn session(&self) -> Option<SessionId> {
        match *self {
            Self::NotYours(id)
            | Self::Forgotten(id)
            | Self::Closed(id)
            | Self::AgentGone(id)
            | Self::OtherProject(id)
            | Self::OtherSandbox(id)
            | Self::Private(id) => Some(id),
            Self::FolderGone => None,
        }
    }
}

impl Router {
    /// Finds an owner's session by the message's aim, or else by what they have picked in this chat.
    /// With an obstacle, the target is only where their commands run.
    pub(crate) fn route(
        &self,
        at: &Position,
        named: Option<&Arc<AgentSpec>>,
        aim: Option<&Aim>,
    ) -> (Target, Option<Unreachable>) {
        let fits = |record: &Record| named.is_none_or(|it| it.agent.name == record.agent());
        let picked = || self.list.theirs(self.list.seat(&at.seat()).session?, &at.sender);
        let meant = match aim {
            Some(&Aim::Session(id)) => {
                Some(self.list.theirs(id, &at.sender).filter(fits).ok_or(Unreachable::NotYours(id)))
            }
            _ => aim
                .and_then(|aim| self.by_thread(at, aim))
                .filter(|it| it.as_ref().map_or(true, fits))
                .or_else(|| picked().filter(fits).map(Ok)),
        };
        let entered = meant.map(|record| record.and_then(|record| self.go_on(at, &record)));
        let obstacle = match entered {
            Some(Ok(target)) => return (target, None),
            other => other.and_then(Result::err),
        };
        let (folder, is_lost) = match picked().filter(|it| self.enter(at, it).is_ok()) {
            Some(picked) => (Some(picked.folder.into()), false),
            None => self.chosen_folder(at),
        };
        let agent = named.cloned().unwrap_or_else(|| self.selection.default_agent());
        let target = self.usual(at, self.placed(at, &agent, folder));
        let record = self.list.get(target.session.id).filter(|it| it.role == Role::Owner);
        let private = record.filter(|it| !it.may_be_heard_in(&at.sender.chat));
        let private = private.map(|it| Unreachable::Private(it.id));
        (target, obstacle.or(is_lost.then_some(Unreachable::FolderGone)).or(private))
    }

    /// Lets the sender's next message go to their usual session, once they have heard the obstacle.
    pub(crate) fn step_around(&self, at: &Position, obstacle: &Unreachable) {
        match obstacle.session() {
            None => self.list.change_seat(at.sender.seat(None), |seat| seat.folder = None),
            Some(id) => {
                self.list.change_seat(at.seat(), |seat| _ = seat.session.take_if(|it| *it == id))
            }
        };
    }

    /// Places the agent in a folder, or else in the one that the config gives it in this chat.
    pub(crate) fn placed(
        &self,
        at: &Position,
        agent: &Arc<AgentSpec>,
        folder: Option<PathBuf>,
    ) -> Arc<AgentSpec> {
        let agent = self.selection.in_chat_of(&at.sender, agent);
        folder
            .filter(|it| *it != agent.workspace)
            .map_or(Arc::clone(&agent), |it| agent.in_folder(it))
    }

    /// The folder of the sender's `/cwd` if it still holds, and whether there was one that does not.
    pub(crate) fn chosen_folder(&self, at: &Position) -> (Option<PathBuf>, bool) {
        let chosen =
            self.list.seat(&at.sender.seat(None)).folder.filter(|_| at.sender.role == Role::Owner);
        let is_lost = chosen.as_ref().is_some_and(|folder| !self.may_choose(at, folder));
        (chosen.filter(|_| !is_lost), is_lost)
    }

    /// The session that a message to this agent gets by default.
    pub(crate) fn usual(&self, at: &Position, agent: Arc<AgentSpec>) -> Target {
        self.usual_in(at.place(), at, agent)
    }

    pub(crate) fn usual_in(&self, place: Place, at: &Position, agent: Arc<AgentSpec>) -> Target {
        let wanted = blank(place, at, &agent);
        let permits = agent.permits(&SessionContext::new(
            Launcher::Bot,
            at.sender.caller(),
            Some(wanted.key.clone()),
        ));
        let record = self.list.usual(wanted, &permits);
        self.target(at, agent, &record, record.key.clone())
    }

    /// Stores a new session beside the others. With no job's name, it is the sender's pick in this chat.
    pub(crate) fn fresh(
        &self,
        at: &Position,
        agent: Arc<AgentSpec>,
        job: Option<&str>,
        fill: impl FnOnce(&mut Record),
    ) -> (Target, Saved) {
        let mut wanted = blank(at.place(), at, &agent);
        wanted.job = job.map(Into::into);
        let (record, mut saved) = self.list.add(wanted, |record| {
            (record.is_picked, record.used) = (true, Some(jiff::Timestamp::now()));
            record.state = if job.is_some() { State::Aside } else { State::Usual };
            fill(record);
        });
        if job.is_none() {
            saved = self.list.change_seat(at.seat(), |seat| seat.session = Some(record.id));
        }
        (self.target(at, agent, &record, record.key.clone()), saved)
    }

    /// Resolves a session's permits again for this chat. It does not ask who may hear the history.
    pub(crate) fn enter(&self, at: &Position, record: &Record) -> Result<Target, Unreachable> {
        let (id, folder, catalog) = (record.id, record.folder(), self.selection.catalog());
        let agent =
            catalog.find(record.agent()).and_then(Result::ok).ok_or(Unreachable::AgentGone(id))?;
        let (given, began_here) =
            (self.selection.in_chat_of(&at.sender, agent), at.is_start_of(record));
        let project = projects::around(folder, catalog.config.agents.projects());
        // A group's project says what is hidden from it.
        let suits_chat = began_here
            || project == given.project.as_ref()
            || (at.sender.chat.direct && given.project.is_none());
        if given.workspace != folder && !(suits_chat && self.may_choose(at, folder)) {
            return Err(Unreachable::OtherProject(id));
        }
        let key = match began_here {
            true => record.key.clone(),
            false => SessionKey { place: at.place(), number: Some(id), ..record.key.clone() },
        };
        let target = self.target(at, self.placed(at, agent, Some(folder.into())), record, key);
        let here = target.session.context();
        let [here, there] = [here.key.clone(), Some(record.key.clone())]
            .map(|key| target.agent.permits(&SessionContext { key, ..here.clone() }));
        let is_same = record.is_on_side_of(&here) && here.has_same_home(&there);
        is_same.then_some(target).ok_or(Unreachable::OtherSandbox(id))
    }

    fn go_on(&self, at: &Position, record: &Record) -> Result<Target, Unreachable> {
        if record.state == State::Closed {
            return Err(Unreachable::Closed(record.id));
        }
        let target = self.enter(at, record)?;
        record
            .may_be_heard_in(&at.sender.chat)
            .then_some(target)
            .ok_or(Unreachable::Private(record.id))
    }

    /// The session that the message's thread leads to, if it is in one that does.
    pub(crate) fn by_thread(
        &self,
        at: &Position,
        aim: &Aim,
    ) -> Option<Result<Record, Unreachable>> {
        let Aim::Thread { root, session } = aim else { return None };
        let thread = Thread { chat: at.sender.chat.id.clone(), root: root.clone() };
        if let Some(record) = self.list.in_thread(&thread, &at.sender) {
            return Some(Ok(record));
        }
        let id = session.filter(|_| at.sender.role == Role::Owner)?;
        if self.list.lacks(id) {
            return Some(Err(Unreachable::Forgotten(id)));
        }
        // Where each thread is a conversation of its own, only a session that was singled out leads out of that.
        self.list.theirs(id, &at.sender).filter(|it| at.thread.is_none() || it.is_picked).map(Ok)
    }

    /// Has a thread follow its sender, once they have left the session that it led to.
    pub(crate) fn give_thread_to_usual(&self, at: &Position, thread: Option<&Thread>) {
        if let Some(thread) = thread {
            self.list.give_thread(thread, &at.sender, &self.route(at, None, None).0.session);
        }
    }

    fn may_choose(&self, at: &Position, folder: &Path) -> bool {
        at.standing == Standing::Operator
            && self.selection.catalog().allows_folder(folder, &self.home)
    }

    fn target(
        &self,
        at: &Position,
        agent: Arc<AgentSpec>,
        record: &Record,
        key: SessionKey,
    ) -> Target {
        let kind = self.selection.catalog().kind_of(&agent.workspace, &self.home);
        let is_in_repository = record.is_in_repository.unwrap_or(kind.is_in_repository);
        let session = Session {
            id: record.id,
            thread: key.chat().and_then(|place| place.thread.clone()),
            key,
            sender: at.sender.clone(),
            agent: agent.agent.name.clone(),
            folder: agent.workspace.clone(),
            folder_kind: FolderKind { is_in_repository, ..kind },
            start_from: record.start_from.clone(),
            attachments: record.attachments.clone(),
        };
        Target { agent, session }
    }
}

impl Position {
    pub(crate) fn seat(&self) -> crate::identity::SeatId {
        self.sender.seat(self.thread.clone())
    }

    /// Whether the session began with this sender in this chat.
    pub(crate) fn is_start_of(&self, record: &Record) -> bool {
        let is_this_chat = match record.key.chat() {
            Some(place) => place.chat == self.sender.chat.id,
            None => self.sender.chat.direct && self.standing == Standing::Operator,
        };
        record.sender == self.sender.id && is_this_chat
    }

    fn place(&self) -> Place {
        match (self.sender.chat.direct, self.standing, &self.thread) {
            (true, Standing::Operator, None) => Place::Main,
            (true, ..) => self.sender.place(ChatKind::Direct, self.thread.clone()),
            (false, ..) => self.sender.place(ChatKind::Group, self.thread.clone()),
        }
    }
}

/// A session that has no number yet.
fn blank(place: Place, at: &Position, agent: &AgentSpec) -> Record {
    let (key, folder) =
        (SessionKey::new(&agent.agent.name, place), agent.workspace.to_string_lossy());
    Record::new(SessionId(0), key, &at.sender.id, at.sender.role, &folder)
}
