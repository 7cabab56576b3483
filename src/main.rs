//! `ringclaw`: the operator's commands.

mod operator;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use ringclaw::program::{self, Outcome};

use self::operator::{
    approval, branches, chat, completions, demo, doctor, editor, forward, logs, revoke, running,
    sandbox, service, sessions, setup, status, usage,
};

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Set up your agent, its sandbox and RingCentral, by answering a few questions
    Setup,
    /// Run the bot in the foreground, like ringclaw-bot
    Start {
        /// Changes nothing: the bot always runs in the foreground
        #[arg(short, long)]
        foreground: bool,
    },
    /// Stop the running bot
    Stop,
    /// Have the running bot start again where it is, with the present config and programs
    Restart,
    /// Keep the bot running, with systemd or launchd
    Service(service::Arguments),
    /// Post in a chat, by default to the operator
    Send(running::Sending),
    /// Talk to the running bot on the local channel
    Chat(chat::Arguments),
    /// List, show, approve or deny the requests that wait for the host
    Approval(approval::Arguments),
    /// Show the bot's channels, grant and sessions, and the proxies that were started by hand
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show turns, tokens and costs by day, person, project or session
    Usage(usage::Arguments),
    /// End every grant of full access
    Revoke {
        /// Also cancel every running turn
        #[arg(long)]
        stop: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the owners' sessions
    Sessions {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a session's own server on this machine's loopback, for a browser
    Forward(forward::Arguments),
    /// List the branches on which sessions work
    Branches(branches::Arguments),
    /// Look into the sandbox and tool policy, or enter the sandbox
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Print an editor's settings for your agents, behind the proxy
    Editor(editor::Arguments),
    /// Check the set-up, and prove its policy against canaries
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the audit log
    Logs(logs::Arguments),
    /// Show what a guest and an owner can do, in a temporary home with no account, key or network
    Demo,
    /// Print a shell's completions for the three programs
    Completions(completions::Arguments),
    /// Run a small ACP agent with no model, which tries what a prompt tells it
    ProbeAgent {
        /// Keep sessions in ~/.ringclaw-probe, and offer this way to restore them
        #[arg(long, value_name = "WAY", num_args = 0..=1, default_missing_value = "load")]
        remember: Option<ringclaw::probe::Remember>,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    program::run("ringclaw", async {
        command.run().await.or_else(|error| match error.downcast_ref().map(io::Error::kind) {
            // The reader has closed the pipe, as `head` does, and needs no message.
            Some(io::ErrorKind::BrokenPipe) => Ok(ExitCode::FAILURE),
            _ => Err(error),
        })
    })
}

impl Command {
    async fn run(self) -> Outcome {
        match self {
            Self::Setup => return setup::run().await,
            Self::Start { foreground: _ } => return program::bot().await,
            Self::Stop => running::stop().await?,
            Self::Restart => running::restart().await?,
            Self::Service(arguments) => service::run(arguments).await?,
            Self::Send(sending) => running::send(sending).await?,
            Self::Chat(arguments) => return chat::run(arguments).await,
            Self::Approval(arguments) => approval::run(arguments).await?,
            Self::Status { json } => status::run(json).await?,
            Self::Usage(arguments) => usage::run(arguments)?,
            Self::Revoke { stop, json } => revoke::run(stop, json).await?,
            Self::Sessions { json } => sessions::run(json).await?,
            Self::Forward(arguments) => forward::run(arguments).await?,
            Self::Branches(arguments) => branches::run(arguments)?,
            Self::Sandbox(command) => sandbox::run(command)?,
            Self::Editor(arguments) => editor::run(arguments)?,
            Self::Doctor { json } => return doctor::run(json).await,
            Self::Logs(arguments) => logs::run(arguments).await?,
            Self::Demo => return demo::run(),
            Self::Completions(arguments) => completions::run(arguments, Self::command())?,
            Self::ProbeAgent { remember } => ringclaw::probe::run(remember).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
