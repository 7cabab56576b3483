//! What every handler knows of the message that it answers.

use std::path::PathBuf;
use std::sync::Arc;

use ringclaw_proxy::{ChatKind, Permits, SessionKey};

use crate::actions::BRIEFING;
use crate::agents::AgentSpec;
use crate::audit::{Audit, Record};
use crate::channels::{Channel, Post, Standing, Voice};
use crate::fleet::SessionSpec;
use crate::identity::{Sender, Session, Source};
use crate::projects::Audience;

pub(crate) struct Invocation {
    pub(crate) channel: Arc<dyn Channel>,
    pub(crate) session: Session,
    pub(crate) standing: Standing,
    /// Replies to the message.
    pub(crate) voice: Arc<Voice>,
    /// The agent that the message is for, in the sender's folder.
    pub(crate) agent: Arc<AgentSpec>,
    pub(crate) source: Source,
}

impl Invocation {
    pub(crate) fn new(
        channel: Arc<dyn Channel>,
        sender: Sender,
        standing: Standing,
        voice: Voice,
        agent: Arc<AgentSpec>,
    ) -> Self {
        let name = &agent.agent.name;
        let in_chat =
            |kind| SessionKey::in_chat(name, sender.channel, kind, &sender.chat.id, &sender.id);
        let key = match (sender.chat.direct, standing) {
            (true, Standing::Operator) => SessionKey::main(name),
            (true, _) => in_chat(ChatKind::Direct),
            (false, _) => in_chat(ChatKind::Group),
        };
        let session = Session { sender, agent: name.clone(), key, aside: None, thread: None };
        Self { channel, session, standing, voice: Arc::new(voice), agent, source: Source::Person }
    }

    /// With a thread, in that thread's own conversation.
    pub(crate) fn in_thread(mut self, thread: Option<String>) -> Self {
        if let Some(thread) = &thread {
            let Session { sender: Sender { channel, chat, id, .. }, agent, .. } = &self.session;
            let kind = if chat.direct { ChatKind::Direct } else { ChatKind::Group };
            let outer = SessionKey::in_chat(agent, channel, kind, &chat.id, id);
            self.session.key = outer.in_thread(thread);
        }
        self.session.thread = thread;
        self
    }

    /// As a job's run, in the folder that the job was made in.
    pub(crate) fn by_job(mut self, folder: Option<PathBuf>) -> Self {
        let elsewhere = folder.filter(|folder| *folder != self.agent.workspace);
        if let Some(folder) = elsewhere.filter(|_| self.standing > Standing::Guest) {
            self.agent = self.agent.in_folder(folder.clone());
            self.session.aside = Some(folder);
        }
        Self { source: Source::Job, ..self }
    }

    pub(crate) fn sender(&self) -> &Sender {
        &self.session.sender
    }

    pub(super) fn permits(&self) -> Permits {
        self.agent.permits(self.sender().role, &self.session.key)
    }

    pub(crate) fn session_spec(&self) -> SessionSpec {
        SessionSpec {
            session: self.session.clone(),
            agent: Arc::clone(&self.agent),
            throw_away: false,
            briefing: Some(BRIEFING),
            audience: self.agent.project.clone().map(|project| Audience {
                channel: Arc::clone(&self.channel),
                chat: self.sender().chat.id.clone(),
                project,
            }),
        }
    }

    /// Audits that the command was refused, and gives the reply.
    pub(crate) fn refuse(&self, reason: impl ToString, audit: &Audit) -> Post {
        let (Sender { id: sender_id, chat, .. }, reason) = (self.sender(), &reason.to_string());
        audit.record(Record::CommandRefused { sender_id, chat_id: &chat.id, reason });
        Post::failure(reason)
    }
}
