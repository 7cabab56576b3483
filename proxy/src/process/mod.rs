//! Ending everything that an agent started.

#[cfg(any(target_os = "macos", test))]
mod family;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::process::{Command, Output, Stdio};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::{io, time::Duration};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::{Instant, sleep};

#[cfg(target_os = "linux")]
pub(crate) use self::linux::*;
#[cfg(target_os = "macos")]
pub(crate) use self::macos::*;

/// How long processes have between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(1200);
/// How long we go on killing. A process stuck in the kernel outlasts any signal.
const KILL_LIMIT: Duration = Duration::from_millis(2500);

/// How often [`kill_all`] looks for processes that were started meanwhile.
const MAX_SWEEPS: usize = 100;

/// The signals that ask a program to stop.
pub(crate) struct Stop([unix::Signal; 3]);

impl Stop {
    pub(crate) fn listen() -> io::Result<Self> {
        let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
        let [terminate, interrupt, hangup] = kinds.map(signal);
        Ok(Self([terminate?, interrupt?, hangup?]))
    }

    pub(crate) async fn asked(&mut self) {
        let [terminate, interrupt, hangup] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Code(i32),
    Signal(Signal),
}

impl Exit {
    /// Returns a callback for [`reap`] that notes how one process ended.
    pub(crate) fn of(process: Pid, exit: &mut Option<Self>) -> impl FnMut(Pid, Self) {
        move |pid, how| *exit = exit.or((pid == process).then_some(how))
    }

    /// Returns the status as a shell reports it.
    pub(crate) fn status(self) -> u8 {
        match self {
            Self::Code(code) => code as u8,
            Self::Signal(signal) => 128 + signal as u8,
        }
    }
}

/// Held by a thread that waits for children of its own, whose status [`reap`] would take away.
static OWN_CHILDREN: RwLock<()> = RwLock::new(());

pub(crate) fn waiting_for_own_children() -> RwLockReadGuard<'static, ()> {
    OWN_CHILDREN.read().unwrap_or_else(PoisonError::into_inner)
}

/// Collects `child` if it has ended, and any other unless a thread waits for its own.
pub(crate) fn reap_beside_threads(child: Pid, ended: impl FnMut(Pid, Exit)) {
    let alone = OWN_CHILDREN.try_write();
    collect(alone.is_err().then_some(child), ended);
}

/// Collects every child that has ended, and says whether any is left.
pub(crate) fn reap(ended: impl FnMut(Pid, Exit)) -> bool {
    collect(None, ended)
}

fn collect(only: Option<Pid>, mut ended: impl FnMut(Pid, Exit)) -> bool {
    loop {
        match waitpid(only, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) => ended(pid, Exit::Code(code)),
            Ok(WaitStatus::Signaled(pid, signal, _)) => ended(pid, Exit::Signal(signal)),
            Ok(WaitStatus::StillAlive) => return true,
            Err(Errno::ECHILD) => return false,
            _ => {}
        }
    }
}

/// Ends these process groups and every descendant, and collects them.
pub(crate) async fn end_all(groups: &[Pid], mut ended: impl FnMut(Pid, Exit)) {
    // This says whether the signal reached anything. Under Landlock only the groups can be reached, and
    // the warden ends the rest.
    let send = |signal: Option<Signal>| {
        let groups = groups.iter().map(|group| Pid::from_raw(-group.as_raw()));
        groups.chain(descendants()).filter(|&pid| kill(pid, signal).is_ok()).count() > 0
    };
    let (start, mut pause, mut signal) =
        (Instant::now(), Duration::from_millis(1), Some(Signal::SIGTERM));
    while start.elapsed() < KILL_LIMIT {
        let has_children = reap(&mut ended);
        let is_any_left = match ORPHANS_ARE_CHILDREN {
            true => has_children && send(signal),
            // A child that is ending takes no signal, but has yet to be collected.
            false => send(signal) || has_children,
        };
        if !is_any_left {
            break;
        }
        signal = (start.elapsed() >= GRACE).then_some(Signal::SIGKILL);
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(20));
    }
}

/// Kills every descendant at once. They are all stopped first, so that none escapes by forking.
pub(crate) fn kill_all() {
    let mut stopped = std::collections::HashSet::new();
    for _ in 0..MAX_SWEEPS {
        let new = descendants().into_iter().filter(|&pid| stopped.insert(pid));
        if new.filter(|&pid| kill(pid, Signal::SIGSTOP).is_ok()).count() == 0 {
            break;
        }
    }
    stopped.into_iter().for_each(|pid| _ = kill(pid, Signal::SIGKILL));
}

/// Runs a command with an input that is closed at once, and kills it if it takes longer than `limit`.
pub(crate) fn output_within(command: &mut Command, limit: Duration) -> io::Result<Output> {
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (pid, (tell, told)) = (pid_of(&child), std::sync::mpsc::channel());
    std::thread::Builder::new().spawn(move || tell.send(child.wait_with_output()))?;
    told.recv_timeout(limit).unwrap_or_else(|_| {
        _ = kill(pid, Signal::SIGKILL);
        Err(io::Error::new(
            io::ErrorKind::TimedOut,
            format!("it did not answer in {} s", limit.as_secs()),
        ))
    })
}

pub(crate) fn pid_of(child: &std::process::Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Leaves our standard input and output to the child, so that the proxy sees them close with it.
pub(crate) fn release_stdio() -> io::Result<()> {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    Ok(nix::unistd::dup2_stdout(&null)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_never_answers_is_given_up() {
        let hung = output_within(Command::new("sleep").arg("600"), Duration::ZERO);
        assert_eq!(hung.unwrap_err().kind(), io::ErrorKind::TimedOut);
        let answered = output_within(Command::new("echo").arg("a"), Duration::from_secs(600));
        assert_eq!(answered.unwrap().stdout, b"a\n");
    }
}
