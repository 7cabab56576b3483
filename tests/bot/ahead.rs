//! The operator's agent, started before their message.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{Host, RINGCLAW, eventually, is_running};
use crate::repository::Repository;
use crate::support::{has_backend, has_program};

const READY: &str = "agent started ahead";
const UNUSED: &str = "started ahead is not used";

impl Host {
    /// Has each agent note its process id, and run `workspace/home/first` if there is one.
    pub(super) fn starts_ahead(&self) {
        let script = r#"echo $$ >>"$HOME/pids"; [ ! -e "$HOME/first" ] || . "$HOME/first"
            exec "$0" probe-agent --remember resume"#;
        fs::create_dir_all(self.path("workspace/home")).unwrap();
        self.set("start_ahead", json!(true));
        self.set("agents.probe.command", json!("sh"));
        self.set("agents.probe.args", json!(["-c", script, RINGCLAW]));
        self.set("agents.probe.env.HOME", json!(self.path("workspace/home")));
    }

    fn ahead(prepare: impl FnOnce(&Self)) -> Self {
        let mut host = Self::new(json!({}));
        host.starts_ahead();
        prepare(&host);
        host.start();
        host
    }

    #[track_caller]
    fn logs(&self, words: &str, times: usize) {
        eventually(words, || self.read("log").matches(words).count() == times);
    }

    fn agents_started(&self) -> Vec<String> {
        let pids = fs::read_to_string(self.path("workspace/home/pids")).unwrap_or_default();
        pids.lines().map(Into::into).collect()
    }

    /// The process id of this run's `nth` agent that is started ahead, once it is ready.
    #[track_caller]
    pub(super) fn waiting_agent(&self, nth: usize) -> String {
        self.logs(READY, nth);
        self.agents_started().pop().unwrap()
    }

    /// Checks that nothing was posted or stored for an agent.
    #[track_caller]
    fn shows_no_conversation(&self) {
        assert_eq!(self.run(&["chat", "/help"]).err, "");
        assert_eq!(self.json("status")["sessions"], json!([]));
        assert_eq!(self.json("approval"), json!([]));
        assert!(!self.path("sessions.json").exists());
    }
}

#[test]
fn the_first_message_after_the_start_or_new_gets_an_agent_that_already_runs() {
    let host = Host::ahead(|_| {});
    let first = host.waiting_agent(1);
    host.shows_no_conversation();
    assert_eq!(host.ask("operator", "pid"), first);
    host.say("operator", "/new");
    let second = host.waiting_agent(2);
    assert_eq!(host.say("operator", "history"), "history: done");
    assert_eq!(host.ask("operator", "pid"), second);
    assert_eq!(host.agents_started(), [first, second]);
}

#[test]
fn with_the_switch_off_only_a_message_starts_an_agent() {
    let host = Host::ahead(|host| host.set("start_ahead", json!(false)));
    host.say("operator", "/new");
    assert_eq!([host.ask("owner", "pid")], *host.agents_started());
}

/// A bot with the probe agent itself, which a guest's sandbox can run too.
fn open_to_guests(max_agents: usize) -> Host {
    let mut host = Host::new(json!({}));
    host.set("start_ahead", json!(true));
    host.set("max_agents", json!(max_agents));
    host.start();
    host.logs(READY, 1);
    host
}

#[test]
fn nobody_else_and_no_other_chat_gets_it_or_has_one_started() {
    let host = open_to_guests(8);
    let started = || host.audited("confined").len();
    for speaker in ["guest", "owner"] {
        host.run(&["chat", "--as", speaker, "/new"]);
    }
    assert_eq!(host.ask("guest", "mode"), "plan");
    host.say("owner", "hello");
    host.ok(&["chat", "--group", "hello"]);
    assert_eq!(started(), 4);
    host.say("operator", "hello");
    assert_eq!(started(), 4);
}

#[test]
fn a_message_that_comes_during_the_start_waits_for_that_agent() {
    let hold = r#"until [ -e "$HOME/go" ]; do sleep 0.02; done"#;
    let host = Host::ahead(|host| fs::write(host.path("workspace/home/first"), hold).unwrap());
    let turn = host.spawn(&["chat", "pid"]);
    eventually("the message waits", || host.json("status")["sessions"][0]["busy"] == true);
    fs::write(host.path("workspace/home/go"), "").unwrap();
    assert_eq!([super::finish(turn).out.replace("pid: ", "")], *host.agents_started());
}

#[test]
fn a_restart_restores_the_stored_session_ahead_and_an_unused_one_keeps_it() {
    let mut host = Host::ahead(|_| {});
    host.say("operator", "before");
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        host.signal(signal);
        host.start();
        host.waiting_agent(1);
    }
    let early = host.waiting_agent(1);
    assert_eq!(host.say("operator", "history"), "history: done: before");
    assert_eq!(host.ask("operator", "pid"), early);
}

#[test]
fn a_restore_that_failed_ahead_is_reported_to_the_message() {
    let mut host = Host::ahead(|_| {});
    host.say("operator", "before");
    host.signal(Signal::SIGTERM);
    fs::remove_dir_all(host.path("workspace/home/.ringclaw-probe")).unwrap();
    host.start();
    host.waiting_agent(1);
    assert_eq!(host.run(&["chat", "/help"]).err, "");
    assert!(host.say("operator", "hello").starts_with("The earlier session could not be restored"));
}

#[test]
fn it_is_discarded_once_a_start_would_read_something_else() {
    let changes = [
        ("true", true),
        ("echo two >src/a", true),
        ("git commit -qm second --allow-empty", false),
        ("git checkout -qb other", false),
        ("echo 'Be brief.' >AGENTS.md", false),
        ("echo '{}' >.agent/settings.json", false),
        ("echo >>\"$CONFIG\"", false),
        ("cd .. && mv shop old && cp -a old shop", false),
    ];
    for (change, is_kept) in changes {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository::new(&folder.path().join("shop"));
        repository.sh("mkdir .agent && touch .agent/settings.json");
        let host = Host::ahead(|host| host.set("agent_workspace", json!(repository.0)));
        let early = host.waiting_agent(1);
        repository.sh(&format!("CONFIG={:?}; {change}", host.path("config.json")));
        assert_eq!(host.ask("operator", "pid") == early, is_kept, "{change}");
        assert_eq!(is_running(&early), is_kept, "{change}");
    }
}

#[test]
fn a_reload_or_another_folder_replaces_it_and_another_level_of_asking_discards_it() {
    let host = Host::ahead(|host| fs::create_dir(host.path("workspace/inner")).unwrap());
    let mut early = host.waiting_agent(1);
    for (nth, command) in [(2, "/reload"), (3, "/cwd inner")] {
        assert!(!host.say("operator", command).contains("ended"));
        let next = host.waiting_agent(nth);
        assert!(!is_running(&early) && is_running(&next), "{command}");
        early = next;
    }
    host.say("operator", "/ask always");
    assert_ne!(host.ask("operator", "pid"), early);

    host.say("operator", "/new");
    let last = host.waiting_agent(4);
    host.set("start_ahead", json!(false));
    host.say("operator", "/reload");
    eventually("it ends", || !is_running(&last));
}

#[test]
fn it_holds_a_grant_only_from_its_first_message_on() {
    for is_revoked in [true, false] {
        let host = Host::ahead(|_| {});
        let early = host.waiting_agent(1);
        host.grant("1h");
        if is_revoked {
            assert_eq!(host.json("revoke")["demoted"], 0);
        }
        assert_eq!(host.ask("operator", "mode") == "default", is_revoked);
        assert_eq!(host.json("revoke")["demoted"], usize::from(!is_revoked));
        assert_eq!(
            [host.ask("operator", "mode"), host.ask("operator", "pid")],
            ["default", &early]
        );
    }
}

#[test]
fn it_gives_its_place_to_a_guest_before_any_conversation_does() {
    for (size, given_up) in [(2, 1), (3, 0)] {
        let host = open_to_guests(size);
        let owners = host.ask("owner", "pid");
        assert_eq!(host.say("guest", "hello"), "hello");
        host.logs("no place to spare", given_up);
        assert!(is_running(&owners));
    }
}

#[test]
fn it_ends_by_itself_when_no_message_comes() {
    let host = Host::new(json!({}));
    host.starts_ahead();
    let clock = host.start_with_clock();
    eventually("it starts", || !host.agents_started().is_empty());
    let early = host.agents_started().remove(0);
    eventually("it ends", || {
        clock.pass(1);
        !is_running(&early)
    });
    host.shows_no_conversation();
    assert_eq!(host.say("operator", "hello"), "hello");
}

#[test]
fn its_failure_or_death_is_silent_and_the_message_starts_afresh() {
    let host = Host::ahead(|host| fs::write(host.path("workspace/home/first"), "exit 3").unwrap());
    host.logs(UNUSED, 1);
    host.shows_no_conversation();
    assert!(!host.run(&["chat", "hello"]).ok);
    assert_eq!(host.agents_started().len(), 2);

    fs::remove_file(host.path("workspace/home/first")).unwrap();
    host.say("operator", "/new");
    kill(Pid::from_raw(host.waiting_agent(1).parse().unwrap()), Signal::SIGKILL).unwrap();
    host.logs(UNUSED, 2);
    assert_eq!(host.say("operator", "hello"), "hello");
}

/// The probe agent, sandboxed, with these settings.
fn sandboxed(sandbox: serde_json::Value) -> Option<Host> {
    has_backend("bubblewrap").then(|| {
        let host = Host::new(json!({"allow_write": true, "sandbox": sandbox}));
        host.set("agents.probe.sandbox.mode", json!("all"));
        host.set("start_ahead", json!(true));
        host
    })
}

#[test]
fn it_can_be_elevated_before_its_first_message_and_no_longer_after_a_revoke() {
    for is_revoked in [true, false] {
        let Some(mut host) = sandboxed(json!({})) else { return };
        host.set("tools.elevated.allowFrom.local", json!(["*"]));
        host.start();
        host.logs(READY, 1);
        host.say("operator", "/elevated full");
        host.ok(&["approval", host.json("approval")[0]["id"].as_str().unwrap()]);
        if is_revoked {
            host.ok(&["revoke"]);
        }
        let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        host.say("operator", &format!("host touch {}/mark", outside.path().display()));
        assert_eq!(outside.path().join("mark").exists(), !is_revoked);
        host.logs(UNUSED, 0);
    }
}

#[test]
fn it_is_ended_rather_than_ask_the_host_anything() {
    let network = json!({"network": {"ask": true}});
    let Some(mut host) = sandboxed(network).filter(|_| has_program("curl")) else { return };
    let registry = crate::registry::Registry::start();
    let fetch = format!("curl -s --noproxy '' http://localhost:{}/", registry.port);
    // In the background, a little after the session has opened.
    let script = format!("(while sleep 0.1; do {fetch}; done) >&2 & exec \"$0\" probe-agent");
    host.set("agents.probe.command", json!("sh"));
    host.set("agents.probe.args", json!(["-c", script, RINGCLAW]));
    host.set("agents.probe.sandbox.readPaths", json!([RINGCLAW]));
    host.start();
    host.logs(UNUSED, 1);
    assert!(
        !host.audited("network_asked").is_empty() || !host.audited("network_denied").is_empty()
    );
    host.shows_no_conversation();
    assert_eq!(registry.heard(), [""; 0]);
}

#[test]
fn its_clone_lasts_only_if_it_has_a_turn() {
    let Some(mut host) = sandboxed(json!({"workspaceAccess": "branch"})) else { return };
    let folder = tempfile::tempdir().unwrap();
    let repository = Repository::new(&folder.path().join("shop"));
    host.set("agent_workspace", json!(repository.0));
    let clones = |host: &Host| {
        let folders = fs::read_dir(host.path("branches")).unwrap().flatten();
        folders.filter(|it| it.path().join("saved.git").exists()).count()
    };
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        host.start();
        host.logs(READY, 1);
        assert_eq!((clones(&host), host.json("branches")), (1, json!([])));
        assert!(host.say("operator", "/status").contains("Branch: none yet"));
        host.signal(signal);
        eventually("the clone goes", || clones(&host) == 0);
        assert_eq!(repository.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main");
    }

    let changes = [("git commit -qam second", "two"), ("true", "uncommitted changes (1)")];
    host.start();
    for (nth, (change, heard)) in changes.into_iter().enumerate() {
        host.logs(READY, nth + 1);
        repository.sh(&format!("echo two >>src/a && {change}"));
        assert!(host.say("operator", "self run cat src/a").contains(heard), "{change}");
        eventually("one clone is left", || clones(&host) == 1);
        host.say("operator", "/new");
    }

    host.logs(READY, 3);
    host.say("operator", "self run echo first >mine");
    host.logs(UNUSED, 2);
    for _ in 0..2 {
        host.signal(Signal::SIGTERM);
        host.start();
        host.logs(READY, 1);
    }
    host.say("operator", "self run cat mine mine >twice");
    host.logs(UNUSED, 0);
    assert_eq!(repository.on_branch("twice").unwrap(), "first\nfirst");
}
