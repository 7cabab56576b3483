//! What every handler knows of the message that it answers.

use std::path::PathBuf;
use std::sync::Arc;

use ringclaw_proxy::{ChatKind, Permits, SessionKey};

use crate::actions::BRIEFING;
use crate::audit::{Audit, Record};
use crate::channels::{Channel, Post, Standing, Voice};
use crate::fleet::SessionSpec;
use crate::identity::{ConversationId, Sender, Source};
use crate::project::Audience;
use crate::roster::AgentSpec;

pub(crate) struct Invocation {
    pub(crate) channel: Arc<dyn Channel>,
    pub(crate) conversation: ConversationId,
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
        let session = match (sender.chat.direct, standing) {
            (true, Standing::Operator) => SessionKey::main(name),
            (true, _) => in_chat(ChatKind::Direct),
            (false, _) => in_chat(ChatKind::Group),
        };
        let conversation =
            ConversationId { sender, agent: name.clone(), session, aside: None, thread: None };
        Self {
            channel,
            conversation,
            standing,
            voice: Arc::new(voice),
            agent,
            source: Source::Person,
        }
    }

    /// With a thread, in that thread's own conversation.
    pub(crate) fn in_thread(mut self, thread: Option<String>) -> Self {
        if let Some(thread) = &thread {
            let ConversationId { sender: Sender { channel, chat, id, .. }, agent, .. } =
                &self.conversation;
            let kind = if chat.direct { ChatKind::Direct } else { ChatKind::Group };
            let outer = SessionKey::in_chat(agent, channel, kind, &chat.id, id);
            self.conversation.session = outer.in_thread(thread);
        }
        self.conversation.thread = thread;
        self
    }

    /// As a job's run, in the folder that the job was made in.
    pub(crate) fn by_job(mut self, folder: Option<PathBuf>) -> Self {
        let elsewhere = folder.filter(|folder| *folder != self.agent.workspace);
        if let Some(folder) = elsewhere.filter(|_| self.standing > Standing::Guest) {
            self.agent = self.agent.in_folder(folder.clone());
            self.conversation.aside = Some(folder);
        }
        Self { source: Source::Job, ..self }
    }

    pub(crate) fn sender(&self) -> &Sender {
        &self.conversation.sender
    }

    pub(super) fn permits(&self) -> Permits {
        self.agent.permits(self.sender().role, &self.conversation.session)
    }

    pub(crate) fn session_spec(&self) -> SessionSpec {
        SessionSpec {
            conversation: self.conversation.clone(),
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
