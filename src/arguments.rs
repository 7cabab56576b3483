//! The command lines of `ringclaw-bot` and `ringclaw-proxy`, which `ringclaw completions` reads too.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueHint};
use ringclaw_proxy::Role;
use ringclaw_proxy::config::parse_duration;
use ringclaw_proxy::control::MAX_GRANT;

/// Lets people talk to your coding agent from chat. Runs in the foreground.
///
/// It reads config.json in ~/.ringclaw, or in RINGCLAW_HOME.
#[derive(Parser)]
#[command(name = "ringclaw-bot", version)]
pub struct Bot {}

/// Wraps an Agent Client Protocol agent and enforces policy on it.
///
/// Put it wherever a client expects the agent's command. Policy comes from config.json in
/// ~/.ringclaw, or in RINGCLAW_HOME, and it needs none.
#[derive(Parser)]
#[command(name = "ringclaw-proxy", version)]
pub struct Proxy {
    /// The config's entry to use [default: the one with the same command, else the defaults]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// The most that any session can be
    #[arg(long, value_enum, default_value = "owner", ignore_case = true)]
    pub role: Role,
    /// Let a guest read and search this project's snapshot
    #[arg(long, value_name = "NAME", conflicts_with = "policy")]
    pub project: Option<String>,
    /// Let an owner's agent edit files
    #[arg(long)]
    pub allow_write: bool,
    /// Let the client start a grant of this length, such as 30m, by choosing the full-access mode
    #[arg(long, value_name = "DURATION", value_parser = grant_length, conflicts_with_all = ["control", "policy"])]
    pub allow_grant: Option<Duration>,
    /// Run an owner's agent in the sandbox, with this folder, your toolchains and your settings
    #[arg(long)]
    pub sandbox: bool,
    /// The session key [default: the main one]
    #[arg(long, value_name = "KEY")]
    pub session: Option<String>,
    /// Wait here for a controller, which gives sessions their roles
    #[arg(long, value_name = "SOCKET")]
    pub control: Option<PathBuf>,
    /// A resolved policy as JSON, in place of the config
    #[arg(long, value_name = "FILE", conflicts_with = "agent")]
    pub policy: Option<PathBuf>,
    #[arg(long, hide = true, exclusive = true)]
    pub keeper: Option<i32>,
    #[arg(long, hide = true, exclusive = true)]
    pub bridge: bool,
    #[arg(long, hide = true, exclusive = true)]
    pub clone_step: Option<PathBuf>,
    #[arg(long, hide = true, exclusive = true)]
    pub visit: Option<String>,
    #[arg(long, hide = true)]
    pub warden: Option<String>,
    /// The agent's program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND", value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<String>,
}

fn grant_length(text: &str) -> Result<Duration, &'static str> {
    let length = parse_duration(text.trim()).filter(|length| *length <= MAX_GRANT);
    length.ok_or("give a length with its unit, such as 30m or 2h, from 1 second to 30 days")
}
