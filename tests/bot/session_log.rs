//! `/log`.

use super::*;

/// Waits until the log holds these words, since a proxy's events may follow its reply.
fn log_with(host: &Host, args: &[&str], words: &str) -> String {
    let mut log = String::new();
    eventually(words, || {
        log = host.ok(&[&["chat"], args, &["/log"]].concat());
        log.contains(words)
    });
    log
}

#[test]
fn commands_and_refusals_are_shown_truly_and_outlast_a_restart_and_the_audit_log() {
    let mut host = Host::running(json!({"ask": "commands", "tools": {"deny": ["write"]}}));
    assert!(host.say("operator", "/log").ends_with("has no command or refusal on record."));
    host.say("operator", "write made");
    let turn = host.queue(&["chat", "ask-run echo ``` [a](b) \u{202e}"], "Request 1");
    host.say("operator", "/no");
    finish(turn);
    let log = log_with(&host, &[], " Not approved:\n````\necho ```");
    assert!(log.contains(" Command:\n````\necho ``` [a](b) \\u{202e}\n````\nIt holds"), "{log}");
    assert!(log.contains(" Refused by policy:\n```\nagents.probe.tools.deny does not"), "{log}");
    assert_eq!(host.audited("request_refused")[0]["target"], "echo ``` [a](b) \u{202e}");

    host.signal(Signal::SIGTERM);
    fs::remove_file(host.path("audit.jsonl")).unwrap();
    host.start();
    assert_eq!(host.say("operator", "/log"), log);
    assert!(host.say("owner", "/log").ends_with("has no command or refusal on record."));
    host.run(&["chat", "--as", "guest", "/log"]).failed_with("Only an owner");
}

#[test]
fn a_command_that_a_stop_has_withdrawn_is_listed_as_not_approved() {
    let host = Host::running(json!({"ask": "commands"}));
    let turn = host.queue(&["chat", "ask-run touch unwanted"], "Request 1");
    host.say("operator", "/stop");
    finish(turn);
    log_with(&host, &[], " Not approved:\n```\ntouch unwanted\n```");
    assert!(!host.path("workspace/unwanted").exists());
}

#[test]
fn a_number_gives_only_a_session_of_the_senders_own() {
    let host = Host::running(json!({}));
    host.say("owner", "run echo private");
    let log = log_with(&host, &["--as", "owner"], "private");
    let by_number = format!("/log {}", host.audited("turn_ended")[0]["session_number"]);
    host.say("owner", "/start");
    assert!(!host.say("owner", "/log").contains("private"));
    assert!(host.say("owner", &by_number).ends_with(&log));
    let in_group = host.ok(&["chat", "--as", "owner", "--group", &by_number]);
    assert!(in_group.contains(" Command") && !in_group.contains("private"), "{in_group}");
    host.run(&["chat", &by_number]).failed_with("You have no session");
    host.run(&["chat", "/log all"]).failed_with("Usage: /log [number]");
}

#[test]
fn a_group_is_shown_only_the_kind_of_each_entry() {
    let host = Host::running(json!({}));
    for (args, is_shown) in [(&["--group"][..], false), (&[], true)] {
        host.ok(&[&["chat"], args, &["run echo private"]].concat());
        assert_eq!(log_with(&host, args, " Command").contains("private"), is_shown);
    }
}

#[test]
fn it_loses_the_secrets_that_replies_lose_and_so_confirms_no_guess() {
    const OWN: &str = "the-agents-own-secret";
    for backend in crate::support::native_backends() {
        let sandbox = json!({"mode": "all", "backend": backend});
        let host = Host::running(json!({"sandbox": sandbox, "env": {"DEPLOY_TOKEN": OWN}}));
        let guess = host.read("api_token");
        host.say("owner", &format!("ask-run echo {OWN} {}", guess.trim()));
        let log = log_with(&host, &["--as", "owner"], " Command");
        assert!(log.contains(&format!("echo [secret] {}", guess.trim())), "{log}");
        eventually("it is audited", || host.read("audit.jsonl").contains("echo [secret] [secret]"));
        for file in fs::read_dir(host.path("session-logs")).unwrap() {
            assert!(!fs::read_to_string(file.unwrap().path()).unwrap().contains(OWN));
        }
    }
}
