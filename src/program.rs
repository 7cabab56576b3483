//! How `ringclaw` and `ringclaw-bot` run, fail and print.

use std::borrow::Cow;
use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use ringclaw_bot::Config;
use ringclaw_proxy::Home;
use tokio::signal::unix::{SignalKind, signal};

/// An error is one line that says what to do next.
pub type Outcome<T = ExitCode> = Result<T, Box<dyn Error>>;

/// Runs a program's work on one thread, and reports its failure.
pub fn run(name: &str, work: impl Future<Output = Outcome>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(work);
        // A read of standard input cannot be cancelled, so it is not waited for.
        runtime.shutdown_background();
        outcome
    });
    finish(name, outcome)
}

/// Reports a failure under this name.
pub fn finish(name: &str, outcome: Outcome) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        complain(name, &error);
        ExitCode::FAILURE
    })
}

pub fn complain(name: &str, error: &dyn Display) {
    let line = format!("{name}: {}\n", printable(&error.to_string()));
    let _ = crate::stderr::Stderr.write_all(line.as_bytes());
}

/// Runs the bot until SIGTERM or Ctrl-C.
pub async fn bot() -> Outcome {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let home = Home::locate()?;
    let config = Config::load(&home)?;
    crate::logging::init(config.logging);
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    ringclaw_bot::serve(&home, config, proxy()?, stop).await?;
    Ok(ExitCode::SUCCESS)
}

/// Where `ringclaw-proxy` should be: beside this program.
pub fn proxy() -> io::Result<std::path::PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("ringclaw-proxy"))
}

/// Text that cannot steer a terminal or reorder what it shows.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| match c {
        '\n' | '\t' => false,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => c.is_control(),
    };
    if !text.contains(steers) {
        return text.into();
    }
    let show = |c: char| if steers(c) { c.escape_default().to_string() } else { c.to_string() };
    text.replace("\r\n", "\n").chars().map(show).collect()
}
