//! A summary's way: from the chat's history, through a throw-away guest process.

use std::sync::Arc;

use jiff::ZonedDateTime;
use ringclaw_proxy::Role;

use super::{Bot, Caller};
use crate::agent::Identity;
use crate::channels::{Kind, Named, Post, Query};
use crate::conversation::Key;
use crate::lock;
use crate::summary::{Excerpt, Request, Target};

/// The most messages in a summary that is asked for in a direct chat.
const MAX_MESSAGES: usize = 1000;

impl Bot {
    /// Returns once the history is read and queued.
    pub(super) async fn summarize(
        &self,
        request: Request,
        caller: &Caller<'_>,
    ) -> Result<(), Post> {
        let limit = self.summary_limit(caller)?;
        let Named { kind, id, .. } = subject(request.target, caller).await?;
        let now = ZonedDateTime::now();
        let bounds = request.period.bounds(&now);
        let (since, until) = bounds.map_err(|_| Post::failure("That period is too long."))?;
        let excerpt = Excerpt { kind, id, since: since.timestamp(), until, limit };
        let history = caller.channel.history(excerpt).await;
        let mut history =
            history.map_err(|error| Post::failure(format!("Cannot read that chat: {error}.")))?;
        let prompt = history.prompt(now.time_zone());
        if history.messages.is_empty() {
            return Err(Post::plain("There are no messages in that period."));
        } else if history.cut {
            let count = history.messages.len();
            let text = format!("The summary covers only the period's newest {count} messages.");
            caller.voice.say(Post::plain(text)).await;
        }

        // Not the caller's own, which /cwd may have moved to a folder that guests never see.
        let recipe = Arc::clone(&self.roster().default);
        let Key { channel, chat, sender, .. } = &caller.key;
        let key = format!("agent:{}:{channel}:summary:{}:{sender}", recipe.agent.name, chat.id);
        let identity = Identity {
            key,
            role: Role::Guest,
            throw_away: true,
            elevatable: None,
            recipe,
            ..caller.identity()
        };
        let voice = Arc::clone(&caller.voice);
        let queued = lock(&self.conversations).send(&caller.key, identity, prompt, voice, None);
        match queued.map_err(Post::failure)? {
            true => Err(Post::plain("Queued behind your earlier summary.")),
            false => Ok(()),
        }
    }

    fn summary_limit(&self, caller: &Caller<'_>) -> Result<usize, Post> {
        let chat = &caller.key.chat;
        match &self.roster().config.ringcentral {
            _ if chat.direct => Ok(MAX_MESSAGES),
            Some(section) if section.group_summary_group_id.as_ref() == Some(&chat.id) => {
                Ok(section.group_summary_message_limit as usize)
            }
            _ => Err(Post::failure(
                "Summaries are off in this group. Ask in your direct chat with the bot, or set \
                 ringcentral.group_summary_group_id.",
            )),
        }
    }
}

async fn subject(target: Target, caller: &Caller<'_>) -> Result<Named, Post> {
    let chat = &caller.key.chat;
    let here = Named { kind: Kind::Chat, id: chat.id.clone(), name: None };
    let (wanted, text) = match &target {
        Target::Here => return Ok(here),
        Target::Chat(name) => (Kind::Chat, name),
        Target::Person(name) => (Kind::Person, name),
    };
    match (Query { text, wanted, role: Role::Owner }).one(&**caller.channel).await {
        Ok(found) if chat.direct || (found.kind, &found.id) == (here.kind, &here.id) => Ok(found),
        Err(why) if chat.direct => {
            Err(Post::failure(format!("No summary: {why}.\nUsage: {}", Request::USAGE)))
        }
        // The group must not learn even whether that chat exists.
        _ => Err(Post::failure(
            "In a group, only the group itself can be summarized. Ask in your direct chat with \
             the bot.",
        )),
    }
}
