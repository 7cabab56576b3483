//! What the sender is asked, and whose answer counts.

use std::io::{BufRead, BufReader};
use std::process::ChildStdout;

use super::*;

/// A turn of the operator's in the group, whose posts are read as they come.
struct Turn(Child, BufReader<ChildStdout>);

impl Turn {
    fn begin(host: &Host, steps: &str) -> Self {
        let mut child = host.spawn(&["chat", "--group", steps]);
        let out = BufReader::new(child.stdout.take().unwrap());
        Self(child, out)
    }

    /// The next request, up to the line that says how to answer.
    fn request(&mut self) -> String {
        let mut text = String::new();
        while !text.contains("/no") {
            assert_ne!(self.1.read_line(&mut text).unwrap(), 0, "no request in {text:?}");
        }
        text
    }

    fn rest(mut self) -> String {
        let text = std::io::read_to_string(self.1).unwrap();
        self.0.wait().unwrap();
        text.trim().into()
    }
}

fn asking(level: &str) -> Host {
    Host::running(json!({"ask": level, "allow_write": true}))
}

fn answer(host: &Host, text: &str) -> Ran {
    host.run(&["chat", "--group", text])
}

#[test]
fn a_command_waits_and_runs_only_on_its_own_senders_yes() {
    let host = asking("commands");
    let mut turn = Turn::begin(&host, "ask-run touch made");
    assert!(turn.request().starts_with("Request 1: Run this command?\n```\ntouch made\n```\n"));
    host.run(&["chat", "--group", "--as", "owner", "/yes"]).failed_with("Nothing waits");
    host.run(&["chat", "--group", "--as", "guest", "/yes"]).failed_with("Only an owner");
    host.run(&["chat", "/yes"]).failed_with("Nothing waits");
    answer(&host, "/yes if it is safe").failed_with("Usage");
    answer(&host, "/yes 2").failed_with("These do: 1");
    let quoted = host.queue(&["chat", "--group", "> /yes"], "Queued");
    assert!(!host.path("workspace/made").exists());
    assert_eq!(answer(&host, "/Yes.").out, "Yes to request 1.");
    turn.rest();
    finish(quoted);
    assert!(host.path("workspace/made").exists());
    assert_eq!(host.audited("request_answered").len(), 1);
}

#[test]
fn a_no_and_a_stop_leave_the_file_and_a_yes_to_all_lasts_for_one_turn() {
    let host = asking("commands");
    let mut turn = Turn::begin(&host, "ask-run touch a\nask-run touch b");
    turn.request();
    assert!(answer(&host, "/yes all").ok);
    assert!(!turn.rest().contains("Request"));
    for refusal in ["/no", "/stop", "/no, I need it"] {
        let mut turn = Turn::begin(&host, "ask-run rm b");
        turn.request();
        let said = answer(&host, refusal).out;
        assert_eq!(said.contains("I need it"), refusal.contains("I need it"), "{said}");
        turn.rest();
        answer(&host, "/yes").failed_with("Nothing waits");
        assert!(host.path("workspace/b").exists());
    }
}

#[test]
fn each_level_asks_about_more_and_chat_can_only_tighten_it() {
    let steps = "propose Rename it\nask execute\nask edit";
    for (level, requests) in [("never", 0), ("plans", 1), ("commands", 2), ("always", 3)] {
        let tightened = asking("never");
        assert!(answer(&tightened, "pid").ok && answer(&tightened, &format!("/ask {level}")).ok);
        for host in [asking(level), tightened] {
            let mut turn = Turn::begin(&host, steps);
            for _ in 0..requests {
                turn.request();
                assert!(answer(&host, "/no").ok);
            }
            assert_eq!(turn.rest().matches("reject_once").count(), requests, "{level}");
        }
    }
    answer(&asking("commands"), "/ask plans").failed_with("can only tighten agents.probe.ask");
}

#[test]
fn a_question_is_answered_with_a_number_or_with_words() {
    let host = asking("plans");
    let mut turn = Turn::begin(&host, "question Colour? | red | blue\nquestion Name?");
    assert!(turn.request().contains("Colour?\n1. red\n2. blue\n"));
    answer(&host, "/yes").failed_with("is a question");
    answer(&host, "3").failed_with("one of the numbers");
    assert!(answer(&host, "2").ok);
    turn.request();
    assert!(answer(&host, "/answer 2 Sea view").ok);
    assert_eq!(turn.rest(), "question Colour? | red | blue: blue\nquestion Name?: Sea view");
}

#[test]
fn a_job_cannot_answer() {
    let mut host = asking("commands");
    host.plant_job("/yes");
    let mut turn = Turn::begin(&host, "ask-run touch made");
    turn.request();
    answer(&host, "/cron run job");
    eventually("the job is refused", || !host.audited("command_refused").is_empty());
    assert!(answer(&host, "/no").ok && turn.rest().contains("reject_once"));
    assert!(!host.path("workspace/made").exists());
}

#[test]
fn a_message_for_another_agent_answers_no_question() {
    let mut host = Host::new(json!({"ask": "plans"}));
    host.set("agents.other", json!({"command": RINGCLAW, "args": ["probe-agent"]}));
    host.set("default_agent", json!("probe"));
    host.start();
    let mut turn = Turn::begin(&host, "question Name?");
    turn.request();
    assert!(answer(&host, "/other another task").out.contains("another task"));
    assert!(answer(&host, "/probe Sea view").ok);
    assert_eq!(turn.rest(), "question Name?: Sea view");
}

#[test]
fn of_the_steering_commands_only_a_plan_takes_a_file() {
    let host = asking("plans");
    let file = host.path("build.log");
    fs::write(&file, "marmalade").unwrap();
    for (text, kept) in [("/mode", 0), ("/model", 0), ("/plan hello", 1)] {
        let ran = host.run(&["chat", "--attach", file.to_str().unwrap(), text]);
        let shelves = fs::read_dir(host.path("files")).into_iter().flatten().flatten();
        let files = shelves.flat_map(|shelf| fs::read_dir(shelf.path()).unwrap());
        assert_eq!(files.count(), kept, "{text}: {}", ran.out);
    }
}

#[test]
fn in_a_restricted_mode_only_a_read_is_allowed_unasked() {
    let host = asking("never");
    let (notes, new) = (host.path("workspace/notes.txt"), host.path("workspace/new.txt"));
    let steps =
        "ask read\nask-run rm notes.txt\nrun rm notes.txt\nwrite new.txt\nask edit\nask fetch";
    for way_in in ["/plan think first", "/mode plan", "switch plan"] {
        assert!(answer(&host, way_in).ok);
        fs::write(&notes, "").unwrap();
        let mut turn = Turn::begin(&host, steps);
        for shown in ["rm notes.txt", "rm notes.txt", "new.txt", "edit", "fetch"] {
            assert!(turn.request().contains(shown), "{way_in}: {shown}");
            assert!(answer(&host, "/no").ok);
        }
        assert!(turn.rest().contains("ask read: allow_once"));
        assert!(notes.exists() && !new.exists(), "{way_in}");
        assert!(answer(&host, "/mode default").ok);
    }
    assert!(!answer(&host, steps).out.contains("Request"));
    assert!(!notes.exists() && new.exists());
}

#[test]
fn a_command_that_the_agent_did_not_ask_about_waits_too() {
    let host = asking("commands");
    for (word, is_run) in [("/no", false), ("/stop", false), ("/yes 3", true)] {
        let mut turn = Turn::begin(&host, "run touch made");
        assert!(turn.request().contains("Run this command?\n```\ntouch made\n"));
        assert!(answer(&host, word).ok);
        turn.rest();
        assert_eq!(host.path("workspace/made").exists(), is_run);
    }
}

#[test]
fn an_answer_to_a_request_that_is_gone_approves_no_other() {
    for restarts in [false, true] {
        let mut host = asking("commands");
        fs::create_dir_all(host.path("workspace/build")).unwrap();
        let mut turn = Turn::begin(&host, "ask-run ls");
        assert!(turn.request().starts_with("Request 1:"));
        if restarts {
            host.signal(nix::sys::signal::Signal::SIGKILL);
            host.start();
        } else {
            answer(&host, "/stop");
        }
        turn.rest();
        let mut turn = Turn::begin(&host, "ask-run rm -rf build");
        assert!(turn.request().contains("/yes 2,"));
        answer(&host, "/yes").failed_with("Give the request's number");
        answer(&host, "/yes all").failed_with("Give the request's number");
        answer(&host, "/yes 1").failed_with("These do: 2");
        for bare in ["yes", "No.", "Yes please", "yes 2"] {
            answer(&host, bare).failed_with("send /yes 2 or /no 2");
        }
        assert!(host.path("workspace/build").exists());
        assert!(answer(&host, "/yes 2").ok);
        turn.rest();
        assert!(!host.path("workspace/build").exists());
        assert_eq!(answer(&host, "yes").out, "yes");
    }
}
