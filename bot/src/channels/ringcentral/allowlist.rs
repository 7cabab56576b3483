//! Turns the people that the config names into ids, from a cache. The directory is asked
//! separately, so that nobody who is listed by id waits for it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use ringclaw_proxy::{Home, Role};
use tokio::sync::Notify;
use tracing::{error, info, warn};

use super::config::{Person, RingCentral};
use super::contacts::{Contacts, Failure, Holders};
use super::{Error, Rest};
use crate::channels::{Standing, Trust};
use crate::lock;

const RECHECK: Duration = Duration::from_secs(3600);
const RECHECK_AFTER_FAULT: Duration = Duration::from_secs(60);

pub(super) struct Allowlist {
    /// The id of the user whom the Private App acts as.
    operator: Option<String>,
    /// The operator's direct chat, if there is one, in which a stranger's mention is shown.
    operator_chat: Option<String>,
    contacts: Mutex<Contacts>,
    /// Brings the next recheck forward.
    pub(super) reloaded: Notify,
}

pub(crate) struct Rechecked {
    /// The people who have lost an address, or `None` if nothing has changed.
    pub(crate) news: Option<HashSet<String>>,
    pub(super) next_in: Duration,
}

impl Allowlist {
    /// `account` tells this bot from any other that has used the home.
    pub(super) fn open(
        home: &Home,
        account: String,
        config: &RingCentral,
        operator: Option<String>,
        operator_chat: Option<String>,
    ) -> Self {
        let contacts = Contacts::open(home, account, &addresses(config)).into();
        Self { operator, operator_chat, contacts, reloaded: Notify::new() }
    }

    pub(super) fn trust(&self, config: &RingCentral) -> Trust {
        let limit = config.group_summary_message_limit as usize;
        let mut trust = Trust {
            operator: self.operator.clone(),
            chats: config.chat_ids.iter().cloned().collect(),
            group_mention_only: config.group_mention_only,
            session_per_thread: config.session_per_thread,
            quote_others: config.quote_others,
            authorize_mentions: self.hears_knocks(config),
            summarized: config
                .group_summary_group_id
                .iter()
                .map(|id| (id.clone(), limit))
                .collect(),
            ..Trust::default()
        };
        let contacts = lock(&self.contacts);
        for (chat, people) in &config.chat_user_allow {
            let numeric = chat.bytes().all(|byte| byte.is_ascii_digit());
            let (ids, is_whole) = if numeric {
                resolve(people, Role::Guest, &contacts)
            } else {
                (HashSet::new(), true)
            };
            trust.unresolved = trust.unresolved.max((!is_whole).then_some(Standing::Guest));
            if !ids.is_empty() {
                trust.guests.insert(chat.clone(), ids);
            } else if is_whole && !people.is_empty() {
                warn!(
                    chatID = chat,
                    rawIdentifiers = ?people.iter().map(written).collect::<Vec<_>>(),
                    "chat_user_allow entry resolved to zero numeric IDs"
                );
            }
        }
        let (owners, is_whole) = resolve(&config.source_user_ids, Role::Owner, &contacts);
        let mut listed = config.source_user_ids.iter().filter_map(address);
        trust.has_absent_owner =
            listed.any(|it| contacts.holder(it, Role::Owner).flatten().is_none());
        trust.owners = owners;
        trust.unresolved = trust.unresolved.max((!is_whole).then_some(Standing::Owner));
        if trust.unresolved.is_none() {
            report(&trust);
        }
        trust
    }

    /// Caches the id of a guest whom the host has approved, and whom the config now lists by this
    /// address.
    pub(super) fn remember(&self, listed: &Person, id: &str) {
        let found = address(listed).map(|address| (address.to_owned(), Some(id.to_owned())));
        lock(&self.contacts).learn(found.into_iter().collect());
    }

    /// Asks the directory about every address. If that fails, whoever it has named stays.
    pub(super) async fn recheck(&self, config: Option<&RingCentral>, rest: &Rest) -> Rechecked {
        let known = lock(&self.contacts).holders().clone();
        let mut wanted = config.map(addresses).unwrap_or_default();
        wanted.extend(known.keys().cloned());
        let (found, failure) = match confirmed_holders(rest, &wanted, &known).await {
            Ok(found) => (found, None),
            Err(error) if error.is_transient() => {
                warn!(%error, "cannot read the directory; trying again in a minute");
                (Holders::new(), Some(Failure::Transient))
            }
            Err(error) => {
                warn!(%error, "cannot open the directory; list owners by their numeric ids");
                let new = wanted.into_iter().filter(|address| !known.contains_key(address));
                (new.map(|address| (address, None)).collect(), Some(Failure::Lasting))
            }
        };
        for (entry, _) in found.iter().filter(|(_, holder)| holder.is_none()) {
            warn!(
                entry,
                "the entry does not name exactly one person, so it admits nobody; write a numeric \
                 id, or check it and that the Private App has ReadAccounts"
            );
        }
        let mut contacts = lock(&self.contacts);
        let has_newly_failed = failure.is_some_and(|how| contacts.fail(how));
        Rechecked {
            news: contacts.learn(found).or(has_newly_failed.then(HashSet::new)),
            next_in: if failure == Some(Failure::Transient) {
                RECHECK_AFTER_FAULT
            } else {
                RECHECK
            },
        }
    }

    /// Authorize-mention is on if the config asks for it and there is an operator to show it to.
    fn hears_knocks(&self, config: &RingCentral) -> bool {
        match (config.allow_group_mention_authorize, &self.operator_chat) {
            (true, Some(chat)) => {
                info!(
                    "authorize-mention OOB enabled — approved users run under the non-owner ceiling"
                );
                info!(ownerDMChatID = chat, "authorize-mention OOB flow active");
                return true;
            }
            (true, None) => error!(
                "allow_group_mention_authorize requires Private App + resolved owner DM; \
                 feature disabled"
            ),
            (false, _) => {}
        }
        false
    }
}

/// Every email and phone number that the config lists.
pub(super) fn addresses(config: &RingCentral) -> BTreeSet<String> {
    let people = config.source_user_ids.iter().chain(config.chat_user_allow.values().flatten());
    people.filter_map(address).map(Into::into).collect()
}

/// Finds the id of the operator's direct chat. If RingCentral refuses for good, the bot runs
/// without it.
pub(super) async fn operator_chat(
    operator: Option<&str>,
    bot: &Rest,
) -> Result<Option<String>, Error> {
    let Some(operator) = operator else { return Ok(None) };
    match bot.direct_chat(operator).await {
        Err(error) if !error.is_transient() => {
            warn!(%error, "cannot open the operator's direct chat");
            Ok(None)
        }
        outcome => outcome.map(|chat| Some(chat.id)),
    }
}

/// Pages shift when the directory changes during a read, so anyone who seems to be gone is looked
/// up again.
async fn confirmed_holders(
    rest: &Rest,
    wanted: &BTreeSet<String>,
    known: &Holders,
) -> Result<Holders, Error> {
    let mut found = rest.holders(wanted).await?;
    let gone =
        known.iter().filter(|(address, was)| was.is_some() && found.get(*address) == Some(&None));
    let gone = gone.map(|(address, _)| address.clone()).collect();
    found.extend(rest.holders(&gone).await?);
    Ok(found)
}

/// Returns the known ids, and whether all of these people have been looked up.
fn resolve(people: &[Person], role: Role, contacts: &Contacts) -> (HashSet<String>, bool) {
    let ids = people.iter().filter_map(|person| match person {
        Person::Id(id) => Some(id.clone()),
        Person::Email(address) | Person::Phone(address) => contacts.holder(address, role)?.cloned(),
    });
    (ids.collect(), people.iter().filter_map(address).all(|it| contacts.holder(it, role).is_some()))
}

fn report(trust: &Trust) {
    info!(ids = ?trust.owners, operator = trust.operator, "source_user_ids resolved");
    let (chats, users) = (trust.guests.len(), trust.guests.values().flatten().count());
    if users > 0 {
        info!(
            chats,
            users, "chat_user_allow resolved (non-owner ceiling enforced for these users)"
        );
    } else if trust.owners.is_empty() && trust.operator.is_none() {
        error!("sender allowlist is empty: every message is dropped; set source_user_ids");
    }
}

fn address(person: &Person) -> Option<&str> {
    (!matches!(person, Person::Id(_))).then(|| written(person))
}

fn written(person: &Person) -> &str {
    let (Person::Id(text) | Person::Email(text) | Person::Phone(text)) = person;
    text
}
