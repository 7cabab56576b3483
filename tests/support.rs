//! What the end-to-end tests share.
#![cfg(test)]

use std::fs;
use std::time::{Duration, Instant};

pub(crate) const RINGCLAW: &str = env!("CARGO_BIN_EXE_ringclaw");
pub(crate) const BOT: &str = env!("CARGO_BIN_EXE_ringclaw-bot");
pub(crate) const PROXY: &str = env!("CARGO_BIN_EXE_ringclaw-proxy");

/// Waits for another process. The limit only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A zombie does not count: not every container has an init that reaps it.
pub(crate) fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}
