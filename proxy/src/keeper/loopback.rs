//! The way from the gateway to a server on a sandbox's own loopback.
//!
//! `NO_PROXY` cannot leave out one port, so a request for such a server can come to the gateway.
//! The keeper makes that connection, from inside, and so it can reach nothing new.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net as blocking;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest, copy_bidirectional};
use tokio::net::{TcpStream, UnixDatagram, UnixStream};

use super::descriptors;

/// The gateway's end. Each datagram holds an address, and a stream to join to it.
#[derive(Clone)]
pub(crate) struct Loopback(Arc<UnixDatagram>);

impl Loopback {
    pub(crate) fn new(handed: OwnedFd) -> io::Result<Self> {
        let socket = blocking::UnixDatagram::from(handed);
        socket.set_nonblocking(true)?;
        UnixDatagram::from_std(socket).map(Arc::new).map(Self)
    }

    pub(crate) async fn connect(&self, to: SocketAddr) -> io::Result<UnixStream> {
        let ((mut ours, theirs), address) = (UnixStream::pair()?, to.to_string());
        let send = || descriptors::send(self.0.as_fd(), address.as_bytes(), Some(theirs.as_fd()));
        self.0.async_io(Interest::WRITABLE, send).await?;
        drop(theirs);
        // One byte says that a server has answered.
        ours.read_u8().await.map(|_| ours)
    }
}

/// Starts to `serve` each of the gateway's streams, and gives the gateway's end.
pub(crate) fn open<F: Future<Output = io::Result<()>> + Send + 'static>(
    serve: impl Fn(SocketAddr, UnixStream) -> F + Send + 'static,
) -> io::Result<OwnedFd> {
    let (ours, theirs) = UnixDatagram::pair()?;
    tokio::spawn(async move {
        while let Ok(order) = ours.async_io(Interest::READABLE, || receive(&ours)).await {
            if let Some((to, Ok(stream))) =
                order.map(|(to, it)| (to, UnixStream::from_std(it.into())))
            {
                tokio::spawn(serve(to, stream));
            }
        }
    });
    theirs.into_std().map(Into::into)
}

fn receive(socket: &UnixDatagram) -> io::Result<Option<(SocketAddr, OwnedFd)>> {
    let mut text = [0; 64];
    let (length, stream) = descriptors::receive(socket.as_fd(), &mut text)?;
    let address = text.get(..length).and_then(|text| str::from_utf8(text).ok()?.parse().ok());
    Ok(address.zip(stream))
}

pub(crate) async fn join(
    to: SocketAddr,
    mut gateway: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut server = TcpStream::connect(to).await?;
    server.set_nodelay(true)?;
    gateway.write_u8(0).await?;
    copy_bidirectional(&mut gateway, &mut server).await.map(drop)
}
