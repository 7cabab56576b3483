//! `ringclaw-bot`: decides who may ask the agent.

use std::process::ExitCode;

use clap::Parser;
use ringclaw::{arguments, program};

fn main() -> ExitCode {
    arguments::Bot::parse();
    program::run("ringclaw-bot", program::bot())
}
