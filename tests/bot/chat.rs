//! Who is heard, and what becomes of a message.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::{Host, RINGCLAW, eventually, finish, is_running};

#[test]
fn a_stranger_reaches_no_agent_and_a_guest_does() {
    let host = Host::running(json!({}));
    host.run(&["chat", "--as", "stranger", "hello"]).failed_with("dropped");
    host.run(&["chat", "--as", "stranger", "--group", "hello"]).failed_with("stranger");
    assert_eq!(host.json("status")["sessions"], json!([]));
    assert_eq!(host.ok(&["chat", "--as", "Guest", "--group", "hello", "there"]), "hello there");
    assert_eq!(host.json("status")["sessions"][0]["mode"], "plan");
}

#[test]
fn an_owner_reads_writes_and_runs_where_a_guest_cannot() {
    let host = Host::running(json!({"allow_write": true}));
    std::fs::write(host.path("workspace/notes"), "canary").unwrap();
    for (speaker, may) in [("guest", false), ("owner", true)] {
        let reply = host.say(speaker, "read notes\nwrite written\nrun touch ran\nask execute");
        assert_eq!(reply.contains("canary"), may, "{reply}");
        assert_eq!(reply.contains("allow_once"), may, "{reply}");
        assert_eq!(host.path("workspace/written").exists(), may);
        assert_eq!(host.path("workspace/ran").exists(), may);
    }
}

#[test]
fn each_sender_in_each_chat_keeps_an_agent_of_their_own() {
    let host = Host::running(json!({}));
    let own = host.ask("owner", "pid");
    assert_eq!(host.ask("owner", "pid"), own);
    assert_ne!(host.ask("operator", "pid"), own);
    assert_ne!(host.ok(&["chat", "--as", "owner", "--group", "pid"]), format!("pid: {own}"));
}

#[test]
fn only_the_operator_starts_afresh_and_the_old_agent_ends() {
    let host = Host::running(json!({}));
    let (owners, operators) = (host.ask("owner", "pid"), host.ask("operator", "pid"));
    host.run(&["chat", "--as", "owner", "/new"]).failed_with("Only the operator");
    assert_eq!(host.ask("owner", "pid"), owners);
    host.say("operator", "/New");
    assert_ne!(host.ask("operator", "pid"), operators);
    eventually("the old agent ends", || !is_running(&operators));
}

#[test]
fn a_waiting_message_runs_after_the_turn_unless_its_sender_stops_both() {
    for stop in [false, true] {
        let host = Host::running(json!({}));
        let turn = host.begin("await-mode full-access");
        let waiting = host.queue(&["chat", "self write queued"], "Queued");
        assert_eq!(host.say("owner", "/stop"), "Nothing of yours is running.");
        assert!(!host.path("workspace/queued").exists());

        if stop {
            host.say("operator", "/stop");
        } else {
            host.grant("1h");
        }
        assert_eq!((finish(turn).ok, finish(waiting).ok), (!stop, !stop));
        assert_eq!(host.path("workspace/queued").exists(), !stop);
        assert_eq!(host.say("operator", "still here"), "still here");
    }
}

#[test]
fn a_crash_is_explained_and_the_next_message_works() {
    let host = Host::running(json!({}));
    host.run(&["chat", "crash"]).failed_with("ended unexpectedly (exit status: 3");
    assert_eq!(host.say("operator", "hello"), "hello");
    let guests = host.run(&["chat", "--as", "guest", "crash"]);
    guests.failed_with("could not answer");
    assert!(!guests.err.contains("crashing as told"));
}

#[test]
fn a_guest_is_turned_away_by_an_agent_with_no_restricted_mode() {
    let script = r#""$0" probe-agent | while read -r line; do
        printf '%s\n' "$line" | sed 's/"plan"/"other"/g'
    done"#;
    let host = Host::running(
        json!({"command": "sh", "args": ["-c", script, RINGCLAW], "sandbox": {"readPaths": [RINGCLAW]}}),
    );
    for _ in 0..2 {
        host.run(&["chat", "--as", "guest", "self write reached"]).failed_with("guest's limits");
    }
    assert!(!host.path("workspace/reached").exists());
    host.say("owner", "self write reached");
    assert!(host.path("workspace/reached").exists());
    let refusals = || host.audited("restricted_mode_unsupported_no_mode").len();
    eventually("the refusal is audited, once", || refusals() == 1);
}

#[test]
fn only_an_owner_sees_host_paths_in_status() {
    let host = Host::running(json!({}));
    let home = host.home.path().to_str().unwrap();
    assert!(host.say("owner", "/status").contains(home));
    assert!(!host.say("guest", "/status").contains(home));
}

#[test]
fn secrets_and_message_text_stay_out_of_posts_and_logs() {
    let env = json!({"MODEL_API_KEY": "hush-1234567", "MODEL_NAME": "loud-1234567"});
    let mut host = Host::new(json!({"env": env})).on_demand();
    host.start();
    let reply =
        host.say("owner", "private words\nrun echo $MODEL_API_KEY $MODEL_NAME hush-1234567");
    assert!(reply.ends_with("done: [secret] loud-1234567 [secret]"), "{reply}");
    eventually("the command is audited", || host.read("audit.jsonl").contains("[secret]"));
    for log in [host.read("audit.jsonl"), host.read("log")] {
        assert!(!log.contains("hush") && !log.contains("private words"), "{log}");
    }
    let left: Vec<_> = std::fs::read_dir(host.path("run")).unwrap().flatten().collect();
    assert_eq!(left.iter().map(|file| file.file_name()).collect::<Vec<_>>(), ["api.json"]);
}

#[test]
fn a_reply_cannot_steer_the_terminal() {
    let host = Host::running(json!({}));
    assert_eq!(host.say("guest", "a\u{1b}[2Jb\u{202e}é"), r"a\u{1b}[2Jb\u{202e}é");
}

#[test]
fn piped_lines_are_messages_in_order() {
    let host = Host::running(json!({}));
    let mut chat = host.command(RINGCLAW, &["chat"]).stdin(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"one\r\n\ntwo\nmode").unwrap();
    assert_eq!(finish(chat).out, "one\ntwo\nmode: default");
}
