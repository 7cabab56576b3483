//! The way from the gateway to a server on a sandbox's own loopback.
//!
//! `NO_PROXY` cannot leave out one port, so a request for such a server can come to the gateway.
//! The keeper makes that connection, from inside, and so it can reach nothing new.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net as blocking;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest, copy_bidirectional};
use tokio::net::{TcpStream, UnixDatagram, UnixStream};

/// The gateway's end. Each datagram holds an address, and a stream to join to it.
pub(crate) struct Loopback(UnixDatagram);

impl Loopback {
    pub(crate) fn new(handed: OwnedFd) -> io::Result<Self> {
        let socket = blocking::UnixDatagram::from(handed);
        socket.set_nonblocking(true)?;
        UnixDatagram::from_std(socket).map(Self)
    }

    pub(crate) async fn connect(&self, to: SocketAddr) -> io::Result<UnixStream> {
        let ((mut ours, theirs), address) = (UnixStream::pair()?, to.to_string());
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let (stream, mut attached) = ([theirs.as_fd()], SendAncillaryBuffer::new(&mut space));
            attached.push(SendAncillaryMessage::ScmRights(&stream));
            let text = [IoSlice::new(address.as_bytes())];
            Ok(sendmsg(&self.0, &text, &mut attached, SendFlags::empty())?)
        };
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
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut text, mut attached) = ([0; 64], RecvAncillaryBuffer::new(&mut space));
    let got =
        recvmsg(socket, &mut [IoSliceMut::new(&mut text)], &mut attached, RecvFlags::empty())?;
    let stream = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut handed) => handed.next(),
        _ => None,
    });
    stream.iter().try_for_each(|it| fcntl(it, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map(drop))?;
    let address = text.get(..got.bytes).and_then(|text| str::from_utf8(text).ok()?.parse().ok());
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
