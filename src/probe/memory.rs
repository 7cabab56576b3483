//! What the probe agent keeps of a session: a file in `~/.ringclaw-probe`, if it is told to.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The request with which a remembered session comes back.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Remember {
    /// `session/load`, which replays the history
    Load,
    /// `session/resume`, which does not
    Resume,
}

/// One line of a prompt, and what the agent said to it.
#[derive(Serialize, Deserialize)]
pub(super) struct Exchange {
    pub(super) line: String,
    pub(super) report: String,
}

pub(super) fn append(session: &str, exchange: &Exchange) -> io::Result<()> {
    let path = file(session)?;
    path.parent().map(fs::create_dir_all).transpose()?;
    let line = serde_json::to_string(exchange)? + "\n";
    OpenOptions::new().append(true).create(true).open(path)?.write_all(line.as_bytes())
}

pub(super) fn read(session: &str) -> io::Result<Vec<Exchange>> {
    let text = fs::read_to_string(file(session)?)?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

fn file(session: &str) -> io::Result<PathBuf> {
    let plain = session.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    let home = std::env::home_dir().filter(|_| plain).ok_or(io::ErrorKind::NotFound)?;
    Ok(home.join(".ringclaw-probe").join(format!("{session}.jsonl")))
}
