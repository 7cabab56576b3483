//! The account: its people, its chats, and what has been said in them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::auth::Tokens;
use super::files::{Served, Upload};
use super::limits::{Faults, Limits};
use super::socket::Sockets;

pub(crate) const BOT_ID: &str = "700900";
/// Owns the Private App.
pub(crate) const OPERATOR: &str = "700100";
pub(crate) const OWNER: &str = "700101";
pub(crate) const GUEST: &str = "700102";
pub(crate) const STRANGER: &str = "700103";
pub(crate) const TEAM: &str = "5500001";
pub(crate) const OTHER_TEAM: &str = "5500002";
/// The operator's direct chat with the bot.
pub(crate) const DIRECT: &str = "5500100";
/// In a text, this is sent as the first half of a surrogate pair, which no Rust string can hold.
pub(crate) const HALF_A_PAIR: char = '\u{E000}';

#[derive(Default)]
pub(crate) struct World {
    /// As the directory lists them.
    pub(crate) people: Vec<Value>,
    pub(crate) chats: BTreeMap<String, Value>,
    /// Oldest first, as are the notes, tasks and events.
    pub(crate) posts: Vec<Value>,
    pub(crate) notes: Vec<Value>,
    pub(crate) tasks: Vec<Value>,
    pub(crate) events: Vec<Value>,
    pub(crate) served: Vec<Served>,
    pub(crate) uploads: Vec<Upload>,
    /// Each request so far, as `STATUS METHOD PATH`.
    pub(crate) calls: Vec<String>,
    pub(crate) user_agents: BTreeSet<String>,
    pub(crate) tokens: Tokens,
    pub(crate) limits: Limits,
    pub(crate) faults: Faults,
    pub(crate) sockets: Sockets,
    pub(super) socket_uri: String,
    last_id: u64,
}

impl World {
    pub(super) fn new(socket_uri: String) -> Self {
        let mut world = Self { socket_uri, last_id: 81_000_000_000_000, ..Self::default() };
        let people =
            [(OPERATOR, "Operator"), (OWNER, "Owner"), (GUEST, "Guest"), (STRANGER, "Stranger")];
        world.add_person(BOT_ID, "Bot")["type"] = json!("Bot");
        for (id, name) in people {
            world.add_person(id, name);
        }
        let everyone = [BOT_ID, OPERATOR, OWNER, GUEST, STRANGER];
        world.add_chat(TEAM, "Team", &everyone)["name"] = json!("Builds");
        world.add_chat(OTHER_TEAM, "Team", &everyone)["name"] = json!("Design");
        world.add_chat(DIRECT, "Direct", &[BOT_ID, OPERATOR]);
        world
    }

    /// Their email is `NAME@example.test`, and their number `+15555` and then their id.
    pub(crate) fn add_person(&mut self, id: &str, name: &str) -> &mut Value {
        let number = format!("+15555{id}");
        self.people.push_mut(json!({
            "id": id, "type": "User", "status": "Enabled", "firstName": name, "lastName": "Test",
            "email": format!("{name}@example.test"),
            "phoneNumbers": [
                {"phoneNumber": number, "e164": number, "usageType": "DirectNumber"},
                {"phoneNumber": "+15555550100", "usageType": "MainCompanyNumber"},
            ],
        }))
    }

    pub(crate) fn add_chat(&mut self, id: &str, kind: &str, members: &[&str]) -> &mut Value {
        let members: Vec<_> = members.iter().map(|id| json!({"id": id})).collect();
        self.chats.entry(id.into()).or_insert(json!({
            "id": id, "type": kind, "members": members,
            "creationTime": now(), "lastModifiedTime": now(),
        }))
    }

    /// Posts as someone, and gives the post's id.
    pub(crate) fn say(&mut self, sender: &str, chat: &str, text: &str) -> String {
        text_of(&self.post(sender, chat, json!({"text": text}))["id"]).into()
    }

    pub(crate) fn mention(&mut self, sender: &str, chat: &str, text: &str) -> String {
        self.say(sender, chat, &format!("![:Person]({BOT_ID}) {text}"))
    }

    /// Posts with any fields, such as `parentPostId` or `attachments`.
    pub(crate) fn post(&mut self, sender: &str, chat: &str, fields: Value) -> Value {
        let mut post = json!({
            "id": self.next_id(), "groupId": chat, "type": "TextMessage", "creatorId": sender,
            "creationTime": now(), "lastModifiedTime": now(), "attachments": null,
            "mentions": mentions(text_of(&fields["text"])), "addedPersonIds": null, "title": null,
        });
        merge(&mut post, &fields);
        // A reply to a reply joins the root's thread. That a thread has its root's id is a guess.
        let named = [&fields["parentPostId"], &fields["threadId"]];
        if let Some(parent) = self.posts.iter_mut().find(|post| named.contains(&&post["id"])) {
            let root = parent.get("threadId").unwrap_or(&parent["id"]).clone();
            parent["isParent"] = json!(parent["id"] == root);
            merge(&mut post, &json!({"parentPostId": root, "threadId": root}));
        }
        self.chats.get_mut(chat).unwrap()["lastModifiedTime"] = now();
        self.posts.push(post.clone());
        self.announce("PostAdded", &post);
        post
    }

    /// Tells the bot's subscription, if the bot is in the post's chat.
    pub(crate) fn announce(&mut self, event: &str, post: &Value) {
        if self.is_member(BOT_ID, text_of(&post["groupId"])) {
            let mut body = post.clone();
            body["eventType"] = json!(event);
            let uuid = self.next_id();
            self.sockets.notify(&uuid, &body);
        }
    }

    pub(crate) fn bot_posts(&self, chat: &str) -> Vec<Value> {
        let own = |post: &&Value| post["groupId"] == chat && post["creatorId"] == BOT_ID;
        self.posts.iter().filter(own).cloned().collect()
    }

    /// How many of [`Self::calls`] hold these words.
    pub(crate) fn count(&self, words: &str) -> usize {
        self.calls.iter().filter(|call| call.contains(words)).count()
    }

    pub(super) fn is_member(&self, person: &str, chat: &str) -> bool {
        let members = self.chats.get(chat).map(|chat| list(&chat["members"]));
        members.is_some_and(|members| members.iter().any(|member| member["id"] == person))
    }

    pub(super) fn next_id(&mut self) -> String {
        self.last_id += 1;
        self.last_id.to_string()
    }
}

/// Every `![:Type](id)` is a mention, wherever it stands.
pub(super) fn mentions(text: &str) -> Value {
    let found = text.split("![:").skip(1).filter_map(|rest| {
        let (kind, rest) = rest.split_once("](")?;
        Some(json!({"type": kind, "id": rest.split_once(')')?.0, "name": "Someone"}))
    });
    found.collect()
}

pub(super) fn on_the_wire(value: &Value) -> String {
    value.to_string().replace(HALF_A_PAIR, r"\ud83d")
}

pub(super) fn now() -> Value {
    json!(format!("{:.3}", Timestamp::now()))
}

pub(super) fn merge(into: &mut Value, fields: &Value) {
    into.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
