//! Work that goes on apart from the message that led to it.

use std::sync::Arc;

use super::{App, position_in};
use crate::approvals::Allowed;
use crate::channels::{Aim, Post, Step};
use crate::commands::shipping::{self, Order, Parts, Shipment};
use crate::commands::{Invocation, session};
use crate::identity::{Session, Source};
use crate::journal::Cause;
use crate::lock;
use crate::routing::Target;

impl App {
    /// The command posts its own answer.
    pub(super) fn ship(&self, order: Order, from: &Invocation) -> Option<Post> {
        let (app, from) = (self.own.upgrade()?, from.clone());
        from.voice.note(Step::Running);
        tokio::spawn(async move {
            let Self { router, approvals, sessions, fleet, channels, watcher, .. } = &*app;
            let parts = Parts { router, approvals, sessions, fleet, channels, watcher };
            shipping::carry_out(order, Shipment::new(from, parts)).await;
        });
        None
    }

    /// Lets the connection through. If the agent has given up on it, it is told to try again.
    pub(super) async fn let_through(
        self: Arc<Self>,
        Allowed { session, destination, responder }: Allowed,
    ) {
        let is_at_work = lock(&self.sessions).at_work().contains(&session.id);
        let has_waited = match responder {
            Some(responder) => responder.allow().await,
            None => false,
        };
        let Some(from) = self.in_the_name_of(&session).filter(|_| !(is_at_work && has_waited))
        else {
            return;
        };
        let text = format!(
            "[RingClaw: the sandbox may now connect to {destination}. If you still need it, try again.]"
        );
        let refusal = session::prompt(
            text,
            Default::default(),
            None,
            &from,
            self.performer(&from),
            &self.sessions,
        );
        if let Some(post) = refusal.filter(|post| post.failure) {
            from.voice.say(post).await;
        }
    }

    /// A message to a session that its sender did not write, if they could still write one.
    fn in_the_name_of(&self, Session { id, sender, thread, .. }: &Session) -> Option<Invocation> {
        let channel = self.channels.named(sender.channel)?;
        let standing = lock(channel.trust()).hears(&sender.id, &sender.chat)?;
        let at = position_in(
            &*channel,
            sender.chat.clone(),
            sender.id.clone(),
            standing,
            thread.clone(),
        );
        let (Target { agent, session }, None) =
            self.router.route(&at, None, Some(&Aim::Session(*id)))
        else {
            return None;
        };
        let mut outlet = channel.outlet(&sender.chat);
        outlet
            .enter_thread(self.fleet.list.get(*id)?.thread_in(&sender.chat).or(thread.as_deref()));
        outlet.note(Step::CausedBy(Some(&Cause { session: Some(*id), ..sender.cause() })));
        let voice = Arc::new(self.channels.voice(outlet));
        let mut from = Invocation {
            channel,
            session,
            standing,
            voice,
            agent,
            source: Source::Person,
            at,
            thread: None,
        };
        from.voice = Arc::new(from.voice.removing(self.fleet.secrets_of(&from.session_spec())));
        Some(from)
    }
}
