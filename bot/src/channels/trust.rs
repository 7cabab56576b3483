//! The allowlist: who is admitted, in which chats, and with which role.

use std::collections::{HashMap, HashSet};
use std::fmt;

use ringclaw_proxy::{Caller, Role};

use super::{Chat, Message};

/// One channel's allowlist, by id. An empty one admits nobody.
#[derive(Default)]
pub(crate) struct Trust {
    /// The operator's id. Without one, every owner is an operator.
    pub(crate) operator: Option<String>,
    pub(crate) owners: HashSet<String>,
    /// The ids of the guests in each chat.
    pub(crate) guests: HashMap<String, HashSet<String>>,
    pub(crate) chats: HashSet<String>,
    pub(crate) group_mention_only: bool,
    pub(crate) session_per_thread: bool,
    /// Whether a reply in a thread brings the post that it answers, whoever wrote that.
    pub(crate) quote_others: bool,
    /// Whether a stranger's mention of the bot in a listed group becomes a challenge.
    pub(crate) authorize_mentions: bool,
    /// The groups that may be summarized in the group itself, with the most messages for each.
    pub(crate) summarized: HashMap<String, usize>,
    /// The chat and id of each guest whom the host has approved since the config was last read.
    pub(super) newcomers: Vec<(String, String)>,
    /// How many of the newcomers were already in the config when the current reload read it.
    pub(super) newcomers_read: usize,
    /// The highest standing of anyone whom the config lists, but whose id is not known yet.
    pub(crate) unresolved: Option<Standing>,
    /// Whether the config lists an owner by an address that admits nobody now.
    pub(crate) has_absent_owner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Guest,
    Owner,
    Operator,
}

/// A message that passed the allowlist. Only [`Trust::admit`] makes one.
#[must_use]
pub(crate) struct Admitted {
    message: Message,
    standing: Standing,
}

/// Why a message gets no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Dropped {
    #[error("ignoring message from non-allowed chat")]
    UnlistedChat,
    #[error("ignoring group message that does not mention the bot")]
    NoMention,
    #[error("ignoring message from a stranger")]
    Stranger,
    /// The message goes no further, but the host may be asked to admit its sender.
    #[error("ignoring a stranger's mention")]
    Knock,
}

impl Trust {
    pub(crate) fn admit(&self, message: Message) -> Result<Admitted, Dropped> {
        let Message { chat, sender, mentions_bot, .. } = &message;
        let standing = self.hears(sender, chat);
        if standing.is_none() && !self.chats.contains(&chat.id) {
            return Err(Dropped::UnlistedChat);
        }
        if !chat.direct && self.group_mention_only && !mentions_bot {
            return Err(Dropped::NoMention);
        }
        match standing {
            Some(standing) => Ok(Admitted { standing, message }),
            None if self.authorize_mentions && *mentions_bot && !chat.direct => Err(Dropped::Knock),
            None => Err(Dropped::Stranger),
        }
    }

    /// Returns the sender's standing in this chat, or `None` if they are not admitted there.
    pub(crate) fn hears(&self, sender: &str, chat: &Chat) -> Option<Standing> {
        self.standing(sender, &chat.id).filter(|&standing| {
            self.chats.contains(&chat.id) || (chat.direct && standing >= Standing::Owner)
        })
    }

    /// Whether a message could be admitted, or be a knock, in a chat whose kind is not yet known.
    pub(crate) fn could_hear(&self, sender: &str, chat: &str) -> bool {
        self.chats.contains(chat)
            || self.standing(sender, chat).max(self.unresolved) >= Some(Standing::Owner)
    }

    pub(crate) fn is_operator(&self, sender: &str) -> bool {
        self.standing(sender, "") == Some(Standing::Operator)
    }

    /// Whether the sender is the only operator. With several, the host's login and settings belong
    /// to none of them.
    pub(crate) fn is_sole_operator(&self, sender: &str) -> bool {
        let is_alone = self.owners.len() == 1 && !self.has_absent_owner;
        self.is_operator(sender) && (self.operator.is_some() || is_alone)
    }

    /// How far the sender is trusted, wherever they are admitted.
    pub(crate) fn caller(&self, sender: &str) -> Caller {
        match self.owners.contains(sender) {
            _ if self.is_sole_operator(sender) => Caller::Operator,
            true => Caller::Owner,
            false => Caller::Guest,
        }
    }

    pub(crate) fn sole_operator(&self) -> Option<&str> {
        let mut everyone = self.operator.iter().chain(&self.owners);
        everyone.find(|id| self.is_sole_operator(id)).map(String::as_str)
    }

    pub(crate) fn add_guest(&mut self, chat: &str, id: &str) {
        self.guests.entry(chat.into()).or_default().insert(id.into());
        self.newcomers.push((chat.into(), id.into()));
    }

    /// Call it just before the config is read. A guest added after this outlasts the replacement.
    pub(crate) fn begin_reload(&mut self) {
        self.newcomers_read = self.newcomers.len();
    }

    /// Forgets these newcomers. Call it before a replacement that reads no config, which all other
    /// newcomers outlast.
    pub(crate) fn forget_newcomers(&mut self, ids: &HashSet<String>) {
        self.newcomers.retain(|(_, id)| !ids.contains(id));
        self.newcomers_read = 0;
    }

    /// Whether any owner or guest of `old` has less access here.
    pub(crate) fn takes_from(&self, old: &Self) -> bool {
        let lowers = |id: &str, chat: &str| {
            self.standing(id, chat) < old.standing(id, chat)
                || (old.is_sole_operator(id) && !self.is_sole_operator(id))
        };
        old.owners.iter().any(|id| lowers(id, ""))
            || old.guests.iter().any(|(chat, ids)| ids.iter().any(|id| lowers(id, chat)))
    }

    /// Replaces the trust, and returns the old one.
    pub(crate) fn replace_with(&mut self, new: Self) -> Self {
        let old = std::mem::replace(self, new);
        old.newcomers
            .iter()
            .skip(old.newcomers_read)
            .for_each(|(chat, id)| self.add_guest(chat, id));
        old
    }

    fn standing(&self, sender: &str, chat: &str) -> Option<Standing> {
        match (&self.operator, self.owners.contains(sender)) {
            (Some(operator), _) if operator == sender => Some(Standing::Operator),
            (None, true) => Some(Standing::Operator),
            (Some(_), true) => Some(Standing::Owner),
            (_, false) => self.guests.get(chat)?.contains(sender).then_some(Standing::Guest),
        }
    }
}

impl Admitted {
    pub(crate) fn into_parts(self) -> (Message, Standing) {
        (self.message, self.standing)
    }
}

impl Standing {
    pub(crate) fn role(self) -> Role {
        match self {
            Self::Guest => Role::Guest,
            Self::Owner | Self::Operator => Role::Owner,
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("operator"),
            other => other.role().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trust() -> Trust {
        Trust {
            operator: Some("operator".into()),
            owners: ["owner".into()].into(),
            guests: [("a".into(), ["guest".into()].into())].into(),
            chats: ["a".into(), "b".into()].into(),
            group_mention_only: true,
            ..Trust::default()
        }
    }

    fn hear(trust: &Trust, sender: &str, chat: &str, mention: bool) -> Result<Standing, Dropped> {
        let message = Message {
            chat: Chat { id: chat.into(), direct: chat == "direct" },
            sender: sender.into(),
            mentions_bot: mention,
            text: String::new(),
            enclosed: Default::default(),
            reply: crate::channels::local::Seat::default().says(String::new()).0.reply,
        };
        trust.admit(message).map(|admitted| admitted.standing)
    }

    #[test]
    fn the_allowlist_decides_by_sender_and_chat() {
        let cases = [
            ("operator", "direct", false, Ok(Standing::Operator)),
            ("owner", "direct", false, Ok(Standing::Owner)),
            ("owner", "a", true, Ok(Standing::Owner)),
            ("owner", "a", false, Err(Dropped::NoMention)),
            ("operator", "unlisted", true, Err(Dropped::UnlistedChat)),
            ("guest", "a", true, Ok(Standing::Guest)),
            ("guest", "b", true, Err(Dropped::Stranger)),
            ("guest", "direct", true, Err(Dropped::UnlistedChat)),
            ("stranger", "a", true, Err(Dropped::Stranger)),
        ];
        for (sender, chat, mention, expected) in cases {
            assert_eq!(hear(&trust(), sender, chat, mention), expected, "{sender} in {chat}");
        }
    }

    #[test]
    fn the_mention_rule_can_be_switched_off() {
        let trust = Trust { group_mention_only: false, ..trust() };
        assert_eq!(hear(&trust, "owner", "a", false), Ok(Standing::Owner));
    }

    #[test]
    fn only_a_strangers_mention_in_a_listed_group_is_a_knock() {
        let mut trust = Trust { authorize_mentions: true, group_mention_only: false, ..trust() };
        trust.chats.insert("direct".into());
        let cases = [
            ("stranger", "a", true, Err(Dropped::Knock)),
            ("guest", "b", true, Err(Dropped::Knock)),
            ("stranger", "a", false, Err(Dropped::Stranger)),
            ("stranger", "direct", true, Err(Dropped::Stranger)),
            ("stranger", "unlisted", true, Err(Dropped::UnlistedChat)),
            ("operator", "a", true, Ok(Standing::Operator)),
        ];
        for (sender, chat, mention, expected) in cases {
            assert_eq!(hear(&trust, sender, chat, mention), expected, "{sender} in {chat}");
        }
    }

    #[test]
    fn with_no_operator_every_owner_is_one_and_no_guest() {
        let trust = Trust { operator: None, ..trust() };
        assert_eq!(hear(&trust, "owner", "a", true), Ok(Standing::Operator));
        assert_eq!(hear(&trust, "guest", "a", true), Ok(Standing::Guest));
    }

    #[test]
    fn a_guest_who_is_approved_during_a_reload_outlasts_it_but_not_the_next() {
        let mut now = trust();
        now.add_guest("a", "early");
        now.begin_reload();
        now.add_guest("a", "late");
        now.replace_with(trust());
        assert!(hear(&now, "early", "a", true).is_err() && hear(&now, "late", "a", true).is_ok());
        now.begin_reload();
        now.replace_with(trust());
        assert!(hear(&now, "late", "a", true).is_err());
    }

    #[test]
    fn an_owner_is_not_the_sole_operator_while_the_config_lists_another() {
        for (has_absent_owner, caller) in [(false, Caller::Operator), (true, Caller::Owner)] {
            assert_eq!(
                Trust { operator: None, has_absent_owner, ..trust() }.caller("owner"),
                caller
            );
        }
    }

    #[test]
    fn an_empty_allowlist_admits_nobody() {
        assert!(hear(&Trust::default(), "", "direct", true).is_err());
    }
}
