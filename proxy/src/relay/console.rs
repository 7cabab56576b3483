//! The user's own streams, joined to a command's. The sandbox gets their bytes, and never the
//! descriptors, with which it could type into the user's shell.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

pub(super) struct Console {
    /// Our end of the sandbox's terminal.
    terminal: Option<OwnedFd>,
    pub(super) floor: Arc<Floor>,
    /// Ends once nothing in the sandbox can write any more.
    pub(super) output: Option<JoinHandle<()>>,
}

/// Who has the user's terminal: the command, or a question of ours.
#[derive(Default)]
pub(super) struct Floor {
    lock: Mutex<()>,
    is_closed: AtomicBool,
    /// The terminal's settings: first the user's own, and then those for a command that has a terminal.
    modes: Option<(Termios, Termios)>,
}

impl Console {
    /// Passes on every key as it is typed, Ctrl-C too.
    pub(super) fn on_terminal(terminal: OwnedFd) -> io::Result<Self> {
        let usual = tcgetattr(io::stdin())?;
        tcsetattr(&terminal, OptionalActions::Now, &usual)?;
        let mut raw = usual.clone();
        raw.make_raw();
        let floor = Floor { modes: Some((usual, raw.clone())), ..Floor::default() };
        let mut console = Self::join(terminal.try_clone()?, terminal.try_clone()?, floor)?;
        console.terminal = Some(terminal);
        console.resize();
        set_mode(&raw).map(|()| console)
    }

    pub(super) fn on_pipes(input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        Self::join(input, output, Floor::default())
    }

    fn join(input: OwnedFd, output: OwnedFd, floor: Floor) -> io::Result<Self> {
        let keys = io::stdin().as_fd().try_clone_to_owned()?;
        let screen = io::stdout().as_fd().try_clone_to_owned()?;
        let floor = Arc::new(floor);
        let (ours, theirs) = (Arc::clone(&floor), Arc::clone(&floor));
        thread::spawn(move || pass_input(keys.into(), input.into(), &ours));
        let output = thread::spawn(move || pass_output(output.into(), screen.into(), &theirs));
        Ok(Self { terminal: None, floor, output: Some(output) })
    }

    pub(super) fn resize(&self) {
        if let Some(terminal) = &self.terminal {
            _ = tcgetwinsize(io::stdin()).and_then(|size| tcsetwinsize(terminal, size));
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.floor.close();
        if let Some((usual, _)) = &self.floor.modes {
            let _held = self.floor.wait();
            _ = set_mode(usual);
        }
    }
}

impl Floor {
    /// While `ask` runs, the command hears no key and cannot write over the question.
    pub(super) fn take(&self, ask: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let (_held, _errors) = (self.wait(), io::stderr().lock());
        if self.is_closed() {
            return Ok(false);
        }
        self.modes.iter().try_for_each(|(usual, _)| set_mode(usual))?;
        let answer = ask();
        self.modes.iter().try_for_each(|(_, raw)| set_mode(raw)).and(answer)
    }

    /// Ends any question, and every later one.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    fn wait(&self) -> MutexGuard<'_, ()> {
        crate::lock(&self.lock)
    }
}

fn set_mode(mode: &Termios) -> io::Result<()> {
    Ok(tcsetattr(io::stdin(), OptionalActions::Drain, mode)?)
}

/// Waits up to `limit` for input. With no limit, only input or a signal ends the wait.
#[cfg(target_os = "linux")]
pub(super) fn is_readable(source: BorrowedFd<'_>, limit: Option<Duration>) -> bool {
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    let limit = limit.and_then(|time| time.try_into().ok()).unwrap_or(PollTimeout::NONE);
    poll(&mut [PollFd::new(source, PollFlags::POLLIN)], limit) == Ok(1)
}

/// Apple's `poll` does not work on `/dev/tty`.
#[cfg(target_os = "macos")]
pub(super) fn is_readable(source: BorrowedFd<'_>, limit: Option<Duration>) -> bool {
    use nix::sys::select::{FD_SETSIZE, FdSet, select};
    use nix::sys::time::{TimeVal, TimeValLike};
    if std::os::fd::AsRawFd::as_raw_fd(&source) as usize >= FD_SETSIZE {
        // If `select` cannot watch this descriptor, the read that follows does the waiting.
        return true;
    }
    let mut sources = FdSet::new();
    sources.insert(source);
    let mut limit = limit.map(|time| TimeVal::milliseconds(time.as_millis() as i64));
    select(None, &mut sources, None, None, limit.as_mut()) == Ok(1)
}

fn pass_input(mut keys: File, mut to: File, floor: &Floor) {
    let is_typed = keys.is_terminal();
    let read = |buffer: &mut [u8]| {
        is_readable(keys.as_fd(), None);
        let _held = is_typed.then(|| floor.wait());
        // A question may have read the input meanwhile.
        match is_readable(keys.as_fd(), Some(Duration::ZERO)) {
            true => keys.read(buffer),
            false => Err(io::ErrorKind::Interrupted.into()),
        }
    };
    pour(read, |bytes| to.write_all(bytes));
}

fn pass_output(mut from: File, mut screen: File, floor: &Floor) {
    let is_shown = screen.is_terminal();
    let write = |bytes: &[u8]| {
        let _held = is_shown.then(|| floor.wait());
        screen.write_all(bytes)
    };
    pour(|buffer| from.read(buffer), write);
}

/// Copies bytes until either side closes.
fn pour(
    mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) {
    let mut buffer = [0; 16 << 10];
    loop {
        match read(&mut buffer).map(|count| buffer.get(..count).unwrap_or_default()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(bytes) if !bytes.is_empty() && write(bytes).is_ok() => {}
            _ => return,
        }
    }
}
