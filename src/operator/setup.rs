//! `ringclaw setup`, on the terminal or from a pipe.

use std::io::{self, IsTerminal, Write};
use std::process::{Command, ExitCode};

use ringclaw::program::{self, Outcome, printable};
use ringclaw_bot::host::doctor::{self, Verdict};
use ringclaw_bot::host::setup::{self, Dialogue};
use ringclaw_proxy::Home;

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
    let tried = doctor::first_session(&home, &proxy).await;
    let opened = tried.verdict == Verdict::Good;
    super::print("")?;
    super::sheet::section("A first session", &[tried])?;
    Ok(if opened { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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
