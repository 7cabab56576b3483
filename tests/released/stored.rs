//! `home/` is as the programs of 0.1.0 wrote it, with the probe agent
//! behind both agents. Only paths, the server and the token became `@PLACEHOLDERS@`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ringclaw_bot::Config;
use ringclaw_bot::config::Person;
use ringclaw_proxy::{Home, Role};
use tempfile::TempDir;

use crate::ringcentral::{BOT_TOKEN, OWNER, StandIn, TEAM};
use crate::support::{BOT, CHECKOUT, RINGCLAW, eventually, has_backend, stdout};

/// A machine on which the old home meets today's programs.
struct Upgraded {
    root: TempDir,
    server: StandIn,
    bot: Option<Child>,
}

impl Upgraded {
    fn new() -> Self {
        let host = Self { root: tempfile::tempdir().unwrap(), server: StandIn::start(), bot: None };
        host.unpack(&Path::new(CHECKOUT).join("tests/released/home"), &host.path("home"));
        for folder in ["project", "bin", "user"] {
            fs::create_dir(host.path(folder)).unwrap();
        }
        // The config has no entry for its default agent, which was found on PATH.
        let droid = format!("#!/bin/sh\nexec '{RINGCLAW}' probe-agent --remember load\n");
        fs::write(host.path("bin/droid"), droid).unwrap();
        fs::set_permissions(host.path("bin/droid"), PermissionsExt::from_mode(0o700)).unwrap();
        host
    }

    /// Git keeps no modes, so this also puts the private ones back.
    fn unpack(&self, from: &Path, to: &Path) {
        if from.is_dir() {
            fs::create_dir(to).unwrap();
            for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
                self.unpack(&entry.path(), &to.join(entry.file_name()));
            }
        } else {
            let text = fs::read_to_string(from)
                .unwrap()
                .replace("@PROGRAMS@", Path::new(RINGCLAW).parent().unwrap().to_str().unwrap())
                .replace("@PROJECT@", self.path("project").to_str().unwrap())
                .replace("@SERVER@", &self.server.url)
                .replace("@TOKEN@", BOT_TOKEN);
            fs::write(to, text).unwrap();
        }
        let mode = if from.is_dir() { 0o700 } else { 0o600 };
        fs::set_permissions(to, PermissionsExt::from_mode(mode)).unwrap();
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
        let log = File::create(self.path("log")).unwrap();
        self.bot = Some(self.command(BOT).stderr(log).spawn().unwrap());
        eventually("the bot subscribes", || self.server.world().sockets.is_listening());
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
        if let Some(bot) = &mut self.bot {
            kill(Pid::from_raw(bot.id().cast_signed()), Signal::SIGTERM).unwrap();
            bot.wait().unwrap();
        }
    }
}

#[test]
fn the_config_keeps_its_meaning() {
    let host = Upgraded::new();
    let config = Config::load(&Home::at(host.path("home"))).unwrap();
    assert!(config.warnings.is_empty(), "{:?}", config.warnings);
    assert_eq!(config.default_agent.as_deref(), Some("droid"));
    assert_eq!(config.agent_workspace, Some(host.path("project")));
    assert_eq!(config.secrets().collect::<Vec<_>>(), [BOT_TOKEN]);
    let section = config.ringcentral.unwrap();
    assert_eq!(section.chat_ids, [TEAM]);
    assert_eq!(section.source_user_ids, [Person::Id(OWNER.into())]);

    let policy = &config.agents.named("pr").unwrap().policy;
    assert!(policy.allow_write && policy.is_sandboxed(Role::Owner, None));
    assert_eq!(policy.env["GREETING"], "hello");
    assert_eq!(policy.tool("exec", true).key.as_deref(), Some("agents.probe.tools.deny"));
    let allowed = ["read", "exec", "browser"].map(|tool| policy.tool(tool, true).allowed);
    assert_eq!(allowed, [true, false, false]);
    assert!(policy.elevation("ringcentral", Some(OWNER)).allowed_by_config);
    assert!(!policy.elevation("ringcentral", Some("1")).allowed_by_config);
}

#[test]
fn every_line_of_the_audit_log_is_shown() {
    let host = Upgraded::new();
    let logs = |form: &[&str]| stdout(host.command(RINGCLAW).args(["logs", "-n", "99"]).args(form));
    let written = host.read("home/audit.jsonl");
    assert_eq!(logs(&["--json"]), written);
    assert_eq!(logs(&[]).lines().count(), written.lines().count());
}

#[test]
fn jobs_conversations_and_sandbox_homes_go_on() {
    if !has_backend("bubblewrap") {
        return;
    }
    let mut host = Upgraded::new();
    let (config, audit) = (host.read("home/config.json"), host.read("home/audit.jsonl"));
    host.start();
    for job in [
        r#""standup": `0 9 * * 1-5`, next "#,
        r#""tidy": every:24h, off, in chat operator: "Tidy up""#,
        r#""party": once, next Thu 2099-01-01 00:00 UTC"#,
    ] {
        host.answers("operator", "/cron list", job);
    }
    host.answers("operator", "history", "said to the agent on PATH");
    host.answers("operator", "self run cat $HOME/note", "kept by droid");
    host.answers("operator", "self run ls", "scratch-note");
    assert_eq!(host.read("home/config.json"), config);

    host.say("operator", "/probe");
    host.answers("operator", "history", "said by the operator");
    host.answers("owner", "history", "said by an owner");
    host.answers("guest", "history", "said by a guest");
    host.answers("owner", "self run cat $HOME/note", "kept by probe");

    assert!(host.read("home/audit.jsonl").starts_with(&audit));
    let log = host.read("log");
    // One job's next run lies in the past by now, and every guest's session is a warning.
    let expected = ["was missed", "restricted_mode_applied"];
    let mut lines = log.lines().filter(|line| !expected.iter().any(|words| line.contains(words)));
    assert!(!lines.any(|line| line.contains("WARN") || line.contains("ERROR")), "{log}");
    let mut files = fs::read_dir(host.path("home")).unwrap().map(|file| file.unwrap().path());
    assert_eq!(files.find(|file| file.extension().is_some_and(|end| end == "bad")), None);
}
