//! `ringclaw forward`.

use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ringclaw::program::Outcome;
use tokio::io::{AsyncReadExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::Semaphore;

use super::{bot, print};

/// Further connections wait. The proxy's own limit is a little higher.
const MAX_CONNECTIONS: usize = 100;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The session's number, as `ringclaw sessions` shows it
    #[arg(value_name = "N", value_parser = |text: &str| text.trim_start_matches('#').parse::<u64>())]
    session: u64,
    /// The port on which its server listens
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The host's port, or 0 for any that is free [default: the same port]
    #[arg(long, value_name = "PORT")]
    on: Option<u16>,
}

struct Forward {
    session: u64,
    port: u16,
    socket: PathBuf,
    /// Whether the last connection found no server. A page makes many, and one message is enough.
    was_missing: AtomicBool,
}

pub(crate) async fn run(Arguments { session, port, on }: Arguments) -> Outcome<()> {
    let socket = bot()?.forward(session, port).await?.socket;
    let mut held = hold(&socket).await?;
    let (v4, v6) = listen(on.unwrap_or(port)).await?;
    let shown = v4.local_addr()?.port();
    print(format!(
        "Port {port} of session {session} is at http://localhost:{shown}/ until you press Ctrl-C."
    ))?;
    let forward = Arc::new(Forward { session, port, socket, was_missing: false.into() });
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let next = async {
            let slot = Arc::clone(&slots).acquire_owned().await;
            tokio::select! {
                caller = v4.accept() => (caller, slot),
                Some(caller) = async { Some(v6.as_ref()?.accept().await) } => (caller, slot),
            }
        };
        let (caller, slot) = tokio::select! {
            _ = held.read_u8() => break,
            next = next => next,
        };
        let (forward, caller) = match caller {
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
            caller => (Arc::clone(&forward), caller?.0),
        };
        tokio::spawn(async move {
            _ = forward.join(caller).await;
            drop(slot);
        });
    }
    Err(format!(
        "the agent of session {session} has ended, and its server with it; have it start the server again, and run this again"
    )
    .into())
}

/// The forward lasts as long as this connection.
async fn hold(socket: &Path) -> Outcome<UnixStream> {
    let ended = |error| format!("cannot reach the session's proxy ({error}); try again").into();
    UnixStream::connect(socket).await.map_err(ended)
}

/// A browser may take `localhost` for either address, so no other program may have one of them.
async fn listen(port: u16) -> Outcome<(TcpListener, Option<TcpListener>)> {
    let refused = |error: io::Error| {
        let why = match error.kind() {
            ErrorKind::AddrInUse => "another program is using it".into(),
            _ => error.to_string(),
        };
        format!("cannot listen on the host's port {port}: {why}; choose another with --on")
    };
    let v4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(refused)?;
    match TcpListener::bind((Ipv6Addr::LOCALHOST, v4.local_addr()?.port())).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Err(refused(error).into()),
        v6 => Ok((v4, v6.ok())),
    }
}

impl Forward {
    async fn join(&self, mut caller: TcpStream) -> io::Result<()> {
        let Self { session, port, socket, was_missing } = self;
        let mut server = UnixStream::connect(socket).await?;
        let is_missing = server.read_u8().await.is_err();
        if !was_missing.swap(is_missing, Ordering::Relaxed) && is_missing {
            writeln!(io::stderr(), "Nothing listens on port {port} in session {session} yet.")?;
        }
        if !is_missing {
            caller.set_nodelay(true)?;
            copy_bidirectional(&mut caller, &mut server).await?;
        }
        Ok(())
    }
}
