//! Asks the user at their terminal whether their command may reach a destination that is not listed.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::console::{Floor, is_readable};
use crate::gate::NewDestination;

const ANSWER_WITHIN: Duration = Duration::from_secs(5 * 60);
/// How often a question looks whether the visit has ended.
const GLANCE: Duration = Duration::from_millis(50);
/// Destinations that may be refused, after which nothing more is asked.
const MAX_REFUSED: usize = 32;

/// Returns the channel for questions, if there is a terminal to ask on. An answer holds until the
/// command ends.
///
/// `key` is the setting that lists destinations.
pub(super) fn start(floor: Arc<Floor>, key: String) -> Option<mpsc::Sender<NewDestination>> {
    let open = || File::options().read(true).write(true).open("/dev/tty").ok();
    let terminal = io::stderr().is_terminal().then(open)??;
    let (ask, mut asked) = mpsc::channel(1);
    std::thread::spawn(move || {
        let (mut answers, mut refused) = (HashMap::new(), 0);
        while let Some(NewDestination { host, reply }) = asked.blocking_recv() {
            if !answers.contains_key(&host) && refused < MAX_REFUSED {
                let answer = floor.take(|| question(&terminal, &host, &floor)).unwrap_or(false);
                refused += usize::from(!answer);
                answers.insert(host.clone(), answer);
            }
            let refusal =
                || format!("{host} was not approved; to allow it, add \"{host}\" to {key}");
            let is_allowed = answers.get(&host) == Some(&true);
            _ = reply.send(is_allowed.then(CancellationToken::new).ok_or_else(refusal));
        }
    });
    Some(ask)
}

/// It takes a whole line, because the sandbox can make a terminal send a report that has a `y` in it.
fn question(mut terminal: &File, host: &str, floor: &Floor) -> io::Result<bool> {
    // What was typed ahead was meant for the command.
    tcflush(terminal, QueueSelector::IFlush)?;
    write!(terminal, "\x1b[0m\nringclaw: let the sandbox connect to {host}, for this run? [y/N] ")?;
    let asked = Instant::now();
    while !floor.is_closed() && asked.elapsed() < ANSWER_WITHIN {
        if is_readable(terminal.as_fd(), Some(GLANCE)) {
            let mut line = [0; 4096];
            let count = terminal.read(&mut line)?;
            let line = line.get(..count).unwrap_or_default().to_ascii_lowercase();
            return Ok(line.ends_with(b"\n") && matches!(line.trim_ascii(), b"y" | b"yes"));
        }
    }
    writeln!(terminal).map(|()| false)
}
