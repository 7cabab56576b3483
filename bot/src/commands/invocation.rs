//! What every handler knows of the message that it answers.

use std::path::Path;
use std::sync::Arc;

use ringclaw_proxy::{Permits, Role};

use crate::actions::BRIEFING;
use crate::agents::AgentSpec;
use crate::audit::{Audit, Record};
use crate::channels::{Channel, Post, Standing, Voice};
use crate::fleet::SessionSpec;
use crate::identity::{Sender, Session, Source};
use crate::routing::{Position, Target};
use crate::session_list::Thread;

#[derive(Clone)]
pub(crate) struct Invocation {
    pub(crate) channel: Arc<dyn Channel>,
    pub(crate) session: Session,
    pub(crate) standing: Standing,
    /// Replies to the message.
    pub(crate) voice: Arc<Voice>,
    /// The agent that the message is for, in the sender's folder.
    pub(crate) agent: Arc<AgentSpec>,
    pub(crate) source: Source,
    pub(crate) at: Position,
    /// The thread in which it is answered.
    pub(crate) thread: Option<Thread>,
}

impl Invocation {
    pub(crate) fn sender(&self) -> &Sender {
        &self.session.sender
    }

    /// The same message, for another session.
    pub(crate) fn turned_to(&self, Target { agent, session }: Target) -> Self {
        Self { agent, session, ..self.clone() }
    }

    pub(super) fn permits(&self) -> Permits {
        self.session_spec().permits()
    }

    pub(crate) fn session_spec(&self) -> SessionSpec {
        SessionSpec {
            session: self.session.clone(),
            agent: Arc::clone(&self.agent),
            throw_away: false,
            briefing: Some(BRIEFING),
        }
    }

    /// A folder as this chat is shown it. A group gets only its last name.
    pub(super) fn shown(&self, folder: &Path) -> String {
        match self.sender().reader() {
            Role::Owner => folder.display().to_string(),
            Role::Guest => format!("…/{}", folder.file_name().unwrap_or_default().display()),
        }
    }

    /// Audits that the command was refused, and gives the reply.
    pub(crate) fn refuse(&self, reason: impl ToString, audit: &Audit) -> Post {
        let (Sender { id: sender_id, chat, .. }, reason) = (self.sender(), &reason.to_string());
        audit.record(Record::CommandRefused { sender_id, chat_id: &chat.id, reason });
        Post::failure(reason)
    }
}
