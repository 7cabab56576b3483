//! The proxy's end of the link to the bridge. It has its own thread, since starting a sandbox blocks
//! the proxy's.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional, split,
};
use tokio::net::{UnixStream, unix::pipe};
use tokio::sync::mpsc;

use super::mux::{self, Opener, Stream};
use super::{AGENT, GREETING, KEEPER, LOOPBACK, pour};
use crate::audit::clip;
use crate::keeper::{Keeper, open_loopback};
use crate::launch::Launch;
use crate::process::{output_within, pid_of};

/// The kind of the error for an image whose keeper is not of this version.
pub(crate) const OTHER_VERSION: io::ErrorKind = io::ErrorKind::InvalidData;
/// An engine's virtual machine may have to wake up first.
const READY_WITHIN: Duration = Duration::from_secs(60);
/// Connections that may wait for the gateway.
const MAX_WAITING: usize = 512;
/// The most that is read of a greeting, or of the engine's complaint, in bytes.
const MAX_SAID: u64 = 2000;

/// Our ends of the streams that the proxy uses as it would a keeper's descriptors.
struct Ends {
    engine_input: OwnedFd,
    engine_output: OwnedFd,
    socket: StdStream,
    agent_input: OwnedFd,
    agent_output: OwnedFd,
    gateway: mpsc::Sender<Stream>,
}

/// Runs `engine`, which must start the inner end, and waits until its keeper is in place. Also
/// gives the connections that programs in there make to the gateway.
pub(crate) fn connect(
    mut engine: Command,
    launch: &Launch,
) -> io::Result<(Keeper, mpsc::Receiver<Stream>)> {
    let ((stdin, engine_input), (engine_output, stdout)) = (io::pipe()?, io::pipe()?);
    // A signal to the proxy's group must not kill the engine, which has to pass on the end of its input.
    engine.stdin(stdin).stdout(stdout).stderr(Stdio::piped()).process_group(0);
    let mut child = engine.spawn()?;
    drop(engine);

    let ((socket, far_socket), (gateway, callers)) =
        (StdStream::pair()?, mpsc::channel(MAX_WAITING));
    let ((far_input, agent_input), (agent_output, far_output)) = (io::pipe()?, io::pipe()?);
    let ends = Ends {
        engine_input: engine_input.into(),
        engine_output: engine_output.into(),
        socket: far_socket,
        agent_input: far_input.into(),
        agent_output: far_output.into(),
        gateway,
    };
    let orders = format!("{}{}", char::from(KEEPER), launch.orders()?);
    let (tell, told) = sync_channel(1);
    std::thread::Builder::new().spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        if let Err(error) = runtime.and_then(|it| it.block_on(ends.serve(orders, &tell))) {
            _ = tell.try_send(Err(error));
        }
    })?;
    let late = |_| Err(io::Error::new(io::ErrorKind::TimedOut, "it did not start in a minute"));
    let loopback = told.recv_timeout(READY_WITHIN).unwrap_or_else(late);
    let loopback = loopback.map_err(|error| last_words(&mut child, error))?;
    let keeper = Keeper {
        pid: pid_of(&child),
        socket,
        agent_input: agent_input.into(),
        agent_output: agent_output.into(),
        errors: Keeper::relay_errors(&mut child),
        mounts: None,
        loopback: Some(loopback),
        terminal: None,
    };
    Ok((keeper, callers))
}

/// Runs `engine` with no input, so that the inner end only greets.
pub(crate) fn greet(mut engine: Command) -> io::Result<()> {
    let ran = output_within(&mut engine, READY_WITHIN)?;
    let greeting = ran.stdout.split_inclusive(|byte| *byte == b'\n').next();
    check(greeting.unwrap_or_default()).map_err(|error| match error.kind() {
        OTHER_VERSION => error,
        _ => cause_in(&String::from_utf8_lossy(&ran.stderr)).unwrap_or(error),
    })
}

fn check(greeting: &[u8]) -> io::Result<()> {
    if greeting.is_empty() {
        return Err(io::Error::other("the container ended at its start"));
    }
    let (theirs, ours) = (String::from_utf8_lossy(greeting), GREETING);
    let why = || format!("the image has {:?}, and this is {:?}", clip(theirs.trim()), ours.trim());
    (theirs == ours).then_some(()).ok_or_else(|| io::Error::new(OTHER_VERSION, why()))
}

/// Ends a start that has failed. If the engine or the keeper hung up, it has said why.
fn last_words(engine: &mut Child, error: io::Error) -> io::Error {
    let mut said = String::new();
    if [OTHER_VERSION, io::ErrorKind::TimedOut].contains(&error.kind()) {
        _ = engine.kill();
    } else {
        engine.stderr.take().map(|errors| errors.take(MAX_SAID).read_to_string(&mut said));
    }
    _ = engine.wait();
    cause_in(&said).unwrap_or(error)
}

/// Finds the cause in an engine's complaint. Warnings come before it, and a hint at `--help` may follow.
fn cause_in(said: &str) -> Option<io::Error> {
    let ours = said.lines().find_map(|line| line.strip_prefix("ringclaw-proxy: "));
    let is_cause = |line: &&str| !line.trim().is_empty() && !line.contains("--help");
    let cause = ours.or_else(|| said.lines().rfind(is_cause))?;
    Some(io::Error::other(cause.replace(char::is_control, " ")))
}

impl Ends {
    /// `tell` gets the gateway's end of the loopback, once the keeper is in place.
    async fn serve(self, orders: String, tell: &SyncSender<io::Result<OwnedFd>>) -> io::Result<()> {
        let Self { engine_input, engine_output, socket, agent_input, agent_output, gateway } = self;
        let mut reader = BufReader::new(pipe::Receiver::from_owned_fd(engine_output.try_clone()?)?);
        let mut greeting = Vec::new();
        (&mut reader).take(MAX_SAID).read_until(b'\n', &mut greeting).await?;
        check(&greeting)?;
        let (writer, mode) = (pipe::Sender::from_owned_fd(engine_input)?, yamux::Mode::Client);
        let (opener, traffic) =
            mux::start(reader, writer, mode, move |it| _ = gateway.try_send(it));
        let traffic = tokio::spawn(traffic);

        let mut keeper = opener.open(orders.as_bytes()).await?;
        let (from_agent, to_agent) = split(opener.open(&[AGENT]).await?);
        keeper.read_u8().await?;
        socket.set_nonblocking(true)?;
        let (requests, answers) = UnixStream::from_std(socket)?.into_split();
        tokio::spawn(pour(pipe::Receiver::from_owned_fd(agent_input)?, to_agent));
        let output = pour(from_agent, pipe::Sender::from_owned_fd(agent_output)?);
        _ = tell.try_send(open_loopback(move |to, caller| join(opener.clone(), to, caller)));
        let (from_keeper, to_keeper) = split(keeper);
        tokio::spawn(pour(requests, to_keeper));
        tokio::join!(output, pour(from_keeper, answers));
        // This closes the engine's input, which ends the container. The engine must not find its output closed.
        traffic.abort();
        pour(pipe::Receiver::from_owned_fd(engine_output)?, tokio::io::sink()).await;
        Ok(())
    }
}

async fn join(opener: Opener, to: std::net::SocketAddr, mut caller: UnixStream) -> io::Result<()> {
    let mut stream = opener.open(&[LOOPBACK]).await?;
    stream.write_all(format!("{to}\n").as_bytes()).await?;
    copy_bidirectional(&mut caller, &mut stream).await.map(drop)
}
