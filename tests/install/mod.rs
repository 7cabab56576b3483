//! The programs as someone installs them: away from the checkout, in an empty home.
#![cfg(test)]

mod archive;
mod completions;
mod managers;
#[cfg(target_os = "linux")]
mod service;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{BOT, CHECKOUT, PROXY, RINGCLAW, stdout};

const PROGRAMS: [(&str, &str); 3] =
    [("ringclaw", RINGCLAW), ("ringclaw-bot", BOT), ("ringclaw-proxy", PROXY)];

/// An empty home, with a space in its name.
struct User(TempDir);

impl User {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("a user").tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command with none of our variables, and only the system's programs on `PATH`.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(crate::support::tapes())
            .env("HOME", self.0.path())
            .env("PATH", "/usr/bin:/bin");
        command.current_dir(&self.0);
        command
    }
}

#[test]
fn each_program_gives_its_name_and_version_whatever_the_config() {
    let user = User::new();
    fs::create_dir(user.path(".ringclaw")).unwrap();
    fs::write(user.path(".ringclaw/config.json"), "{ broken").unwrap();
    for (name, program) in PROGRAMS {
        let version = stdout(user.command(program).arg("--version"));
        assert_eq!(version, format!("{name} {}\n", env!("CARGO_PKG_VERSION")));
    }
}
