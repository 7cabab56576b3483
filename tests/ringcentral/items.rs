//! Notes, tasks and events.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::rest::{BAD_PARAMETER, Call, NOT_FOUND, Outcome, Refusal};
use super::world::{list, merge, now};
use super::{World, text_of};

impl World {
    pub(super) fn items(&mut self, method: &str, path: &[&str], call: &Call) -> Outcome {
        match (method, path) {
            ("POST", ["chats", chat, "notes"]) => {
                call.required("title", 250)?;
                call.optional("body", 1_048_576)?;
                let note = self.item(chat, call, json!({"type": "Note", "status": "Draft"}));
                Ok((200, self.notes.push_mut(note).clone()))
            }
            ("POST", ["notes", id, "publish"]) => {
                let own =
                    |note: &&mut Value| note["id"] == *id && note["creator"]["id"] == call.caller;
                let note = self.notes.iter_mut().find(own).ok_or(NOT_FOUND)?;
                note["status"] = json!("Active");
                Ok((200, note.clone()))
            }
            ("POST", ["chats", chat, "tasks"]) => {
                call.required("subject", 250)?;
                call.optional("description", 102_400)?;
                let assignees = list(&call.body["assignees"]);
                if assignees.is_empty()
                    || assignees.iter().any(|one| self.person(text_of(&one["id"])).is_err())
                {
                    return Err(BAD_PARAMETER);
                }
                let task = self.item(chat, call, json!({"type": "Task", "status": "Pending"}));
                Ok((201, self.tasks.push_mut(task).clone()))
            }
            ("POST", ["groups", chat, "events"]) => {
                call.required("title", usize::MAX)?;
                for field in ["startTime", "endTime"] {
                    text_of(&call.body[field]).parse::<Timestamp>().map_err(|_| BAD_PARAMETER)?;
                }
                let event = self.item(chat, call, json!({"creatorId": call.caller}));
                Ok((200, self.events.push_mut(event).clone()))
            }
            _ => Err(Refusal(404, "CMN-120")),
        }
    }

    fn item(&mut self, chat: &str, call: &Call, particular: Value) -> Value {
        let mut item = json!({
            "id": self.next_id(), "chatIds": [chat], "creator": {"id": call.caller},
            "creationTime": now(),
        });
        merge(&mut item, &call.body);
        merge(&mut item, &particular);
        item
    }
}
