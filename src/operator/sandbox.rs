//! `ringclaw sandbox`.

use std::os::unix::process::CommandExt;

use clap::ValueHint;
use ringclaw::arguments::Visit;
use ringclaw::program::{self, Outcome};
use ringclaw_bot::doctor::Question;

use super::explain;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what a session may do, why, and which keys change it
    Explain {
        #[command(flatten)]
        question: Question,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run a command, or a shell, in the sandbox that your agent gets
    Run {
        /// The agent [default: the default one]
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// The program and its arguments [default: bash]
        #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
        command: Vec<String>,
    },
    /// Let the agent log in to your subscription, in a private home that is yours alone
    Login {
        /// The agent [default: the default one]
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
    },
}

pub(crate) fn run(command: Command) -> Outcome<()> {
    match command {
        Command::Explain { question, json } => explain::run(&question, json),
        Command::Run { agent, command } => enter(&Visit { agent, command, logs_in: false }),
        Command::Login { agent } => enter(&Visit { agent, command: Vec::new(), logs_in: true }),
    }
}

/// Becomes `ringclaw-proxy`, which alone can be a sandbox's keeper.
fn enter(visit: &Visit) -> Outcome<()> {
    let (proxy, visit) = (program::proxy()?, serde_json::to_string(visit)?);
    let error = std::process::Command::new(&proxy).args(["--visit", &visit]).exec();
    let fix = "install RingClaw's three programs in one folder";
    Err(format!("cannot run {} ({error}): {fix}", proxy.display()).into())
}
