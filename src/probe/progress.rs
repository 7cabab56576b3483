//! What the probe agent says of its own work, and what it does once its turn has ended.

use serde_json::{Value, json};

use super::Session;

/// The line after which a prompt's steps are left until the turn has ended.
const AFTERWARDS: &str = "afterwards";

impl Session {
    pub(super) fn announce(&self, title: &str, status: &str, in_background: bool) {
        self.update(json!({
            "sessionUpdate": "tool_call", "toolCallId": title, "title": title, "kind": "execute",
            "status": status, "rawInput": {"run_in_background": in_background},
        }));
    }

    pub(super) fn report_plan(&self, entries: &str) {
        let entry = |text: &str| {
            let (status, content) = match text.trim().split_at_checked(1) {
                Some(("+", content)) => ("completed", content),
                Some((">", content)) => ("in_progress", content),
                _ => ("pending", text),
            };
            json!({"content": content.trim(), "status": status, "priority": "medium"})
        };
        let entries: Vec<_> = entries.split(';').map(entry).collect();
        self.update(json!({"sessionUpdate": "plan", "entries": entries}));
    }

    pub(super) fn report_usage(&self, used: u32) {
        let cost = json!({"amount": f64::from(used) / 10_000.0, "currency": "USD"});
        self.update(
            json!({"sessionUpdate": "usage_update", "used": used, "size": 200_000, "cost": cost}),
        );
    }

    /// Follows the steps of the turn itself, and gives those that are left for afterwards.
    pub(super) async fn follow_turn<'a>(&self, prompt: &'a str) -> &'a str {
        let (now, later) = prompt.split_once(&format!("\n{AFTERWARDS}\n")).unwrap_or((prompt, ""));
        self.follow(now).await;
        if !later.is_empty() {
            self.announce(AFTERWARDS, "completed", true);
        }
        later
    }
}

/// The error with which a line `refuse JSON` has the prompt answered. The JSON is its `data`.
pub(super) fn refusal(prompt: &str) -> Option<Value> {
    let data = prompt.lines().find_map(|line| line.strip_prefix("refuse "))?;
    let data: Value = serde_json::from_str(data).ok()?;
    Some(json!({"code": -32603, "message": "Internal error", "data": data}))
}
