//! Carries out a reply's actions: at once in its own chat, elsewhere after a notice or a challenge.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ringclaw_proxy::{Caller, Role};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::parse::{Parsed, parse};
use super::preview::{excerpt, quote};
use crate::agents::ToolBarred;
use crate::approvals::{Approvals, ChallengeRequest, NotAsked, operator_chat};
use crate::audit::Record;
use crate::authority::{Challenge, ChallengeKind, Outcome};
use crate::channels::{
    Action, Channel, Item, Kind, Named, NoMatch, NotCarriedOut, Post, Query, Requester,
};
use crate::files::{Dispatch, Unsent, Wanted};
use crate::identity::{Sender, Session};
use crate::lock;
use crate::words::code::visible_block;
use crate::words::imitation::disarm;

const NOTICE_LIMIT: Duration = Duration::from_secs(5);

/// Carries out the actions in one session's replies.
#[derive(Clone)]
pub(crate) struct Performer {
    pub(crate) session: Session,
    pub(crate) channel: Arc<dyn Channel>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) dispatch: Dispatch,
}

#[derive(Debug, thiserror::Error)]
enum NotDone {
    #[error("stopped")]
    Stopped,
    #[error("the sender's access has changed")]
    AccessChanged,
    #[error(transparent)]
    Tool(#[from] ToolBarred),
    #[error(transparent)]
    Name(#[from] NoMatch),
    #[error(transparent)]
    Channel(#[from] io::Error),
    #[error(transparent)]
    Action(#[from] NotCarriedOut),
    #[error(transparent)]
    NotAsked(#[from] NotAsked),
    #[error(transparent)]
    File(#[from] Unsent),
    #[error("the notice to the operator was not delivered; try again shortly")]
    NoticeLost,
    #[error("the operator denied it")]
    Denied,
    #[error("it was not approved in time")]
    Expired,
}

impl Performer {
    /// Runs the reply's actions, and returns its remaining text with a line on each outcome.
    pub(crate) async fn act(&self, reply: &str, stop: &CancellationToken) -> Post {
        let reply = disarm(self.dispatch.secrets.remove(reply));
        let Parsed { text, actions, faults } = parse(&reply, &TimeZone::system());
        let mut lines: Vec<_> = faults.iter().map(|why| format!("Not done: {why}.")).collect();
        let mut failure = !faults.is_empty();
        for action in actions {
            // What was meant for another chat is shown only where nobody else reads it.
            let shown = action.chat.is_none() || self.session.sender.chat.direct;
            let kept = if shown && !action.body.is_empty() {
                format!(" Its text:\n{}", action.body)
            } else {
                String::new()
            };
            let kind = action.kind();
            let outcome = match &action.item {
                _ if stop.is_cancelled() => Err(NotDone::Stopped),
                Item::File { path } => {
                    let sent = stop.run_until_cancelled(self.send_file(path, &action.body)).await;
                    sent.unwrap_or(Err(NotDone::Stopped))
                }
                _ => self.attempt(action).await,
            };
            failure |= outcome.is_err();
            lines.push(outcome.unwrap_or_else(|why| match why {
                NotDone::NotAsked(_) | NotDone::NoticeLost => {
                    format!("Refused cross-chat {kind}: {why}.{kept}")
                }
                _ => format!("{kind} not done: {why}.{kept}"),
            }));
        }
        let shorter = stop.run_until_cancelled(self.dispatch.detach_code(&text)).await;
        let text = shorter.flatten().unwrap_or(text);
        lines
            .extend(stop.run_until_cancelled(self.dispatch.send_exact_code(&text)).await.flatten());
        let parts = [text.trim_start_matches('\n').trim_end(), &lines.join("\n")];
        Post { text: parts.join("\n\n").trim_matches('\n').into(), failure }
    }

    async fn send_file(&self, path: &str, caption: &str) -> Result<String, NotDone> {
        let name = self.dispatch.send_path(path, Wanted::ByAgent).await?;
        Ok(format!("Sent {name}. {caption}").trim_end().into())
    }

    /// Carries out one action, and returns the line that reports it.
    async fn attempt(&self, mut action: Action) -> Result<String, NotDone> {
        let (Sender { chat: origin, id, role, .. }, kind) = (&self.session.sender, action.kind());
        self.still_allowed()?;
        let target = match &action.chat {
            Some(text) => self.find(text, Kind::Chat).await?,
            None => Named { kind: Kind::Chat, id: origin.id.clone(), name: None },
        };
        if let Item::Task { assignee, .. } = &mut action.item {
            *assignee = Some(match assignee {
                Some(text) => self.find(text, Kind::Person).await?.id,
                None => id.clone(),
            });
        }
        if *role == Role::Guest && (target.kind, &target.id) != (Kind::Chat, &origin.id) {
            return Ok(self.hold(target, action).await?);
        }
        let chat = self.chat_of(&target).await?;
        if chat != origin.id {
            self.give_notice(kind, &chat).await?;
        }
        let is_operator = self.session.sender.caller() == Caller::Operator;
        match self.carry_out(&chat, &action, is_operator).await {
            Ok(()) if chat == origin.id => Ok(format!("{kind} posted.")),
            Ok(()) => Ok(format!("{kind} sent to {target}.")),
            Err(NotDone::Action(NotCarriedOut::OnlyAsOperator)) if *role == Role::Owner => {
                Ok(self.hold(target, action).await?)
            }
            Err(why) => Err(why),
        }
    }

    async fn find(&self, text: &str, wanted: Kind) -> Result<Named, NoMatch> {
        let sender = &self.session.sender;
        Query { text, wanted, caller: sender.caller(), reader: sender.reader() }
            .one(&*self.channel)
            .await
    }

    async fn chat_of(&self, target: &Named) -> io::Result<String> {
        match target.kind {
            Kind::Chat => Ok(target.id.clone()),
            Kind::Person => self.channel.chat_with(&target.id).await,
        }
    }

    /// Trust can be lost and tool policy change during a turn, or while a challenge waits.
    fn still_allowed(&self) -> Result<(), NotDone> {
        let Sender { chat, id, role, .. } = &self.session.sender;
        let standing = lock(self.channel.trust()).hears(id, chat);
        match standing.is_some_and(|standing| standing.role() == *role) {
            true => Ok(self.dispatch.selection.use_tool("message", &self.session)?),
            false => Err(NotDone::AccessChanged),
        }
    }

    async fn carry_out(
        &self,
        target: &str,
        action: &Action,
        may_act_as_operator: bool,
    ) -> Result<(), NotDone> {
        self.still_allowed()?;
        let Sender { chat, id: sender_id, .. } = &self.session.sender;
        let requester = Requester { cause: self.session.sender.cause(), may_act_as_operator };
        let outcome = self.channel.carry_out(target, action, requester).await;
        let (action, origin, done) = (action.kind(), &chat.id, outcome.is_ok());
        self.dispatch.audit.record(Record::Action { action, sender_id, origin, target, done });
        Ok(outcome?)
    }

    async fn give_notice(&self, kind: &str, target: &str) -> Result<(), NotDone> {
        let operator = operator_chat(&*self.channel)?;
        if operator.id == target {
            return Ok(());
        }
        let (Sender { channel, chat, id, .. }, now) = (&self.session.sender, Timestamp::now());
        let text =
            format!("[notice] {kind} by {id} at {now:.0}: origin={} target={target}", chat.id);
        let notice = self.dispatch.channels.say(channel, &operator, Post::plain(text));
        match timeout(NOTICE_LIMIT, notice).await {
            Ok(true) => Ok(()),
            _ => Err(NotDone::NoticeLost),
        }
    }

    /// Holds a guest's action, or an owner's that needs the operator's name, until the host approves.
    /// Its names are already resolved, so its target cannot change. Returns the line that reports it.
    async fn hold(&self, target: Named, action: Action) -> Result<String, NotAsked> {
        let (sender, operator) = (&self.session.sender, operator_chat(&*self.channel)?);
        let (kind, text) = (action.kind(), action.text());
        let recipients = match &action.item {
            Item::Task { assignee: Some(id), .. } => format!("{target}\nAssignee: person {id}"),
            _ => target.to_string(),
        };
        let (who, how) = match sender.role {
            Role::Guest => ("a guest", ""),
            Role::Owner => ("an owner", " in your name"),
        };
        let challenge_request = ChallengeRequest {
            kind: ChallengeKind::Action(sender.clone()),
            intent: format!("cross-chat {kind}{how}"),
            details: Some(format!("Target: {recipients}\nContent:\n{}", quote(&text))),
        };
        let performer = self.clone();
        let issued = self.approvals.issue(challenge_request, move |ended: &Challenge| {
            tokio::spawn(performer.conclude(ended.status, target, action));
        })?;
        let description = format!(
            "Action: Cross-chat {kind}\n\
             Requester: {}, {who} in chat {}\n\
             Target: {recipients}\n\
             Content: {}\n\
             Effect: the bot posts all of it there{how}, once. Read it first, with \
             `ringclaw approval show {}`.",
            issued.requester(),
            sender.chat.id,
            // Someone who answers from a phone cannot read the rest on the host.
            if issued.takes_code() {
                format!("\n{}", visible_block("", &text))
            } else {
                excerpt(&text)
            },
            issued.id(),
        );
        let voice = self.dispatch.channels.voice(self.channel.outlet(&operator));
        issued.show(&voice, &description).await?;
        Ok(format!("Cross-chat {kind} waits for the operator's approval."))
    }

    async fn conclude(self, outcome: Outcome, target: Named, action: Action) {
        let done = match outcome {
            Outcome::Approved => {
                let is_owner = self.session.sender.role == Role::Owner;
                async { self.carry_out(&self.chat_of(&target).await?, &action, is_owner).await }
                    .await
            }
            Outcome::Denied => Err(NotDone::Denied),
            Outcome::Expired | Outcome::Pending => Err(NotDone::Expired),
        };
        let post = match done {
            Ok(()) => Post::plain(format!("Approved: {} sent to {target}.", action.kind())),
            Err(why) => Post::failure(format!("Cross-chat {} not done: {why}.", action.kind())),
        };
        self.approvals.tell(&self.session.sender, post);
    }
}
