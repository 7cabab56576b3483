//! What we ask of a service manager.

use std::path::Path;
use std::process::Output;
use std::time::Duration;

use ringclaw::program::Outcome;

use super::job::Job;

/// Marks each file that we write, in a comment.
pub(super) const MARK: &str = "Written by `ringclaw service install`";
pub(super) const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub(super) trait Manager {
    /// The path of the file that describes the service.
    fn file(&self) -> &Path;
    /// The text of that file.
    fn describe(&self, job: &Job) -> Outcome<String>;
    /// Has the service start at each login.
    fn enable(&self) -> Outcome<()>;
    fn start(&self) -> Outcome<()>;
    fn is_active(&self) -> Outcome<bool>;
    /// Stops the service, and returns once it has gone. It succeeds if there was none.
    fn stop(&self) -> Outcome<()>;
    /// Removes the file of a service that has stopped.
    fn remove(&self) -> Outcome<()>;
    /// A command that shows the log.
    fn log(&self) -> String;
    /// What becomes of the bot when the user logs out.
    fn advice(&self) -> &'static str;
}

/// A manager's own program.
pub(super) struct Tool {
    /// The program, and the arguments that come first.
    pub(super) words: &'static [&'static str],
    /// What to do if it fails.
    pub(super) fix: &'static str,
}

impl Tool {
    pub(super) fn succeeds(&self, args: &[&str]) -> Outcome<bool> {
        Ok(self.output(args)?.status.success())
    }

    pub(super) fn run(&self, args: &[&str]) -> Outcome<()> {
        let Output { status, stderr, .. } = self.output(args)?;
        if status.success() {
            return Ok(());
        }
        let (line, said) =
            ([self.words, args].concat().join(" "), String::from_utf8_lossy(&stderr));
        let why = said.lines().next().map_or_else(|| status.to_string(), String::from);
        Err(format!("`{line}` failed ({why}): {}", self.fix).into())
    }

    fn output(&self, args: &[&str]) -> Outcome<Output> {
        let (program, first) = self.words.split_first().ok_or("no program")?;
        let ran = ringclaw_proxy::programs::command(program)
            .and_then(|mut it| it.args(first).args(args).output());
        let fix = "with another service manager, have that run ringclaw-bot";
        Ok(ran.map_err(|error| format!("cannot run {program} ({error}): {fix}"))?)
    }
}
