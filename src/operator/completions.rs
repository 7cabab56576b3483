//! `ringclaw completions`.

use std::io::{self, Write};

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;
use ringclaw::arguments::{Bot, Proxy};

const PROGRAMS: [&str; 3] = ["ringclaw", "ringclaw-bot", "ringclaw-proxy"];

#[derive(Args)]
pub(crate) struct Arguments {
    /// The shell that will load them
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
    /// Only this program's, for a shell that loads one file for each
    #[arg(value_parser = PROGRAMS)]
    program: Option<String>,
}

pub(crate) fn run(Arguments { shell, program }: Arguments, ringclaw: Command) -> io::Result<()> {
    let commands = [ringclaw, Bot::command(), without_hidden(&Proxy::command())];
    // Generate into memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    for (name, mut command) in PROGRAMS.into_iter().zip(commands) {
        if program.as_deref().is_none_or(|only| only == name) {
            clap_complete::generate(shell, &mut command, name, &mut script);
        }
    }
    io::stdout().write_all(&script)
}

/// Removes the hidden flags with which the proxy starts its own helpers, which the generator would
/// offer.
fn without_hidden(proxy: &Command) -> Command {
    let shown = proxy.get_arguments().filter(|argument| !argument.is_hide_set());
    Command::new("ringclaw-proxy").version(env!("CARGO_PKG_VERSION")).args(shown)
}
