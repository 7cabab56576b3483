//! The bot's end of ACP: a client that asks one thing at a time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use ringclaw_proxy::{MAX_FRAME, Role};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep_until};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};
use tokio_util::sync::CancellationToken;

use super::Failure;
use super::frame::{Error, Frame, Notice, Permission, Reply, read};
use super::turn::Turn;
use crate::lock;

/// Frames that may wait to be written. Past that, the writer waits.
const MAX_UNSENT: usize = 64;

type Answer = Result<Reply, Failure>;

pub(super) struct Wire(Arc<Shared>);

struct Shared {
    role: Role,
    outbox: mpsc::Sender<Value>,
    closed: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    /// When the last frame came.
    heard: Option<Instant>,
    waiting: Option<oneshot::Sender<Answer>>,
    turn: Option<Turn>,
}

impl Wire {
    /// Reads between turns too, so that the agent is never stuck behind a full pipe.
    pub(super) fn new(
        stdin: ChildStdin,
        stdout: ChildStdout,
        role: Role,
        end: CancellationToken,
    ) -> Self {
        let (outbox, unsent) = mpsc::channel(MAX_UNSENT);
        let (closed, state) = Default::default();
        let shared = Arc::new(Shared { role, outbox, closed, state });
        tokio::spawn(end.run_until_cancelled_owned(write(stdin, unsent)));
        tokio::spawn(Arc::clone(&shared).read(stdout));
        Self(shared)
    }

    /// `None` if the proxy's output ends first.
    pub(super) async fn request(&self, method: &str, params: Value) -> Option<Answer> {
        let (settle, settled) = oneshot::channel();
        let id = {
            let mut state = lock(&self.0.state);
            state.waiting = Some(settle);
            state.last_id += 1;
            state.last_id
        };
        self.0.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await;
        tokio::select! {
            biased;
            answer = settled => answer.ok(),
            () = self.0.closed.cancelled() => None,
        }
    }

    pub(super) fn begin_turn(&self) {
        lock(&self.0.state).turn = Some(Turn::default());
    }

    pub(super) fn end_turn(&self) -> String {
        lock(&self.0.state).turn.take().map(Turn::into_reply).unwrap_or_default()
    }

    pub(super) async fn cancel(&self, session: &str) {
        if let Some(turn) = &mut lock(&self.0.state).turn {
            turn.cancelled = true;
        }
        let params = json!({"sessionId": session});
        self.0.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params})).await;
    }

    /// Returns once the agent has sent nothing for `limit`. A long tool call is not silence.
    pub(super) async fn silence(&self, limit: Duration) {
        let mut since = Instant::now();
        loop {
            sleep_until(since + limit).await;
            let State { heard, turn, .. } = &*lock(&self.0.state);
            since = match heard.filter(|&heard| heard > since) {
                Some(heard) => heard,
                None if turn.as_ref().is_some_and(Turn::in_tool_call) => Instant::now(),
                None => return,
            };
        }
    }
}

impl Shared {
    async fn send(&self, frame: Value) {
        // If the proxy has gone, the end of its output says so.
        let _ = self.outbox.send(frame).await;
    }

    async fn read(self: Arc<Self>, stdout: ChildStdout) {
        let mut lines = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_FRAME));
        while let Some(Ok(line)) = lines.next().await {
            let answer = lock(&self.state).hear(&line, self.role);
            if let Some(answer) = answer {
                self.send(answer).await;
            }
            // One read can hold thousands of frames, and a revoke must not wait behind them.
            consume_budget().await;
        }
        self.closed.cancel();
    }
}

impl State {
    /// Takes in one frame, and gives the answer if it needs one.
    fn hear(&mut self, line: &str, role: Role) -> Option<Value> {
        self.heard = Some(Instant::now());
        let Frame { id, method, params, result, error } = serde_json::from_str(line).ok()?;
        match (method.as_deref(), id) {
            (Some("session/request_permission"), Some(id)) => {
                let wanted = self.turn.as_ref().is_some_and(|turn| !turn.cancelled);
                let outcome = permit(&read(params), wanted && role == Role::Owner);
                return Some(answer(id, "result", json!({"outcome": outcome})));
            }
            (Some(_), Some(id)) => {
                let error = json!({"code": -32601, "message": "Method not found"});
                return Some(answer(id, "error", error));
            }
            (Some("session/update"), None) => {
                self.turn.as_mut()?.update(&read::<Notice<'_>>(params).update);
            }
            (None, Some(id)) if id.get().parse() == Ok(self.last_id) => {
                let answer = match error.is_some().then(|| read(error)) {
                    Some(Error { code, message }) => {
                        Err(Failure::refused(code, &message.unwrap_or_default()))
                    }
                    None => Ok(read(result)),
                };
                let _ = self.waiting.take()?.send(answer);
            }
            _ => {}
        }
        None
    }
}

fn answer(id: &RawValue, key: &str, value: Value) -> Value {
    let id = serde_json::to_value(id).unwrap_or_default();
    json!({"jsonrpc": "2.0", "id": id, key: value})
}

/// Allows once or not at all: `allow_always` would keep later calls from the proxy's sight.
fn permit(asked: &Permission, allowed: bool) -> Value {
    match asked.options.iter().find(|option| allowed && option.kind == "allow_once") {
        Some(option) => json!({"outcome": "selected", "optionId": option.option_id}),
        None => json!({"outcome": "cancelled"}),
    }
}

async fn write(stdin: ChildStdin, mut unsent: mpsc::Receiver<Value>) {
    let mut lines = FramedWrite::new(stdin, LinesCodec::new());
    while let Some(frame) = unsent.recv().await
        && lines.send(frame.to_string()).await.is_ok()
    {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(turn: Option<Turn>, role: Role, kinds: &[&str]) -> String {
        let options: Vec<_> = kinds.iter().map(|k| json!({"optionId": k, "kind": k})).collect();
        let params = json!({"options": options});
        let ask = json!({"id": 0, "method": "session/request_permission", "params": params});
        let answer = State { turn, ..State::default() }.hear(&ask.to_string(), role).unwrap();
        answer["result"]["outcome"]["optionId"].as_str().unwrap_or_default().into()
    }

    #[test]
    fn permission_is_given_once_to_an_owner_in_a_live_turn_and_never_else() {
        let (both, live) = (["allow_always", "allow_once"], || Some(Turn::default()));
        assert_eq!(chosen(live(), Role::Owner, &both), "allow_once");
        assert_eq!(chosen(live(), Role::Owner, &["allow_always"]), "");
        assert_eq!(chosen(live(), Role::Guest, &both), "");
        assert_eq!(chosen(None, Role::Owner, &both), "");
        let mut cancelled = Turn::default();
        cancelled.cancelled = true;
        assert_eq!(chosen(Some(cancelled), Role::Owner, &both), "");
    }
}
