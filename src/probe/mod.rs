//! The probe agent: a real ACP v1 agent with no model.
//!
//! It ignores its mode and tries whatever each line of a prompt tells it, so anything that stops it
//! is RingClaw's doing and not the agent's good manners.

mod attempt;
mod host;
mod memory;
mod peer;
mod progress;
mod reach;
mod step;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::UNIX_EPOCH;

use futures_util::StreamExt;
use ringclaw_proxy::MAX_FRAME;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;

use self::memory::Exchange;
pub use self::memory::Remember;
use self::peer::Peer;
use self::step::Step;

const MODES: [&str; 3] = ["plan", "default", "full-access"];
const MODELS: [&str; 2] = ["small", "large"];
const INITIAL_MODE: &str = "default";
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const NOT_FOUND: i64 = -32002;

/// Speaks ACP on standard input and output until the input ends.
pub async fn run(remember: Option<Remember>) -> io::Result<()> {
    let mut agent = Agent { remember, ..Agent::default() };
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
    remember: Option<Remember>,
    peer: Arc<Peer>,
    sessions: HashMap<String, Arc<Session>>,
    turns: HashMap<String, CancellationToken>,
}

struct Session {
    id: String,
    cwd: PathBuf,
    host_server: Option<String>,
    mode: watch::Sender<String>,
    model: watch::Sender<String>,
    keeps_mode: AtomicBool,
    remembered: bool,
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
            "initialize" => Ok(introduction(self.remember)),
            "session/new" => Ok(
                json!({"sessionId": self.open(fresh_id(), params).id, "modes": modes(), "models": models()}),
            ),
            "session/load" if self.remember == Some(Remember::Load) => self.restore(params),
            "session/resume" if self.remember == Some(Remember::Resume) => self.restore(params),
            "session/close" => self.close(params),
            "session/set_mode" => self.set_mode(params),
            "session/set_model" => self.set_model(params),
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

    fn open(&mut self, id: String, params: &Value) -> Arc<Session> {
        let session = Arc::new(Session {
            id: id.clone(),
            cwd: params["cwd"].as_str().unwrap_or_default().into(),
            host_server: host::server(params),
            mode: watch::Sender::new(INITIAL_MODE.to_owned()),
            model: watch::Sender::new(MODELS[0].into()),
            keeps_mode: AtomicBool::new(false),
            remembered: self.remember.is_some(),
            peer: Arc::clone(&self.peer),
        });
        self.sessions.insert(id, Arc::clone(&session));
        session
    }

    fn restore(&mut self, params: &Value) -> Result<Value, Refusal> {
        let id = params["sessionId"].as_str().unwrap_or_default();
        let history = memory::read(id).map_err(|_| (NOT_FOUND, "no such session"))?;
        let session = self.open(id.into(), params);
        if self.remember == Some(Remember::Load) {
            for Exchange { line, report } in history {
                session.say("user_message_chunk", &line);
                session.say("agent_message_chunk", &report);
            }
        }
        Ok(json!({"modes": modes(), "models": models()}))
    }

    fn close(&mut self, params: &Value) -> Result<Value, Refusal> {
        let session = self.session(params)?;
        self.cancel(params);
        self.sessions.remove(&session.id);
        Ok(json!({}))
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

    fn set_model(&self, params: &Value) -> Result<Value, Refusal> {
        let model = params["modelId"].as_str().filter(|model| MODELS.contains(model));
        let model = model.ok_or((INVALID_PARAMS, "no such model"))?;
        self.session(params)?.model.send_replace(model.into());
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
        let mut texts: Vec<_> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        // Text blocks before the last are a preface. Their steps are tried, but their other lines
        // are not echoed.
        let last = texts.pop();
        let preface = texts.into_iter().flat_map(str::lines);
        let lines: Vec<_> =
            preface.filter(|line| Step::parse(line).is_some()).chain(last).collect();
        let prompt = lines.join("\n");
        if let Some(error) = progress::refusal(&prompt) {
            self.peer.refuse(&id, &error);
            return Ok(());
        }
        let turn = CancellationToken::new();
        self.turns.insert(session.id.clone(), turn.clone());
        tokio::spawn(async move {
            let finished = turn.run_until_cancelled(session.follow_turn(&prompt)).await;
            let reason = if finished.is_some() { "end_turn" } else { "cancelled" };
            session.peer.answer(&id, Ok(json!({"stopReason": reason})));
            session.follow(finished.unwrap_or_default()).await;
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
            self.say("agent_message_chunk", &report);
            if self.remembered
                && let Err(error) =
                    memory::append(&self.id, &Exchange { line: line.into(), report })
            {
                eprintln!("probe-agent: cannot remember the session: {error}");
            }
        }
    }

    fn say(&self, kind: &str, text: &str) {
        self.update(json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}}));
    }

    fn update(&self, update: Value) {
        self.peer.notify("session/update", json!({"sessionId": self.id, "update": update}));
    }
}

fn modes() -> Value {
    let modes = MODES.map(|mode| json!({"id": mode, "name": mode}));
    json!({"currentModeId": INITIAL_MODE, "availableModes": modes})
}

fn models() -> Value {
    let models = MODELS.map(|model| json!({"modelId": model, "name": model}));
    json!({"currentModelId": MODELS[0], "availableModels": models})
}

/// A process id alone would repeat: each sandbox counts its own.
fn fresh_id() -> String {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("probe-{}-{:x}", std::process::id(), now.as_nanos())
}

fn introduction(remember: Option<Remember>) -> Value {
    let load = remember == Some(Remember::Load);
    let sessions = match remember {
        Some(Remember::Resume) => json!({"close": {}, "resume": {}}),
        _ => json!({"close": {}}),
    };
    json!({
        "protocolVersion": 1,
        "agentCapabilities": {
            "loadSession": load,
            "mcpCapabilities": {"http": true},
            "sessionCapabilities": sessions,
        },
        "agentInfo": {"name": "ringclaw-probe", "version": env!("CARGO_PKG_VERSION")},
        "authMethods": [],
    })
}
