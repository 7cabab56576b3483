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
fn a_session_that_the_agent_has_lost_starts_afresh_and_says_so_once() {
    for fault in ["forgot", "cannot"] {
        let mut host = Host::remembering("load");
        host.start();
        host.say("owner", "before");
        host.signal(Signal::SIGTERM);
        match fault {
            "forgot" => fs::remove_dir_all(host.path("workspace/.ringclaw-probe")).unwrap(),
            _ => host.set("agents.probe.args", json!(["probe-agent"])),
        }
        host.start();
        assert_eq!(host.say("owner", "history"), format!("{AFRESH}\nhistory: done"), "{fault}");
        assert_eq!(host.say("owner", "hello"), "hello");
    }
}

#[test]
fn a_restore_that_fails_once_keeps_an_owners_history() {
    // It answers one restore with the error in the file `fault`, or dies if that is empty.
    let faulty = r#"exec 3>&1; while read -r line; do
        case $line in *session/load*) if [ -e "$HOME/fault" ]; then
            error=$(cat "$HOME/fault"); rm "$HOME/fault"; [ -n "$error" ] || exit
            id=$(printf '%s' "$line" | sed 's/.*"id":\([^,}]*\).*/\1/')
            printf '{"jsonrpc":"2.0","id":%s,"error":%s}\n' "$id" "$error" >&3; continue
        fi;; esac; printf '%s\n' "$line"
    done | { "$0" probe-agent --remember; kill $$; }"#;
    let mut host = Host::remembering("load").on_demand();
    host.set("agents.probe.command", json!("sh"));
    host.set("agents.probe.args", json!(["-c", faulty, RINGCLAW]));
    host.start();
    host.say("owner", "before");
    for (error, words) in [
        ("", "ended unexpectedly"),
        (r#"{"code":-32603,"message":"529 Overloaded"}"#, "has an outage"),
        (r#"{"code":-32603,"message":"odd"}"#, "odd"),
        (r#"{"code":-32002,"message":"Session not found"}"#, ""),
    ] {
        host.run(&["chat", "--as", "owner", "crash"]).failed_with("goes on with this session");
        fs::write(host.path("workspace/fault"), error).unwrap();
        if !words.is_empty() {
            let said = host.run(&["chat", "--as", "owner", "unheard"]).err;
            assert!(said.contains(words) && said.contains("Its history is kept"), "{said}");
        }
        let history = host.say("owner", "history");
        assert!(history.contains("before") && !history.contains("unheard"), "{history}");
    }
}

#[test]
fn a_session_is_restored_after_a_crash_and_not_after_new() {
    for (end, left) in [("/help", "done: before"), ("/new", "done"), ("crash", "done: before")] {
        let mut host = Host::remembering("load");
        host.start();
        host.say("operator", "before");
        host.run(&["chat", end]);
        host.signal(Signal::SIGTERM);
        host.start();
        assert_eq!(host.say("operator", "history"), format!("history: {left}"), "{end}");
    }
}
