//! What someone gets who has set nothing, and that chat cannot choose more.
#![cfg(test)]

mod careless;
mod choices;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::repository::Repository;
use crate::support::{BOT, READY, RINGCLAW, eventually, stdout, tapes};

/// A user's home folder, with RingClaw's home and the project `code/shop` in it.
struct User {
    home: TempDir,
    bot: Option<Child>,
}

impl User {
    fn new() -> Self {
        let user = Self { home: tempfile::tempdir().unwrap(), bot: None };
        user.sh("mkdir -p code/shop .local/bin && mkdir -m 700 .ringclaw");
        user.install("claude-agent-acp");
        user
    }

    /// One whose project is a repository, or else a plain folder.
    fn with_project(is_repository: bool) -> Self {
        let user = Self::new();
        is_repository.then(|| Repository::new(&user.path("code/shop")));
        user
    }

    /// Puts the probe agent on `PATH` under a real agent's name.
    fn install(&self, program: &str) {
        self.script(
            program,
            &format!("set --\nexec {RINGCLAW} probe-agent --remember load \"$@\""),
        );
    }

    /// A shell writes it, or a test that forks meanwhile would make it busy.
    fn script(&self, program: &str, line: &str) {
        let file = format!(".local/bin/{program}");
        self.sh(&format!("printf '#!/bin/sh\n%s\n' '{line}' > {file} && chmod +x {file}"));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().canonicalize().unwrap().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        stdout(self.command("sh").args(["-c", script]))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(tapes()).env("HOME", self.path("")).current_dir(self.path(""));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path(".local/bin").display()));
        command.env("ANTHROPIC_API_KEY", "a-dummy-key").stdin(Stdio::null());
        command
    }

    /// Changes one setting of the config, named by its keys with dots between.
    fn set(&self, key: &str, value: Value) {
        let mut config =
            serde_json::from_str(&self.read(".ringclaw/config.json")).unwrap_or(json!({}));
        *key.split('.').fold(&mut config, |config, key| &mut config[key]) = value;
        fs::write(self.path(".ringclaw/config.json"), config.to_string()).unwrap();
    }

    /// Starts the bot, or starts it again. Its port is the one key that every test has to set.
    fn start(&mut self) {
        self.stop();
        self.set("api_addr", json!(0));
        let log = File::create(self.path(".ringclaw/log")).unwrap();
        self.bot = Some(self.command(BOT).stderr(log).spawn().unwrap());
        eventually("the bot is ready", || self.read(".ringclaw/log").contains(READY));
    }

    fn stop(&mut self) {
        if let Some(mut bot) = self.bot.take() {
            kill(Pid::from_raw(bot.id().cast_signed()), Signal::SIGTERM).unwrap();
            bot.wait().unwrap();
        }
    }

    /// All that the operator is told, whether or not it is a failure.
    fn say(&self, text: &str) -> String {
        let ran = self.command(RINGCLAW).args(["chat", text]).output().unwrap();
        String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap()
    }

    #[track_caller]
    fn answers(&self, text: &str, words: &str) {
        let answer = self.say(text);
        assert!(answer.contains(words), "{text}: {answer}\n{}", self.read(".ringclaw/log"));
    }
}

impl Drop for User {
    fn drop(&mut self) {
        self.stop();
    }
}
