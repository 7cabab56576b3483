//! What is stored of one session.

use std::path::Path;

use jiff::Timestamp;
use ringclaw_proxy::repository::StartPoint;
use ringclaw_proxy::{Ask, ChatKind, Permits, Place, Role, SessionId, SessionKey};
use serde::{Deserialize, Serialize};

use crate::authority::elevations::Exec;
use crate::channels::Chat;
use crate::identity::Session;
use crate::pull_requests::Followed;

/// The most threads that lead to one session. Past that, the oldest but its first is forgotten.
const MAX_THREADS: usize = 16;
/// What agents call the mode in which they only plan, the best first.
pub(crate) const PLAN_MODES: [&str; 2] = ["plan", "read-only"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) id: SessionId,
    /// The key as it prints, for whoever reads the file.
    name: String,
    /// Its agent, and the place where it began.
    pub(crate) key: SessionKey,
    /// The sender's id. The key may lack it, since every operator's direct chat has the same key.
    pub(crate) sender: String,
    /// What was said to an owner must not come back for a guest, nor the other way round.
    pub(crate) role: Role,
    pub(crate) folder: String,
    pub(crate) attachments: String,
    /// The agent's own id for the history.
    pub(crate) acp_id: Option<String>,
    /// A history stays on its own side of the sandbox. Releases before 0.3 did not note the side.
    pub(super) is_sandboxed: Option<bool>,
    /// What the folder was when the session began. A `git init` must not move it to a branch.
    pub(crate) is_in_repository: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) start_from: Option<Box<StartPoint>>,
    /// The first words of its first message, and of its last reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) title: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) last_words: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) used: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) state: State,
    /// Whether `/start` or `/resume` has singled it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_picked: bool,
    /// The name of the job whose run it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) job: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) choices: Choices,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) pull_request: Option<Box<Followed>>,
    #[serde(default, skip_serializing_if = "is_default")]
    threads: Vec<Thread>,
    #[serde(default, skip_serializing_if = "is_default")]
    audience: Audience,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// A message gets it by default, in its place and folder and with its agent.
    #[default]
    Usual,
    /// It is reached only by its number, by its thread, or as the one that a chat has picked.
    Aside,
    /// It is a job's run that changed nothing, and is forgotten after some days.
    Unlisted,
    Closed,
}

/// What its person has chosen. A restart must not undo it, since much of it narrows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Choices {
    pub(crate) ask: Ask,
    pub(crate) exec: Exec,
    pub(crate) model: Option<String>,
    pub(crate) mode: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Thread {
    pub(crate) chat: String,
    /// The id of its first post.
    pub(crate) root: String,
}

/// Which groups may hear its history.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Audience {
    /// Any, unless it began in a direct chat.
    #[default]
    AsItBegan,
    /// None, since it has gone on in a direct chat.
    Private,
    /// The one that its person has said yes to since then.
    SharedWith(String),
}

impl Choices {
    pub(crate) fn is_planning(&self) -> bool {
        self.mode.as_deref().is_some_and(|mode| PLAN_MODES.contains(&mode))
    }

    /// Takes on the model and the mode that were chosen in another session, but stays in a plan.
    pub(crate) fn take_on(&mut self, other: &Self) {
        self.model = other.model.clone().or(self.model.take());
        if !self.is_planning() {
            self.mode = other.mode.clone().or(self.mode.take());
        }
    }
}

impl Record {
    pub(crate) fn new(
        id: SessionId,
        key: SessionKey,
        sender: &str,
        role: Role,
        folder: &str,
    ) -> Self {
        Self {
            id,
            name: key.to_string(),
            key,
            sender: sender.into(),
            role,
            folder: folder.into(),
            attachments: id.to_string(),
            acp_id: None,
            is_sandboxed: None,
            is_in_repository: None,
            start_from: None,
            title: None,
            last_words: None,
            used: None,
            state: State::Usual,
            is_picked: false,
            job: None,
            choices: Choices::default(),
            pull_request: None,
            threads: Vec::new(),
            audience: Audience::AsItBegan,
        }
    }

    pub(super) fn of(session: &Session) -> Self {
        let Session { id, key, sender, folder, folder_kind, attachments, .. } = session.clone();
        let record = Self::new(id, key, &sender.id, sender.role, &folder.to_string_lossy());
        Self { attachments, is_in_repository: Some(folder_kind.is_in_repository), ..record }
    }

    pub(crate) fn agent(&self) -> &str {
        self.key.agent.as_deref().unwrap_or_default()
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.as_ref()
    }

    /// Whether both sessions have the same person, agent and place.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        (&self.sender, self.role, &self.key.agent, &self.key.place)
            == (&other.sender, other.role, &other.key.agent, &other.key.place)
    }

    /// Whether a message gets only one of the two by default.
    pub(super) fn competes_with(&self, other: &Self) -> bool {
        self.is_beside(other) && self.folder == other.folder
    }

    /// Whether it is one of several, so that a command for another must leave it alone.
    pub(crate) fn stands_apart(&self) -> bool {
        self.is_picked || self.state != State::Usual
    }

    /// Whether its history is on the side of the sandbox that these permits are for.
    pub(crate) fn is_on_side_of(&self, permits: &Permits) -> bool {
        match self.is_sandboxed {
            Some(was) => was == permits.is_sandboxed(),
            None if self.acp_id.is_none() => true,
            // With no `sandbox.mode`, those releases ran an owner's agent on the host.
            None => permits.default_sandbox_key().is_none(),
        }
    }

    /// Whether it may go on in this chat with no further yes.
    pub(crate) fn may_be_heard_in(&self, chat: &Chat) -> bool {
        let began_in_group =
            matches!(&self.key.place, Place::Chat(it) if it.kind != ChatKind::Direct);
        match &self.audience {
            _ if chat.direct => true,
            Audience::AsItBegan => began_in_group,
            Audience::Private => false,
            Audience::SharedWith(group) => *group == chat.id,
        }
    }

    /// Whether this group has heard of it before.
    pub(crate) fn is_known_in(&self, chat: &Chat) -> bool {
        let began_there = self.key.chat().is_some_and(|it| it.chat == chat.id);
        self.may_be_heard_in(chat) && (began_there || self.audience != Audience::AsItBegan)
    }

    /// Notes that it goes on in this chat.
    pub(crate) fn enter(&mut self, chat: &Chat) {
        if chat.direct {
            self.audience = Audience::Private;
        } else if !self.may_be_heard_in(chat) {
            self.audience = Audience::SharedWith(chat.id.clone());
        }
    }

    /// The first post of its own thread in this chat.
    pub(crate) fn thread_in(&self, chat: &Chat) -> Option<&str> {
        self.threads.iter().find(|it| it.chat == chat.id).map(|it| &*it.root)
    }

    pub(super) fn has_thread(&self, thread: &Thread) -> bool {
        self.threads.contains(thread)
    }

    pub(super) fn set_thread(&mut self, thread: &Thread, is_its: bool) {
        self.threads.retain(|it| it != thread);
        if is_its && self.threads.len() >= MAX_THREADS {
            self.threads.remove(1);
        }
        self.threads.extend(is_its.then(|| thread.clone()));
    }
}

/// Keeps the file small, since it is read and written whole.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
