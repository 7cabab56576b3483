//! The bot and the operator's commands, around the real proxy and the probe agent.
#![cfg(test)]

mod actions;
mod ahead;
mod api;
mod asking;
mod branch_work;
mod branches;
mod changes;
mod chat;
mod commands;
mod doctor;
mod elevated;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
mod forward;
mod full_access;
#[cfg(target_os = "linux")]
mod github;
#[cfg(target_os = "linux")]
mod guest_limits;
mod hosts;
mod in_process;
mod jobs;
mod json;
mod lifecycle;
mod limits;
mod logs;
mod ownership;
mod pool;
mod projects;
#[cfg(target_os = "linux")]
mod pull_requests;
mod push;
mod remote;
mod restore;
mod running;
mod sandbox;
#[cfg(target_os = "linux")]
mod second_factor;
mod session_log;
mod sessions;
#[cfg(target_os = "linux")]
mod setup;
#[cfg(target_os = "linux")]
mod shield;
mod steering;
mod turns;
mod usage;
#[cfg(target_os = "linux")]
mod visit;

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{BOT, READY, RINGCLAW, Suspend, eventually, has_sandbox, is_running};

static HAS_SANDBOX: LazyLock<bool> = LazyLock::new(|| cfg!(target_os = "linux") && has_sandbox());

/// A home of its own, and perhaps a bot in it.
struct Host {
    home: TempDir,
    bot: Option<Child>,
    /// Set before the bot starts, by a test that moves its clock.
    clock: Option<Suspend>,
}

/// What a command printed, and whether it succeeded.
#[derive(Debug)]
struct Ran {
    ok: bool,
    out: String,
    err: String,
}

impl Host {
    /// A home whose agent is the probe, with these settings added. It has no sandbox unless they say so.
    fn new(settings: Value) -> Self {
        let mut agent = json!({"command": RINGCLAW, "args": ["probe-agent"]});
        agent.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let agents = json!({"probe": agent, "defaults": {"sandbox": {"mode": "off"}}});
        let host = Self { home: tempfile::tempdir().unwrap(), bot: None, clock: None };
        host.configure(json!({"api_addr": "127.0.0.1:0", "agents": agents}));
        // Where no sandbox works, the rest of the bot is still tested.
        if !*HAS_SANDBOX {
            host.set("allow_unsandboxed_guests", json!(true));
        }
        host
    }

    /// For a test that counts processes or files, to which an agent that starts ahead would add.
    fn on_demand(self) -> Self {
        self.set("start_ahead", json!(false));
        self
    }

    fn running(settings: Value) -> Self {
        let mut host = Self::new(settings);
        host.start();
        host
    }

    fn configure(&self, config: impl ToString) {
        fs::write(self.path("config.json"), config.to_string()).unwrap();
    }

    /// Changes one setting of the config, named by its keys with dots between.
    fn set(&self, key: &str, value: Value) {
        let mut config: Value = serde_json::from_str(&self.read("config.json")).unwrap();
        *key.split('.').fold(&mut config, |config, key| &mut config[key]) = value;
        self.configure(config);
    }

    /// A home whose probe agent can restore its sessions in this way.
    fn remembering(way: &str) -> Self {
        let host = Self::new(json!({"args": ["probe-agent", "--remember", way]}));
        host.set("agents.probe.env.HOME", json!(host.path("workspace")));
        host
    }

    fn start(&mut self) {
        self.launch();
        self.await_ready();
    }

    fn launch(&mut self) {
        let log = File::create(self.path("log")).unwrap();
        let clock = self.clock.iter().flat_map(Suspend::variables);
        self.bot = Some(self.command(BOT, &[]).envs(clock).stderr(log).spawn().unwrap());
    }

    #[track_caller]
    fn await_ready(&mut self) {
        eventually("the bot is ready", || {
            let ended = self.bot.take_if(|bot| bot.try_wait().unwrap().is_some());
            assert!(ended.is_none(), "the bot did not start: {}", self.read("log"));
            self.read("log").contains(READY)
        });
    }

    /// Says whether the bot exited with success.
    fn signal(&mut self, signal: Signal) -> bool {
        let mut bot = self.bot.take().unwrap();
        kill(Pid::from_raw(bot.id().cast_signed()), signal).unwrap();
        bot.wait().unwrap().success()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env("RINGCLAW_HOME", self.home.path()).env_remove("RINGCLAW_LOG_LEVEL");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn spawn(&self, args: &[&str]) -> Child {
        self.command(RINGCLAW, args).spawn().unwrap()
    }

    fn run(&self, args: &[&str]) -> Ran {
        finish(self.spawn(args))
    }

    /// The output of a command that must succeed.
    fn ok(&self, args: &[&str]) -> String {
        let ran = self.run(args);
        assert!(ran.ok, "{args:?}: {ran:?}\n{}", self.read("log"));
        ran.out
    }

    fn say(&self, speaker: &str, text: &str) -> String {
        self.ok(&["chat", "--as", speaker, text])
    }

    /// The probe agent's answer to a one-word step, such as `mode`.
    fn ask(&self, speaker: &str, step: &str) -> String {
        self.say(speaker, step).split_once(&format!("{step}: ")).unwrap().1.into()
    }

    /// Starts a turn of the operator's, and returns once the agent is in it.
    fn begin(&self, steps: &str) -> Child {
        let mark = self.path("workspace/begun");
        let turn = self.spawn(&["chat", &format!("self write begun\n{steps}")]);
        eventually("the turn begins", || fs::remove_file(&mark).is_ok());
        turn
    }

    /// Sends a message that has to wait, and returns once the bot has said so in these words.
    fn queue(&self, args: &[&str], words: &str) -> Child {
        let mut waiting = self.spawn(args);
        let mut said = vec![0; words.len()];
        waiting.stdout.as_mut().unwrap().read_exact(&mut said).unwrap();
        assert_eq!(String::from_utf8_lossy(&said), words);
        waiting
    }

    fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.ok(&[command, "--json"])).unwrap()
    }

    /// Asks for full access, and gives the challenge's id.
    fn challenge(&self, ttl: &str) -> String {
        let prompt = self.say("operator", &format!("/full-access grant {ttl}"));
        prompt.split('`').nth(1).unwrap().into()
    }

    fn grant(&self, ttl: &str) {
        self.ok(&["approval", &self.challenge(ttl)]);
    }

    /// Waits for these words in a post that answers no message, and gives all such posts up to it.
    #[track_caller]
    fn hears(&self, speaker: &str, words: &str) -> String {
        let mut heard = String::new();
        eventually(words, || {
            heard += &self.run(&["chat", "--as", speaker, "/help"]).err;
            heard.contains(words)
        });
        heard
    }

    /// Sends a command of the operator's that is a challenge, and gives that with its id.
    #[track_caller]
    fn challenged(&self, command: &str) -> (String, String) {
        let said = self.say("operator", command);
        let id =
            said.split_once("Pending approval (challenge `").unwrap_or_else(|| panic!("{said}")).1;
        (id.split('`').next().unwrap().to_owned(), said)
    }

    fn audited(&self, event: &str) -> Vec<Value> {
        let log = self.read("audit.jsonl");
        let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["event"] == event).collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if self.bot.is_some() {
            self.signal(Signal::SIGTERM);
        }
    }
}

impl Ran {
    /// Checks for a non-zero exit and a single line that holds `cause`.
    #[track_caller]
    fn failed_with(&self, cause: &str) {
        assert!(!self.ok && self.err.contains(cause), "{self:?}");
        assert_eq!((self.out.as_str(), self.err.lines().count()), ("", 1), "{self:?}");
    }
}

fn finish(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim_end().to_owned();
    Ran { ok: output.status.success(), out: text(output.stdout), err: text(output.stderr) }
}
