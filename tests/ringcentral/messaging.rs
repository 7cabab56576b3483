//! Chats, posts, people and the directory.

use serde_json::{Value, json};

use super::rest::{BAD_PARAMETER, Call, NOT_FOUND, Outcome, Refusal};
use super::world::{list, mentions, merge, now};
use super::{BOT_ID, World, text_of};

const MAX_TEXT: usize = 10_000;

impl World {
    pub(super) fn messaging(&mut self, method: &str, path: &[&str], call: &Call) -> Outcome {
        match (method, path) {
            (_, ["chats" | "groups" | "conversations", chat, ..])
                if !self.is_member(call.caller, chat) =>
            {
                Err(NOT_FOUND)
            }
            ("GET", ["chats"]) => call.page(self.listed_chats(call).into_iter()),
            ("GET", ["recent", "chats"]) => {
                let mut chats = self.listed_chats(call);
                chats.retain(|chat| self.is_member(call.caller, text_of(&chat["id"])));
                chats.sort_by_key(|chat| chat["lastModifiedTime"].to_string());
                let (status, page) = call.page(chats.into_iter().rev())?;
                Ok((status, json!({"records": page["records"]})))
            }
            ("GET", ["chats" | "conversations", chat]) => Ok((200, self.chats[*chat].clone())),
            ("GET", ["conversations"]) => call.page(self.conversations(call.caller).cloned()),
            ("POST", ["conversations"]) => self.converse(call),
            ("GET", ["chats", chat, "posts"]) => call.page(self.newest(chat)),
            ("GET", ["chats", chat, "threads", thread, "posts"]) => {
                call.page(self.newest(chat).filter(|post| post["threadId"] == *thread))
            }
            ("POST", ["chats", chat, "posts"]) => self.create_post(chat, call),
            (_, ["chats", chat, "posts", id]) => self.one_post(method, chat, id, call),
            ("GET", ["persons", id]) => {
                let mut person = self.person(id)?.clone();
                let shown = ["id", "firstName", "lastName", "email"];
                person.as_object_mut().unwrap().retain(|key, _| shown.contains(&key.as_str()));
                Ok((200, person))
            }
            _ => self.items(method, path, call),
        }
    }

    pub(super) fn account(&self, method: &str, path: &[&str], call: &Call) -> Outcome {
        match (method, path) {
            ("GET", ["extension", "~"]) => {
                let own = self.person(call.caller)?;
                let extension = json!({
                    "id": call.caller.parse::<u64>().unwrap(), "name": own["firstName"],
                    "type": own["type"], "status": "Enabled", "contact": {"email": own["email"]},
                });
                Ok((200, extension))
            }
            // Whether a bot may search is not documented, so this one may not.
            (_, ["directory", ..]) if call.caller == BOT_ID => Err(Refusal(403, "CMN-401")),
            ("GET", ["directory", "entries"]) => self.directory(call),
            ("GET", ["directory", "entries", id]) => Ok((200, self.person(id)?.clone())),
            ("POST", ["directory", "entries", "search"]) => self.search(call),
            _ => Err(Refusal(404, "CMN-120")),
        }
    }

    fn directory(&self, call: &Call) -> Outcome {
        let number = |name, default| call.param(name).map_or(Some(default), |it| it.parse().ok());
        let page: usize = number("page", 1).filter(|page| *page > 0).ok_or(BAD_PARAMETER)?;
        let size = number("perPage", 1000).filter(|size| (1..=2000).contains(size));
        let size = size.ok_or(BAD_PARAMETER)?;
        let records = self.people.chunks(size).nth(page - 1).unwrap_or_default();
        let paging = json!({
            "page": page, "perPage": size,
            "totalPages": self.people.len().div_ceil(size), "totalElements": self.people.len(),
        });
        Ok((200, json!({"records": records, "paging": paging})))
    }

    /// Matching is not documented. This is loose, with tiny pages, to make a client do the work.
    fn search(&self, call: &Call) -> Outcome {
        let sought = call.required("searchString", usize::MAX)?.to_lowercase();
        let statuses = list(&call.body["extensionStatuses"]);
        let found = self.people.iter().filter(|person| {
            person.to_string().to_lowercase().contains(&sought)
                && (statuses.is_empty() || statuses.contains(&person["status"]))
        });
        let found: Vec<_> = found.collect();
        let page = call.body["page"].as_u64().unwrap_or(1);
        let skipped = page.checked_sub(1).ok_or(BAD_PARAMETER)?;
        let records = found.chunks(2).nth(skipped as usize).unwrap_or_default();
        let paging = json!({
            "page": page, "perPage": 2,
            "totalPages": found.len().div_ceil(2), "totalElements": found.len(),
        });
        Ok((200, json!({"records": records, "paging": paging})))
    }

    pub(super) fn person(&self, id: &str) -> Result<&Value, Refusal> {
        self.people.iter().find(|person| person["id"] == id).ok_or(NOT_FOUND)
    }

    fn listed_chats(&self, call: &Call) -> Vec<Value> {
        let kinds = call.params("type");
        let listed = self.chats.iter().filter(|(id, chat)| {
            (self.is_member(call.caller, id) || chat["public"] == true)
                && (kinds.is_empty() || kinds.contains(&text_of(&chat["type"])))
        });
        let mut chats: Vec<_> = listed.map(|(_, chat)| chat.clone()).collect();
        for chat in &mut chats {
            chat.as_object_mut().unwrap().remove("members");
        }
        chats
    }

    fn conversations(&self, person: &str) -> impl Iterator<Item = &Value> {
        self.chats.values().filter(move |chat| {
            matches!(text_of(&chat["type"]), "Personal" | "Direct" | "Group")
                && self.is_member(person, text_of(&chat["id"]))
        })
    }

    fn converse(&mut self, call: &Call) -> Outcome {
        let asked = list(&call.body["members"]);
        if !(1..=15).contains(&asked.len()) {
            return Err(BAD_PARAMETER);
        }
        let mut members = vec![call.caller];
        for member in asked {
            members.push(member["id"].as_str().ok_or(BAD_PARAMETER)?);
            self.person(text_of(&member["id"]))?;
        }
        members.sort_unstable();
        members.dedup();
        let same = |chat: &&Value| {
            list(&chat["members"]).len() == members.len()
                && members.iter().all(|member| self.is_member(member, text_of(&chat["id"])))
        };
        if let Some(chat) = self.conversations(call.caller).find(same) {
            return Ok((200, chat.clone()));
        }
        let kind = ["Personal", "Direct"].get(members.len() - 1).unwrap_or(&"Group");
        let id = self.next_id();
        Ok((201, self.add_chat(&id, kind, &members).clone()))
    }

    fn newest(&self, chat: &str) -> impl Iterator<Item = Value> {
        self.posts.iter().rev().filter(move |post| post["groupId"] == chat).cloned()
    }

    fn create_post(&mut self, chat: &str, call: &Call) -> Outcome {
        call.required("text", MAX_TEXT)?;
        // How an archived team refuses a post is not documented.
        if self.chats[chat]["status"] == "Archived" {
            return Err(Refusal(403, "CMN-408"));
        }
        match (call.body.get("parentPostId"), call.body.get("threadId")) {
            (None, None) => {}
            (Some(id), None) | (None, Some(id))
                if self.newest(chat).any(|post| post["id"] == *id) => {}
            _ => return Err(BAD_PARAMETER),
        }
        Ok((201, self.post(call.caller, chat, call.body.clone())))
    }

    fn one_post(&mut self, method: &str, chat: &str, id: &str, call: &Call) -> Outcome {
        let index = self.posts.iter().position(|post| post["id"] == id && post["groupId"] == chat);
        let index = index.ok_or(NOT_FOUND)?;
        let post = &mut self.posts[index];
        match method {
            "GET" => Ok((200, post.clone())),
            _ if post["creatorId"] != call.caller => Err(Refusal(403, "CMN-408")),
            "PATCH" => {
                let text = call.required("text", MAX_TEXT)?;
                let edit =
                    json!({"text": text, "mentions": mentions(text), "lastModifiedTime": now()});
                merge(post, &edit);
                let post = post.clone();
                self.announce("PostChanged", &post);
                Ok((200, post))
            }
            "DELETE" => {
                self.posts.remove(index);
                self.announce("PostRemoved", &json!({"id": id, "groupId": chat}));
                Ok((204, Value::Null))
            }
            _ => Err(Refusal(404, "CMN-120")),
        }
    }
}
