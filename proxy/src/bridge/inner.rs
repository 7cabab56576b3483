//! The container's first process. When it ends, the kernel ends every other.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional, split,
};
use tokio::net::{TcpListener, UnixStream, unix::pipe};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::sleep;

use super::mux::{self, Opener, Stream};
use super::{AGENT, GREETING, KEEPER, LOOPBACK, pour};
use crate::keeper::{Keeper, join_loopback};
use crate::kernel;
use crate::launch::Launch;
use crate::process::{self, Exit, Stop};

/// This is a little over the gateway's limit, so that the gateway is the one to refuse and say why.
const MAX_CALLERS: usize = 300;

/// Runs as the first process of a container, whose standard streams lead to a proxy. Gives the
/// agent's exit status.
pub async fn bridge() -> io::Result<u8> {
    kernel::shut_out_others()?;
    let (mut stop, (arrive, arrivals)) = (Stop::listen()?, mpsc::unbounded_channel());
    io::stdout().write_all(GREETING.as_bytes())?;
    // Some engines give sockets, which work as pipes do.
    let reader =
        BufReader::new(pipe::Receiver::from_owned_fd_unchecked(own(io::stdin().as_fd())?)?);
    let writer = pipe::Sender::from_owned_fd_unchecked(own(io::stdout().as_fd())?)?;
    let (opener, traffic) =
        mux::start(reader, writer, yamux::Mode::Server, move |it| _ = arrive.send(it));
    let mut traffic = tokio::spawn(traffic);
    let status = tokio::select! {
        status = serve(opener, arrivals) => status?,
        // The proxy has gone, perhaps killed.
        _ = &mut traffic => return Ok(1),
        () = stop.asked() => return Ok(1),
    };
    // The proxy hangs up once it has read everything. An engine may lose output if we exit earlier.
    tokio::select! {
        _ = traffic => {}
        () = stop.asked() => {}
    }
    Ok(status)
}

fn own(stream: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(stream, true)?;
    stream.try_clone_to_owned()
}

async fn serve(opener: Opener, mut arrivals: mpsc::UnboundedReceiver<Stream>) -> io::Result<u8> {
    let mut link = expect(KEEPER, arrivals.recv().await).await?;
    // Long orders fill the stream's window, and the next stream opens only once they are read.
    let mut orders = String::new();
    link.read_line(&mut orders).await?;
    let (from_client, to_client) = split(expect(AGENT, arrivals.recv().await).await?);
    let launch = settle(serde_json::from_str(&orders)?)?;
    let mut child_ended = signal(SignalKind::child())?;
    let (Keeper { pid, socket, agent_input, agent_output, .. }, gateway) =
        Keeper::start(None, &launch)?;
    let gateway = gateway.ok_or_else(|| io::Error::other("the keeper opened no gateway"))?;
    gateway.set_nonblocking(true)?;
    socket.set_nonblocking(true)?;
    let (mut answers, requests) = UnixStream::from_std(socket)?.into_split();
    link.write_u8(0).await?;

    let (from_proxy, mut to_proxy) = split(link);
    tokio::spawn(pour(from_proxy, requests));
    tokio::spawn(pour(from_client, pipe::Sender::from_owned_fd(agent_input)?));
    let output = pour(pipe::Receiver::from_owned_fd(agent_output)?, to_client);
    let mut exit = None;
    let keeper_ends = async {
        while process::reap(Exit::of(pid, &mut exit)) && exit.is_none() {
            child_ended.recv().await;
        }
        // If the keeper was killed, what it started may still hold the agent's output open.
        process::kill_all();
    };
    tokio::select! {
        _ = async { tokio::join!(keeper_ends, output, tokio::io::copy(&mut answers, &mut to_proxy)) } => {}
        () = lead_out(TcpListener::from_std(gateway)?, opener) => {}
        () = lead_in(arrivals) => {}
    }
    _ = to_proxy.shutdown().await;
    Ok(exit.map_or(1, Exit::status))
}

async fn expect(purpose: u8, stream: Option<Stream>) -> io::Result<BufReader<Stream>> {
    let mut stream = BufReader::new(stream.ok_or(io::ErrorKind::BrokenPipe)?);
    let is_right = stream.read_u8().await? == purpose;
    is_right
        .then_some(stream)
        .ok_or_else(|| io::Error::other("the proxy's streams are out of order"))
}

/// Adds what only the container knows, and refuses what would fail later with no clear cause.
fn settle(mut launch: Launch) -> io::Result<Launch> {
    if let (Some(ours), Ok(images)) = (launch.var("PATH"), std::env::var("PATH")) {
        let copies = launch.env.values_mut().filter(|value| **value == ours);
        copies.for_each(|path| *path = format!("{images}:{ours}"));
    }
    if tempfile::tempfile().is_err() {
        return Err(io::Error::other(
            "the container cannot write its folders: unset sandbox.docker.user, use the backend \"podman\" for a rootless podman, and share your home with an engine's virtual machine",
        ));
    }
    if let Some(lacking) = launch.landmark.as_ref().filter(|it| it.symlink_metadata().is_err()) {
        return Err(io::Error::other(format!(
            "the container does not see {lacking:?}: share its folder with the engine's virtual machine"
        )));
    }
    match launch.command.first().filter(|_| launch.has_agent()) {
        Some(agent) if crate::programs::find(agent, launch.var("PATH").as_deref()).is_err() => {
            Err(io::Error::other(format!("the image has no {agent:?}")))
        }
        _ => Ok(launch),
    }
}

/// Carries each connection to the gateway's port out to the gateway.
async fn lead_out(listener: TcpListener, opener: Opener) {
    let slots = Arc::new(Semaphore::new(MAX_CALLERS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let Ok((mut caller, _)) = listener.accept().await else {
            sleep(Duration::from_secs(1)).await;
            continue;
        };
        let Ok(mut stream) = opener.open(&[]).await else { continue };
        tokio::spawn(async move {
            _ = caller.set_nodelay(true);
            _ = copy_bidirectional(&mut caller, &mut stream).await;
            drop(slot);
        });
    }
}

/// Joins each further stream to the server that it names, on the container's own loopback.
async fn lead_in(mut arrivals: mpsc::UnboundedReceiver<Stream>) {
    while let Some(stream) = arrivals.recv().await {
        tokio::spawn(async move {
            let (mut stream, mut to) = (expect(LOOPBACK, Some(stream)).await?, String::new());
            stream.read_line(&mut to).await?;
            join_loopback(to.trim().parse().map_err(io::Error::other)?, stream).await
        });
    }
}
