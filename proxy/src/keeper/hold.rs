//! The proxy's end of a keeper.

use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::Pid;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::kernel::Mounts;
use crate::launch::Launch;
use crate::process::pid_of;

/// How long a keeper may take to say that it is in place.
const READY_WITHIN: Duration = Duration::from_secs(20);

pub(crate) struct Keeper {
    pub(crate) pid: Pid,
    pub(crate) socket: UnixStream,
    pub(crate) agent_input: OwnedFd,
    pub(crate) agent_output: OwnedFd,
    /// Copies a wrapped agent's standard error to ours.
    pub(crate) errors: Option<JoinHandle<()>>,
    /// The sandbox's mounts, if the keeper waits for read-only mounts to be added.
    pub(crate) mounts: Option<Mounts>,
    /// The way to its sandbox's own loopback, if that has one.
    pub(crate) loopback: Option<OwnedFd>,
    /// Our end of the terminal, if the keeper runs a command of the user's on one.
    pub(crate) terminal: Option<OwnedFd>,
}

/// What a keeper hands over once it is in place.
struct Handed {
    gateway: Option<TcpListener>,
    loopback: Option<OwnedFd>,
    terminal: Option<OwnedFd>,
    mounts: Option<Mounts>,
}

impl Keeper {
    /// Starts this program again as a keeper, under `wrapper` if there is one, and waits until it
    /// is in place. Also gives the gateway's socket, if the keeper was to open that.
    pub(crate) fn start(
        wrapper: Option<Command>,
        launch: &Launch,
    ) -> io::Result<(Self, Option<TcpListener>)> {
        let program = std::env::current_exe()?;
        // The leader of a group cannot start the session that a sandboxed keeper needs.
        let starts_a_session = wrapper.is_none() && launch.sandboxed;
        let mut command = match wrapper {
            Some(mut wrapper) => {
                // The agent gets a pipe, since our standard error may be a terminal, or a file that it
                // could open again and read.
                wrapper.arg(program).stderr(Stdio::piped());
                wrapper
            }
            None => Command::new(program),
        };
        let (socket, theirs) = UnixStream::pair()?;
        let ((stdin, agent_input), (agent_output, stdout)) = (io::pipe()?, io::pipe()?);
        fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        command.args(["--keeper", &theirs.as_raw_fd().to_string()]).stdin(stdin).stdout(stdout);
        // A signal to the proxy's group, even SIGKILL, must leave the keeper alive to clean up.
        if !starts_a_session {
            command.process_group(0);
        }
        let mut child = command.spawn()?;
        drop((command, theirs));

        let Handed { gateway, loopback, terminal, mounts } = match instruct(&socket, launch) {
            Ok(handed) => handed,
            Err(error) => {
                _ = child.kill();
                let mut said = String::new();
                child.stderr.take().map(|errors| errors.take(500).read_to_string(&mut said));
                child.wait()?;
                return Err(said.lines().next().map_or(error, io::Error::other));
            }
        };
        let errors = Self::relay_errors(&mut child);
        let (agent_input, agent_output) = (agent_input.into(), agent_output.into());
        Ok((
            Self {
                pid: pid_of(&child),
                socket,
                agent_input,
                agent_output,
                errors,
                mounts,
                loopback,
                terminal,
            },
            gateway,
        ))
    }

    pub(crate) fn relay_errors(wrapper: &mut Child) -> Option<JoinHandle<()>> {
        let mut errors = wrapper.stderr.take()?;
        Some(std::thread::spawn(move || _ = io::copy(&mut errors, &mut OurErrors)))
    }

    /// Lets a keeper that waits for read-only mounts start the agent.
    pub(crate) fn release(&self) -> io::Result<()> {
        (&self.socket).write_all(b"\n")
    }
}

/// Our standard error, locked for one write at a time so that our own log gets its turn.
struct OurErrors;

impl Write for OurErrors {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // An agent must not die of a log that nobody reads.
        io::stderr().write(bytes).or(Ok(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn instruct(mut socket: &UnixStream, launch: &Launch) -> io::Result<Handed> {
    socket.set_read_timeout(Some(READY_WITHIN))?;
    socket.set_write_timeout(Some(READY_WITHIN))?;
    socket.write_all(launch.orders()?.as_bytes())?;
    if launch.own_user_namespace {
        let mut keeper = [0; 4];
        socket.read_exact(&mut keeper)?;
        crate::kernel::map_every_id(u32::from_be_bytes(keeper))?;
        socket.write_all(b"\n")?;
    }
    if launch.gateway_port.is_some() && !launch.services.targets.is_empty() {
        super::listeners::bind(socket, &launch.services)?;
        socket.write_all(b"\n")?;
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(5))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let mut receive =
        || recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::empty());
    if rustix::io::retry_on_intr(&mut receive)?.bytes == 0 {
        return Err(io::Error::other("the keeper ended at its start"));
    }
    let handed = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(handed) => Some(handed.collect::<Vec<_>>()),
        _ => None,
    });
    let handed = handed.unwrap_or_default();
    for descriptor in &handed {
        fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    let mut handed = handed.into_iter();
    let gateway = launch.gateway_port.and_then(|_| handed.next()).map(TcpListener::from);
    let loopback = launch.gateway_port.and_then(|_| handed.next());
    let terminal = launch.has_terminal().then(|| handed.next()).flatten();
    let mounts = handed.next().zip(handed.next());
    if launch.awaits_covers && mounts.is_none() {
        return Err(io::Error::other("the keeper did not hand over its mounts"));
    }
    let mounts = mounts.map(|(namespace, root)| Mounts { namespace, root });
    Ok(Handed { gateway, loopback, terminal, mounts })
}
