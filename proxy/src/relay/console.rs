//! The user's own streams, joined to a command's. The sandbox gets their bytes, and never the
//! descriptors, with which it could type into the user's shell.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::thread::{self, JoinHandle};

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

pub(super) struct Console {
    /// Our end of the sandbox's terminal, and how the user's was set.
    terminal: Option<(OwnedFd, Termios)>,
    /// Ends once nothing in the sandbox can write any more.
    pub(super) output: Option<JoinHandle<()>>,
}

impl Console {
    /// Passes on every key as it is typed, Ctrl-C too.
    pub(super) fn on_terminal(terminal: OwnedFd) -> io::Result<Self> {
        let (input, output) = (terminal.try_clone()?, terminal.try_clone()?);
        let usual = tcgetattr(io::stdin())?;
        tcsetattr(&terminal, OptionalActions::Now, &usual)?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        let mut console = Self::on_pipes(input, output)?;
        console.terminal = Some((terminal, usual));
        console.resize();
        Ok(console)
    }

    pub(super) fn on_pipes(input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        let keys = io::stdin().as_fd().try_clone_to_owned()?;
        let screen = io::stdout().as_fd().try_clone_to_owned()?;
        thread::spawn(move || pour(keys.into(), input.into()));
        let output = thread::spawn(move || pour(output.into(), screen.into()));
        Ok(Self { terminal: None, output: Some(output) })
    }

    pub(super) fn resize(&self) {
        if let Some((terminal, _)) = &self.terminal {
            _ = tcgetwinsize(io::stdin()).and_then(|size| tcsetwinsize(terminal, size));
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if let Some((_, usual)) = &self.terminal {
            _ = tcsetattr(io::stdin(), OptionalActions::Drain, usual);
        }
    }
}

/// Until either side closes. `io::copy` would splice, which holds a pipe's lock while it waits.
fn pour(mut from: File, mut to: File) {
    let mut buffer = [0; 16 << 10];
    loop {
        match from.read(&mut buffer).map(|count| buffer.get(..count).unwrap_or_default()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(bytes) if !bytes.is_empty() && to.write_all(bytes).is_ok() => {}
            _ => return,
        }
    }
}
