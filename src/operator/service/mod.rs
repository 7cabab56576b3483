//! `ringclaw service`: the bot as a service of the user's own.

mod job;
mod launchd;
mod manager;
mod systemd;

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand, ValueEnum};
use ringclaw::program::Outcome;
use ringclaw_bot::Config;
use ringclaw_bot::api::Client;
use ringclaw_proxy::{Home, store};
use serde_json::json;

use self::job::Job;
use self::manager::{LOOK_AGAIN, MARK, Manager};
use super::{print, print_json};

/// How long the bot may take to answer after its start.
const START_WITHIN: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// The service manager [default: this system's]
    #[arg(long, global = true, value_enum, ignore_case = true)]
    manager: Option<Kind>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Systemd,
    Launchd,
}

#[derive(Subcommand)]
enum Action {
    /// Start the bot now and at each login. Run it again after your PATH has changed
    Install {
        #[command(flatten)]
        variables: Variables,
        /// Start it only at the next login
        #[arg(long)]
        no_start: bool,
    },
    /// Print the file that install would write
    Print(Variables),
    /// Show whether the service is installed and active, and where its log is
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop the service and remove it. RingClaw's home stays
    Uninstall,
}

#[derive(Args)]
struct Variables {
    /// Give the service this variable of your shell, beside PATH. May be repeated
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
}

pub(crate) async fn run(Arguments { action, manager }: Arguments) -> Outcome<()> {
    let native = if cfg!(target_os = "macos") { Kind::Launchd } else { Kind::Systemd };
    let user = std::env::home_dir().filter(|it| it.is_absolute());
    let (user, home) = (user.ok_or("cannot find your home folder: set HOME")?, Home::locate()?);
    let manager: &dyn Manager = match manager.unwrap_or(native) {
        Kind::Systemd => &systemd::Systemd::of(&user),
        Kind::Launchd => &launchd::Launchd::of(&user, &home),
    };
    let describe = |variables: Variables| manager.describe(&Job::new(&home, &variables.env)?);
    match action {
        Action::Install { variables, no_start } => {
            install(manager, &home, &describe(variables)?, !no_start).await
        }
        Action::Print(variables) => Ok(write!(io::stdout(), "{}", describe(variables)?)?),
        Action::Status { json } => status(manager, &home, json).await,
        Action::Uninstall => uninstall(manager),
    }
}

async fn install(manager: &dyn Manager, home: &Home, text: &str, starts: bool) -> Outcome<()> {
    Config::load(home)
        .map_err(|problem| format!("not installed, since the bot would not start: {problem}"))?;
    let file = manager.file();
    is_installed(file)?;
    if starts {
        manager.stop()?;
        if answers(home).await {
            return Err("a bot runs outside the service: run `ringclaw stop` first".into());
        }
    }
    // launchd opens the log there before the bot starts.
    let made = store::create_private(home.path());
    made.map_err(|error| format!("cannot make {}: {error}", home.path().display()))?;
    let made = file.parent().map_or(Ok(()), fs::create_dir_all);
    let written = made.and_then(|()| store::replace(file, text.as_bytes()));
    written.map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    print(format_args!("Wrote {}.", file.display()))?;
    manager.enable()?;
    if starts {
        manager.start()?;
        let began = Instant::now();
        while !answers(home).await {
            if !manager.is_active()? || began.elapsed() > START_WITHIN {
                return Err(format!("the bot has not started; see `{}`", manager.log()).into());
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
    let state = if starts { "is running, and starts at each" } else { "starts at your next" };
    Ok(print(format_args!("The bot {state} login. Log: {}\n{}", manager.log(), manager.advice()))?)
}

async fn status(manager: &dyn Manager, home: &Home, json: bool) -> Outcome<()> {
    let (file, log) = (manager.file().to_string_lossy(), manager.log());
    let (installed, active) = (manager.file().exists(), manager.is_active()?);
    let answers = answers(home).await;
    if json {
        let state = json!({
            "file": file, "installed": installed, "active": active, "bot_answers": answers, "log": log,
        });
        return Ok(print_json(&state)?);
    }
    let file = if installed { &file } else { "none; write it with `ringclaw service install`" };
    let service = if active { "active" } else { "not active" };
    let bot = if answers { "answers" } else { "does not answer" };
    Ok(print(format_args!("File: {file}\nService: {service}\nBot: {bot}\nLog: {log}"))?)
}

fn uninstall(manager: &dyn Manager) -> Outcome<()> {
    let file = manager.file();
    if !is_installed(file)? {
        return Ok(print(format_args!("No service is installed as {}.", file.display()))?);
    }
    manager.stop()?;
    manager.remove()?;
    Ok(print(format_args!("Stopped the service, and removed {}.", file.display()))?)
}

async fn answers(home: &Home) -> bool {
    match Client::find(home) {
        Ok(bot) => bot.status().await.is_ok(),
        Err(_) => false,
    }
}

/// A file of the user's own is neither replaced nor removed.
fn is_installed(file: &Path) -> Outcome<bool> {
    let shown = file.display();
    match fs::read(file) {
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(MARK) => Ok(true),
        Ok(_) => Err(format!("this command did not write {shown}: move it away first").into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(format!("cannot read {shown}: {error}").into()),
    }
}
