//! What an agent says and does during one turn.

use std::collections::HashSet;
use std::hash::BuildHasher;

use super::frame::MAX_QUOTED;
use super::turn::{CallState, Event};

/// The longest reply, in bytes.
const MAX_REPLY: usize = 1 << 20;
const MAX_OPEN_CALLS: usize = 1024;

#[derive(Default)]
pub(crate) struct Transcript {
    reply: String,
    cut: bool,
    message_id: Option<String>,
    /// Where the latest piece of text begins in the reply.
    last_piece: usize,
    has_failed: bool,
    /// Holds hashes of the calls' ids, since an id may be of any length.
    open_calls: HashSet<u64>,
}

impl Transcript {
    pub(crate) fn note(&mut self, event: &Event) {
        match event {
            Event::Text(text, _) if text.is_empty() => {}
            Event::Text(text, id) => {
                if self.message_id != *id {
                    self.end_paragraph();
                    self.message_id.clone_from(id);
                }
                self.last_piece = self.reply.len();
                self.say(text);
            }
            Event::Failed => self.has_failed = true,
            Event::Tool(call) => {
                let id = self.open_calls.hasher().hash_one(&call.id);
                if call.state != CallState::Open {
                    self.open_calls.remove(&id);
                } else if call.is_new && self.open_calls.len() < MAX_OPEN_CALLS {
                    self.open_calls.insert(id);
                }
                // What comes after a tool call is a new paragraph.
                if call.is_new && !call.by_subagent && !self.reply.ends_with('\n') {
                    self.end_paragraph();
                }
            }
            _ => {}
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.reply.is_empty()
    }

    pub(crate) fn in_tool_call(&self) -> bool {
        !self.open_calls.is_empty()
    }

    pub(crate) fn into_reply(self) -> String {
        let note = if self.cut { "\n\n[The reply was cut at 1 MiB.]" } else { "" };
        self.reply.trim_end().to_owned() + note
    }

    /// The error of a turn that the agent has marked as failed, which is its last piece of text.
    pub(crate) fn failure(&self) -> Option<String> {
        self.has_failed.then(|| self.last_piece().chars().take(MAX_QUOTED).collect())
    }

    /// Agents also say their error as text. It leaves the reply, since not everyone may read it.
    pub(crate) fn remove_echo_of(&mut self, error: &str) {
        let start: String = self.last_piece().chars().take(MAX_QUOTED / 2).collect();
        // A short piece is the end of a streamed answer, which the error contains only by chance.
        if self.has_failed || (start.contains(' ') && error.contains(&start)) {
            self.reply.truncate(self.last_piece);
        }
    }

    fn last_piece(&self) -> &str {
        self.reply.get(self.last_piece..).unwrap_or_default().trim()
    }

    fn end_paragraph(&mut self) {
        while !(self.is_empty() || self.cut || self.reply.ends_with("\n\n")) {
            self.say("\n");
        }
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

    impl Transcript {
        fn hear(&mut self, update: Value) {
            if let Some(event) = Event::of(serde_json::from_str(&update.to_string()).unwrap()) {
                self.note(&event);
            }
        }
    }

    fn chunk(kind: &str, text: &str) -> Value {
        json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
    }

    #[test]
    fn the_reply_is_the_message_text_in_paragraphs_around_tool_calls() {
        let mut turn = Transcript::default();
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
    fn a_call_that_arrives_ended_parts_paragraphs_and_a_subagent_is_not_heard() {
        let subagents =
            [json!({"parentToolCallId": "1"}), json!({"claudeCode": {"parentToolUseId": "1"}})];
        for (status, meta) in ["completed", "failed"].into_iter().zip(subagents) {
            let mut turn = Transcript::default();
            turn.hear(chunk("agent_message_chunk", "One."));
            turn.hear(json!({"sessionUpdate": "tool_call", "toolCallId": "1", "status": status}));
            let mut said = chunk("agent_message_chunk", "Tw");
            said["_meta"] = json!({"parentToolCallId": null});
            turn.hear(said.clone());
            said["_meta"] = meta.clone();
            turn.hear(said);
            turn.hear(json!({"sessionUpdate": "tool_call", "toolCallId": "2", "_meta": meta}));
            turn.hear(chunk("agent_message_chunk", "o."));
            assert_eq!(turn.into_reply(), "One.\n\nTwo.");
        }
    }

    #[test]
    fn each_message_is_a_paragraph_however_it_is_cut_into_pieces() {
        let mut turn = Transcript::default();
        let pieces = [("a", "O"), ("b", ""), ("a", "ne."), ("b", "Two.\n"), ("c", "Three.\n\n")];
        for (id, text) in pieces {
            let mut said = chunk("agent_message_chunk", text);
            said["messageId"] = id.into();
            turn.hear(said);
        }
        turn.hear(chunk("agent_message_chunk", "Fo"));
        turn.hear(chunk("agent_message_chunk", "ur."));
        assert_eq!(turn.into_reply(), "One.\n\nTwo.\n\nThree.\n\nFour.");
    }

    #[test]
    fn a_turn_that_is_marked_as_failed_has_its_last_text_as_the_error() {
        for (status, error) in [("systemError", Some("status 529")), ("idle", None)] {
            let mut turn = Transcript::default();
            turn.hear(chunk("agent_message_chunk", "Looking."));
            let meta = json!({"codex": {"threadStatus": {"type": status}}});
            turn.hear(json!({"sessionUpdate": "session_info_update", "_meta": meta}));
            turn.hear(chunk("agent_message_chunk", "status 529\n\n"));
            assert_eq!(turn.failure().as_deref(), error);
            turn.remove_echo_of("Internal error: status 529");
            assert_eq!(turn.into_reply(), "Looking.");
        }
    }

    #[test]
    fn an_endless_reply_is_cut_between_characters() {
        let mut turn = Transcript::default();
        for _ in 0..3 {
            turn.hear(chunk("agent_message_chunk", &"总".repeat(MAX_REPLY / 4)));
        }
        let reply = turn.into_reply();
        assert!(
            reply.len() < MAX_REPLY + 64 && reply.ends_with("总\n\n[The reply was cut at 1 MiB.]")
        );
    }
}
