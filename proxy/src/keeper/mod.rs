//! The keeper: a second process, which is confined exactly as the agent is.
//!
//! It starts the agent, serves `fs/*` and `terminal/*` for it, and ends everything that either started
//! once the proxy hangs up, even if the proxy was killed. The agent's frames do not pass through it.

mod descriptors;
mod files;
mod first_files;
mod hold;
mod listeners;
mod loopback;
mod terminals;
mod visit;

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream as StdStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::Pid;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use self::hold::Keeper;
pub(crate) use self::loopback::{Loopback, join as join_loopback, open as open_loopback};
use self::terminals::Terminals;
pub(crate) use self::visit::{VISIT, Visit};
use crate::kernel;
use crate::launch::{Launch, Occupant};
use crate::process::{self, Exit, Stop};
use crate::wire::{Frame, Id, Inbox, Outbox, Refusal};

/// The notification with which the gate ends a session's terminals.
pub(crate) const END_TERMINALS: &str = "_ringclaw/end_terminals";
/// The notification with which a keeper tells the gate the end of a terminal's output.
pub(crate) const OUTPUT: &str = "_ringclaw/output";
/// Runs a command to its end, and answers as `terminal/output` does.
pub(crate) const RUN: &str = "_ringclaw/run";
/// The ids of the elevated keeper's terminals start with this.
pub(crate) const ELEVATED_TERMINAL: &str = "host-";
/// Unread answers, in bytes, past which requests are refused.
const MAX_UNREAD: usize = 32 << 20;
/// How often the gate hears of a running command's new output.
const REPORT_EVERY: Duration = Duration::from_millis(500);

/// Runs as the keeper of the proxy at the other end of `socket`, and gives the agent's status.
pub async fn keep(socket: RawFd) -> io::Result<u8> {
    let mut socket = inherit(socket)?;
    let (mut stop, mut child_ended) = (Stop::listen()?, signal(SignalKind::child())?);
    process::adopt_orphans()?;
    let (requests, mut answers) = socket.split();
    let (mut requests, mut orders) = (BufReader::new(requests), String::new());
    requests.read_line(&mut orders).await?;
    let launch: Launch = serde_json::from_str(&orders)?;
    if launch.own_user_namespace {
        kernel::leave_user_namespace()?;
        answers.write_u32(std::process::id()).await?;
        // The proxy says when it has mapped the ids.
        requests.read_line(&mut String::new()).await?;
    }
    if let Some(port) = launch.gateway_port.filter(|_| !launch.services.targets.is_empty()) {
        let lent = listeners::Lent::to(answers.as_ref(), &launch.services).await?;
        // The proxy says when it has bound them.
        requests.read_line(&mut String::new()).await?;
        lent.serve(port)?;
    }
    let (outer, terminal) = launch.has_terminal().then(visit::open_terminal).transpose()?.unzip();
    take_place(&launch, answers.as_ref().as_fd(), outer)?;
    if launch.awaits_covers && requests.read_line(&mut String::new()).await? == 0 {
        return Ok(1);
    }
    first_files::write(&launch)?;
    let agent = launch.has_agent().then(|| start_agent(&launch)).transpose()?;

    let (mut requests, mut server, mut exit) =
        (Inbox::new(requests), Server::new(launch, terminal), None);
    let mut reports = tokio::time::interval(REPORT_EVERY);
    reports.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    while exit.is_none() && requests.open {
        tokio::select! {
            () = stop.asked() => break,
            _ = child_ended.recv() => {
                process::reap(|pid, how| if Some(pid) == agent { exit = Some(how) } else { server.ended(pid, how) });
            }
            () = requests.fill() => drop(requests.lines(|line| server.serve(line))),
            Some((id, result)) = server.waiting.next() => server.answer(&id, result),
            _ = reports.tick(), if server.may_have_news() => server.terminals.report(&mut server.out),
            written = answers.write(server.out.unwritten()), if !server.out.unwritten().is_empty() => {
                let Ok(count) = written else { break };
                server.out.advance(count);
            }
        }
        requests.trim();
        server.out.trim();
    }
    let visitor = server.visitor.map(|(pid, _)| pid);
    let groups: Vec<Pid> = server.terminals.groups().chain(agent).chain(visitor).collect();
    process::end_all(&groups, Exit::of(agent.unwrap_or_else(Pid::this), &mut exit)).await;
    Ok(exit.map_or(1, Exit::status))
}

#[expect(unsafe_code, reason = "the kernel hands over an inherited descriptor as a bare number")]
fn inherit(socket: RawFd) -> io::Result<UnixStream> {
    if socket <= 2 || !std::fs::exists(format!("/dev/fd/{socket}"))? {
        return Err(io::Error::other("--keeper is for ringclaw-proxy's own use"));
    }
    // SAFETY: it is open, `Keeper::start` left it so for us alone, and we take it once.
    let socket = unsafe { StdStream::from_raw_fd(socket) };
    fcntl(&socket, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// Finishes the sandbox, and tells the proxy with one byte, to which the gateway, the
/// loopback, the terminal and the mounts are attached.
fn take_place(launch: &Launch, proxy: BorrowedFd<'_>, terminal: Option<OwnedFd>) -> io::Result<()> {
    launch.sandboxed.then(kernel::seal).transpose()?;
    launch.is_on_overlay.then(kernel::thaw_before_renames).transpose()?;
    let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let gateway = launch.gateway_port.map(listen).transpose()?;
    let loopback = gateway.as_ref().map(|_| loopback::open(loopback::join)).transpose()?;
    let mounts = ["/proc/self/ns/mnt", "/"].into_iter().filter(|_| launch.awaits_covers);
    let mounts = mounts.map(std::fs::File::open).collect::<io::Result<Vec<_>>>()?;
    let handed =
        gateway.iter().map(AsFd::as_fd).chain(loopback.iter().chain(&terminal).map(AsFd::as_fd));
    let handed: Vec<_> = handed.chain(mounts.iter().map(AsFd::as_fd)).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(5))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    // Only Linux is known to take an empty list.
    if !handed.is_empty() {
        attached.push(SendAncillaryMessage::ScmRights(&handed));
    }
    sendmsg(proxy, &[IoSlice::new(b"\n")], &mut attached, SendFlags::empty())?;
    Ok(())
}

fn start_agent(launch: &Launch) -> io::Result<Pid> {
    let (program, args) = launch.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let started = Command::new(program).args(args).envs(&launch.env).process_group(0).spawn();
    let agent =
        started.map_err(|error| io::Error::other(format!("cannot start {program:?}: {error}")))?;
    process::release_stdio()?;
    Ok(process::pid_of(&agent))
}

struct Server {
    terminals: Terminals,
    waiting: FuturesUnordered<LocalBoxFuture<'static, (Id, Result<Value, Refusal>)>>,
    out: Outbox,
    launch: Launch,
    /// The terminal for a command of the user's, until that starts.
    terminal: Option<OwnedFd>,
    /// The process of the user's command, and the request to answer when it ends.
    visitor: Option<(Pid, Id)>,
}

impl Server {
    fn new(launch: Launch, terminal: Option<OwnedFd>) -> Self {
        Self {
            terminals: Terminals::new(
                if launch.command.is_empty() { ELEVATED_TERMINAL } else { "terminal-" },
                launch.env.clone(),
            ),
            waiting: FuturesUnordered::new(),
            out: Outbox::default(),
            launch,
            terminal,
            visitor: None,
        }
    }

    fn ended(&mut self, pid: Pid, how: Exit) {
        match self.visitor.clone().filter(|(visitor, _)| *visitor == pid) {
            Some((_, id)) => self.answer(&id, Ok(how.status().into())),
            None => self.terminals.ended(pid, how),
        }
    }

    fn admit(&mut self, visit: &Visit) -> Result<Pid, Refusal> {
        visit.start(&self.launch, self.terminal.take()).map_err(|error| {
            let program = visit.command.first().map_or("", String::as_str);
            Refusal::failed(format!("cannot start {program:?} in the sandbox ({error})"))
        })
    }

    /// Serves a frame that the gate has passed.
    fn serve(&mut self, line: &[u8]) {
        let Ok(frame) = Frame::read(line) else { return };
        let session = frame.session.as_deref().unwrap_or_default();
        let Some(id) = frame.id.clone() else {
            return self.terminals.end_session(&frame, &mut self.out);
        };
        let result = match frame.method.as_deref().unwrap_or_default() {
            _ if self.out.unwritten().len() > MAX_UNREAD => {
                Err(Refusal::failed("too many answers are unread: read them, then ask again"))
            }
            "fs/read_text_file" => frame.params().and_then(files::read),
            "fs/write_text_file" => frame.params().and_then(files::write),
            "terminal/create" => {
                frame.params().and_then(|request| self.terminals.create(session, request))
            }
            "terminal/output" => self.terminals.find(&frame).map(|terminal| terminal.output()),
            "terminal/kill" => self.terminals.find(&frame).map(|terminal| terminal.kill()),
            "terminal/release" => self.terminals.release(&frame, &mut self.out),
            "terminal/wait_for_exit" => {
                match self.terminals.find(&frame).map(|terminal| terminal.exit()) {
                    Ok(exit) => {
                        return self.waiting.push(Box::pin(async move { (id, Ok(exit.await)) }));
                    }
                    Err(refusal) => Err(refusal),
                }
            }
            RUN => match frame.params().and_then(|request| self.terminals.start(session, &request))
            {
                Ok(terminal) => {
                    let run = async move {
                        terminal.exit().await;
                        (id, Ok(terminal.output()))
                    };
                    return self.waiting.push(Box::pin(run));
                }
                Err(refusal) => Err(refusal),
            },
            VISIT if self.launch.occupant != Occupant::Agent => {
                match frame.params().and_then(|visit| self.admit(&visit)) {
                    Ok(pid) => return self.visitor = Some((pid, id)),
                    Err(refusal) => Err(refusal),
                }
            }
            other => Err(Refusal::unknown_method(format!("Method not found: {other}"))),
        };
        self.answer(&id, result);
    }

    fn may_have_news(&self) -> bool {
        self.out.unwritten().is_empty() && self.terminals.has_untold_ends()
    }

    fn answer(&mut self, id: &Id, result: Result<Value, Refusal>) {
        // The agent's next frame may show a terminal, so the gate must have its output first.
        if self.out.unwritten().len() <= MAX_UNREAD {
            self.terminals.report(&mut self.out);
        }
        match result {
            Ok(result) => self.out.answer(id, &result),
            Err(refusal) => self.out.refuse(id, &refusal),
        }
    }
}
