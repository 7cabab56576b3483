//! Each limit, from both sides.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::{Host, RINGCLAW, eventually, finish};

#[test]
fn an_agent_has_two_minutes_to_start() {
    let script = r#"touch begun; until [ -e go ]; do sleep 0.01; done; exec "$0" probe-agent"#;
    for (minutes, in_time) in [(1, true), (2, false)] {
        let host =
            Host::new(json!({"command": "sh", "args": ["-c", script, RINGCLAW]})).on_demand();
        let clock = host.start_with_clock();
        let turn = host.spawn(&["chat", "hello"]);
        eventually("the agent is started", || host.path("workspace/begun").exists());
        clock.pass(minutes);
        fs::write(host.path("workspace/go"), "").unwrap();
        let ran = finish(turn);
        assert_eq!((ran.ok, ran.err.contains("too long to start")), (in_time, !in_time), "{ran:?}");
        assert_eq!(host.say("operator", "hello"), "hello");
    }
}

#[test]
fn ten_minutes_of_silence_end_an_agent_unless_it_is_in_a_tool_call() {
    let cases =
        [("hang", 9, "Stopped."), ("hang", 10, "stopped answering"), ("work", 90, "Stopped.")];
    for (step, minutes, end) in cases {
        let host = Host::new(json!({}));
        let clock = host.start_with_clock();
        let turn = host.spawn(&["chat", step]);
        let event = if step == "work" { "tool_call" } else { "turn" };
        eventually("the turn begins", || !host.audited(event).is_empty());
        // By the time the proxy has answered this, the bot has heard all that it sent before.
        host.json("status");
        clock.pass(minutes);
        host.say("operator", "/stop");
        finish(turn).failed_with(end);
        assert_eq!(host.say("operator", "hello"), "hello");
    }
}

#[test]
fn a_logged_out_agent_is_explained_and_the_conversation_goes_on_after_a_login() {
    let script = r#""$0" probe-agent --remember | while read -r line; do
        [ -e logged-out ] && line=$(printf '%s' "$line" |
            sed 's/"result":{"stopReason":"end_turn"}/"error":{"code":-32000,"message":"Log in"}/')
        printf '%s\n' "$line"
    done"#;
    let mut host = Host::remembering("load");
    host.set("agents.probe.command", json!("sh"));
    host.set("agents.probe.args", json!(["-c", script, RINGCLAW]));
    host.start();
    host.say("owner", "before");
    fs::write(host.path("workspace/logged-out"), "").unwrap();
    let ran = host.run(&["chat", "--as", "owner", "meanwhile"]);
    assert!(!ran.ok && ran.err.contains("not logged in"), "{ran:?}");
    fs::remove_file(host.path("workspace/logged-out")).unwrap();
    assert!(host.say("owner", "history").starts_with("history: done: before"));
}

#[test]
fn sixteen_messages_wait_and_run_in_order_and_one_more_is_refused() {
    let host = Host::running(json!({}));
    let turn = host.begin("await-mode full-access");
    let queue = |n| host.queue(&["chat", &format!("self run printf {n:x} >> order")], "Queued");
    let waiting: Vec<_> = (0..16).map(queue).collect();
    host.run(&["chat", "self run printf ! >> order"]).failed_with("16 of your messages");
    host.grant("1h");
    assert!(waiting.into_iter().chain([turn]).all(|chat| finish(chat).ok));
    assert_eq!(host.read("workspace/order"), "0123456789abcdef");
}

#[test]
fn a_message_may_have_256_kib_and_no_more() {
    let host = Host::running(json!({}));
    let send = |size| {
        let mut chat = host.command(RINGCLAW, &["chat"]).stdin(Stdio::piped()).spawn().unwrap();
        chat.stdin.take().unwrap().write_all(&vec![b'a'; size]).unwrap();
        finish(chat)
    };
    send((256 << 10) + 1).failed_with("over 256 KiB");
    assert_eq!(host.json("status")["sessions"], json!([]));
    assert_eq!(send(256 << 10).out.len(), 256 << 10);
}

#[test]
fn a_guest_has_so_many_turns_in_any_hour_over_all_chats_and_an_owner_has_no_limit() {
    let host = Host::new(json!({}));
    host.set("guest_turns_per_hour", json!(2));
    host.set("agent_idle_timeout", json!("7d"));
    let clock = host.start_with_clock();
    host.say("guest", "one");
    clock.pass(40);
    host.ok(&["chat", "--as", "guest", "--group", "two"]);
    host.run(&["chat", "--as", "guest", "three"]).failed_with("Try again in 20m");
    assert!(host.say("guest", "/status").contains("guest"));
    for _ in 0..3 {
        assert_eq!(host.say("owner", "hello"), "hello");
    }
    clock.pass(20);
    assert_eq!(host.say("guest", "three"), "three");
    host.run(&["chat", "--as", "guest", "four"]).failed_with("your 2 turns");
}
