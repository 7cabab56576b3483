//! `ringclaw stop`, `restart` and `send`.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use ringclaw::program::Outcome;
use ringclaw_bot::Config;
use ringclaw_bot::api::{Client, Error};
use ringclaw_proxy::Home;

use super::{bot, print};

/// How long the bot may take to stop, and to be back.
const RESTART_LIMIT: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// The most that is read from standard input, in bytes. The bot's own limit is lower.
const MAX_INPUT: u64 = 300 << 10;

#[derive(clap::Args)]
pub(crate) struct Sending {
    /// A chat's id or name, or a person [default: the operator]
    #[arg(long, value_name = "CHAT")]
    to: Option<String>,
    /// What to post [default: standard input]
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
}

pub(crate) async fn stop() -> Outcome<()> {
    let home = Home::locate()?;
    let old = match Client::find(&home) {
        Err(Error::NotRunning(_)) => return Ok(print("No bot is running.")?),
        found => found?,
    };
    old.stop().await?;
    let has_gone = async || !Client::find(&home).is_ok_and(|now| now.is_same_run(&old));
    wait_until(has_gone, "the bot has not stopped; see its log").await?;
    Ok(print("Stopped.")?)
}

pub(crate) async fn restart() -> Outcome<()> {
    let (home, old) = (Home::locate()?, bot()?);
    Config::load(&home).map_err(|problem| {
        format!("not restarted, since the bot would not come back: {problem}")
    })?;
    old.restart().await?;
    let is_back = async || match Client::find(&home) {
        Ok(now) => !now.is_same_run(&old) && now.status().await.is_ok(),
        Err(_) => false,
    };
    wait_until(is_back, "the bot has not come back; see its log, and run `ringclaw start`").await?;
    Ok(print("Restarted.")?)
}

pub(crate) async fn send(Sending { to, text }: Sending) -> Outcome<()> {
    let text = match text {
        Some(text) => text,
        None if io::stdin().is_terminal() => return Err("give --text, or pipe the text in".into()),
        None => {
            let mut input = Vec::new();
            io::stdin().take(MAX_INPUT).read_to_end(&mut input)?;
            String::from_utf8_lossy(&input).trim_end().into()
        }
    };
    if !bot()?.send(to.as_deref(), &text).await?.delivered {
        print("The post has not arrived yet. The bot goes on trying.")?;
    }
    Ok(())
}

async fn wait_until(holds: impl AsyncFn() -> bool, otherwise: &str) -> Outcome<()> {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    };
    tokio::time::timeout(RESTART_LIMIT, wait).await.or(Err(otherwise.into()))
}
