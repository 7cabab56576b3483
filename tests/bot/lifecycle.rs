//! Starting, failing to start, and ending.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{BOT, Host, RINGCLAW, eventually, finish, is_running};

#[test]
fn a_killed_bot_leaves_no_agent_and_comes_back_locked() {
    let mut host = Host::running(json!({}));
    host.grant("1h");
    let pending = host.challenge("1h");
    assert_eq!(host.ask("operator", "mode"), "full-access");
    let turn = host.begin("self run echo $PPID $$ > pids; mv pids ready; exec sleep 600");
    eventually("the command starts", || host.path("workspace/ready").exists());
    let pids = host.read("workspace/ready") + &host.ask("owner", "pid");
    assert_eq!(pids.split_whitespace().filter(|pid| is_running(pid)).count(), 3);

    host.signal(Signal::SIGKILL);
    eventually("every agent and command ends", || !pids.split_whitespace().any(is_running));
    finish(turn).failed_with("stopped answering");
    host.run(&["status"]).failed_with("no bot is running");

    host.start();
    host.run(&["approval", &pending]).failed_with("no such challenge");
    assert_eq!(host.json("status")["grant"], Value::Null);
    assert_eq!(host.ask("operator", "mode"), "default");
}

#[test]
fn sigterm_ends_the_agents_before_the_bot() {
    let mut host = Host::running(json!({}));
    let agent = host.ask("operator", "pid");
    let turn = host.begin("hang");
    assert!(host.signal(Signal::SIGTERM));
    assert!(!is_running(&agent) && !finish(turn).ok);
    assert_eq!(host.audited("bot_stopped").len(), 1);
}

#[test]
fn a_bot_that_cannot_start_says_why_in_one_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, agent) = (taken.local_addr().unwrap().port(), format!("{{command: {RINGCLAW:?}}}"));
    let cases: [(String, _); _] = [
        ("{api_addr: 0, agents: {a: {command: 'absent'}}}".into(), "cannot find \"absent\""),
        ("{api_addr: 0}".into(), "none is on PATH"),
        ("{api_addr: 0,\nagents: {a: {allow_write: 'maybe'}}}".into(), ":2: agents.a.allow_write"),
        (format!("{{api_addr: {port}, agents: {{a: {agent}}}}}"), "change api_addr"),
        (format!("{{api_addr: 0, agent_workspace: '/absent', agents: {{a: {agent}}}}}"), "/absent"),
    ];
    let host = Host::new(json!({}));
    for (config, cause) in cases {
        host.configure(config);
        for (program, args) in [(BOT, [].as_slice()), (RINGCLAW, &["start", "-f"])] {
            let bot = host.command(program, args).env("PATH", host.home.path()).spawn();
            finish(bot.unwrap()).failed_with(cause);
        }
    }
}

#[test]
fn a_second_bot_on_one_home_is_refused_and_harms_nothing() {
    let host = Host::running(json!({}));
    host.run(&["start"]).failed_with("already running");
    assert_eq!(host.say("owner", "hello"), "hello");
}

#[test]
#[cfg(target_os = "linux")]
fn a_start_waits_for_a_lock_that_a_killed_bots_child_still_holds() {
    let mut host = Host::new(json!({}));
    let path = host.home.path().canonicalize().unwrap().join("bot.lock");
    let held = File::create(&path).unwrap();
    held.lock().unwrap();
    host.launch();
    let open_files = format!("/proc/{}/fd", host.bot.as_ref().unwrap().id());
    let has_opened = || {
        let mut files = fs::read_dir(&open_files).into_iter().flatten().flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|it| it == path))
    };
    eventually("the bot asks for the lock", || has_opened() || !host.read("log").is_empty());
    held.unlock().unwrap();
    host.await_ready();
    assert_eq!(host.say("owner", "hello"), "hello");
}

#[test]
fn a_start_clears_what_a_killed_bot_left_while_its_proxies_still_add_to_it() {
    let mut host = Host::new(json!({}));
    let run = host.path("run");
    fs::create_dir(&run).unwrap();
    let left = Vec::from_iter((0..2000).map(|number| run.join(format!("left-{number}"))));
    left.iter().for_each(|file| fs::write(file, "").unwrap());
    host.launch();
    eventually("the bot speaks", || {
        (0..10).for_each(|number| _ = File::create(run.join(format!("late-{number}"))));
        !host.read("log").is_empty()
    });
    host.await_ready();
    assert!(left.iter().all(|file| !file.exists()));
    assert_eq!(host.say("owner", "hello"), "hello");
}

#[test]
fn every_command_says_when_no_bot_runs() {
    let host = Host::new(json!({}));
    for args in [&["status"][..], &["revoke"], &["approval"], &["approval", "12"], &["chat", "hi"]]
    {
        host.run(args).failed_with("start it with `ringclaw start`");
    }
}

#[test]
fn with_no_agent_configured_one_on_path_is_used() {
    let mut host = Host::new(json!({}));
    host.configure("{api_addr: 0, agents: {defaults: {sandbox: {mode: 'off'}}}}");
    let gemini = host.path("gemini");
    let script = format!("#!/bin/sh\n[ \"$1\" = --acp ] && exec {RINGCLAW:?} probe-agent\n");
    std::fs::write(&gemini, script).unwrap();
    std::fs::set_permissions(&gemini, PermissionsExt::from_mode(0o755)).unwrap();
    host.bot = Some(host.command(BOT, &[]).env("PATH", host.home.path()).spawn().unwrap());
    eventually("the bot is ready", || host.run(&["status"]).ok);
    assert_eq!(host.run(&["chat", "hello"]).out, "hello");
}
