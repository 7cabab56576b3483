//! The real bot against the stand-in for RingCentral.

mod actions;
mod ahead;
mod allowlist;
mod asking;
mod authorize;
mod code;
mod commands;
mod connection;
mod delivery;
mod doctor;
mod faults;
mod files;
mod people;
mod quotations;
mod reading;
mod reload;
mod replies;
mod schedules;
mod sessions;
mod setup;
mod stored;
#[cfg(target_os = "linux")]
mod strangers;
mod summaries;
#[cfg(target_os = "linux")]
mod thief;
mod turns;
mod urgent;

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::Host;
use crate::ringcentral::*;

/// The second owner's direct chat with the bot.
const OWNERS_CHAT: &str = "5500101";

/// A bot and its RingCentral. Each test ends with a search of the logs and posts for secrets.
struct Office {
    host: Host,
    server: StandIn,
}

impl Office {
    /// With an operator, a second owner, and a guest in the first team.
    fn new() -> Self {
        let (host, server) = (Host::new(json!({})), StandIn::start());
        server.world().add_chat(OWNERS_CHAT, "Direct", &[BOT_ID, OWNER]);
        let app = json!({
            "server_url": server.url, "client_id": APP_ID, "client_secret": APP_SECRET, "jwt": JWT,
        });
        let section = json!({
            "bot": {"server_url": server.url, "token": BOT_TOKEN}, "private_app": app,
            "chat_ids": [TEAM, OTHER_TEAM], "source_user_ids": [OWNER],
            "chat_user_allow": {TEAM: [GUEST]},
        });
        host.set("ringcentral", section);
        host.set("log_level", json!("debug"));
        host.set("log_format", json!("json"));
        Self { host, server }
    }

    fn with(self, key: &str, value: Value) -> Self {
        self.host.set(&format!("ringcentral.{key}"), value);
        self
    }

    /// As [`Host::on_demand`].
    fn on_demand(self) -> Self {
        self.host.set("start_ahead", json!(false));
        self
    }

    fn without_app(self) -> Self {
        self.with("private_app", json!({}))
    }

    fn started(mut self) -> Self {
        self.host.start();
        self.listening();
        self
    }

    fn stopped(mut self) -> Self {
        assert!(self.host.signal(Signal::SIGTERM));
        self.search_for_secrets();
        self.server.world().sockets.cut();
        self
    }

    #[track_caller]
    fn listening(&self) {
        self.until("the bot subscribes", || self.server.world().sockets.is_listening());
    }

    /// As `eventually`, but a failure shows both sides.
    #[track_caller]
    fn until(&self, what: &str, mut done: impl FnMut() -> bool) {
        let start = Instant::now();
        while !done() {
            if start.elapsed() > Duration::from_secs(60) {
                let calls = self.server.world().calls.join("\n");
                panic!("never happened: {what}\n{calls}\n{}", self.host.read("log"));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn mention(&self, sender: &str, chat: &str, text: &str) {
        self.server.world().mention(sender, chat, text);
    }

    /// What the bot has posted in a chat, oldest first.
    fn said(&self, chat: &str) -> Vec<String> {
        let posts = self.server.world().bot_posts(chat);
        posts.iter().map(|post| text_of(&post["text"]).into()).collect()
    }

    fn times_said(&self, chat: &str, words: &str) -> usize {
        self.said(chat).iter().filter(|text| text.contains(words)).count()
    }

    /// Waits for a post that holds these words, and gives the newest.
    #[track_caller]
    fn hear(&self, chat: &str, words: &str) -> String {
        self.until(&format!("the bot says {words:?}"), || self.times_said(chat, words) > 0);
        self.said(chat).into_iter().rfind(|text| text.contains(words)).unwrap()
    }

    /// Returns once the bot has read every earlier post, since it reads them in order.
    #[track_caller]
    fn catch_up(&self) {
        let before = self.said(OWNERS_CHAT).len();
        self.server.world().say(OWNER, OWNERS_CHAT, "/help");
        self.until("the bot catches up", || self.said(OWNERS_CHAT).len() > before);
    }

    /// Whether a message from this sender has ever reached an agent in this chat.
    fn has_session(&self, sender: &str, chat: &str) -> bool {
        self.host.json("status")["sessions"].to_string().contains(&format!("{chat}:{sender}"))
    }

    fn lines(&self, words: &str) -> Vec<Value> {
        let log = self.host.read("log");
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| text_of(&line["message"]).contains(words)).collect()
    }

    /// Waits for a line of the log, and checks its level and that it has these fields.
    #[track_caller]
    fn logged(&self, level: &str, words: &str, fields: &[&str]) -> Value {
        self.until(&format!("the log says {words:?}"), || !self.lines(words).is_empty());
        let line = self.lines(words).remove(0);
        assert_eq!(line["level"], level, "{line}");
        assert!(fields.iter().all(|field| line.get(field).is_some()), "{fields:?} in {line}");
        line
    }

    fn search_for_secrets(&self) {
        let posts = self.server.world().bot_posts(TEAM);
        let logs = ["log", "audit.jsonl"].map(|name| std::fs::read_to_string(self.host.path(name)));
        for text in logs.into_iter().flatten().chain([json!(posts).to_string()]) {
            assert!(!text.contains(SECRET_MARK), "{text}");
        }
    }
}

impl Drop for Office {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.search_for_secrets();
        }
    }
}
