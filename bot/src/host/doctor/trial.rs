//! A short run of an agent behind the real proxy, with doctor as its client.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use ringclaw_proxy::explain::Case;
use ringclaw_proxy::{PolicyFile, Purpose, SessionContext, TURNED_AWAY};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::acp::{Client, Event, Failure, Transcript};

const ANSWER_LIMIT: Duration = Duration::from_secs(60);
const EXIT_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum TrialError {
    /// The proxy turned the guest away, with this last line of standard error.
    #[error("{0}")]
    TurnedAway(String),
    /// The proxy or the agent exited, with this last line of standard error.
    #[error("{0}")]
    Ended(String),
    #[error("no answer to {0} in {limit} s", limit = ANSWER_LIMIT.as_secs())]
    Silent(&'static str),
    #[error("{method} was refused: {message}")]
    Refused { method: &'static str, message: String },
    #[error("the probe did not try {0:?}")]
    Untried(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) struct Trial {
    proxy: Child,
    client: Client,
    /// Closes the proxy's input.
    end: CancellationToken,
    errors: NamedTempFile,
    _policy: NamedTempFile,
}

impl Drop for Trial {
    fn drop(&mut self) {
        self.end.cancel();
    }
}

impl Trial {
    /// `variables` are added to the proxy's own environment.
    pub(super) fn start(
        case: &Case<'_>,
        purpose: Purpose,
        variables: &[(&str, &str)],
    ) -> io::Result<Self> {
        // The policy file holds the agent's keys, so it goes where no agent can look.
        let mut file = NamedTempFile::new_in(case.home.path())?;
        let context = SessionContext { purpose, ..case.context.clone() };
        file.write_all(&PolicyFile::encode(case.policy, &context)?)?;
        let errors = NamedTempFile::new_in(case.home.path())?;
        let mut command = Command::new(case.proxy);
        command.env("RINGCLAW_HOME", case.home.path()).env("RINGCLAW_LOG_LEVEL", "error");
        command.envs(variables.iter().copied()).current_dir(case.workspace);
        command.arg("--policy").arg(file.path());
        command.arg("--").args(case.command).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut proxy = command.stderr(errors.reopen()?).spawn()?;
        let pipes = proxy.stdin.take().zip(proxy.stdout.take());
        let ((input, output), end) =
            (pipes.ok_or(io::ErrorKind::BrokenPipe)?, CancellationToken::new());
        let client = Client::new(input, output, end.clone());
        Ok(Self { proxy, client, end, errors, _policy: file })
    }

    /// Opens a session, and returns the agent's answer to `session/new`.
    pub(super) async fn open(&mut self, cwd: &Path) -> Result<Value, TrialError> {
        let hello = timeout(ANSWER_LIMIT, self.client.initialize(false)).await;
        self.judge("initialize", hello).await?;
        let opened = timeout(ANSWER_LIMIT, self.client.new_session(cwd)).await;
        self.judge("session/new", opened).await
    }

    /// Sends a prompt and returns the agent's reply. Every permission request is refused.
    pub(super) async fn prompt(
        &mut self,
        opened: &Value,
        text: &str,
    ) -> Result<String, TrialError> {
        let session = opened.get("sessionId").and_then(Value::as_str).unwrap_or_default();
        let (mut turn, mut transcript) =
            (self.client.prompt(session, [text]), Transcript::default());
        let follow = async move {
            loop {
                match turn.next().await {
                    Event::Ended(end) => return end.map(|_| transcript.into_reply()),
                    event => transcript.note(&event),
                }
            }
        };
        self.judge("session/prompt", timeout(ANSWER_LIMIT, follow).await).await
    }

    /// Closes the proxy's input, which ends the proxy and its agent.
    pub(super) async fn end(&mut self) -> Option<i32> {
        self.end.cancel();
        timeout(EXIT_LIMIT, self.proxy.wait()).await.ok()?.ok()?.code()
    }

    async fn judge<T>(
        &mut self,
        method: &'static str,
        answer: Result<Result<T, Failure>, Elapsed>,
    ) -> Result<T, TrialError> {
        match answer {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(Failure::Refused { message, .. })) => {
                Err(TrialError::Refused { method, message })
            }
            Ok(Err(Failure::Closed)) => Err(self.last_words().await),
            Err(_) => Err(TrialError::Silent(method)),
        }
    }

    async fn last_words(&mut self) -> TrialError {
        let status = self.end().await;
        let errors = std::fs::read(self.errors.path()).unwrap_or_default();
        let errors = String::from_utf8_lossy(&errors);
        let last = errors.trim().lines().last().unwrap_or("it ended without a word");
        let last = last.trim_start_matches("ringclaw-proxy: ").to_owned();
        if status == Some(TURNED_AWAY.into()) {
            TrialError::TurnedAway(last)
        } else {
            TrialError::Ended(last)
        }
    }
}
