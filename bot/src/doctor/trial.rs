//! A short run of an agent behind the real proxy, with doctor as its client.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures_util::StreamExt;
use ringclaw_proxy::explain::Case;
use ringclaw_proxy::{MAX_FRAME, TURNED_AWAY};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

const ANSWER_LIMIT: Duration = Duration::from_secs(60);
const EXIT_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    TurnedAway(String),
    #[error("{0}")]
    Other(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) struct Trial {
    proxy: Child,
    input: Option<ChildStdin>,
    frames: FramedRead<ChildStdout, LinesCodec>,
    requests: u64,
    errors: NamedTempFile,
    _policy: NamedTempFile,
}

impl Trial {
    /// `variables` are added to the proxy's own environment.
    pub(super) fn start(case: &Case<'_>, variables: &[(&str, &str)]) -> io::Result<Self> {
        // It holds the agent's keys, so it goes where no agent can look.
        let mut policy = NamedTempFile::new_in(case.home.path())?;
        policy.write_all(&serde_json::to_vec(case.policy)?)?;
        let errors = NamedTempFile::new_in(case.home.path())?;
        let mut command = Command::new(case.proxy);
        command.env("RINGCLAW_HOME", case.home.path()).env("RINGCLAW_LOG_LEVEL", "error");
        command.envs(variables.iter().copied()).current_dir(case.workspace);
        command.arg("--policy").arg(policy.path()).args(["--role", &case.role.to_string()]);
        command.args(case.session.iter().flat_map(|key| ["--session", key]));
        command.arg("--").args(case.command).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut proxy = command.stderr(errors.reopen()?).spawn()?;
        let output = proxy.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let frames = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_FRAME));
        Ok(Self { input: proxy.stdin.take(), proxy, frames, requests: 0, errors, _policy: policy })
    }

    /// Gives the agent's answer to `session/new`.
    pub(super) async fn open(&mut self, cwd: &Path) -> Result<Value, Failure> {
        self.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}})).await?;
        let params = json!({"cwd": cwd.to_string_lossy(), "mcpServers": []});
        Ok(self.call("session/new", params).await?.0)
    }

    /// Gives the agent's words.
    pub(super) async fn prompt(&mut self, opened: &Value, text: &str) -> Result<String, Failure> {
        let prompt = json!([{"type": "text", "text": text}]);
        let params = json!({"sessionId": opened["sessionId"], "prompt": prompt});
        Ok(self.call("session/prompt", params).await?.1)
    }

    /// The proxy ends with its input, and takes the agent along.
    pub(super) async fn end(&mut self) -> Option<i32> {
        self.input = None;
        timeout(EXIT_LIMIT, self.proxy.wait()).await.ok()?.ok()?.code()
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<(Value, String), Failure> {
        self.requests += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params});
        let Ok(answer) = timeout(ANSWER_LIMIT, self.exchange(&request)).await else {
            let seconds = ANSWER_LIMIT.as_secs();
            return Err(Failure::Other(format!("no answer to {method} in {seconds} s")));
        };
        let Some((answer, words)) = answer else { return Err(self.last_words().await) };
        match answer.pointer("/error/message").and_then(Value::as_str) {
            Some(why) => Err(Failure::Other(format!("{method} was refused: {why}"))),
            None => Ok((answer.get("result").cloned().unwrap_or_default(), words)),
        }
    }

    async fn exchange(&mut self, request: &Value) -> Option<(Value, String)> {
        self.input.as_mut()?.write_all(format!("{request}\n").as_bytes()).await.ok()?;
        let mut words = String::new();
        loop {
            let frame: Value = serde_json::from_str(&self.frames.next().await?.ok()?).ok()?;
            if frame.get("method").is_none() && frame.get("id") == request.get("id") {
                return Some((frame, words));
            }
            let said = frame.pointer("/params/update/content/text").and_then(Value::as_str);
            words.extend(said.filter(|_| words.len() < MAX_FRAME));
        }
    }

    async fn last_words(&mut self) -> Failure {
        let status = self.end().await;
        let errors = std::fs::read(self.errors.path()).unwrap_or_default();
        let errors = String::from_utf8_lossy(&errors);
        let last = errors.trim().lines().last().unwrap_or("it ended without a word");
        let last = last.trim_start_matches("ringclaw-proxy: ").to_owned();
        if status == Some(TURNED_AWAY.into()) {
            Failure::TurnedAway(last)
        } else {
            Failure::Other(last)
        }
    }
}
