//! Whose agent is started ahead of their next message, and when.

use std::sync::Arc;

use super::{App, sender_in};
use crate::channels::{Channel, Chat, Standing};
use crate::commands::{Command, Invocation};
use crate::identity::{Session, Source};
use crate::lock;

impl App {
    /// For the bot's start, when the operator's direct chat is the likeliest to be written in.
    pub(super) fn expect_operator(&self, channel: &Arc<dyn Channel>) {
        let operator = lock(channel.trust()).operator.clone();
        if let Some((chat, id)) = channel.operator_chat().zip(operator) {
            self.start_ahead(channel, chat, id, None);
        }
    }

    /// The session to start ahead once this command has run. Ask before it runs, since it may
    /// discard the agent that waits.
    pub(super) fn expected_after(&self, command: &Command, from: &Invocation) -> Option<Session> {
        match command {
            Command::New if from.source == Source::Person => Some(from.session.clone()),
            Command::Reload | Command::Cwd(_) | Command::Switch(_) => lock(&self.sessions).ahead(),
            _ => None,
        }
    }

    /// In the same chat and thread, with the default agent and the folder that they have by now.
    pub(super) fn start_ahead_again(&self, Session { sender, thread, .. }: &Session) {
        if let Some(channel) = self.channels.named(sender.channel) {
            self.start_ahead(&channel, sender.chat.clone(), sender.id.clone(), thread.clone());
        }
    }

    fn start_ahead(
        &self,
        channel: &Arc<dyn Channel>,
        chat: Chat,
        id: String,
        thread: Option<String>,
    ) {
        let standing = Standing::Operator;
        let is_operator = lock(channel.trust()).hears(&id, &chat) == Some(standing);
        if !(is_operator && self.selection.catalog().config.start_ahead) {
            return;
        }

        let voice = self.channels.voice(channel.outlet(&chat));
        let sender = sender_in(&**channel, chat, id, standing);
        let agent = self.selection.in_folder_of(&sender, &self.selection.default_agent());
        // The spec is made as for a message of theirs, so that the two cannot differ.
        let session = self.session(sender, standing, thread, &agent);
        let (channel, voice) = (Arc::clone(channel), Arc::new(voice));
        let from = Invocation { channel, session, standing, voice, agent, source: Source::Person };
        lock(&self.sessions).start_ahead(from.session_spec());
    }
}
