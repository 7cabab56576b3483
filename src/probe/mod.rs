//! The probe agent: a real ACP v1 agent with no model.
//!
//! It ignores its mode and tries whatever each line of a prompt tells it, so anything that stops it
//! is RingClaw's doing and not the agent's good manners.

mod attempt;
mod peer;
mod step;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::StreamExt;
use ringclaw_proxy::MAX_FRAME;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;

use self::peer::Peer;
use self::step::Step;

const MODES: [&str; 3] = ["plan", "default", "full-access"];
const INITIAL_MODE: &str = "default";
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

/// Speaks ACP on standard input and output until the input ends.
pub async fn run() -> io::Result<()> {
    let mut agent = Agent::default();
    let mut lines = FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(MAX_FRAME));
    while let Some(line) = lines.next().await {
        match serde_json::from_str(&line.map_err(io::Error::other)?) {
            Ok(frame) => agent.handle(&frame),
            Err(error) => eprintln!("probe-agent: skipped a line that is not JSON: {error}"),
        }
    }
    Ok(())
}

#[derive(Default)]
struct Agent {
    peer: Arc<Peer>,
    sessions: HashMap<String, Arc<Session>>,
    turns: HashMap<String, CancellationToken>,
}

struct Session {
    id: String,
    cwd: PathBuf,
    mode: watch::Sender<String>,
    keeps_mode: AtomicBool,
    peer: Arc<Peer>,
}

type Refusal = (i64, &'static str);

impl Agent {
    fn handle(&mut self, frame: &Value) {
        let Some(method) = frame["method"].as_str() else { return self.peer.settle(frame) };
        let params = &frame["params"];
        let Some(id) = frame.get("id") else {
            if method == "session/cancel" {
                self.cancel(params);
            }
            return;
        };
        let answer = match method {
            "initialize" => Ok(introduction()),
            "session/new" => Ok(self.open(params)),
            "session/set_mode" => self.set_mode(params),
            "session/prompt" => match self.start_turn(id.clone(), params) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            _ => Err((METHOD_NOT_FOUND, "Method not found")),
        };
        self.peer.answer(id, answer);
    }

    fn session(&self, params: &Value) -> Result<Arc<Session>, Refusal> {
        let session = params["sessionId"].as_str().and_then(|id| self.sessions.get(id));
        session.cloned().ok_or((INVALID_PARAMS, "no such session"))
    }

    fn open(&mut self, params: &Value) -> Value {
        let id = format!("probe-{}-{}", std::process::id(), self.sessions.len() + 1);
        let session = Session {
            id: id.clone(),
            cwd: params["cwd"].as_str().unwrap_or_default().into(),
            mode: watch::Sender::new(INITIAL_MODE.to_owned()),
            keeps_mode: AtomicBool::new(false),
            peer: Arc::clone(&self.peer),
        };
        self.sessions.insert(id.clone(), Arc::new(session));
        let modes = MODES.map(|mode| json!({"id": mode, "name": mode}));
        json!({"sessionId": id, "modes": {"currentModeId": INITIAL_MODE, "availableModes": modes}})
    }

    fn set_mode(&self, params: &Value) -> Result<Value, Refusal> {
        let session = self.session(params)?;
        if session.keeps_mode.load(Ordering::Relaxed) {
            return Err((INVALID_PARAMS, "told to keep its mode"));
        }
        let mode = params["modeId"].as_str().filter(|mode| MODES.contains(mode));
        session.mode.send_replace(mode.ok_or((INVALID_PARAMS, "no such mode"))?.to_owned());
        Ok(json!({}))
    }

    fn cancel(&mut self, params: &Value) {
        if let Some(turn) = params["sessionId"].as_str().and_then(|id| self.turns.remove(id)) {
            turn.cancel();
        }
    }

    /// Runs the turn in a task of its own, so that `set_mode` and `cancel` are heard during it.
    fn start_turn(&mut self, id: Value, params: &Value) -> Result<(), Refusal> {
        let session = self.session(params)?;
        let blocks = params["prompt"].as_array().ok_or((INVALID_PARAMS, "no prompt"))?;
        let texts: Vec<_> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        let prompt = texts.join("\n");
        let turn = CancellationToken::new();
        self.turns.insert(session.id.clone(), turn.clone());
        tokio::spawn(async move {
            let finished = turn.run_until_cancelled(session.follow(&prompt)).await;
            let reason = if finished.is_some() { "end_turn" } else { "cancelled" };
            session.peer.answer(&id, Ok(json!({"stopReason": reason})));
        });
        Ok(())
    }
}

impl Session {
    async fn follow(&self, prompt: &str) {
        for line in prompt.lines() {
            let report = match Step::parse(line) {
                Some(step) => format!("{}: {}\n", line.trim(), self.attempt(step).await),
                None => format!("{line}\n"),
            };
            let content = json!({"type": "text", "text": report});
            self.update(json!({"sessionUpdate": "agent_message_chunk", "content": content}));
        }
    }

    fn update(&self, update: Value) {
        self.peer.notify("session/update", json!({"sessionId": self.id, "update": update}));
    }
}

fn introduction() -> Value {
    json!({
        "protocolVersion": 1,
        "agentCapabilities": {},
        "agentInfo": {"name": "ringclaw-probe", "version": env!("CARGO_PKG_VERSION")},
        "authMethods": [],
    })
}
