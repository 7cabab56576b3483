//! Turns the people that the config names into ids.

use std::collections::HashSet;

use tracing::{error, info, warn};

use super::config::{Person, RingCentral};
use super::{Error, Rest};
use crate::channels::Trust;

/// What to do about a person whom the directory refuses to look up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnRefusal {
    /// At the start, the bot serves everyone else.
    LeaveOut,
    /// At a reload, the trust that is in force stays.
    Fail,
}

/// A fault that may pass is always an error, so that nobody is left out for a whole run by it.
pub(super) async fn resolve(
    config: &RingCentral,
    bot: &Rest,
    app: Option<&Rest>,
    refused: OnRefusal,
) -> Result<Trust, Error> {
    let limit = config.group_summary_message_limit as usize;
    let mut trust = Trust {
        chats: config.chat_ids.iter().cloned().collect(),
        group_mention_only: config.group_mention_only,
        summarized: config.group_summary_group_id.iter().map(|id| (id.clone(), limit)).collect(),
        ..Trust::default()
    };
    if let Some(app) = app {
        // Going on without an operator would make every owner one.
        trust.operator = Some(app.me().await?.id.to_string());
    }
    let mut directory = Directory { rest: app.unwrap_or(bot), refused, known: Vec::new() };
    trust.owners = directory.ids(&config.source_user_ids).await?;
    info!(ids = ?trust.owners, operator = trust.operator, "source_user_ids resolved");

    for (chat, people) in config.chat_user_allow.iter().filter(|(_, people)| !people.is_empty()) {
        let numeric = chat.bytes().all(|byte| byte.is_ascii_digit());
        let ids = if numeric { directory.ids(people).await? } else { HashSet::new() };
        if ids.is_empty() {
            warn!(
                chatID = chat,
                rawIdentifiers = ?people.iter().map(written).collect::<Vec<_>>(),
                "chat_user_allow entry resolved to zero numeric IDs"
            );
        } else {
            trust.guests.insert(chat.clone(), ids);
        }
    }
    let (chats, users) = (trust.guests.len(), trust.guests.values().flatten().count());
    if users > 0 {
        info!(
            chats,
            users, "chat_user_allow resolved (non-owner ceiling enforced for these users)"
        );
    } else if trust.owners.is_empty() && trust.operator.is_none() {
        error!("sender allowlist is empty: every message is dropped; set source_user_ids");
    }
    Ok(trust)
}

/// The id of the operator's direct chat.
pub(super) async fn operator_chat(trust: &Trust, bot: &Rest) -> Result<Option<String>, Error> {
    let Some(operator) = &trust.operator else { return Ok(None) };
    Ok(lasting(bot.direct_chat(operator).await, "the operator's direct chat")?.map(|chat| chat.id))
}

/// Turns authorize-mention on, if the config asks for it and there is an operator to show it to.
pub(super) fn hear_knocks(trust: &mut Trust, config: &RingCentral, operator_chat: Option<&str>) {
    match (config.allow_group_mention_authorize, operator_chat) {
        (true, Some(chat)) => {
            trust.authorize_mentions = true;
            info!("authorize-mention OOB enabled — approved users run under the non-owner ceiling");
            info!(ownerDMChatID = chat, "authorize-mention OOB flow active");
        }
        (true, None) => error!(
            "allow_group_mention_authorize requires Private App + resolved owner DM; \
             feature disabled"
        ),
        (false, _) => {}
    }
}

/// Asks once about each person, since a search is a heavy call.
struct Directory<'a> {
    rest: &'a Rest,
    refused: OnRefusal,
    known: Vec<(&'a Person, Option<String>)>,
}

impl<'a> Directory<'a> {
    async fn ids(&mut self, people: &'a [Person]) -> Result<HashSet<String>, Error> {
        for person in people {
            if !self.known.iter().any(|(known, _)| *known == person) {
                self.known.push((person, self.look_up(person).await?));
            }
        }
        let named = self.known.iter().filter(|(known, _)| people.contains(known));
        Ok(named.filter_map(|(_, id)| id.clone()).collect())
    }

    async fn look_up(&self, person: &Person) -> Result<Option<String>, Error> {
        let found = self.rest.find(person).await;
        let ids = match self.refused {
            OnRefusal::LeaveOut => lasting(found, "the directory")?.unwrap_or_default(),
            OnRefusal::Fail => found?,
        };
        if let [id] = ids.as_slice() {
            return Ok(Some(id.clone()));
        }
        warn!(
            entry = written(person),
            matches = ids.len(),
            "the entry does not name exactly one person, so it admits nobody; write a numeric id, \
             or check it and that the Private App has ReadAccounts"
        );
        Ok(None)
    }
}

/// The bot can do without what it is refused for good.
fn lasting<T>(outcome: Result<T, Error>, what: &str) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if !error.is_transient() => {
            warn!(%error, "cannot open {what}");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

fn written(person: &Person) -> &str {
    let (Person::Id(text) | Person::Email(text) | Person::Phone(text)) = person;
    text
}
