//! What a release stored still opens whole.
//!
//! A failure here is a loss for users, so mend the code and leave the stored homes as they are.
#![cfg(test)]

mod c2c1318;
mod c6b48fd;

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::ringcentral::{BOT_TOKEN, StandIn};
use crate::support::{BOT, CHECKOUT, RINGCLAW, eventually, has_backend, stdout};

/// A machine on which the old home meets today's programs.
struct Upgraded {
    root: TempDir,
    server: StandIn,
    bot: Option<Child>,
}

impl Upgraded {
    fn at(root: TempDir) -> Self {
        Self { root, server: StandIn::start(), bot: None }
    }

    /// Puts this machine's values in the place of the `@WORDS@`.
    fn filled(&self, text: &str) -> String {
        text.replace("@PROGRAMS@", Path::new(RINGCLAW).parent().unwrap().to_str().unwrap())
            .replace("@PROJECT@", self.path("project").to_str().unwrap())
            .replace("@SERVER@", &self.server.url)
            .replace("@TOKEN@", BOT_TOKEN)
    }

    fn found_nothing_amiss(&self) {
        let log = self.read("log");
        // A job's next run lies in the past by now, and every guest's session is a warning.
        let expected = ["was missed", "restricted_mode_applied"];
        let mut lines =
            log.lines().filter(|line| !expected.iter().any(|words| line.contains(words)));
        assert!(!lines.any(|line| line.contains("WARN") || line.contains("ERROR")), "{log}");
        let mut files = fs::read_dir(self.path("home")).unwrap().map(|file| file.unwrap().path());
        assert_eq!(files.find(|file| file.extension().is_some_and(|end| end == "bad")), None);
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, program: &str) -> Command {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.env("RINGCLAW_HOME", self.path("home")).env_remove("RINGCLAW_LOG_LEVEL");
        command.env("HOME", self.path("user")).env("PATH", path).env("TZ", "UTC");
        command
    }

    fn start(&mut self) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.bot = Some(self.command(BOT).stderr(log).spawn().unwrap());
        eventually("the bot subscribes", || self.server.world().sockets.is_listening());
    }

    fn stop(&mut self) {
        if let Some(mut bot) = self.bot.take() {
            kill(Pid::from_raw(bot.id().cast_signed()), Signal::SIGTERM).unwrap();
            bot.wait().unwrap();
            self.server.world().sockets.cut();
        }
    }

    /// The person of each session that `ringclaw sessions` lists, in order of name.
    fn people_with_sessions(&self) -> Vec<String> {
        let listed = stdout(self.command(RINGCLAW).args(["sessions", "--json"]));
        let listed: Vec<ringclaw_bot::api::Listed> = serde_json::from_str(&listed).unwrap();
        let mut people = Vec::from_iter(listed.into_iter().map(|session| session.person));
        people.sort();
        people
    }

    fn say(&self, speaker: &str, text: &str) -> String {
        stdout(self.command(RINGCLAW).args(["chat", "--as", speaker, text]))
    }

    #[track_caller]
    fn answers(&self, speaker: &str, text: &str, words: &str) {
        let answer = self.say(speaker, text);
        assert!(answer.contains(words), "{answer}\n{}", self.read("log"));
    }
}

impl Drop for Upgraded {
    fn drop(&mut self) {
        self.stop();
    }
}
