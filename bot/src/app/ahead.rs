//! Decides whose agent is started ahead of their next message, and when.

use std::sync::Arc;

use super::{App, position_in};
use crate::channels::{Channel, Chat, Standing};
use crate::commands::{Command, Invocation};
use crate::identity::{Session, Source};
use crate::lock;
use crate::routing::Target;

impl App {
    /// Starts an agent for the operator's direct chat, where the first message after a start is
    /// most likely.
    pub(super) fn expect_operator(&self, channel: &Arc<dyn Channel>) {
        let operator = lock(channel.trust()).operator.clone();
        if let Some((chat, id)) = channel.operator_chat().zip(operator) {
            self.start_ahead(channel, chat, id, None);
        }
    }

    /// Returns the session to start ahead once this command has run. Call it first, since the
    /// command may discard the waiting agent.
    pub(super) fn expected_after(&self, command: &Command, from: &Invocation) -> Option<Session> {
        match command {
            Command::New if from.source == Source::Person => Some(from.session.clone()),
            Command::Start(start) if start.text.is_empty() => Some(from.session.clone()),
            Command::Resume { .. } => Some(from.session.clone()),
            Command::Reload | Command::Cwd(_) | Command::Switch(_) => lock(&self.sessions).ahead(),
            _ => None,
        }
    }

    /// Starts an agent ahead in the same chat and thread, with the sender's current default agent
    /// and folder.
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
        let at = position_in(&**channel, chat, id, standing, thread);
        // Build the spec exactly as for a message from them, so that the two cannot differ.
        let (Target { agent, session }, None) = self.router.route(&at, None, None) else { return };
        let (channel, voice, source) = (Arc::clone(channel), Arc::new(voice), Source::Person);
        let from =
            Invocation { channel, session, standing, voice, agent, source, at, thread: None };
        lock(&self.sessions).start_ahead(from.session_spec());
    }
}
