//! An agent of launchd, in the user's login session.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use ringclaw::program::Outcome;
use ringclaw_proxy::Home;

use super::job::{Job, text};
use super::manager::{LOOK_AGAIN, MARK, Manager, Tool};

const LABEL: &str = "local.ringclaw";
/// How long the bot has between SIGTERM and SIGKILL, in seconds.
const EXIT_WITHIN: u64 = 30;
const LAUNCHCTL: Tool = Tool {
    words: &["launchctl"],
    fix: "run this while you are logged in at the Mac's screen, and not under sudo",
};

pub(super) struct Launchd {
    file: PathBuf,
    user: PathBuf,
    log: PathBuf,
    domain: String,
    service: String,
}

impl Launchd {
    pub(super) fn of(user: &Path, home: &Home) -> Self {
        let domain = format!("gui/{}", nix::unistd::getuid());
        Self {
            file: user.join(format!("Library/LaunchAgents/{LABEL}.plist")),
            user: user.into(),
            log: home.service_log(),
            service: format!("{domain}/{LABEL}"),
            domain,
        }
    }
}

impl Manager for Launchd {
    fn file(&self) -> &Path {
        &self.file
    }

    fn describe(&self, Job { program, variables }: &Job) -> Outcome<String> {
        let set = |(name, value): (_, &String)| format!("    <key>{name}</key>{}\n", string(value));
        let variables: String = variables.iter().map(set).collect();
        let [program, user, log] =
            [program, &text("HOME", &self.user)?, &text("RINGCLAW_HOME", &self.log)?]
                .map(|value| string(value));
        Ok(format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {MARK}, which replaces it each time. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array>{program}</array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
  <key>WorkingDirectory</key>{user}
  <key>StandardErrorPath</key>{log}
  <key>RunAtLoad</key><true/>
  <!-- Again after a failure, but not after `ringclaw stop`. -->
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ThrottleInterval</key><integer>10</integer>
  <key>ExitTimeOut</key><integer>{EXIT_WITHIN}</integer>
  <!-- Otherwise launchd slows the agents' builds, and allows only 256 open files. -->
  <key>ProcessType</key><string>Interactive</string>
  <key>SoftResourceLimits</key><dict><key>NumberOfFiles</key><integer>8192</integer></dict>
</dict>
</plist>
"#
        ))
    }

    fn enable(&self) -> Outcome<()> {
        LAUNCHCTL.run(&["enable", &self.service])
    }

    fn start(&self) -> Outcome<()> {
        LAUNCHCTL.run(&["bootstrap", &self.domain, &text("HOME", &self.file)?])
    }

    /// Whether the service is loaded. The rest of what `launchctl print` says is not a stable
    /// interface.
    fn is_active(&self) -> Outcome<bool> {
        LAUNCHCTL.succeeds(&["print", &self.service])
    }

    fn stop(&self) -> Outcome<()> {
        // `bootout` may return, or even fail, while the bot is still ending. Until it has ended, a
        // start would fail.
        let (outcome, began) = (LAUNCHCTL.run(&["bootout", &self.service]), Instant::now());
        while self.is_active()? {
            if began.elapsed() > Duration::from_secs(EXIT_WITHIN + 5) {
                let stays = format!("the service has not stopped; see `{}`", self.log());
                return outcome.and(Err(stays.into()));
            }
            thread::sleep(LOOK_AGAIN);
        }
        Ok(())
    }

    fn remove(&self) -> Outcome<()> {
        Ok(fs::remove_file(&self.file)?)
    }

    fn log(&self) -> String {
        format!("tail '{}'", self.log.to_string_lossy().replace('\'', r"'\''"))
    }

    fn advice(&self) -> &'static str {
        "It runs while you are logged in and the Mac is awake."
    }
}

fn string(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<string>{escaped}</string>")
}
