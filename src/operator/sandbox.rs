//! `ringclaw sandbox`.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use clap::ValueHint;
use ringclaw::program::Outcome;
use ringclaw_bot::Config;
use ringclaw_bot::host::doctor::ExplainArguments;
use ringclaw_bot::host::visit::Visit;
use ringclaw_proxy::Home;

use super::{explain, print, sibling};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what a session may do, why, and which keys change it
    Explain {
        #[command(flatten)]
        question: ExplainArguments,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run a command, or a shell, in the sandbox that your agent gets
    Run {
        /// The agent [default: the default one]
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// The project to work in [default: the agent's own folder]
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// The program and its arguments [default: bash]
        #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
        command: Vec<String>,
    },
    /// Build the image for the docker and podman backends, in place of any earlier one
    Image {
        /// An agent to put in it; repeat this for more [default: every agent found here]
        #[arg(long, value_name = "NAME")]
        agent: Vec<String>,
        /// The image to start from, with your toolchains [default: node:24-bookworm]
        #[arg(long, value_name = "IMAGE")]
        base: Option<String>,
        /// Build the keeper from RingClaw's source in this folder [default: only if it must be, from where it was installed]
        #[arg(long, value_name = "FOLDER")]
        source: Option<PathBuf>,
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
        Command::Run { agent, project, command } => {
            enter(&Visit { agent, project, command, ..Visit::default() })
        }
        Command::Image { agent, base, source } => {
            let home = Home::locate()?;
            let mut image = ringclaw_bot::host::image::plan(&home, &Config::load(&home)?, &agent)?;
            (image.base, image.source) = (base, source);
            image.build(&sibling("ringclaw-proxy")?)?;
            Ok(print(format!("Built {}. `ringclaw doctor` now tries it.", image.name()))?)
        }
        Command::Login { agent } => enter(&Visit { agent, logs_in: true, ..Visit::default() }),
    }
}

/// Becomes `ringclaw-proxy`, which alone can be a sandbox's keeper.
fn enter(visit: &Visit) -> Outcome<()> {
    let proxy = sibling("ringclaw-proxy")?;
    let error = visit.command(&proxy)?.exec();
    Err(format!("cannot run {} ({error}): install RingClaw again", proxy.display()).into())
}
