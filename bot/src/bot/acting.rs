//! Carries out a reply's actions: at once in its own chat, elsewhere after a notice or a challenge.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ringclaw_proxy::Role;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::access::{Request, how_to_resolve};
use super::{Bot, Caller};
use crate::actions::{self, Action, Item, Parsed};
use crate::approvals::Outcome;
use crate::audit::Record;
use crate::channels::{Channel, Chat, Kind, Named, Post, Query, Voice};
use crate::conversation::Key;
use crate::elevation::Holder;
use crate::lock;
use crate::trust::Standing;

const NOTICE_LIMIT: Duration = Duration::from_secs(5);
/// The most characters of an action that a prompt in chat shows. The host can read them all.
const MAX_EXCERPT: usize = 200;
/// Guests' actions among the challenges that wait, so that the operator's always find room.
pub(super) const MAX_HELD: usize = 8;
/// One guest's share of those, over all chats.
pub(super) const MAX_HELD_EACH: usize = 2;

/// Acts for one sender in one chat.
#[derive(Clone)]
pub(crate) struct Actor {
    pub(super) bot: Arc<Bot>,
    channel: Arc<dyn Channel>,
    pub(crate) holder: Holder,
}

/// A guest's action that waits for the host. Its names are resolved, so nothing can redirect it.
pub(super) struct Held {
    actor: Actor,
    target: Named,
    action: Action,
    _place: OwnedSemaphorePermit,
}

impl Caller<'_> {
    pub(super) fn actor(&self) -> Actor {
        Actor {
            bot: Arc::clone(self.bot),
            channel: Arc::clone(self.channel),
            holder: self.holder(),
        }
    }
}

impl Actor {
    /// Gives the rest of the reply, and what came of its actions.
    pub(crate) async fn act(&self, reply: &str, stop: &CancellationToken) -> Post {
        let reply = self.bot.launcher.secrets.remove(reply);
        let Parsed { text, actions, faults } = actions::parse(&reply, &TimeZone::system());
        let mut reports: Vec<_> =
            faults.iter().map(|why| Err(format!("Not done: {why}."))).collect();
        for action in actions {
            // What was meant for another chat is shown only where nobody else reads it.
            let shown = action.chat.is_none() || self.holder.key.chat.direct;
            let kept = if shown && !action.body.is_empty() {
                format!(" Its text:\n{}", action.body)
            } else {
                String::new()
            };
            let outcome = match stop.is_cancelled() {
                true => Err(format!("{} not done: stopped.", action.kind())),
                false => self.attempt(action).await,
            };
            reports.push(outcome.map_err(|why| why + &kept));
        }
        let failure = reports.iter().any(Result::is_err);
        let lines: Vec<_> = reports.into_iter().map(|(Ok(line) | Err(line))| line).collect();
        let parts = [text.trim_start_matches('\n').trim_end(), &lines.join("\n")];
        Post { text: parts.join("\n\n").trim_matches('\n').into(), failure }
    }

    async fn attempt(&self, mut action: Action) -> Result<String, String> {
        let (Key { chat: origin, sender, role, .. }, kind) = (&self.holder.key, action.kind());
        let failed = |why| format!("{kind} not done: {why}.");
        let refused = |why| format!("Refused cross-chat {kind}: {why}.");
        self.still_allowed().map_err(failed)?;
        let target = match &action.chat {
            Some(text) => self.find(text, Kind::Chat).await.map_err(failed)?,
            None => Named { kind: Kind::Chat, id: origin.id.clone(), name: None },
        };
        if let Item::Task { assignee, .. } = &mut action.item {
            *assignee = Some(match assignee {
                Some(text) => self.find(text, Kind::Person).await.map_err(failed)?.id,
                None => sender.clone(),
            });
        }
        if *role == Role::Guest && (target.kind, &target.id) != (Kind::Chat, &origin.id) {
            return self.hold(target, action).await.map_err(refused);
        }
        let chat = self.chat_of(&target).await.map_err(failed)?;
        if chat != origin.id {
            self.give_notice(kind, &chat).await.map_err(refused)?;
        }
        self.carry_out(&chat, &action).await.map_err(failed)?;
        Ok(match chat == origin.id {
            true => format!("{kind} posted."),
            false => format!("{kind} sent to {target}."),
        })
    }

    async fn find(&self, text: &str, wanted: Kind) -> Result<Named, String> {
        Query { text, wanted, role: self.holder.key.role }.one(&*self.channel).await
    }

    async fn chat_of(&self, target: &Named) -> Result<String, String> {
        match target.kind {
            Kind::Chat => Ok(target.id.clone()),
            Kind::Person => self.channel.chat_with(&target.id).await.map_err(|e| e.to_string()),
        }
    }

    /// Trust can be lost and tool policy change during a turn, or while a challenge waits.
    fn still_allowed(&self) -> Result<(), String> {
        let Key { chat, sender, role, .. } = &self.holder.key;
        let standing = lock(self.channel.trust()).hears(sender, chat);
        match standing.is_some_and(|standing| standing.role() == *role) {
            true => self.bot.use_tool("message", &self.holder),
            false => Err("the sender's access has changed".into()),
        }
    }

    async fn carry_out(&self, target: &str, action: &Action) -> Result<(), String> {
        self.still_allowed()?;
        let Key { chat, sender: sender_id, role, .. } = &self.holder.key;
        let outcome = self.channel.carry_out(target, action, *role).await;
        let (action, origin, done) = (action.kind(), &chat.id, outcome.is_ok());
        self.bot.launcher.audit.record(Record::Action { action, sender_id, origin, target, done });
        outcome.map_err(|error| error.to_string())
    }

    fn operator_chat(&self) -> Result<Chat, String> {
        let why = "there is no operator to tell; add a Private App with `ringclaw setup`";
        self.channel.operator_chat().ok_or_else(|| why.into())
    }

    /// Where the challenges of elevation are shown.
    pub(super) fn approver(&self) -> Result<Chat, String> {
        let Key { chat, sender, .. } = &self.holder.key;
        let standing = lock(self.channel.trust()).hears(sender, chat);
        match standing {
            Some(Standing::Operator) if chat.direct => Ok(chat.clone()),
            _ => self.operator_chat(),
        }
    }

    /// Nobody may approve what the operator was never shown.
    pub(super) async fn show_challenge(
        &self,
        chat: &Chat,
        id: &str,
        prompt: String,
    ) -> Result<(), String> {
        if !self.voice(chat).say(Post::plain(prompt)).await && self.bot.withdraw(id) {
            return Err("the operator could not be asked; try again shortly".into());
        }
        Ok(())
    }

    pub(super) async fn tell(&self, post: Post) {
        self.voice(&self.holder.key.chat).say(post).await;
    }

    fn voice(&self, chat: &Chat) -> Voice {
        self.bot.voice(self.channel.outlet(chat))
    }

    async fn give_notice(&self, kind: &str, target: &str) -> Result<(), String> {
        let operator = self.operator_chat()?;
        if operator.id == target {
            return Ok(());
        }
        let (sender, origin, now) =
            (&self.holder.key.sender, &self.holder.key.chat.id, Timestamp::now());
        let text =
            format!("[notice] {kind} by {sender} at {now:.0}: origin={origin} target={target}");
        match timeout(NOTICE_LIMIT, self.voice(&operator).say(Post::plain(text))).await {
            Ok(true) => Ok(()),
            _ => Err("the notice to the operator was not delivered; try again shortly".into()),
        }
    }

    async fn hold(&self, target: Named, action: Action) -> Result<String, String> {
        let (operator, kind) = (self.operator_chat()?, action.kind());
        let _place = self.bot.place_for_action(&self.holder.key)?;
        let Key { chat, sender, .. } = &self.holder.key;
        let held = Held { actor: self.clone(), target, action, _place };
        let description = format!(
            "Action: Cross-chat {kind}\nRequester: {sender}, a guest in chat {}\n{}Content: {}",
            chat.id,
            held.recipients(),
            excerpt(&held.action.text()),
        );
        let request = Request::Action(held.into());
        let issued = self.bot.issue(format!("cross-chat {kind}"), sender, request);
        let id = issued.map_err(|post| post.text.trim_end_matches('.').to_owned())?.id;
        let prompt = format!(
            "Pending approval (challenge `{id}`).\n{description}\n\
             Effect: the bot posts all of it there, once. Read it first, with \
             `ringclaw approval show {id}`.\n\n{}",
            how_to_resolve(&id)
        );
        self.show_challenge(&operator, &id, prompt).await?;
        Ok(format!("Cross-chat {kind} waits for the operator's approval."))
    }
}

impl Held {
    pub(super) fn is_from(&self, key: &Key) -> bool {
        let Key { channel, sender, .. } = &self.actor.holder.key;
        (*channel, sender) == (key.channel, &key.sender)
    }

    /// All that an approval would post, and where.
    pub(super) fn details(&self) -> String {
        format!("{}Content:\n{}", self.recipients(), quote(&self.action.text()))
    }

    fn recipients(&self) -> String {
        let assignee = match &self.action.item {
            Item::Task { assignee: Some(id), .. } => format!("Assignee: person {id}\n"),
            _ => String::new(),
        };
        format!("Target: {}\n{assignee}", self.target)
    }

    pub(super) async fn conclude(self: Box<Self>, outcome: Outcome) {
        let Self { actor, target, action, .. } = &*self;
        let done = match outcome {
            Outcome::Approved => {
                async { actor.carry_out(&actor.chat_of(target).await?, action).await }.await
            }
            Outcome::Denied => Err("the operator denied it".into()),
            Outcome::Expired | Outcome::Pending => Err("it was not approved in time".into()),
        };
        let post = match done {
            Ok(()) => Post::plain(format!("Approved: {} sent to {target}.", action.kind())),
            Err(why) => Post::failure(format!("Cross-chat {} not done: {why}.", action.kind())),
        };
        actor.tell(post).await;
    }
}

/// One line with no markup, which says so if it is not the whole.
fn excerpt(text: &str) -> String {
    let show = |c: char| match c {
        '*' | '_' | '`' | '[' | ']' | '<' | '>' => " ".into(),
        '"' | '\'' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    let shown: String = text.chars().take(MAX_EXCERPT).map(show).collect();
    match text.chars().count().saturating_sub(MAX_EXCERPT) {
        0 => shown,
        more => format!("{shown}… (and {more} more characters, not shown)"),
    }
}

/// Every character, and none invisible, in lines that cannot pass for ours.
fn quote(text: &str) -> String {
    let show = |line: &str| format!("| {}", line.escape_debug());
    let lines: Vec<_> = text.split('\n').map(show).collect();
    lines.join("\n").replace("\\\"", "\"").replace("\\'", "'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_adds_no_line_or_link_and_admits_what_it_leaves_out() {
        assert_eq!(excerpt("a\nTarget: [b](c)\u{202e}"), r"a\nTarget:  b (c)\u{202e}");
        assert!(excerpt(&"总".repeat(203)).ends_with("总… (and 3 more characters, not shown)"));
    }
}
