//! `ringclaw setup`, on the terminal or from a pipe.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use ringclaw::program::{self, Outcome, printable};
use ringclaw_bot::host::doctor::{self, Finding, Verdict};
use ringclaw_bot::host::second_factor::{self, Kind};
use ringclaw_bot::host::setup::{self, Dialogue};
use ringclaw_bot::host::visit::Visit;
use ringclaw_proxy::Home;
use ringclaw_proxy::Permits;
use ringclaw_proxy::repository::{freeze_carried, make_mirror};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{enrolment, progress};

/// How long the project's tests may run.
const TEST_LIMIT: Duration = Duration::from_secs(600);

pub(crate) async fn run() -> Outcome {
    let home = Home::locate()?;
    let is_new = !home.config().exists();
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
    for (folder, permits) in doctor::branch_folders(&home) {
        copy_ahead(&home, folder, permits).await?;
    }
    super::print("")?;
    let trying = doctor::first_session(&home, &proxy);
    let tried = progress::during("Trying your agent and your toolchains", trying).await;
    let opened = tried.first().is_some_and(|session| session.verdict == Verdict::Good);
    super::sheet::section("A first session", &tried)?;
    if let Some(command) =
        doctor::sandboxed_folder(&home).and_then(|it| setup::test_command(&it)).filter(|_| opened)
    {
        let question = format!("As a last check, run `{command}` in the sandbox?");
        // All is saved by now, so the end of the input only means no.
        match (&mut Terminal as &mut dyn Dialogue).confirm(&question, is_new) {
            Ok(true) => super::sheet::section("Your tests", &[run_tests(&proxy, command).await?])?,
            Ok(false) => {}
            Err(_) => super::print("")?,
        }
    }
    offer_second_factor(&home)?;
    Ok(if opened { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// It comes last, so that a script's answers keep their places.
fn offer_second_factor(home: &Home) -> io::Result<()> {
    if second_factor::is_enrolled(home) {
        return Ok(());
    }
    let question = "Approve from your phone too, with codes from an authenticator app?";
    match (&mut Terminal as &mut dyn Dialogue).confirm(question, false) {
        Ok(true) => enrolment::enroll(home, &Kind::USUAL),
        Ok(false) => Ok(()),
        Err(_) => super::print(""),
    }
}

/// Runs them as `ringclaw sandbox run` would. Their own output is the progress.
async fn run_tests(proxy: &Path, command: &str) -> io::Result<Finding> {
    let limit = TEST_LIMIT.as_secs().to_string();
    let words = ["timeout", &limit].into_iter().chain(command.split(' ')).map(Into::into);
    let visit = Visit { command: words.collect(), ..Visit::default() };
    let mut tests = tokio::process::Command::from(visit.command(proxy)?);
    let status = tests.stdin(Stdio::null()).status().await?;
    super::print("")?;
    let again = format!("`ringclaw sandbox run -- {command}`");
    Ok(match status.code() {
        Some(0) => Finding::good("tests", format!("`{command}` passes in the sandbox")),
        // These two are the statuses that `timeout` gives.
        Some(127) => Finding::warning(
            "tests",
            format!("`{command}` needs a program that the sandbox lacks"),
            format!("install it if your own shell lacks it too, and try {again}"),
        ),
        Some(124) => Finding::warning(
            "tests",
            format!("stopped after {limit} s"),
            format!("run {again}, which has no limit"),
        ),
        _ => Finding::warning(
            "tests",
            format!("`{command}` fails in the sandbox"),
            format!(
                "if it passes in your shell, commit, carry or list what the output above lacks, and try {again}"
            ),
        ),
    })
}

/// Makes a repository's mirror and frozen copies, and shows progress if that takes a while.
async fn copy_ahead(home: &Home, folder: PathBuf, permits: Permits) -> io::Result<()> {
    let (home, shown, began) = (home.clone(), folder.display().to_string(), Instant::now());
    // If this fails, the first session says why.
    let mut making = spawn_blocking(move || {
        _ = make_mirror(&home, &folder);
        _ = freeze_carried(&home, &folder, &permits);
    });
    let mut pause = Duration::from_secs(1);
    while timeout(pause, &mut making).await.is_err() {
        super::print(format!(
            "Copying the history and the dependencies of {shown} for your sessions… ({} s)",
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
