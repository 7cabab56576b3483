//! The proxy's end of the control socket.

use std::path::{Path, PathBuf};
use std::{fs, io, time::Duration};

use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use jsonrpsee::core::{RpcResult, async_trait};
use jsonrpsee::types::ErrorObject;
use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;
use serde_json::{Value, json};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};

use super::{
    AUDIT, Assigned, Command, ControlServer, Granted, Level, MAX_MESSAGE, MAX_UNREAD, Revoked,
    Status,
};
use crate::audit::{Event, Kind};
use crate::wire::Refusal;
use crate::{Permits, Role};

/// Calls that may wait for an answer.
const MAX_CALLS: usize = 1024;
/// Bytes of audit events in one turn of the bot's. More could rotate older events out of its log.
const OWNERS_RATION: usize = 2 << 20;
const GUESTS_RATION: usize = 128 << 10;

/// The one controller, for as long as it is connected.
pub(crate) struct Link {
    /// Ends when the controller disconnects.
    pub(crate) commands: mpsc::UnboundedReceiver<Command>,
    messages: mpsc::Sender<String>,
    task: tokio::task::JoinHandle<()>,
    ration: usize,
    /// Bytes of events since the last turn began.
    spent: usize,
}

/// A socket's path, which is removed with it.
struct Bound(PathBuf);

impl Drop for Bound {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

impl Link {
    /// Listens at `path` until a process of our own user connects, and then no longer.
    pub(crate) async fn accept(path: &Path) -> io::Result<Self> {
        // The socket takes its mode as it is made: a later `chmod` would leave a gap.
        let mask = umask(Mode::from_bits_truncate(0o177));
        let listener = UnixListener::bind(path);
        umask(mask);
        let (listener, _bound) = (listener?, Bound(path.into()));
        loop {
            let (stream, _) = listener.accept().await?;
            if super::peer::user(&stream)? == geteuid() {
                let ((gate, commands), (messages, unsent)) =
                    (mpsc::unbounded_channel(), mpsc::channel(MAX_UNREAD));
                let task =
                    tokio::spawn(converse(stream, Handler(gate), messages.downgrade(), unsent));
                return Ok(Self { commands, messages, task, ration: usize::MAX, spent: 0 });
            }
        }
    }

    /// Sends an event, and says whether it could. A controller that lags is disconnected.
    pub(crate) fn report(&mut self, event: &Event) -> bool {
        let message = json!({"jsonrpc": "2.0", "method": AUDIT, "params": event}).to_string();
        let earlier = if matches!(event.kind, Kind::Turn { .. }) { 0 } else { self.spent };
        self.spent = earlier.saturating_add(message.len());
        self.messages.try_send(message).inspect_err(|_| self.task.abort()).is_ok()
    }

    /// Limits the events of each turn, under the bot.
    pub(crate) fn rationed(self, permits: &Permits) -> Self {
        let ration = if permits.may_ask_client() { OWNERS_RATION } else { GUESTS_RATION };
        if permits.confinement.under_bot { Self { ration, ..self } } else { self }
    }

    /// Why the agent must be ended, if this turn is past its ration.
    pub(crate) fn flood(&self) -> Option<String> {
        let limit = self.ration >> 10;
        (self.spent > self.ration)
            .then(|| format!("it caused over {limit} KiB of audit events in one turn, the limit"))
    }

    /// Lets the last answers and events out.
    pub(crate) async fn close(self) {
        let Self { commands, messages, task, .. } = self;
        // First, so that no answer waits at its barrier.
        drop(commands);
        tokio::task::yield_now().await;
        drop(messages);
        _ = tokio::time::timeout(Duration::from_millis(500), task).await;
    }
}

async fn converse(
    mut stream: UnixStream,
    handler: Handler,
    answers: mpsc::WeakSender<String>,
    mut unsent: mpsc::Receiver<String>,
) {
    let (read, write) = stream.split();
    let mut lines = FramedRead::new(read, LinesCodec::new_with_max_length(MAX_MESSAGE));
    let mut sink = FramedWrite::new(write, LinesCodec::new());
    let module = handler.into_rpc();
    let call = async |line: String| match module.raw_json_request(&line, 1).await {
        Ok((answer, _)) => answer.get().to_owned(),
        Err(error) => {
            let message = format!("expected a JSON-RPC 2.0 request with an id: {error}");
            let refusal = if error.is_data() {
                Refusal::invalid(message)
            } else {
                Refusal::not_json(message)
            };
            json!({"jsonrpc": "2.0", "id": Value::Null, "error": refusal}).to_string()
        }
    };
    let reading = async {
        let mut calls = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(answer) = calls.next() => answers.upgrade()?.try_send(answer).ok()?,
                line = lines.next(), if calls.len() < MAX_CALLS => match line?.ok()? {
                    line if line.trim().is_empty() => {}
                    line => calls.push(call(line)),
                },
            }
        }
    };
    let writing = async {
        let mut messages = futures_util::stream::poll_fn(|cx| unsent.poll_recv(cx)).map(Ok);
        sink.send_all(&mut messages).await
    };
    let _: Option<()> = tokio::select! {
        end = reading => end,
        _ = writing => None,
    };
}

struct Handler(mpsc::UnboundedSender<Command>);

impl Handler {
    async fn ask<T>(
        &self,
        command: impl FnOnce(oneshot::Sender<Result<T, Refusal>>) -> Command,
    ) -> RpcResult<T> {
        let (reply, answer) = oneshot::channel();
        _ = self.0.send(command(reply));
        let answer = answer.await.unwrap_or_else(|_| Err(Refusal::failed("the proxy is ending")));
        // The gate answers from another thread, which has yet to report what the call did.
        let (barrier, reached) = oneshot::channel();
        _ = self.0.send(Command::Barrier(barrier));
        _ = reached.await;
        answer.map_err(|refusal| ErrorObject::owned(refusal.code, refusal.message, None::<()>))
    }
}

#[async_trait]
impl ControlServer for Handler {
    async fn assign(
        &self,
        session: String,
        role: Role,
        sender: Option<String>,
        conversation: Option<String>,
    ) -> RpcResult<Assigned> {
        self.ask(|reply| Command::Assign { session, role, sender, conversation, reply }).await
    }

    async fn grant(&self, ttl_ms: u64) -> RpcResult<Granted> {
        self.ask(|reply| Command::Grant(Duration::from_millis(ttl_ms), reply)).await
    }

    async fn revoke(&self) -> RpcResult<Revoked> {
        self.ask(Command::Revoke).await
    }

    async fn demote(&self) -> RpcResult<Revoked> {
        self.ask(Command::Demote).await
    }

    async fn elevate(&self, session: String, level: Level, ttl_ms: Option<u64>) -> RpcResult<()> {
        let ttl = ttl_ms.map(Duration::from_millis);
        self.ask(|reply| Command::Elevate { session, level, ttl, reply }).await
    }

    async fn decide(&self, request: u64, allow: bool) -> RpcResult<()> {
        self.ask(|reply| Command::Decide { request, allow, reply }).await
    }

    async fn status(&self) -> RpcResult<Status> {
        self.ask(Command::Status).await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_answer_waits_for_the_events_of_its_call_but_not_for_a_gate_that_has_gone() {
        for has_gone in [false, true] {
            let (gate, mut commands) = mpsc::unbounded_channel();
            let handler = Handler(gate);
            let mut call = handler.revoke();
            assert!((&mut call).now_or_never().is_none());
            let Ok(Command::Revoke(reply)) = commands.try_recv() else { panic!("no revoke") };
            reply.send(Ok(Revoked::default())).unwrap();
            assert!((&mut call).now_or_never().is_none());
            match has_gone {
                true => drop(commands),
                false => drop(commands.try_recv().unwrap()),
            }
            assert_eq!(call.now_or_never(), Some(Ok(Revoked::default())));
        }
    }
}
