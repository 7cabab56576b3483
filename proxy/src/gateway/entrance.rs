//! How a sandbox's connections reach the gateway.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};

use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_util::either::Either;

use crate::bridge::Stream;

pub(super) type Caller = Either<TcpStream, Stream>;

pub(crate) struct Entrance {
    /// The gateway's address, as the sandbox knows it.
    pub(crate) address: SocketAddr,
    callers: Either<TcpListener, mpsc::Receiver<Stream>>,
}

impl Entrance {
    pub(crate) fn on_socket(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok(Self { address, callers: Either::Left(TcpListener::from_std(listener)?) })
    }

    /// Takes connections from a container's bridge. There is no port on the host, so no other user can
    /// call it.
    pub(crate) fn over_bridge(port: u16, callers: mpsc::Receiver<Stream>) -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, port).into(), callers: Either::Right(callers) }
    }

    /// Returns the next connection, or `None` once the link to the bridge has closed.
    pub(super) async fn accept(&mut self) -> Option<io::Result<Caller>> {
        match &mut self.callers {
            Either::Left(listener) => Some(listener.accept().await.map(|(caller, _)| {
                // A reply comes a few bytes at a time, and none should wait for the next.
                _ = caller.set_nodelay(true);
                Either::Left(caller)
            })),
            Either::Right(callers) => callers.recv().await.map(Either::Right).map(Ok),
        }
    }
}

/// Sends a refusal and closes. It never waits, since a new connection has room for a short reply.
pub(super) fn dismiss(caller: Caller, reply: &[u8]) {
    match caller {
        Either::Left(socket) => _ = socket.into_std().and_then(|mut it| it.write_all(reply)),
        Either::Right(mut stream) => _ = stream.write_all(reply).now_or_never(),
    }
}
