//! What confines the agents of the bot, and what it says about that.

use std::fs;

use serde_json::{Value, json};

use super::{BOT, Host, eventually};
use crate::support::has_backend;

impl Host {
    /// A bot on whose `PATH` there is no bubblewrap.
    fn start_without_bubblewrap(&mut self) {
        let log = fs::File::create(self.path("log")).unwrap();
        let mut bot = self.command(BOT, &[]);
        self.bot = Some(bot.env("PATH", self.path("workspace")).stderr(log).spawn().unwrap());
        eventually("the bot is ready", || self.read("log").contains("ready"));
    }

    /// What `ringclaw status` says of the only session's sandbox.
    fn sandbox(&self) -> Value {
        self.json("status")["sessions"][0]["sandbox"].take()
    }
}

#[test]
fn the_shield_keeps_the_token_and_the_config_from_an_owners_agent() {
    if !has_backend("bubblewrap") {
        return;
    }
    for shield in [true, false] {
        let host = Host::running(json!({"sandbox": {"shield": shield}}));
        // A post would have the token removed from it, so the copies are what counts.
        host.say("owner", "self run cat ../api_token > token\nrun cat ../config.json > config");
        for (copy, original) in [("token", "api_token"), ("config", "config.json")] {
            let expected = if shield { String::new() } else { host.read(original) };
            assert_eq!(host.read(&format!("workspace/{copy}")), expected);
        }
        assert_eq!(host.say("owner", "self read ../config.json").contains("api_addr"), !shield);
        assert_eq!(host.say("owner", "/status").contains("the shield hides"), shield);
        let by = if shield { "shield" } else { "none" };
        assert_eq!(host.sandbox(), json!({"by": by, "warning": null}));
    }
}

#[test]
fn a_missing_shield_is_a_warning_in_the_log_and_in_each_status() {
    let mut host = Host::new(json!({}));
    host.start_without_bubblewrap();
    assert_eq!(host.say("owner", "hello"), "hello");
    for said in [host.say("owner", "/status"), host.ok(&["status"]), host.read("log")] {
        assert!(said.contains("can read RingClaw's home"), "{said}");
    }
}

#[test]
fn with_no_backend_a_guest_is_turned_away_unless_the_config_allows_that() {
    for allowed in [false, true] {
        let mut host = Host::new(json!({"sandbox": {"backend": "bubblewrap"}}));
        host.set("allow_unsandboxed_guests", json!(allowed));
        host.start_without_bubblewrap();
        assert_eq!(host.read("log").contains("allow_unsandboxed_guests is set"), allowed);
        let ran = host.run(&["chat", "--as", "guest", "self write reached"]);
        assert_eq!(host.path("workspace/reached").exists(), allowed);
        if allowed {
            let status = host.say("guest", "/status");
            assert!(status.contains("Sandbox: none") && !status.contains("Warning"), "{status}");
        } else {
            ran.failed_with("Guests cannot be served");
            let log = host.read("log");
            let refusal = log.lines().find(|line| line.contains("turn failed")).unwrap();
            assert!(refusal.contains("no sandbox backend works"), "{log}");
        }
        assert_eq!(host.say("owner", "hello"), "hello");
    }
}

#[test]
fn non_main_spares_the_operators_direct_chat_alone() {
    if !has_backend("bubblewrap") {
        return;
    }
    let host = Host::running(json!({"sandbox": {"mode": "non-main"}}));
    let notes = host.path("workspace/notes");
    fs::write(&notes, "canary").unwrap();
    let seats = [["--as", "operator"], ["--as", "owner"], ["--group", "--"], ["--as", "guest"]];
    for seat in seats {
        let say = |text: &str| host.ok(&[&["chat"], &seat[..], &[text]].concat());
        let spared = seat.contains(&"operator");
        assert_eq!(say("/status").contains("Sandbox: required"), !spared, "{seat:?}");
        assert_eq!(say(&format!("self read {}", notes.display())).contains("canary"), spared);
        assert_eq!(say("/status").contains("Sandbox: bubblewrap"), !spared, "{seat:?}");
    }
}
