//! Many sessions of one person: starting, listing, resuming and closing them.

use std::fs;
use std::process::Child;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Host, eventually, finish};
use crate::repository::Repository;
use crate::support::has_backend;

impl Host {
    /// One whose agent remembers, and works on branches of the repository that is returned.
    fn on_branches() -> Option<(Self, Repository, tempfile::TempDir)> {
        let (folder, args) =
            (tempfile::tempdir().unwrap(), ["probe-agent", "--remember", "resume"]);
        let host = has_backend("bubblewrap")
            .then(|| Self::new(json!({"args": args, "allow_write": true})))?;
        host.set("agents.defaults", json!({}));
        host.set("agent_workspace", json!(folder.path()));
        Some((host, Repository::new(folder.path()), folder))
    }

    fn hear(&self, args: &[&str]) -> String {
        let ran = self.run(&[&["chat"], args].concat());
        ran.out + &ran.err
    }

    /// Sends `/start` with these words after it, and gives the session's number.
    fn start_session(&self, speaker: &str, words: &str) -> String {
        let answer = self.say(speaker, &format!("/start {words}"));
        answer.strip_prefix("Session ").unwrap().split(' ').next().unwrap().into()
    }

    fn listed(&self, number: &str) -> Value {
        let all = self.json("sessions");
        let mut all = all.as_array().unwrap().iter();
        all.find(|it| it["number"].as_u64() == number.parse().ok()).cloned().unwrap_or_default()
    }

    /// Begins a turn in a new session, and returns once that is in this state.
    fn start_beside(&self, text: &str, state: &str) -> (String, Child) {
        let number = self.start_session("operator", "");
        let turn = self.spawn(&["chat", text]);
        eventually(state, || self.listed(&number)["state"] == state);
        (number, turn)
    }

    fn history(&self, args: &[&str]) -> String {
        self.hear(&[args, &["history"]].concat())
    }
}

#[test]
fn three_sessions_run_at_once_and_each_answer_and_stop_goes_to_its_own() {
    let Some((mut host, repository, _folder)) = Host::on_branches() else { return };
    host.set("agents.probe.ask", json!("commands"));
    host.start();
    let (first, first_turn) = host.start_beside("ask-run touch first", "waiting");
    let (second, second_turn) = host.start_beside("ask-run touch second", "waiting");
    let (third, third_turn) = host.start_beside("hang", "working");
    assert!(host.hear(&["/yes"]).contains("Give the request's number"));
    assert!(host.hear(&["/status"]).contains(&format!("at work: {first}, {second}")));

    host.say("operator", "/stop");
    assert!(!finish(third_turn).ok);
    assert!(host.hear(&["/stop"]).contains("Nothing was stopped"));
    host.ok(&["chat", "--session", &first, "/yes"]);
    assert!(finish(first_turn).err.contains(&format!("Session {first}:")));
    host.say("operator", &format!("/resume {second}"));
    host.say("operator", "/no");
    finish(second_turn);
    let files = |number: &str| {
        let branch = host.listed(number)["branch"].as_str().unwrap().to_owned();
        repository.sh(&format!("git ls-tree --name-only {branch} || :"))
    };
    assert!(files(&first).contains("first") && !files(&second).contains("second"));
    assert_eq!(host.listed(&third)["state"], "idle");

    let turns = [host.start_beside("hang", "working").1, host.start_beside("work", "working").1];
    host.ok(&["chat", "--group", "/stop all"]);
    assert!(turns.into_iter().all(|turn| !finish(turn).ok));
}

#[test]
fn a_session_goes_on_after_new_close_and_a_restart_with_all_that_it_had() {
    let Some((mut host, repository, _folder)) = Host::on_branches() else { return };
    host.start();
    host.say("operator", "self write one");
    host.say("operator", "/model large");
    let number = host.json("sessions")[0]["number"].to_string();
    let branch = host.listed(&number)["branch"].as_str().unwrap().to_owned();
    for (round, leave) in ["/new", "/close", "/start"].into_iter().enumerate() {
        host.say("operator", leave);
        assert!(!host.history(&[]).contains("self write one"), "{leave}");
        assert_eq!(host.ask("operator", "model"), "small");
        assert_eq!(host.say("operator", "/sessions").contains("self write one"), leave != "/close");
        host.signal(Signal::SIGKILL);
        assert_eq!(host.listed(&number)["title"], "self write one");
        host.start();
        assert!(host.say("operator", &format!("/resume #{number}.")).contains(&branch));
        host.restart();
        assert!(host.history(&[]).contains("self write one"), "{leave}");
        assert_eq!(host.ask("operator", "model"), "large");
        host.say("operator", &format!("self write later{round}"));
        repository
            .sh(&format!("git cat-file -e {branch}:one && git cat-file -e {branch}:later{round}"));
    }
    assert_eq!(host.listed(&number)["change"]["files"], 4);
    repository.sh("git commit -q --allow-empty -m moved");
    assert!(host.say("operator", "/status").contains("Commits behind `main`: 1"));
    repository.sh(&format!("git merge -q --no-edit {branch}"));
    assert_eq!(host.listed(&number)["state"], "merged");
}

#[test]
fn a_second_agent_starts_from_the_first_ones_work() {
    let Some((mut host, _repository, _folder)) = Host::on_branches() else { return };
    host.set("agents.reviewer", json!({"command": super::RINGCLAW, "args": ["probe-agent"]}));
    host.start();
    let number = host.start_session("owner", "self run echo draft > made");
    let branch = host.listed(&number)["branch"].as_str().unwrap().to_owned();
    let answer = host.say("owner", &format!("/reviewer /start from {branch} self read made"));
    assert!(answer.contains(&branch) && answer.contains("done: draft"), "{answer}");
    assert!(host.say("owner", "/status").contains("Agent: reviewer"));
    host.run(&["chat", "--as", "owner", "/start from nowhere hello"]).failed_with("no such branch");
    assert!(host.say("owner", "/start self read made").contains("failed"));
    host.run(&["chat", "--as", "owner", "/new"]).failed_with("/start");
    host.run(&["chat", "--as", "guest", "/start"]).failed_with("Only an owner");
}

#[test]
fn nobody_gets_anothers_session_and_a_group_gets_a_direct_one_only_with_a_yes() {
    let mut host = Host::remembering("resume");
    host.start();
    let number = host.start_session("owner", "a private matter");
    let resume = format!("/resume {number}");
    for speaker in ["operator", "guest"] {
        for args in [
            &[&*resume][..],
            &["--session", &number, "history"],
            &[&format!("/close {number}")],
            &["/sessions"],
        ] {
            let heard = host.hear(&[&["--as", speaker], args].concat());
            assert!(!heard.contains("private matter") && !heard.contains("is closed"), "{heard}");
        }
        assert!(!host.history(&["--as", speaker]).contains("private matter"));
    }
    let in_group = ["--as", "owner", "--group"];
    let hear = |text: &str| host.hear(&[&in_group[..], &[text]].concat());
    assert!(!hear("/sessions").contains("private matter"));
    for _ in 0..2 {
        assert!(hear("history").len() > 1 && hear(&resume).contains("yes"));
        assert!(
            !host
                .history(&[&in_group[..], &["--session", &number]].concat())
                .contains("private matter")
        );
        assert!(!hear("history").contains("private matter"));
        hear(&format!("{resume} yes"));
        assert!(hear("history").contains("private matter"));
        assert!(host.history(&["--as", "owner"]).contains("private matter"));
        assert!(!hear("history").contains("private matter"));
    }
}

#[test]
fn another_chat_gives_a_session_no_other_sandbox_or_project_and_none_of_its_elevation() {
    let Some((mut host, _repository, _folder)) = Host::on_branches() else { return };
    let other = tempfile::tempdir().unwrap();
    host.set("tools.elevated.allowFrom.local", json!(["*"]));
    host.start();
    let number = host.start_session("operator", "hello");
    host.say("operator", "/elevated on");
    let resume = |host: &Host| host.hear(&["--group", &format!("/resume {number} yes")]);
    assert!(resume(&host).contains("is the current one"));
    assert_eq!(host.json("status")["elevations"], json!([]));

    host.set("agents.probe.sandbox.scope", json!("session"));
    host.restart();
    assert!(resume(&host).contains("sandbox would differ"));
    assert!(host.hear(&["--group", "history"]).contains("Not run"));
    assert!(!host.history(&["--group"]).contains("hello"));
    host.set("agents.probe.sandbox.scope", Value::Null);
    host.set("projects.other", json!({"path": other.path(), "chats": ["group"]}));
    host.restart();
    assert!(resume(&host).contains("does not give you its project"));
}

#[test]
fn a_folder_is_chosen_by_its_projects_name_and_is_never_left_unsaid() {
    let (mut host, other) = (Host::new(json!({})), tempfile::tempdir().unwrap());
    host.set("projects.ms", json!({"path": other.path(), "chats": ["group"]}));
    host.start();
    host.say("operator", "/cwd MS");
    host.signal(Signal::SIGKILL);
    host.start();
    host.say("operator", "self write here");
    assert!(other.path().join("here").exists());
    host.set("projects", json!({}));
    host.restart();
    host.run(&["chat", "self write there"]).failed_with("no longer allowed");
    assert!(!host.path("workspace/there").exists());
    host.say("operator", "self write there");
    assert!(host.path("workspace/there").exists());
}

#[test]
fn in_place_the_next_session_can_commit_to_a_repository_that_the_last_one_made() {
    if !has_backend("bubblewrap") {
        return;
    }
    let mut host = Host::new(json!({"allow_write": true}));
    host.set("agents.defaults", json!({}));
    host.start();
    for (name, leave) in [("a", "/new"), ("b", "/close"), ("c", "/cwd c")] {
        host.say("operator", &format!("self run git init -q {name}"));
        host.say("operator", leave);
        let commit = "git -c user.name=A -c user.email=a@b commit --allow-empty -m next";
        let heard = host.hear(&[&format!("self run cd {name}; {commit}")]);
        let made = Repository(host.path("workspace").join(name));
        assert_eq!(made.sh("git log --all --format=%s; true"), "next", "{heard}");
    }
}

#[test]
fn in_place_one_turn_runs_at_a_time() {
    let host = Host::running(json!({}));
    let first = host.begin("hang");
    let number = host.json("sessions")[0]["number"].to_string();
    host.say("operator", "/start");
    let second =
        host.queue(&["chat", "self write second"], &format!("Session {number} is at work"));
    assert!(!host.path("workspace/second").exists());
    host.say("operator", &format!("/stop {number}"));
    assert!(!finish(first).ok && finish(second).ok && host.path("workspace/second").exists());
}

#[test]
fn each_run_of_a_job_is_a_clean_session_and_one_that_changed_nothing_leaves_the_list() {
    let Some((mut host, repository, _folder)) = Host::on_branches() else { return };
    host.start();
    host.say("operator", "self write unfinished");
    let run = |host: &Host, name: &str| {
        host.run(&["chat", &format!("/cron run {name}")]);
        let mut last = String::new();
        eventually("the run ends", || {
            let list = host.run(&["chat", "/cron list"]).out;
            last =
                list.lines().skip_while(|it| !it.contains(name)).nth(1).unwrap_or_default().into();
            last.contains("finished")
        });
        last.rsplit(' ').next().unwrap().trim_end_matches('.').to_owned()
    };
    host.say("operator", "/cron add writes every:24h \"self run ls > listing\"");
    host.say("operator", "/cron add looks every:24h \"all quiet\"");
    let (writes, looks) = (run(&host, "writes"), run(&host, "looks"));
    let branch = host.listed(&writes)["branch"].as_str().unwrap().to_owned();
    assert!(!repository.sh(&format!("git show {branch}:listing")).contains("unfinished"));
    assert_eq!(
        (host.listed(&writes)["job"].take(), host.listed(&looks)),
        (json!("writes"), Value::Null)
    );
    assert_eq!(host.json("branches").as_array().unwrap().len(), 2);
    // The run's own post may still be unread, and then comes on stderr.
    let history = host.ok(&["chat", "history"]);
    assert!(history.contains("unfinished") && !history.contains("all quiet"), "{history}");
    assert!(host.history(&["--session", &looks]).contains("all quiet"));
    assert_eq!(host.listed(&looks)["job"], "looks");

    let old = run(&host, "looks");
    host.signal(Signal::SIGTERM);
    let mut stored: Value = serde_json::from_str(&host.read("sessions.json")).unwrap();
    stored["sessions"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["used"] = json!("2020-01-01T00:00:00Z"));
    fs::write(host.path("sessions.json"), stored.to_string()).unwrap();
    host.start();
    eventually("the old run is forgotten", || {
        host.hear(&["--session", &old, "/status"]).contains("no session")
    });
    assert!(host.history(&["--session", &looks]).contains("all quiet"));
}

#[test]
fn a_run_that_a_crash_cut_short_is_named() {
    let mut host = Host::running(json!({}));
    host.say("operator", "/cron add nightly every:24h \"self run touch begun; sleep 600\"");
    host.run(&["chat", "/cron run nightly"]);
    eventually("the job runs", || host.path("workspace/begun").exists());
    host.signal(Signal::SIGKILL);
    host.start();
    assert!(host.overhear("cut short").contains("nightly"));
    assert!(host.say("operator", "/cron list").contains("was cut short"));
}

#[test]
fn a_command_for_a_session_that_cannot_go_on_reaches_no_other() {
    let host = Host::running(json!({"ask": "commands"}));
    let number = host.start_session("operator", "hello");
    let turn = host.queue(&["chat", "--group", "ask-run touch made"], "Request");
    host.ok(&["chat", "--group", &format!("/resume {number} yes")]);
    host.say("operator", "in private again");
    for command in ["/yes", "/yes", "/stop", "/close"] {
        host.run(&["chat", "--group", command]);
    }
    let all = host.json("sessions");
    let mut states =
        Vec::from_iter(all.as_array().unwrap().iter().map(|it| it["state"].as_str().unwrap()));
    states.sort_unstable();
    assert_eq!(states, ["closed", "waiting"]);
    host.ok(&["chat", "--group", "/yes"]);
    assert!(finish(turn).ok && host.path("workspace/made").exists());
}

#[test]
fn a_sessions_plan_and_narrowing_outlast_what_is_done_in_others() {
    let Some((mut host, _repository, _folder)) = Host::on_branches() else { return };
    host.set("tools.elevated.allowFrom.local", json!(["*"]));
    host.start();
    let (number, usual) = (host.start_session("operator", "/plan hello"), host.path("workspace"));
    assert_eq!(host.ask("operator", "mode"), "plan");
    host.say("operator", "/exec security=deny");
    let folder = host.listed(&number)["folder"].as_str().unwrap().to_owned();
    for command in [
        &format!("/cwd {}", usual.display()),
        "/start: /mode default",
        "/new",
        &format!("/cwd {folder}"),
    ] {
        host.say("operator", command);
    }
    assert_eq!(host.ask("operator", "mode"), "plan");
    host.ok(&["chat", "--group", &format!("/resume {number} yes")]);
    assert!(host.hear(&["--group", "/elevated on"]).contains("Commands stay in the sandbox"));
    host.ok(&["chat", "--group", "/exec security=full"]);
    assert!(host.hear(&["--group", "/elevated on"]).contains("Each host command waits"));
    host.run(&["chat", "/start /diff"]).failed_with("Nothing was started");
}
