//! What an agent says and does during one turn.

use std::collections::HashSet;
use std::hash::BuildHasher;

use super::frame::{Content, Update, read};

/// The longest reply, in bytes.
const MAX_REPLY: usize = 1 << 20;
const MAX_OPEN_CALLS: usize = 1024;

#[derive(Default)]
pub(super) struct Turn {
    reply: String,
    cut: bool,
    /// By the hash of their ids, which may be of any length.
    open_calls: HashSet<u64>,
    pub(super) cancelled: bool,
}

impl Turn {
    /// Takes in the `update` of a `session/update`.
    pub(super) fn update(&mut self, update: &Update<'_>) {
        let call = self.open_calls.hasher().hash_one(&update.tool_call_id);
        match (update.session_update.as_str(), update.status.as_deref()) {
            ("agent_message_chunk", _) => self.say(&read::<Content>(update.content).text.0),
            ("tool_call" | "tool_call_update", Some("completed" | "failed")) => {
                self.open_calls.remove(&call);
            }
            ("tool_call", _) if self.open_calls.len() < MAX_OPEN_CALLS => {
                self.open_calls.insert(call);
                // What comes after a tool call is a new paragraph.
                if !self.reply.is_empty() && !self.reply.ends_with('\n') {
                    self.say("\n\n");
                }
            }
            _ => {}
        }
    }

    pub(super) fn in_tool_call(&self) -> bool {
        !self.open_calls.is_empty()
    }

    pub(super) fn into_reply(self) -> String {
        let note = if self.cut { "\n\n[The reply was cut at 1 MiB.]" } else { "" };
        self.reply.trim_end().to_owned() + note
    }

    fn say(&mut self, text: &str) {
        if !self.cut {
            let (kept, rest) =
                text.split_at(text.floor_char_boundary(MAX_REPLY - self.reply.len()));
            self.reply.push_str(kept);
            self.cut = !rest.is_empty();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    impl Turn {
        fn hear(&mut self, update: Value) {
            self.update(&serde_json::from_str(&update.to_string()).unwrap());
        }
    }

    fn chunk(kind: &str, text: &str) -> Value {
        json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
    }

    #[test]
    fn the_reply_is_the_message_text_in_paragraphs_around_tool_calls() {
        let mut turn = Turn::default();
        turn.hear(chunk("agent_thought_chunk", "Hmm."));
        turn.hear(chunk("agent_message_chunk", "Looking."));
        turn.hear(json!({"sessionUpdate": "tool_call", "toolCallId": "1"}));
        assert!(turn.in_tool_call());
        let end =
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "failed"});
        turn.hear(end);
        assert!(!turn.in_tool_call());
        turn.hear(chunk("agent_message_chunk", "Found it.\n"));
        assert_eq!(turn.into_reply(), "Looking.\n\nFound it.");
    }

    #[test]
    fn an_endless_reply_is_cut_between_characters() {
        let mut turn = Turn::default();
        for _ in 0..3 {
            turn.hear(chunk("agent_message_chunk", &"总".repeat(MAX_REPLY / 4)));
        }
        let reply = turn.into_reply();
        assert!(
            reply.len() < MAX_REPLY + 64 && reply.ends_with("总\n\n[The reply was cut at 1 MiB.]")
        );
    }
}
