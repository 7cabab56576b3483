//! The bot against the stand-in for GitHub: how it polls, and what it does when the forge fails.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;

use super::branches::Project;
use super::finish;
use crate::forges::stand_in::{Outcome, Say, StandIn, TOKEN};
use crate::support::{Suspend, eventually};

fn project() -> Option<(Project, StandIn)> {
    let (mut project, github) = (Project::new(json!({"push": true}))?, StandIn::github());
    github.world().repository = Some(project.folder.path().join("remote"));
    let remote = github.remote();
    project.repository.sh(&format!(
        "git clone -q --bare . ../remote && git remote add origin {remote} && git fetch -q"
    ));
    project.host.signal(Signal::SIGTERM);
    project
        .host
        .set("forges", json!({"127.0.0.1": {"kind": "github", "url": github.url, "token": TOKEN}}));
    project.host.clock = Some(Suspend::new());
    project.host.start();
    project.work("operator", "echo work > done");
    Some((project, github))
}

fn pass(project: &Project, seconds: u64) {
    project.host.clock.as_ref().unwrap().pass(Duration::from_secs(seconds));
}

#[test]
fn a_lost_answer_opens_one_pull_request_and_its_log_reaches_the_agent_without_the_token() {
    let Some((project, github)) = project() else { return };
    let host = &project.host;
    pass(&project, 3600);
    host.say("operator", "/sessions");
    assert_eq!(github.world().calls, 0);
    github.world().loses_next_answer = true;
    assert!(host.say("operator", "/pr").contains("Opened pull request 1"));
    assert_eq!(github.world().pulls.len(), 1);

    github.world().check(1, "tests", Outcome::Failed).log =
        format!("\u{1b}[31mFAILED\u{1b}[0m with {TOKEN}");
    github.world().pull(1).say("rita", Say::Line("done", 1), "READER");
    github.world().pull(1).say("bob", Say::Line("done", 1), "SETTLED").is_resolved = true;
    let told = host.say("operator", "/fix");
    assert!(told.contains("> FAILED with [secret]"), "{told}");
    assert!(!told.contains("READER") && !told.contains("SETTLED"), "{told}");

    github.world().revoke_token();
    pass(&project, 60);
    host.hears("operator", "cannot follow it");
    assert!(!host.run(&["chat", "/merge"]).ok && github.world().pull(1).merged.is_none());
}

#[test]
fn a_forge_that_hangs_delays_no_message_and_no_revoke() {
    let Some((project, github)) = project() else { return };
    let host = &project.host;
    host.say("operator", "/pr");
    host.grant("1h");
    github.world().hangs = true;
    let before = github.world().calls;
    pass(&project, 60);
    let mut merging = host.spawn(&["chat", "/merge"]);
    eventually("the watcher and the command wait", || github.world().calls >= before + 2);
    assert!(project.work("operator", "echo STILL | tr A-Z a-z").contains("still"));
    host.say("operator", "/full-access revoke");
    assert!(!host.is_granted() && merging.try_wait().unwrap().is_none());
    merging.kill().unwrap();
    finish(merging);
}

#[test]
#[ignore = "a benchmark, which `scripts/bench forge` runs"]
fn fifty_open_pull_requests_stay_within_a_tenth_of_the_hourly_limit() {
    let Some((project, github)) = project() else { return };
    for number in 1..=50 {
        project.host.say("operator", &format!("/start self run echo {number} > done"));
        project.host.say("operator", "/pr");
    }
    let calls = || github.world().calls;
    let before = calls();
    for minute in 0..60 {
        github.world().pull(minute % 50 + 1).say("bob", Say::Comment, "More");
        pass(&project, 60);
        // The bot looks at its clock once a second.
        let (mut last, mut since) = (calls(), Instant::now());
        while since.elapsed() < Duration::from_millis(1100) {
            std::thread::sleep(Duration::from_millis(50));
            if calls() != last {
                (last, since) = (calls(), Instant::now());
            }
        }
    }
    let spent = calls() - before;
    println!("calls in an hour, with 50 open pull requests: {spent}, at most 500");
    assert!((150..=500).contains(&spent));
}
