//! Where and how jobs run, on the local channel.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Host, eventually};

impl Host {
    pub(super) fn restart(&mut self) {
        self.signal(Signal::SIGTERM);
        self.start();
    }

    /// Restarts with a job called `job` that `/cron add` would refuse, as an older release kept it.
    pub(super) fn plant_job(&mut self, prompt: &str) {
        self.say("operator", "/cron add job every:24h \"planted\"");
        let file = self.read("schedules.json").replace("planted", prompt);
        fs::write(self.path("schedules.json"), file).unwrap();
        self.restart();
    }

    /// Waits for a post to the operator that answers no message, and gives all up to it.
    pub(super) fn overhear(&self, words: &str) -> String {
        let mut heard = String::new();
        eventually(words, || {
            heard += &self.run(&["chat", "/help"]).err;
            heard.contains(words)
        });
        heard
    }
}

#[test]
fn a_job_keeps_its_folder_through_a_restart_while_that_is_allowed() {
    let (mut host, other) = (Host::new(json!({})), tempfile::tempdir().unwrap());
    host.set("agent_allow_workspace_list", json!([other.path()]));
    host.start();
    host.say("operator", &format!("/cwd {}", other.path().display()));
    host.say("operator", "/cron add job every:24h \"self write ran\"");
    host.restart();
    host.say("operator", "self write before");
    assert!(other.path().join("before").exists());
    host.say("operator", &format!("/cwd {}", host.path("workspace").display()));
    host.run(&["chat", "/cron run job"]);
    eventually("the job runs", || fs::remove_file(other.path().join("ran")).is_ok());
    host.say("operator", "self write after");
    assert!(host.path("workspace/after").exists() && !host.path("workspace/ran").exists());

    host.set("agent_allow_workspace_list", json!([]));
    host.restart();
    let said = host.run(&["chat", "/cron run job"]).err;
    if !said.contains("no longer allowed") {
        host.overhear("no longer allowed");
    }
    assert!(!other.path().join("ran").exists() && !host.path("workspace/ran").exists());
}

#[test]
fn a_job_that_could_never_run_is_not_added() {
    let host = Host::running(json!({}));
    let add = |prompt: &str| {
        host.run(&["chat", "--group", &format!("/cron add {prompt:?} every:24h {prompt:?}")])
    };
    let barred = "/probe,/cwd,/undo,/redo,/yes,/no,/answer 1 a,/ask,/Cron list,/mode,/push,\
                  /elev on,/exec,/probe /yes";
    barred.split(',').for_each(|prompt| add(prompt).failed_with("A job cannot run /"));
    add("/full-access revoke").failed_with("direct chat");
    add("/approval 12").failed_with("on the host");
    add("/get").failed_with("Usage: /get path");
    add("/probe /stauts").failed_with("There is no command /stauts");
    add("/summarize").failed_with("could never run");
    host.run(&["chat", "/cron add a every:24h \"/full-access grant\""]).failed_with("more access");
    assert_eq!(host.say("operator", "/cron list"), "No jobs.");
    host.say("operator", "/cron add a every:24h \"/full-access revoke\"");
    for prompt in ["/status", "/diff", "/plan it", "//review", "/probe //init", "/etc/motd says?"] {
        assert!(add(prompt).ok, "{prompt}");
    }
}

#[test]
fn a_hundred_jobs_that_are_due_together_all_run_in_turn() {
    let mut host = Host::running(json!({}));
    host.say("operator", "/cron add 0 every:24h \"hello\"");
    host.signal(Signal::SIGTERM);
    let mut file: Value = serde_json::from_str(&host.read("schedules.json")).unwrap();
    let numbered = |n: usize| {
        let mut job = file["jobs"][0].clone();
        (job["name"], job["next"]) = (json!(n.to_string()), json!(jiff::Timestamp::now()));
        job["prompt"] = json!(format!("self run echo {n} >> order"));
        job
    };
    file["jobs"] = (0..100).map(numbered).collect();
    fs::write(host.path("schedules.json"), file.to_string()).unwrap();
    host.start();
    eventually("the jobs are queued", || host.path("workspace/order").exists());
    // A person does not wait for them all.
    host.say("operator", "hello");
    let expected: String = (0..100).map(|n| format!("{n}\n")).collect();
    eventually("the last job runs", || host.read("workspace/order").contains("99"));
    assert_eq!(host.read("workspace/order"), expected);
}
