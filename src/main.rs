//! `ringclaw`: the operator's commands.

use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run a small ACP agent with no model, which tries what a prompt tells it
    ProbeAgent,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    match Command::parse() {
        Command::ProbeAgent => ringclaw::probe::run().await,
    }
}
