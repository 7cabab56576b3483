//! The proxy's end of the control socket.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{io, time::Duration};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jsonrpsee::RpcModule;
use jsonrpsee::core::{RpcResult, async_trait};
use jsonrpsee::types::ErrorObject;
use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::sync::{mpsc, oneshot};

use super::bound::Bound;
use super::{
    AUDIT, Assigned, Command, ControlServer, Forwards, Granted, Level, MAX_UNREAD, Revoked, Status,
};
use crate::audit::{Event, Kind};
use crate::wire::{Outbox, Refusal};
use crate::{Permits, Role};

/// Calls that may wait for an answer.
const MAX_CALLS: usize = 1024;
/// The bytes of audit events that one turn may cause. More could rotate older events out of the bot's log.
const OWNERS_RATION: usize = 2 << 20;
const GUESTS_RATION: usize = 128 << 10;

/// The state of the controller's connection. It does no I/O: lines go in, and commands and lines come out.
pub(crate) struct Link {
    pub(crate) outbox: Outbox,
    /// Whether it must be disconnected, since it lags or has sent what is not text.
    pub(crate) is_broken: bool,
    /// This is set once the agent is in a sandbox.
    pub(crate) forwards: Arc<OnceLock<Forwards>>,
    methods: Arc<RpcModule<Handler>>,
    /// The calls under way, each of which yields its answer. They wait only for the gate, so they need
    /// no waker.
    calls: Vec<BoxFuture<'static, String>>,
    commands: mpsc::UnboundedReceiver<Command>,
    /// The outbox holds no more messages than this.
    unread: usize,
    ration: usize,
    /// Bytes of events since the last turn began.
    spent: usize,
}

/// Listens at `path` until a process of our own user connects, and then no longer.
pub(crate) async fn accept(path: &Path) -> io::Result<UnixStream> {
    // The socket takes its mode as it is made: a later `chmod` would leave a gap.
    let mask = umask(Mode::from_bits_truncate(0o177));
    let listener = UnixListener::bind(path);
    umask(mask);
    let (listener, _bound) = (listener?, Bound(path.into()));
    loop {
        let (stream, _) = listener.accept().await?;
        if super::peer::user(&stream)? == geteuid() {
            return stream.into_std();
        }
    }
}

impl Link {
    pub(crate) fn new(permits: &Permits) -> Self {
        let (gate, commands) = mpsc::unbounded_channel();
        let ration = if permits.may_ask_client() { OWNERS_RATION } else { GUESTS_RATION };
        let forwards = Arc::default();
        Self {
            outbox: Outbox::default(),
            is_broken: false,
            methods: Arc::new(Handler { gate, forwards: Arc::clone(&forwards) }.into_rpc()),
            forwards,
            calls: Vec::new(),
            commands,
            unread: 0,
            ration: if permits.confinement.under_bot { ration } else { usize::MAX },
            spent: 0,
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.calls.len() < MAX_CALLS
    }

    pub(crate) fn receive(&mut self, line: &[u8]) {
        match str::from_utf8(line) {
            Err(_) => self.is_broken = true,
            Ok(line) if self.is_broken || line.trim().is_empty() => {}
            Ok(line) => self.calls.push(answer(Arc::clone(&self.methods), line.into()).boxed()),
        }
    }

    /// Returns the controller's next command, and collects the answers that are ready.
    pub(crate) fn next_command(&mut self) -> Option<Command> {
        if self.commands.is_empty() {
            self.collect_answers();
        }
        self.commands.try_recv().ok()
    }

    /// Report the gate's events first, so that each comes before the answer of the call that caused it.
    pub(crate) fn collect_answers(&mut self) {
        for mut call in std::mem::take(&mut self.calls) {
            match (&mut call).now_or_never() {
                Some(answer) => self.send(&answer),
                None => self.calls.push(call),
            }
        }
    }

    /// Sends an event, and says whether it could.
    pub(crate) fn report(&mut self, event: &Event) -> bool {
        let message = json!({"jsonrpc": "2.0", "method": AUDIT, "params": event}).to_string();
        let earlier = if matches!(event.kind, Kind::Turn { .. }) { 0 } else { self.spent };
        self.spent = earlier.saturating_add(message.len());
        self.send(&message);
        !self.is_broken
    }

    fn send(&mut self, message: &str) {
        if self.unread == MAX_UNREAD && !self.is_broken {
            self.unread = memchr::memchr_iter(b'\n', self.outbox.unwritten()).count();
            self.is_broken = self.unread == MAX_UNREAD;
        }
        if !self.is_broken {
            self.unread += 1;
            self.outbox.forward(message);
        }
    }

    /// Why the agent must be ended, if this turn is past its ration.
    pub(crate) fn flood(&self) -> Option<String> {
        let limit = self.ration >> 10;
        (self.spent > self.ration)
            .then(|| format!("it caused over {limit} KiB of audit events in one turn, the limit"))
    }
}

async fn answer(methods: Arc<RpcModule<Handler>>, line: String) -> String {
    match methods.raw_json_request(&line, 1).await {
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
    }
}

struct Handler {
    gate: mpsc::UnboundedSender<Command>,
    forwards: Arc<OnceLock<Forwards>>,
}

impl Handler {
    async fn ask<T>(
        &self,
        command: impl FnOnce(oneshot::Sender<Result<T, Refusal>>) -> Command,
    ) -> RpcResult<T> {
        let (reply, answer) = oneshot::channel();
        _ = self.gate.send(command(reply));
        let answer = answer.await.unwrap_or_else(|_| Err(Refusal::failed("the proxy is ending")));
        answer.map_err(refused)
    }
}

fn refused(refusal: Refusal) -> ErrorObject<'static> {
    ErrorObject::owned(refusal.code, refusal.message, None::<()>)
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

    async fn forward(&self, port: u16, socket: PathBuf) -> RpcResult<()> {
        let on_host = || "its agent has no sandbox, so its servers are on the host already".into();
        let opened = self.forwards.get().ok_or_else(on_host).and_then(|it| it.open(port, socket));
        opened.map_err(|why| refused(Refusal::failed(why)))
    }

    async fn status(&self) -> RpcResult<Status> {
        self.ask(Command::Status).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AgentPolicy;
    use crate::audit::Subject;

    fn link() -> Link {
        Link::new(&Permits::of(
            &AgentPolicy::default(),
            &[],
            &crate::SessionContext::at_host(crate::Role::Owner),
        ))
    }

    fn event() -> Event {
        Event { subject: Subject::default(), kind: Kind::ProxyStopped }
    }

    #[test]
    fn a_calls_events_come_before_its_answer() {
        let mut link = link();
        link.receive(br#"{"jsonrpc":"2.0","id":7,"method":"revoke"}"#);
        let Some(Command::Revoke(reply)) = link.next_command() else { panic!("no revoke") };
        reply.send(Ok(Revoked::default())).unwrap();
        link.report(&event());
        assert!(link.next_command().is_none());
        let sent = serde_json::Deserializer::from_slice(link.outbox.unwritten()).into_iter();
        let ids: Vec<_> = sent.map(|it: Result<Value, _>| it.unwrap()["id"].clone()).collect();
        assert_eq!(ids, [Value::Null, 7.into()]);
    }

    #[test]
    fn only_a_controller_that_lags_is_given_up() {
        for reads in [true, false] {
            let mut link = link();
            let mut report = || {
                link.outbox.advance(if reads { link.outbox.unwritten().len() / 2 } else { 0 });
                link.report(&event())
            };
            let reported = (0..3 * MAX_UNREAD).filter(|_| report()).count();
            assert_eq!(reported, if reads { 3 * MAX_UNREAD } else { MAX_UNREAD });
        }
    }
}
