//! How `ringclaw` and `ringclaw-bot` run, fail and print.

use std::borrow::Cow;
use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use futures_util::future::LocalBoxFuture;
use nix::sys::signal::{SigHandler, Signal};
use ringclaw_bot::{Config, Ending};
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

/// Runs the bot until SIGTERM, SIGHUP, Ctrl-C or `ringclaw stop`.
///
/// A future is compiled where it is first boxed or run. Boxing it here compiles it once for both
/// programs.
#[inline(never)]
pub fn bot() -> LocalBoxFuture<'static, Outcome> {
    Box::pin(serve())
}

async fn serve() -> Outcome {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = (!ignores_hangup()?).then(|| signal(SignalKind::hangup())).transpose()?;
    // Read the path now, since after an upgrade this process no longer has one.
    let program = std::env::current_exe()?;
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
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    };
    if ringclaw_bot::serve(&home, config, proxy()?, stop).await? == Ending::Restart {
        // Restart in this process, so that its terminal or service manager keeps it.
        let error = Command::new(&program).args(std::env::args_os().skip(1)).exec();
        return Err(format!("cannot run {} again: {error}", program.display()).into());
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether we were started under `nohup`. Until it gets a handler, SIGHUP is ignored after this.
#[expect(unsafe_code, reason = "only sigaction tells how a signal is handled")]
fn ignores_hangup() -> io::Result<bool> {
    // SAFETY: it installs no function, and none of ours has been installed for this signal.
    let before = unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) }?;
    Ok(matches!(before, SigHandler::SigIgn))
}

/// Where `ringclaw-proxy` should be: beside this program.
pub fn proxy() -> io::Result<std::path::PathBuf> {
    let program = std::env::current_exe()?;
    // macOS gives the path by which we were started, which may be a link.
    let program = if cfg!(target_os = "macos") { program.canonicalize()? } else { program };
    Ok(program.with_file_name("ringclaw-proxy"))
}

/// Escapes the characters that could control a terminal or reorder what it shows.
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
