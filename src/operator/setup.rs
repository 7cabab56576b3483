//! `ringclaw setup`, on the terminal or from a pipe.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use ringclaw::program::{self, Outcome, printable};
use ringclaw_bot::doctor::{self, Verdict};
use ringclaw_bot::setup::{self, Dialogue};
use ringclaw_proxy::Home;

pub(crate) async fn run() -> Outcome {
    let home = Home::locate()?;
    setup::run(&home, &mut Terminal).await?;
    let tried = doctor::first_session(&home, &program::proxy()?).await;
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
