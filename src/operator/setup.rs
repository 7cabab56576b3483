//! `ringclaw setup`, on the terminal or from a pipe.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use ringclaw::program::{self, Outcome, printable};
use ringclaw_bot::host::doctor::{self, Verdict};
use ringclaw_bot::host::setup::{self, Dialogue};
use ringclaw_proxy::Home;
use ringclaw_proxy::repository::make_mirror;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub(crate) async fn run() -> Outcome {
    let home = Home::locate()?;
    setup::run(&home, &mut Terminal).await?;
    let proxy = program::proxy()?;
    if io::stdin().is_terminal() && doctor::needs_login(&home, &proxy) {
        let answer = Terminal.ask("The agent has no key. Let it log in now? [Y/n]");
        if answer.is_ok_and(|answer| ["", "y", "yes"].contains(&&*answer.to_lowercase())) {
            // Ignore the exit status: the login prints its own failure, and the first session then
            // names the fix.
            Command::new(std::env::current_exe()?).args(["sandbox", "login"]).status()?;
        }
    }
    for folder in doctor::branch_folders(&home) {
        mirror(&home, folder).await?;
    }
    let tried = doctor::first_session(&home, &proxy).await;
    let opened = tried.verdict == Verdict::Good;
    super::print("")?;
    super::sheet::section("A first session", &[tried])?;
    Ok(if opened { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Makes a repository's mirror, and shows progress if that takes a while.
async fn mirror(home: &Home, folder: PathBuf) -> io::Result<()> {
    let (home, shown, began) = (home.clone(), folder.display().to_string(), Instant::now());
    // If this fails, the first session says why.
    let mut making = spawn_blocking(move || _ = make_mirror(&home, &folder));
    let mut pause = Duration::from_secs(1);
    while timeout(pause, &mut making).await.is_err() {
        super::print(format!(
            "Copying the history of {shown} for your sessions… ({} s)",
            began.elapsed().as_secs()
        ))?;
        pause = Duration::from_secs(5);
    }
    Ok(())
}

struct Terminal;

impl Dialogue for Terminal {
    fn tell(&mut self, text: &str) -> io::Result<()> {
        super::print(text)
    }

    fn ask(&mut self, question: &str) -> io::Result<String> {
        write!(io::stdout(), "{}: ", printable(question))?;
        io::stdout().flush()?;
        let ended = || Err(io::Error::other("the input ended, so nothing was saved"));
        Ok(io::stdin().lines().next().unwrap_or_else(ended)?.trim().into())
    }

    fn ask_secret(&mut self, question: &str) -> io::Result<String> {
        if !io::stdin().is_terminal() {
            return self.ask(question);
        }
        Ok(rpassword::prompt_password(format!("{question}: "))?.trim().into())
    }
}
