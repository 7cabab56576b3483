//! The connection to an agent: sends requests, and routes each incoming frame to whoever waits for
//! it.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use ringclaw_proxy::{MAX_FRAME, Tape};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep_until};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};
use tokio_util::sync::CancellationToken;

use super::facts::{self, Facts};
use super::frame::{Answer, Error, Frame, Notice, Offers, read};
use super::request::Request;
use super::turn::{Event, Failure, Responder, StopReason, Turn};
use crate::lock;

/// Frames that may wait to be written. Past that, whoever sends one waits.
const MAX_UNSENT: usize = 64;
/// Events that may wait to be taken. Each may hold room among the unsent frames, so they are fewer.
const MAX_UNTAKEN: usize = MAX_UNSENT / 2;

pub(crate) struct Client(Arc<Shared>);

struct Shared {
    outbox: mpsc::Sender<Value>,
    state: Mutex<State>,
    facts: Arc<Mutex<Facts>>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    /// When the last frame came.
    heard: Option<Instant>,
    waiting: Option<Waiting>,
    /// Receives the last turn's later events, unless that turn was cancelled.
    afterwards: Option<mpsc::Sender<Event>>,
    closed: bool,
}

type Settle = Box<dyn FnOnce(Result<Option<&RawValue>, Failure>) + Send>;

/// Who waits for the answer to the last request.
enum Waiting {
    Request(Settle),
    Turn { events: mpsc::Sender<Event>, cancelled: bool },
}

impl Client {
    /// The client reads between turns too, so that the agent is never stuck behind a full pipe. The
    /// agent's input is closed once `end` is cancelled.
    pub(crate) fn new(
        input: impl AsyncWrite + Send + Unpin + 'static,
        output: impl AsyncRead + Send + Unpin + 'static,
        end: CancellationToken,
    ) -> Self {
        let (outbox, unsent) = mpsc::channel(MAX_UNSENT);
        let shared = Arc::new(Shared { outbox, state: Mutex::default(), facts: Arc::default() });
        let [tape] = Tape::start(["agent"]);
        tokio::spawn(end.run_until_cancelled_owned(write(input, unsent, tape.clone())));
        tokio::spawn(Arc::clone(&shared).read(output, tape));
        Self(shared)
    }

    /// Offers the agent no `fs` or `terminal`, because the proxy serves those.
    pub(crate) async fn initialize(&self, fills_forms: bool) -> Result<Offers, Failure> {
        let client = json!({"name": "ringclaw-bot", "version": env!("CARGO_PKG_VERSION")});
        let offers = if fills_forms { json!({"elicitation": {"form": {}}}) } else { json!({}) };
        let hello =
            json!({"protocolVersion": 1, "clientCapabilities": offers, "clientInfo": client});
        Ok(self.request::<Answer>("initialize", hello).await?.agent_capabilities)
    }

    pub(crate) async fn new_session<T>(&self, cwd: &Path) -> Result<T, Failure>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        self.request("session/new", json!({"cwd": cwd.to_string_lossy(), "mcpServers": []})).await
    }

    /// Unless the last turn is still followed, the agent's updates are dropped meanwhile and it is
    /// permitted nothing.
    pub(crate) async fn request<T>(&self, method: &str, params: Value) -> Result<T, Failure>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        let (settle, settled) = oneshot::channel();
        let settle: Settle = Box::new(|result| drop(settle.send(result.map(read))));
        self.0.send(self.begin(method, params, Waiting::Request(settle))).await;
        settled.await.unwrap_or(Err(Failure::Closed))
    }

    /// The prompt is sent when the turn is first asked for an event.
    pub(crate) fn prompt<'a>(
        &self,
        session: &str,
        texts: impl IntoIterator<Item = &'a str>,
    ) -> Turn {
        let blocks = texts.into_iter().map(|text| json!({"type": "text", "text": text}));
        let params = json!({"sessionId": session, "prompt": blocks.collect::<Vec<_>>()});
        let (sink, events) = mpsc::channel(MAX_UNTAKEN);
        let waiting = Waiting::Turn { events: sink, cancelled: false };
        let unsent = Some(self.begin("session/prompt", params, waiting));
        Turn { outbox: self.0.outbox.clone(), unsent, events }
    }

    pub(crate) fn facts(&self) -> Arc<Mutex<Facts>> {
        Arc::clone(&self.0.facts)
    }

    /// Cancels the turn. Its later permission requests are refused.
    pub(crate) async fn cancel(&self, session: &str) {
        if let Some(Waiting::Turn { cancelled, .. }) = &mut lock(&self.0.state).waiting {
            *cancelled = true;
        }
        let params = json!({"sessionId": session});
        self.0.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params})).await;
    }

    /// Returns once the agent has sent nothing for `limit`.
    pub(crate) async fn silence(&self, limit: Duration) {
        let mut since = Instant::now();
        loop {
            sleep_until(since + limit).await;
            match lock(&self.0.state).heard {
                Some(heard) if heard > since => since = heard,
                _ => return,
            }
        }
    }

    fn begin(&self, method: &str, params: Value, waiting: Waiting) -> Value {
        let mut state = lock(&self.0.state);
        state.waiting = (!state.closed).then_some(waiting);
        state.last_id += 1;
        json!({"jsonrpc": "2.0", "id": state.last_id, "method": method, "params": params})
    }
}

impl Shared {
    async fn send(&self, frame: Value) {
        // A failed send needs no handling: the reader notices that the agent has gone.
        let _ = self.outbox.send(frame).await;
    }

    async fn read(self: Arc<Self>, output: impl AsyncRead + Unpin, tape: Tape) {
        let mut lines = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_FRAME));
        while let Some(Ok(line)) = lines.next().await {
            tape.heard(line.as_bytes());
            self.hear(&line).await;
            // One read can hold thousands of frames, and a revoke must not wait behind them.
            consume_budget().await;
        }
        let mut state = lock(&self.state);
        (state.waiting, state.afterwards, state.closed) = (None, None, true);
    }

    async fn hear(&self, line: &str) -> Option<()> {
        lock(&self.state).heard = Some(Instant::now());
        let Frame { id, method, params, result, error } = serde_json::from_str(line).ok()?;
        let (events, event) = match (method.as_deref(), id) {
            (Some(method @ ("session/request_permission" | "elicitation/create")), Some(id)) => {
                let is_form = method == "elicitation/create";
                let request = if is_form { Request::form(params) } else { Request::call(params) };
                let room = self.outbox.clone().reserve_owned().await.ok()?;
                let responder = Responder::new(owned(id), read(params), request, room);
                let (events, _) = self.turn().filter(|(_, cancelled)| !cancelled)?;
                (events, Event::Permission(responder))
            }
            (Some(_), Some(id)) => {
                let error = json!({"code": -32601, "message": "Method not found"});
                self.send(json!({"jsonrpc": "2.0", "id": owned(id), "error": error})).await;
                return None;
            }
            (Some("session/update"), None) => {
                let Notice { update, .. } = read(params);
                if facts::UPDATES.contains(&update.session_update.as_str()) {
                    lock(&self.facts).note(params);
                }
                (self.turn()?.0, Event::of(update)?)
            }
            (None, Some(id)) => {
                let result = match error.is_some().then(|| read::<Error>(error)) {
                    Some(error) => {
                        Err(Failure::Refused { code: error.code, message: error.into_text() })
                    }
                    None => Ok(result),
                };
                match self.answered(id)? {
                    Waiting::Request(settle) => {
                        lock(&self.facts).note(result.as_ref().ok().copied().flatten());
                        settle(result);
                        return None;
                    }
                    Waiting::Turn { events, cancelled } => {
                        lock(&self.state).afterwards = (!cancelled).then(|| events.clone());
                        let reason = result.map(read::<Answer>).map(|answer| {
                            lock(&self.facts).note_tokens(answer.usage.total_tokens);
                            answer.stop_reason
                        });
                        (events, Event::Ended(reason.map(StopReason::of)))
                    }
                }
            }
            _ => return None,
        };
        events.send(event).await.ok()
    }

    /// Where the open or last turn's events go, and whether it has been cancelled.
    fn turn(&self) -> Option<(mpsc::Sender<Event>, bool)> {
        let state = lock(&self.state);
        match &state.waiting {
            Some(Waiting::Turn { events, cancelled }) => Some((events.clone(), *cancelled)),
            _ => Some((state.afterwards.clone()?, false)),
        }
    }

    fn answered(&self, id: &RawValue) -> Option<Waiting> {
        let mut state = lock(&self.state);
        let ours = id.get().parse() == Ok(state.last_id);
        state.waiting.take_if(|_| ours)
    }
}

fn owned(id: &RawValue) -> Value {
    serde_json::to_value(id).unwrap_or_default()
}

async fn write(input: impl AsyncWrite + Unpin, mut unsent: mpsc::Receiver<Value>, tape: Tape) {
    let mut lines = FramedWrite::new(input, LinesCodec::new());
    while let Some(frame) = unsent.recv().await {
        let line = frame.to_string();
        tape.wrote(line.as_bytes());
        if lines.send(line).await.is_err() {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio_util::codec::Framed;

    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum When {
        Allowed,
        Dropped,
        BetweenTurns,
        AfterCancel,
    }

    /// The option that the agent is given when it offers these kinds.
    async fn chosen(when: When, kinds: &[&str]) -> String {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (output, input) = tokio::io::split(ours);
        let client = Client::new(input, output, CancellationToken::new());
        if when != When::BetweenTurns {
            let mut turn = client.prompt("s", ["hello"]);
            tokio::spawn(async move {
                while let Event::Permission(responder) = turn.next().await {
                    if when != When::Dropped {
                        responder.allow_once();
                    }
                }
            });
        }
        if when == When::AfterCancel {
            client.cancel("s").await;
        }
        let options: Vec<_> = kinds.iter().map(|k| json!({"optionId": k, "kind": k})).collect();
        let params = json!({"options": options});
        let ask = json!({"id": 0, "method": "session/request_permission", "params": params});
        let mut agent = Framed::new(theirs, LinesCodec::new());
        agent.send(ask.to_string()).await.unwrap();
        loop {
            let frame: Value = serde_json::from_str(&agent.next().await.unwrap().unwrap()).unwrap();
            if frame["id"] == 0 {
                return frame["result"]["outcome"]["optionId"].as_str().unwrap_or_default().into();
            }
        }
    }

    #[tokio::test]
    async fn permission_is_given_once_if_allowed_in_a_live_turn_and_never_else() {
        let both = ["allow_always", "allow_once"];
        assert_eq!(chosen(When::Allowed, &both).await, "allow_once");
        assert_eq!(chosen(When::Allowed, &["allow_always"]).await, "");
        assert_eq!(chosen(When::Dropped, &both).await, "");
        assert_eq!(chosen(When::BetweenTurns, &both).await, "");
        assert_eq!(chosen(When::AfterCancel, &both).await, "");
    }
}
