//! `ringclaw stop`, `restart` and `send`, and the signals.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::{BOT, Host};

#[test]
fn stop_returns_once_the_bot_has_gone() {
    let mut host = Host::running(json!({}));
    host.say("operator", "hello");
    assert_eq!(host.ok(&["stop"]), "Stopped.");
    host.run(&["status"]).failed_with("no bot is running");
    assert!(host.bot.take().unwrap().wait().unwrap().success());
    assert_eq!(host.audited("bot_stopped").len(), 1);
    assert_eq!(host.ok(&["stop"]), "No bot is running.");
    host.run(&["restart"]).failed_with("ringclaw start");
}

#[test]
fn restart_keeps_the_process_ends_the_grant_and_refuses_a_broken_config() {
    let host = Host::running(json!({}));
    host.grant("1h");
    let (pid, config) = (host.json("status")["pid"].take(), host.read("config.json"));
    host.configure("{");
    host.run(&["restart"]).failed_with("config.json");
    assert!(!host.json("status")["grant"].is_null());

    host.configure(config);
    host.ok(&["restart"]);
    let status = host.json("status");
    assert_eq!((&status["pid"], &status["grant"]), (&pid, &json!(null)));
    assert_eq!(host.say("operator", "hello"), "hello");
}

#[tokio::test]
async fn a_hangup_stops_the_bot_unless_it_runs_under_nohup() {
    // The tests may run under nohup too. A child inherits an ignored signal, but not a handled one.
    let _handled = signal(SignalKind::hangup()).unwrap();
    let mut host = Host::running(json!({}));
    assert!(host.signal(Signal::SIGHUP));
    assert_eq!(host.audited("bot_stopped").len(), 1);

    let log = fs::File::create(host.path("log")).unwrap();
    let bot = host.bot.insert(host.command("nohup", &[BOT]).stderr(log).spawn().unwrap());
    let pid = Pid::from_raw(bot.id().cast_signed());
    host.await_ready();
    kill(pid, Signal::SIGHUP).unwrap();
    assert_eq!(host.say("operator", "hello"), "hello");
}

#[test]
fn with_no_ringcentral_a_script_posts_on_the_local_channel() {
    let host = Host::running(json!({}));
    host.ok(&["send", "--text", "- the build is done"]);
    host.overhear("- the build is done");
    host.run(&["send", "--text", " "]).failed_with("empty");
    host.run(&["send", "--to", "nowhere", "--text", "a"]).failed_with("nothing is called");
}

#[test]
fn half_a_line_in_the_audit_log_costs_no_later_event() {
    let mut host = Host::new(json!({}));
    fs::write(host.path("audit.jsonl"), r#"{"version":1,"time":"2026-"#).unwrap();
    host.start();
    let line = host.read("audit.jsonl").lines().nth(1).unwrap().to_owned();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap()["event"], "bot_started");
    assert!(host.ok(&["logs"]).contains("bot_started"));
}
