//! A command of the user's, which the keeper runs in the agent's place.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags, open};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde::{Deserialize, Serialize};

use crate::launch::Launch;
use crate::process;

/// The request that starts it. The answer is its exit status, once it has ended.
pub(crate) const VISIT: &str = "_ringclaw/visit";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Visit {
    pub(crate) command: Vec<String>,
    pub(crate) folder: PathBuf,
}

/// Opens a terminal among the sandbox's own, and gives the proxy's end and the command's.
pub(super) fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let outer = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    fcntl_setfd(&outer, FdFlags::CLOEXEC)?;
    grantpt(&outer).and_then(|()| unlockpt(&outer))?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let inner = open(ptsname(&outer, Vec::new())?, flags, Mode::empty())?;
    Ok((outer, inner))
}

impl Visit {
    /// With no terminal, it gets the agent's pipes.
    pub(super) fn start(&self, launch: &Launch, terminal: Option<OwnedFd>) -> io::Result<Pid> {
        let (program, args) = self.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(args).envs(&launch.env).current_dir(&self.folder);
        match terminal {
            Some(terminal) => seat(&mut command, terminal)?,
            None => _ = command.process_group(0),
        }
        let started = command.spawn()?;
        process::release_stdio()?;
        Ok(process::pid_of(&started))
    }
}

#[expect(unsafe_code, reason = "only a process itself can take a controlling terminal")]
fn seat(command: &mut Command, terminal: OwnedFd) -> io::Result<()> {
    command.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?);
    command.stderr(terminal.try_clone()?);
    let take = move || {
        rustix::process::setsid()?;
        Ok(rustix::process::ioctl_tiocsctty(&terminal)?)
    };
    // SAFETY: between the fork and the exec it makes two system calls, and allocates nothing.
    unsafe { command.pre_exec(take) };
    Ok(())
}
