//! The proxy's end of its socket in `proxies/`.

use std::sync::Arc;
use std::{io, time::Duration};

use futures_util::{StreamExt, stream};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, geteuid};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::folder::{Entry, Folder};
use super::{Narrowed, REVOKE_WITHIN, Report, Request, SessionReport, receive, send};
use crate::Home;
use crate::control::peer;

/// Connections that are served at once. Others wait in the kernel.
const MAX_CONNECTIONS: usize = 64;
/// The longest request, in bytes.
const MAX_REQUEST: usize = 1024;
/// How long to wait after a connection could not be accepted, as when descriptors have run out.
const ACCEPT_AGAIN: Duration = Duration::from_millis(100);

/// A call from `ringclaw status` or `ringclaw revoke`, on its way to the gate.
pub(crate) enum Call {
    Status(oneshot::Sender<Vec<SessionReport>>),
    Revoke { stop: bool, reply: oneshot::Sender<Narrowed> },
}

/// `ringclaw status` can see this proxy until this is dropped.
pub(crate) struct Endpoint {
    folder: Arc<Folder>,
    entry: Entry,
    listener: Arc<UnixListener>,
    server: Option<AbortOnDropHandle<()>>,
}

impl Endpoint {
    /// Makes the home if there is none. Calls wait until [`Self::serve`].
    pub(crate) fn open(home: &Home, nonce: u32) -> io::Result<Self> {
        let folder = Folder::create(home)?;
        let (listener, entry) = folder.listen(nonce)?;
        Ok(Self { folder: folder.into(), entry, listener: listener.into(), server: None })
    }

    /// `about` is the report without its sessions.
    pub(crate) fn serve(&mut self, about: Report) -> mpsc::Receiver<Call> {
        let (gate, calls) = mpsc::channel(MAX_CONNECTIONS);
        let (folder, listener) = (Arc::clone(&self.folder), Arc::clone(&self.listener));
        self.server = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            sweep(&folder).await;
            let accepted = stream::poll_fn(|cx| listener.poll_accept(cx).map(Some));
            let serve = async |accepted: io::Result<(UnixStream, _)>| match accepted {
                Ok((stream, _)) => _ = timeout(REVOKE_WITHIN, answer(stream, &about, &gate)).await,
                Err(_) => sleep(ACCEPT_AGAIN).await,
            };
            accepted.for_each_concurrent(MAX_CONNECTIONS, serve).await;
        })));
        calls
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.folder.remove(&self.entry);
    }
}

/// Removes the sockets of proxies that were killed, without waking any that runs.
async fn sweep(folder: &Folder) {
    for entry in folder.entries().unwrap_or_default() {
        if kill(Pid::from_raw(entry.pid.cast_signed()), None) == Err(Errno::ESRCH) {
            _ = folder.connect(&entry).await;
        }
    }
}

/// A revoke is carried out even if the caller has given up waiting.
async fn answer(mut stream: UnixStream, about: &Report, gate: &mpsc::Sender<Call>) -> Option<()> {
    let user = peer::user(&stream).ok()?;
    if user != geteuid() && !user.is_root() {
        return None;
    }
    match receive(&mut stream, MAX_REQUEST).await.ok()? {
        Request::Status => {
            let (reply, sessions) = oneshot::channel();
            gate.send(Call::Status(reply)).await.ok()?;
            send(&mut stream, Report { sessions: sessions.await.ok()?, ..about.clone() }).await.ok()
        }
        Request::Revoke { stop } => {
            let (reply, narrowed) = oneshot::channel();
            gate.send(Call::Revoke { stop, reply }).await.ok()?;
            send(&mut stream, narrowed.await.ok()?).await.ok()
        }
    }
}
