//! The bot on `PATH`, with the probe agent, in a home of its own and against the stand-in.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::ringcentral::*;

pub(crate) struct Office {
    pub(crate) server: StandIn,
    /// Teams that the bot listens in, so each is a conversation with the owner.
    pub(crate) chats: Vec<String>,
    home: TempDir,
    bot: Child,
}

impl Office {
    pub(crate) fn new(chats: usize, max_agents: usize) -> Self {
        let (server, home) = (StandIn::start(), tempfile::tempdir().unwrap());
        server.world().limits.raised = Some(100_000);
        let chats: Vec<_> = (0..chats).map(|n| (6_000_000 + n).to_string()).collect();
        for chat in &chats {
            server.world().add_chat(chat, "Team", &[BOT_ID, OWNER, GUEST]);
        }
        let config = json!({
            "api_addr": "127.0.0.1:0", "start_ahead": false, "max_agents": max_agents,
            "agents": {"probe": {"command": "ringclaw", "args": ["probe-agent"], "sandbox": {"mode": "off"}}},
            "ringcentral": {
                "bot": {"server_url": server.url, "token": BOT_TOKEN},
                "daily_posts": 1_000_000, "chat_ids": chats, "source_user_ids": [OWNER],
                "chat_user_allow": {&chats[0]: [GUEST]},
            },
        });
        fs::write(home.path().join("config.json"), config.to_string()).unwrap();
        let log = File::create(home.path().join("log")).unwrap();
        let mut bot = Command::new("ringclaw-bot");
        let bot = bot.env("RINGCLAW_HOME", home.path()).stderr(log).spawn().unwrap();
        let office = Self { server, chats, home, bot };
        office.until("the bot subscribes", || office.server.world().sockets.is_listening());
        office
    }

    pub(crate) fn until(&self, what: &str, mut done: impl FnMut() -> bool) {
        let start = Instant::now();
        while !done() {
            if start.elapsed() > Duration::from_secs(60) {
                let log = fs::read_to_string(self.home.path().join("log")).unwrap();
                panic!("never happened: {what}\n{log}");
            }
            std::thread::sleep(Duration::from_micros(50));
        }
    }

    /// The time from a post's being made in the stand-in to the reply's being stored there.
    pub(crate) fn exchange(&self, chat: &str, text: &str) -> Duration {
        // The stand-in searches all its posts at each new one.
        self.server.world().posts.clear();
        let start = Instant::now();
        self.server.world().mention(OWNER, chat, text);
        let is_reply = |post: &Value| post["creatorId"] == BOT_ID && post["text"] == text;
        self.until("a reply", || self.server.world().posts.iter().any(is_reply));
        start.elapsed()
    }

    /// The output of `ringclaw` with these arguments and this input.
    pub(crate) fn run(&self, args: &[&str], input: &str) -> String {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
        let mut command = Command::new("ringclaw");
        command.args(args).env("RINGCLAW_HOME", self.home.path());
        let ran = command.stdin(file).stderr(Stdio::piped()).output().unwrap();
        assert!(ran.status.success(), "{args:?}: {}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap()
    }

    /// How many sessions have this value in `ringclaw status`.
    pub(crate) fn sessions(&self, key: &str, value: Value) -> usize {
        let status: Value = serde_json::from_str(&self.run(&["status", "--json"], "")).unwrap();
        status["sessions"].as_array().unwrap().iter().filter(|one| one[key] == value).count()
    }

    pub(crate) fn grant(&self) {
        let prompt = self.run(&["chat", "/full-access grant 1h"], "");
        self.run(&["approval", prompt.split('`').nth(1).unwrap()], "");
    }

    /// `VmRSS` is all of the bot's memory, `RssAnon` its heap and stacks.
    pub(crate) fn mib(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.bot.id())).unwrap();
        let kib = status.split_once(&format!("{field}:")).unwrap().1.split_whitespace().next();
        kib.unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// The seconds for which the bot's own threads have run, and those of the tree below it too if
    /// `below`; and the times that they were woken.
    pub(crate) fn activity(&self, below: bool) -> (f64, f64) {
        let (mut seconds, mut wakes) = (0.0, 0.0);
        let mut processes = vec![self.bot.id().to_string()];
        while let Some(process) = processes.pop() {
            for thread in fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten() {
                let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
                let figures: Vec<f64> =
                    read("schedstat").split_whitespace().flat_map(str::parse).collect();
                if let [nanoseconds, _, slices] = figures[..] {
                    seconds += nanoseconds / 1e9;
                    wakes += slices;
                }
                if below {
                    processes.extend(read("children").split_whitespace().map(String::from));
                }
            }
        }
        (seconds, wakes)
    }
}

impl Drop for Office {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.bot.id().cast_signed()), Signal::SIGTERM).unwrap();
        self.bot.wait().unwrap();
    }
}
