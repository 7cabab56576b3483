//! What is left of a conversation once its agent has gone.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Host, RINGCLAW};

const AFRESH: &str = "The earlier session could not be restored, so the agent starts afresh.";

#[test]
fn a_conversation_outlives_the_bot_and_its_replay_is_not_posted() {
    for (way, signal) in [("load", Signal::SIGKILL), ("resume", Signal::SIGTERM)] {
        let mut host = Host::remembering(way);
        host.start();
        host.grant("1h");
        for speaker in ["owner", "guest"] {
            host.say(speaker, speaker);
        }
        host.signal(signal);
        host.start();
        for (speaker, mode) in [("owner", "default"), ("guest", "plan")] {
            assert_eq!(host.say(speaker, "history"), format!("history: done: {speaker}"));
            assert_eq!(host.ask(speaker, "mode"), mode);
        }
    }
}

#[test]
fn a_failed_restore_starts_afresh_and_says_so_once() {
    let crashes = r#"while read -r line; do
        case $line in *session/load*) exit;; esac; printf '%s\n' "$line"
    done | "$0" probe-agent --remember"#;
    for fault in ["forgot", "cannot", "crashes"] {
        let mut host = Host::remembering("load");
        host.start();
        host.say("owner", "before");
        host.signal(Signal::SIGTERM);
        match fault {
            "forgot" => fs::remove_dir_all(host.path("workspace/.ringclaw-probe")).unwrap(),
            "cannot" => host.set("agents.probe.args", json!(["probe-agent"])),
            _ => {
                host.set("agents.probe.command", json!("sh"));
                host.set("agents.probe.args", json!(["-c", crashes, RINGCLAW]));
            }
        }
        host.start();
        assert_eq!(host.say("owner", "history"), format!("{AFRESH}\nhistory: done"), "{fault}");
        assert_eq!(host.say("owner", "hello"), "hello");
    }
}

#[test]
fn nothing_is_restored_after_new_or_a_crash() {
    for (end, left) in [("/help", "done: before"), ("/new", "done"), ("crash", "done")] {
        let mut host = Host::remembering("load");
        host.start();
        host.say("operator", "before");
        host.run(&["chat", end]);
        host.signal(Signal::SIGTERM);
        host.start();
        assert_eq!(host.say("operator", "history"), format!("history: {left}"), "{end}");
    }
}
