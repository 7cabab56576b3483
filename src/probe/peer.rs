//! The probe agent's end of the wire.

use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Refusal;

type Waiting = HashMap<u64, oneshot::Sender<Result<Value, Value>>>;

#[derive(Default)]
pub(super) struct Peer {
    next_id: AtomicU64,
    waiting: Mutex<Waiting>,
}

impl Peer {
    /// Gives the client's `result`, or its `error`.
    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, Value> {
        // Count from 0, like the real agents, so that our ids collide with the client's.
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (settle, settled) = oneshot::channel();
        self.waiting().insert(id, settle);
        send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        settled.await.unwrap_or(Err(Value::Null))
    }

    pub(super) fn settle(&self, reply: &Value) {
        if let Some(settle) = reply["id"].as_u64().and_then(|id| self.waiting().remove(&id)) {
            let error = reply.get("error").cloned();
            // Nobody waits for it once the turn is cancelled.
            let _ = settle.send(error.map_or_else(|| Ok(reply["result"].clone()), Err));
        }
    }

    pub(super) fn notify(&self, method: &str, params: Value) {
        send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub(super) fn answer(&self, id: &Value, answer: Result<Value, Refusal>) {
        send(&match answer {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err((code, message)) => {
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
            }
        });
    }

    pub(super) fn refuse(&self, id: &Value, error: &Value) {
        send(&json!({"jsonrpc": "2.0", "id": id, "error": error}));
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        ringclaw_proxy::lock(&self.waiting)
    }
}

fn send(frame: &Value) {
    // A client that has gone closes our input too, which ends the agent.
    let _ = std::io::stdout().write_all(format!("{frame}\n").as_bytes());
}
