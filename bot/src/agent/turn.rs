//! What an agent says and does during one turn.

use std::collections::HashSet;

use serde_json::Value;

use super::wire::text;

/// The longest reply, in bytes.
const MAX_REPLY: usize = 1 << 20;
const MAX_OPEN_CALLS: usize = 1024;

#[derive(Default)]
pub(super) struct Turn {
    reply: String,
    cut: bool,
    open_calls: HashSet<String>,
    pub(super) cancelled: bool,
}

impl Turn {
    /// Takes in the `update` of a `session/update`.
    pub(super) fn update(&mut self, update: &Value) {
        let call = text(update, "/toolCallId");
        match (text(update, "/sessionUpdate"), text(update, "/status")) {
            ("agent_message_chunk", _) => self.say(text(update, "/content/text")),
            ("tool_call" | "tool_call_update", "completed" | "failed") => {
                self.open_calls.remove(call);
            }
            ("tool_call", _) if self.open_calls.len() < MAX_OPEN_CALLS => {
                self.open_calls.insert(call.into());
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
            self.reply.push_str(text);
            self.cut = self.reply.len() > MAX_REPLY;
            self.reply.truncate(self.reply.floor_char_boundary(MAX_REPLY));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn chunk(kind: &str, text: &str) -> Value {
        json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
    }

    #[test]
    fn the_reply_is_the_message_text_in_paragraphs_around_tool_calls() {
        let mut turn = Turn::default();
        turn.update(&chunk("agent_thought_chunk", "Hmm."));
        turn.update(&chunk("agent_message_chunk", "Looking."));
        turn.update(&json!({"sessionUpdate": "tool_call", "toolCallId": "1"}));
        assert!(turn.in_tool_call());
        let end =
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "failed"});
        turn.update(&end);
        assert!(!turn.in_tool_call());
        turn.update(&chunk("agent_message_chunk", "Found it.\n"));
        assert_eq!(turn.into_reply(), "Looking.\n\nFound it.");
    }

    #[test]
    fn an_endless_reply_is_cut_between_characters() {
        let mut turn = Turn::default();
        for _ in 0..3 {
            turn.update(&chunk("agent_message_chunk", &"总".repeat(MAX_REPLY / 4)));
        }
        let reply = turn.into_reply();
        assert!(
            reply.len() < MAX_REPLY + 64 && reply.ends_with("总\n\n[The reply was cut at 1 MiB.]")
        );
    }
}
