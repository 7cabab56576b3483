//! The log, on standard error.

use std::env;

use clap::ValueEnum;
use jiff::Timestamp;
use ringclaw_bot::config::{LogFormat, LogLevel, Logging};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use crate::stderr::Stderr;

const OVERRIDE: &str = "RINGCLAW_LOG_LEVEL";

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
    let layer = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false);
    // This writes the same text as the default timer, which would take a quarter of each line's
    // time.
    let now: fn(&mut Writer<'_>) -> _ = |line| write!(line, "{:.6}", Timestamp::now());
    let layer = layer.with_timer(now);
    // Reporting a failed write would itself write to standard error, and block or panic.
    let layer = layer.log_internal_errors(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        format => layer.with_ansi(format == LogFormat::Color).boxed(),
    };
    // Log only our own crates: libraries log addresses and headers, which can hold tokens.
    let ours = Targets::new().with_target("ringclaw", level);
    tracing_subscriber::registry().with(layer).with(ours).init();
    if let Some(Err(_)) = parsed {
        tracing::warn!(value = named, "{OVERRIDE} ignored: expected debug, info, warn or error");
    }
}
