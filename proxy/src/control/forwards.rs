//! Leads connections from the host to a server in the sandbox, for `ringclaw forward`.
//!
//! Each forward is a Unix socket. Its first connection carries nothing, and the forward lasts as long
//! as that stays open. Each later one gets a byte if the server has answered, and is then joined to it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::geteuid;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::bound::Bound;
use crate::keeper::Loopback;
use crate::policy::Network;
use crate::services::{LOCALHOST, Services};

/// Forwards and their connections together. Further connections wait.
const MAX_OPEN: usize = 128;
/// How long a forward waits for its first connection, and a connection for the server.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Forwards {
    /// The controller's calls come on a thread that has no runtime.
    runtime: Handle,
    loopback: Option<Loopback>,
    gateway_port: u16,
    network: Network,
    slots: Arc<Semaphore>,
}

impl Forwards {
    pub(crate) fn new(loopback: Option<Loopback>, gateway_port: u16, network: Network) -> Self {
        let (runtime, slots) = (Handle::current(), Arc::new(Semaphore::new(MAX_OPEN)));
        Self { runtime, loopback, gateway_port, network, slots }
    }

    pub(super) fn open(&self, port: u16, socket: PathBuf) -> Result<(), String> {
        let loopback = self.admit(port)?;
        let slot = Arc::clone(&self.slots).try_acquire_owned();
        let slot = slot.map_err(|_| format!("{MAX_OPEN} connections are forwarded already"))?;
        let _entered = self.runtime.enter();
        let listener = UnixListener::bind(&socket)
            .map_err(|why| format!("cannot listen on {socket:?}: {why}"))?;
        let (bound, slots) = (Bound(socket), Arc::clone(&self.slots));
        self.runtime.spawn(async move {
            _ = serve(&listener, loopback, port, slots).await;
            drop((bound, slot));
        });
        Ok(())
    }

    fn admit(&self, port: u16) -> Result<Loopback, String> {
        let services = Services::of(&self.network, self.gateway_port).targets;
        let is_listed = LOCALHOST.iter().any(|&it| services.contains_key(&(it, port).into()));
        match (&self.network, &self.loopback) {
            (Network::WordsOnly, _) => Err("a guest's session has no server to show".into()),
            (_, None) => {
                Err("under Landlock a session cannot start a server; use bubblewrap".into())
            }
            _ if port == self.gateway_port => {
                Err(format!("port {port} is RingClaw's own gateway, which is never shown"))
            }
            // This would also lead each connection round in a circle.
            (Network::Listed { key, .. }, _) if is_listed => {
                Err(format!("port {port} is the host's own server, since {key} lists it"))
            }
            (_, Some(loopback)) => Ok(loopback.clone()),
        }
    }
}

async fn serve(
    listener: &UnixListener,
    loopback: Loopback,
    port: u16,
    slots: Arc<Semaphore>,
) -> io::Result<()> {
    let mut first = timeout(CONNECT_LIMIT, accept(listener)).await??;
    // Dropping these ends every connection.
    let mut joined = JoinSet::new();
    loop {
        let next = async { (accept(listener).await, Arc::clone(&slots).acquire_owned().await) };
        let (caller, slot) = tokio::select! {
            _ = first.read_u8() => return Ok(()),
            next = next => next,
        };
        while joined.try_join_next().is_some() {}
        let (caller, loopback) = (caller?, loopback.clone());
        joined.spawn(async move {
            _ = join(caller, &loopback, port).await;
            drop(slot);
        });
    }
}

async fn accept(listener: &UnixListener) -> io::Result<UnixStream> {
    loop {
        let (stream, _) = listener.accept().await?;
        if super::peer::user(&stream).is_ok_and(|user| user == geteuid()) {
            return Ok(stream);
        }
    }
}

async fn join(mut caller: UnixStream, loopback: &Loopback, port: u16) -> io::Result<()> {
    for address in LOCALHOST {
        let connecting = timeout(CONNECT_LIMIT, loopback.connect((address, port).into()));
        if let Ok(mut server) = connecting.await? {
            caller.write_u8(0).await?;
            return copy_bidirectional(&mut caller, &mut server).await.map(drop);
        }
    }
    Ok(())
}
