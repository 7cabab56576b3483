//! What a sender sees of a turn, of its failure, and of the work that follows it.

use std::fs;

use serde_json::json;

use super::{Host, eventually, finish, is_running};
use crate::support::{RINGCLAW, has_program};

const WORK: &str = "tokens 5000\ntodo +Read; >Test; Fix\ncalls 12\ncalling cat /srv/`x`\nhang";
const WAIT: &str = "self run until [ -e go ]; do sleep 0.05; done";

fn status_during_work(host: &Host, who: &str) -> String {
    eventually("the step shows", || host.say(who, "/status").contains("Now: "));
    host.say(who, "/status")
}

#[test]
fn status_shows_the_step_and_the_plan_and_stop_says_what_was_done() {
    let host = Host::running(json!({}));
    let turn = host.spawn(&["chat", "--as", "owner", WORK]);
    let status = status_during_work(&host, "owner");
    assert!(
        status.contains("Context: 5000 of 200000 tokens\nCost: 0.50 USD\nWorking… ("),
        "{status}"
    );
    let plan = "Plan: 1 of 3 done\n✓ `Read`\n▸ `Test`\n○ `Fix`";
    assert!(
        status.ends_with(&format!("Now: `` cat /srv/`x` ``\nSteps finished: 12\n{plan}")),
        "{status}"
    );
    host.say("owner", "/stop");
    let said = finish(turn).err;
    assert!(said.contains("Stopped.\nAlready done:\n* 2 earlier\n* `call 3`\n"), "{said}");
    assert!(said.ends_with(&format!("* `call 12`\n{plan}")) && !said.contains("Working"), "{said}");
}

#[test]
fn a_guest_sees_progress_without_the_agents_words() {
    let host = Host::running(json!({}));
    let turn = host.spawn(&["chat", "--as", "guest", WORK]);
    let status = status_during_work(&host, "guest");
    let shown = "Now: running a command\nSteps finished: 12\nPlan: 1 of 3 done";
    assert!(status.ends_with(shown) && !status.contains("Cost"), "{status}");
    host.say("guest", "/stop");
    assert!(finish(turn).err.ends_with("* running a command\nPlan: 1 of 3 done"));
}

#[test]
fn an_errors_cause_reaches_the_log_and_an_owner_but_no_guest() {
    let host = Host::running(json!({}));
    for (who, key) in [("owner", "details"), ("operator", "message"), ("guest", "details")] {
        let cause = format!("too long for {who}");
        let ran = host.run(&["chat", "--as", who, &format!("refuse {}", json!({key: cause}))]);
        assert_eq!((ran.ok, ran.err.contains(&cause)), (false, who != "guest"), "{ran:?}");
        eventually("the log has the cause", || host.read("log").contains(&cause));
    }
}

#[test]
fn two_failures_in_a_row_start_a_guest_afresh_and_never_an_owner() {
    let mut host = Host::remembering("load");
    host.start();
    for (who, is_guest) in [("owner", false), ("guest", true)] {
        let afresh = || host.run(&["chat", "--as", who, "refuse {}"]).err.contains("fresh session");
        host.say(who, "first");
        assert!(!afresh());
        host.say(who, "second");
        assert!(!afresh());
        assert_eq!(afresh(), is_guest);
        assert_eq!(host.say(who, "history").contains("first"), !is_guest);
        assert!(!afresh());
    }
}

#[test]
fn a_providers_failure_is_named_and_keeps_the_agent_and_its_history() {
    let mut host = Host::remembering("load");
    host.start();
    let agent = host.ask("owner", "pid");
    let fail = |who, data| host.run(&["chat", "--as", who, &format!("refuse {data}")]).err;
    for (data, words) in [
        (json!({"message": "You've hit your limit · resets 3pm"}), "reached (resets 3pm)"),
        (json!({"errorKind": "billing_error"}), "out of credit"),
        (json!({"details": "403 Forbidden"}), "refused the key"),
        (json!({"errorKind": "server_error"}), "has an outage"),
        (json!({"details": "Prompt is too long"}), "context is full"),
    ] {
        let said = fail("owner", data.clone());
        assert!(said.contains(words) && said.contains("/start"), "{said}");
        assert!(!fail("guest", data).contains(words));
    }
    assert_eq!(host.ask("owner", "pid"), agent);

    // An error of the agent's own gets a new process, with the same history.
    fail("owner", json!({"details": "its process exited"}));
    assert_ne!(host.ask("owner", "pid"), agent);
    assert_eq!(host.say("owner", "history").matches("pid").count(), 3);
}

#[test]
fn background_work_outlasts_the_idle_timeout_up_to_a_limit() {
    let host = Host::new(json!({}));
    let clock = host.start_with_clock();
    let agent = host.ask("owner", "pid");
    host.say("owner", "begun\nafterwards\nhang");
    clock.pass(200);
    assert!(host.say("owner", "/status").contains("in the background") && is_running(&agent));
    clock.pass(71);
    eventually("the agent is ended", || !is_running(&agent));
    assert!(host.run(&["chat", "--as", "owner", "/status"]).err.contains("The agent was ended"));
}

#[test]
fn stop_ends_background_work_and_without_it_the_result_arrives() {
    for stops in [true, false] {
        let host = Host::running(json!({}));
        let agent = host.ask("owner", "pid");
        host.say("owner", &format!("begun\nafterwards\n{WAIT}\nself write built\nask execute"));
        if stops {
            assert_eq!(host.say("owner", "/stop"), "Stopping.");
            eventually("the agent is ended", || !is_running(&agent));
        }
        fs::write(host.path("workspace/go"), "").unwrap();
        let unread = || host.run(&["chat", "--as", "owner", "/status"]).err;
        eventually("the result arrives", || stops || unread().contains("ask execute: allow_once"));
        assert_eq!(host.path("workspace/built").exists(), !stops);
        assert_eq!(host.say("owner", "/stop"), "Nothing of yours is running.");
    }
}

#[test]
fn a_request_after_the_turn_goes_to_the_sender_as_in_a_turn() {
    let host = Host::running(json!({"ask": "commands"}));
    let hear = |words| {
        eventually(words, || host.run(&["chat", "--as", "owner", "/status"]).err.contains(words));
    };
    for (answer, outcome) in [("/no", "execute: reject_once"), ("/yes", "execute: allow_once")] {
        host.say("owner", "begun\nafterwards\nask execute");
        hear("Run this command?");
        host.say("owner", answer);
        hear(outcome);
    }
}

#[test]
fn progress_goes_to_a_terminal_and_never_to_standard_output() {
    if !cfg!(target_os = "linux") || !has_program("script") {
        return;
    }
    let host = Host::running(json!({}));
    let (screen, out) = (host.path("screen"), host.path("out"));
    let line = format!("{RINGCLAW} chat 'calling the build\n{WAIT}' >{}", out.display());
    let chat = host
        .command("script", &["-qfec", &line])
        .stdout(fs::File::create(&screen).unwrap())
        .arg("/dev/null")
        .spawn();
    eventually("the step shows", || host.read("screen").contains("Now: `the build`"));
    fs::write(host.path("workspace/go"), "").unwrap();
    assert!(finish(chat.unwrap()).ok);
    assert_eq!(host.read("out"), format!("calling the build: done\n{WAIT}: done\n"));
}

#[test]
fn a_reload_ends_a_turn_only_if_it_takes_something_away() {
    let mut host = Host::remembering("load");
    host.start();
    for (key, value, loss) in [
        ("model", json!("large"), None),
        ("allow_write", json!(true), None),
        ("env.ADDED", json!("1"), None),
        ("env.ADDED", json!("2"), Some("env")),
        ("tools.deny", json!(["cron", "web_*"]), Some("tools")),
        ("tools.deny", json!(["cron"]), None),
        ("allow_write", json!(false), Some("allow_write")),
    ] {
        let steps = format!("self run touch begun\n{WAIT}\nself run rm go");
        let turn = host.spawn(&["chat", "--as", "owner", &steps]);
        eventually("the turn runs", || fs::remove_file(host.path("workspace/begun")).is_ok());
        host.set(&format!("agents.probe.{key}"), value);
        host.say("operator", "/reload");
        if let Some(setting) = loss {
            finish(turn).failed_with(&format!("reloaded, and a change to {setting} takes"));
            continue;
        }
        fs::write(host.path("workspace/go"), "").unwrap();
        assert!(finish(turn).ok, "{key}");
        host.say("owner", "hello");
        assert!(host.say("owner", "/model").lines().next().unwrap().contains("large"), "{key}");
    }
}
