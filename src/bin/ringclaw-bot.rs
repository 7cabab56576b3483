//! `ringclaw-bot`: decides who may ask the agent.

use std::process::ExitCode;

use clap::Parser;
use ringclaw::program;

/// Lets people talk to your coding agent from chat. Runs in the foreground.
///
/// It reads config.json in ~/.ringclaw, or in RINGCLAW_HOME.
#[derive(Parser)]
#[command(name = "ringclaw-bot", version)]
struct Arguments {}

fn main() -> ExitCode {
    Arguments::parse();
    program::run("ringclaw-bot", program::bot())
}
