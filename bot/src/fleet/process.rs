//! The life of a proxy's process.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ringclaw_proxy::secrets::Secrets;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long a proxy has to exit: twice what it takes to end everything that its agent started.
const EXIT_LIMIT: Duration = Duration::from_secs(10);
/// How long standard error is read after the exit, should something else hold it open.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// The longest line of standard error, in bytes. A longer one is logged in pieces.
const MAX_LINE: u64 = 16 << 10;
/// Bytes of standard error that are logged in each [`LOG_WINDOW`].
const MAX_LOGGED: usize = 256 << 10;
const LOG_WINDOW: Duration = Duration::from_secs(60);
/// The fewest bytes that a line counts as, since the log adds a prefix to each.
const LEAST_COST: usize = 128;

/// Whatever must be kept until a process has exited, such as its slot in the pool.
pub(crate) type Reservation = Arc<dyn Send + Sync>;

#[derive(Clone, Debug, Default, thiserror::Error)]
#[error("{account}")]
pub(crate) struct Exit {
    pub(super) code: Option<i32>,
    account: String,
}

/// Dropping it ends the process.
pub(super) struct Process {
    end: CancellationToken,
    exit: watch::Receiver<Option<Exit>>,
}

impl Process {
    /// The proxy ends with its input, so it cannot outlive the bot even if that is killed.
    pub(super) fn spawn(
        mut command: Command,
        reservation: Reservation,
        secrets: &Arc<Secrets>,
        tasks: &TaskTracker,
    ) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        // The proxy gets its own process group, so that Ctrl-C reaches only the bot, which then
        // ends things in order.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (end, (exited, exit)) = (CancellationToken::new(), watch::channel(None));
        let last_line = tokio::spawn(log(stderr, Arc::clone(secrets)));
        let status = supervise(child, end.clone());
        tasks.spawn(async move {
            let status = status.await;
            drop(reservation);
            let code = status.as_ref().ok().and_then(ExitStatus::code);
            let status = status.map_or_else(|error| error.to_string(), |s| s.to_string());
            let account = match timeout(DRAIN_LIMIT, last_line).await {
                Ok(Ok(Some(line))) => match line.strip_prefix("ringclaw-proxy: ") {
                    // The proxy's own refusal is a whole explanation.
                    Some(why) if !why.contains(char::is_control) => why.trim_end().into(),
                    _ => format!("{status}; last said {line:?}"),
                },
                _ => status,
            };
            exited.send_replace(Some(Exit { code, account }));
        });
        Ok((Self { end, exit }, stdin, stdout))
    }

    /// Cancelling it ends the process.
    pub(super) fn end_token(&self) -> CancellationToken {
        self.end.clone()
    }

    /// Changes once the process has gone.
    pub(super) fn watch(&self) -> watch::Receiver<Option<Exit>> {
        self.exit.clone()
    }

    pub(super) async fn exit(&self) -> Exit {
        let mut exit = self.exit.clone();
        exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone()).unwrap_or_default()
    }

    /// Ends the process, and says what became of it.
    pub(super) async fn end(&self) -> Exit {
        self.end.cancel();
        self.exit().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end.cancel();
    }
}

async fn supervise(mut child: Child, end: CancellationToken) -> io::Result<ExitStatus> {
    if let Some(status) = end.run_until_cancelled(child.wait()).await {
        return status;
    }
    // The child is not yet reaped, so the id is still the proxy's. SIGKILL would leave it no time
    // to clean up.
    if let Some(pid) = child.id() {
        let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM);
    }
    if timeout(EXIT_LIMIT, child.wait()).await.is_err() {
        child.start_kill()?;
    }
    child.wait().await
}

/// Logs what the proxy and the agent write on standard error, and gives the last line.
async fn log(stderr: ChildStderr, secrets: Arc<Secrets>) -> Option<String> {
    let (mut stderr, mut bytes, mut last) = (BufReader::new(stderr), Vec::new(), Vec::new());
    let clean = |bytes: &[u8]| secrets.remove(String::from_utf8_lossy(bytes).trim());
    let (mut since, mut logged) = (Instant::now(), 0);
    while let Ok(1..) = (&mut stderr).take(MAX_LINE).read_until(b'\n', &mut bytes).await {
        if since.elapsed() >= LOG_WINDOW {
            (since, logged) = (Instant::now(), 0);
        }
        if !bytes.trim_ascii().is_empty() {
            if logged < MAX_LOGGED {
                tracing::info!(line = clean(&bytes), "agent stderr");
                logged += bytes.len().max(LEAST_COST);
                if logged >= MAX_LOGGED {
                    tracing::warn!(
                        "an agent floods its stderr; the rest of this minute's is not logged"
                    );
                }
            }
            std::mem::swap(&mut last, &mut bytes);
        }
        bytes.clear();
        // One read can hold thousands of lines, and a revoke must not wait behind them.
        consume_budget().await;
    }
    (!last.is_empty()).then(|| clean(&last))
}
