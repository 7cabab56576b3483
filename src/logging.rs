//! The log, on standard error.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io};

use clap::ValueEnum;
use jiff::Timestamp;
use nix::poll::{PollFd, PollFlags, poll};
use ringclaw_bot::config::{LogFormat, LogLevel, Logging};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

const OVERRIDE: &str = "RINGCLAW_LOG_LEVEL";
/// How long the log's reader may keep us waiting, in milliseconds.
const PATIENCE: u16 = 1000;
/// What a pipe with any room takes without blocking.
const PIECE: usize = nix::libc::PIPE_BUF;

/// Standard error, without what its reader has no room for. Each program has one thread, so a write
/// that blocked would also stop revokes, expiries and SIGTERM.
pub(crate) struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static STUCK: AtomicBool = AtomicBool::new(false);
        let stderr = io::stderr();
        let patience = if STUCK.load(Ordering::Relaxed) { 0 } else { PATIENCE };
        let stuck = poll(&mut [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)], patience)? == 0;
        STUCK.store(stuck, Ordering::Relaxed);
        if stuck {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // Not under the standard lock, which the thread that copies an agent's may hold for ever.
        Ok(nix::unistd::write(stderr, bytes.get(..PIECE).unwrap_or(bytes))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts the log. `RINGCLAW_LOG_LEVEL` overrides the level.
pub fn init(Logging { level, format }: Logging) {
    let named = env::var(OVERRIDE).ok().filter(|name| !name.trim().is_empty());
    let parsed = named.as_deref().map(|name| LogLevel::from_str(name.trim(), true));
    let level = match parsed.clone().and_then(Result::ok).unwrap_or(level) {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warn => Level::WARN,
        LogLevel::Error => Level::ERROR,
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(|| Log).with_target(false);
    // The same text as the default, which takes a quarter of a line's time to write it.
    let now: fn(&mut Writer<'_>) -> _ = |line| write!(line, "{:.6}", Timestamp::now());
    let layer = layer.with_timer(now);
    // Reporting a failed write would itself write to standard error, and block or panic.
    let layer = layer.log_internal_errors(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        format => layer.with_ansi(format == LogFormat::Color).boxed(),
    };
    // Only our own crates: libraries log addresses and headers, which can hold tokens.
    let ours = Targets::new().with_target("ringclaw", level);
    tracing_subscriber::registry().with(layer.with_filter(ours)).init();
    if let Some(Err(_)) = parsed {
        tracing::warn!(value = named, "{OVERRIDE} ignored: expected debug, info, warn or error");
    }
}
