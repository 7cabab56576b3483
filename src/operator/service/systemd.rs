//! A user unit of systemd.

use std::path::{Path, PathBuf};
use std::{env, fs};

use ringclaw::program::Outcome;

use super::job::Job;
use super::manager::{MARK, Manager, Tool};

const UNIT: &str = "ringclaw.service";
/// The release archive's unit, which searches for the programs. We reuse everything but that
/// search.
const SEARCHING: &str = include_str!("../../../scripts/ringclaw.service");
const SYSTEMCTL: Tool = Tool {
    words: &["systemctl", "--user"],
    fix: "run this in a login session of your own, and not under sudo or su",
};

pub(super) struct Systemd(PathBuf);

impl Systemd {
    pub(super) fn of(user: &Path) -> Self {
        let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        Self(named.unwrap_or_else(|| user.join(".config")).join("systemd/user").join(UNIT))
    }
}

impl Manager for Systemd {
    fn file(&self) -> &Path {
        &self.0
    }

    fn describe(&self, Job { program, variables }: &Job) -> Outcome<String> {
        if program.contains(['"', '\'', '\\']) {
            let cause = "systemd runs no program with a quote or a backslash in its path";
            return Err(format!("{cause}: move RingClaw's programs, such as {program}").into());
        }
        let parts = || {
            let (before, rest) = SEARCHING.split_once('\n')?.1.split_once("Type=exec\n")?;
            Some((before, rest.split_once("exec ringclaw-bot'\n")?.1))
        };
        let (before, after) = parts().ok_or("the built-in unit is broken")?;
        let set = |(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}")));
        let variables: String = variables.iter().map(set).collect();
        // The colon keeps a `$` from being read as a variable.
        let start = quote(&format!(":{program}"));
        Ok(format!(
            "# {MARK}. Make changes with `systemctl --user edit ringclaw`.\n\
             {before}Type=exec\nExecStart={start}\n{variables}{after}"
        ))
    }

    fn enable(&self) -> Outcome<()> {
        SYSTEMCTL.run(&["daemon-reload"])?;
        // Unlike `enable`, this replaces a link to the archive's unit.
        SYSTEMCTL.run(&["reenable", UNIT])
    }

    fn start(&self) -> Outcome<()> {
        // `reset-failed` fails if the unit is not loaded, and then there are no failed starts to
        // forget.
        SYSTEMCTL.succeeds(&["reset-failed", UNIT])?;
        SYSTEMCTL.run(&["restart", UNIT])
    }

    fn is_active(&self) -> Outcome<bool> {
        SYSTEMCTL.succeeds(&["is-active", UNIT])
    }

    fn stop(&self) -> Outcome<()> {
        // Always send `stop`, since a unit that waits to restart is not active. It fails for an
        // unknown unit.
        match SYSTEMCTL.run(&["stop", UNIT]) {
            Err(error) if self.is_active()? => Err(error),
            _ => Ok(()),
        }
    }

    fn remove(&self) -> Outcome<()> {
        SYSTEMCTL.run(&["disable", UNIT])?;
        fs::remove_file(&self.0)?;
        SYSTEMCTL.run(&["daemon-reload"])
    }

    fn log(&self) -> String {
        "journalctl --user -u ringclaw".into()
    }

    fn advice(&self) -> &'static str {
        "To keep it running after you log out, run `loginctl enable-linger`."
    }
}

/// Quotes one word of a unit file, in which `%` would start a specifier.
fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}
