//! `ringclaw chat`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ringclaw::program::{Outcome, printable};
use ringclaw_bot::api::{Client, Replies, Seat, Speaker};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::{bot, print};

/// The longest line of input, in bytes.
const MAX_LINE: usize = 1 << 20;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Whom to speak as
    #[arg(long = "as", value_name = "WHO", value_enum, ignore_case = true, default_value_t)]
    speaker: Speaker,
    /// Speak in the group and not in the direct chat
    #[arg(long)]
    group: bool,
    /// Go on with this session of yours, and leave the chat's current one as it is
    #[arg(long, value_name = "N")]
    session: Option<u64>,
    /// Send this file with the message. It may be given several times
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// One message. Without it, each line of input is a message
    text: Vec<String>,
}

pub(crate) async fn run(Arguments { speaker, group, session, attach, text }: Arguments) -> Outcome {
    let (mut bot, seat) = (bot()?, Seat { speaker, group, session });
    if io::stderr().is_terminal() {
        bot = bot.with_progress(|line| drop(aside(line)));
    }
    show_unread(&bot, seat, false).await?;
    let done = if !attach.is_empty() {
        show(bot.say_with(seat, text.join(" "), &attach).await?).await?
    } else if text.is_empty() {
        tokio::select! {
            done = converse(&bot, seat) => done?,
            lost = follow(&bot, seat) => return lost,
        }
    } else {
        show(bot.say(seat, text.join(" ")).await?).await?
    };
    Ok(if done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Sends each line of input, and says whether all were carried out.
async fn converse(bot: &Client, seat: Seat) -> Outcome<bool> {
    // Someone typing can send `/stop` during a turn. A script's lines go one after another.
    let typed = io::stdin().is_terminal();
    if typed {
        aside("Type a message, or /help. Ctrl-D leaves.")?;
    }
    let mut lines = FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(MAX_LINE));
    let (mut replies, mut done) = (FuturesUnordered::new(), true);
    loop {
        tokio::select! {
            Some(line) = lines.next(), if typed || replies.is_empty() => {
                let line = line?;
                if !line.trim().is_empty() {
                    replies.push(show(bot.say(seat, line).await?));
                }
            }
            Some(outcome) = replies.next() => done &= outcome?,
            else => return Ok(done),
        }
    }
}

/// Prints a message's replies, and says whether it was carried out.
async fn show(mut replies: Replies) -> Outcome<bool> {
    let mut done = true;
    while let Some(post) = replies.next().await? {
        done &= !post.failure;
        replies.label().map(|label| aside(&format!("{label}:"))).transpose()?;
        if post.failure { aside(&post.text) } else { print(post.text) }?;
        replies.change().map(aside).transpose()?;
    }
    Ok(done)
}

/// Prints what the bot posts unasked, until that fails.
async fn follow(bot: &Client, seat: Seat) -> Outcome {
    loop {
        show_unread(bot, seat, true).await?;
    }
}

async fn show_unread(bot: &Client, seat: Seat, wait: bool) -> Outcome<()> {
    Ok(bot.unread(seat, wait).await?.iter().try_for_each(|post| aside(&post.text))?)
}

/// Prints on standard error, since standard output is kept for answers.
fn aside(text: &str) -> io::Result<()> {
    writeln!(io::stderr(), "{}", printable(text))
}
