//! Branches as the bot's users meet them.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Host, Ran, eventually};
use crate::repository::Repository;
use crate::support::has_backend;

/// A running bot whose owners work on branches of one repository.
pub(super) struct Project {
    pub(super) host: Host,
    pub(super) repository: Repository,
    pub(super) folder: TempDir,
}

impl Project {
    pub(super) fn new(settings: Value) -> Option<Self> {
        Self::under("bubblewrap", settings)
    }

    pub(super) fn under(backend: &str, settings: Value) -> Option<Self> {
        has_backend(backend).then_some(())?;
        let (mut host, folder) = (Host::new(settings), tempfile::tempdir().unwrap());
        let repository = Repository::new(&folder.path().join("shop"));
        host.set("agent_workspace", json!(repository.0));
        host.set("agents.probe.allow_write", json!(true));
        host.set(
            "agents.probe.sandbox",
            json!({"mode": "all", "workspaceAccess": "branch", "backend": backend}),
        );
        host.start();
        Some(Self { host, repository, folder })
    }

    pub(super) fn work(&self, speaker: &str, script: &str) -> String {
        self.host.say(speaker, &format!("self run {script}"))
    }

    fn listed(&self) -> Vec<Value> {
        serde_json::from_value(self.host.json("branches")).unwrap()
    }
}

#[test]
fn two_senders_have_a_branch_each_and_keep_it_through_a_restart() {
    let Some(mut project) = Project::new(json!({})) else { return };
    let before = project.repository.fingerprint();
    project.work("operator", "echo first > mine");
    project.work("owner", "echo other > theirs");
    project.host.signal(Signal::SIGKILL);
    project.host.start();
    project.work("operator", "cat mine mine > twice");

    let listed = project.listed();
    let files_of = |sender: &str| {
        let branch = &listed.iter().find(|branch| branch["sender"] == sender).unwrap()["branch"];
        assert!(project.host.say(sender, "/status").contains(branch.as_str().unwrap()));
        project.repository.sh(&format!("git diff --name-only main {branch}"))
    };
    assert_eq!([files_of("operator"), files_of("owner")], ["mine\ntwice", "theirs"]);
    assert_eq!((listed.len(), project.repository.fingerprint()), (2, before));
}

#[test]
fn new_starts_from_the_current_head_and_the_old_clone_goes() {
    let Some(project) = Project::new(json!({})) else { return };
    project.work("operator", "echo work > done");
    let old = project.repository.branches().remove(0);
    project.repository.sh("echo two > src/a && git commit -qam second");
    assert!(project.host.say("operator", "/new").contains(&old));
    eventually("the clone goes", || project.listed()[0]["clone"].is_null());

    let seen = project.work("operator", "cat src/a && ls | tr a-z A-Z");
    assert!(seen.contains("two") && !seen.contains("DONE"), "{seen}");
    project.repository.sh(&format!("git merge -q --no-edit {old} && test -f done"));
    project.host.ok(&["branches", "--prune"]);
    assert!(project.listed().iter().all(|branch| branch["branch"] != old));
}

#[test]
fn a_clone_with_refused_work_stays_until_the_user_prunes_it() {
    let Some(mut project) = Project::new(json!({})) else { return };
    project.work("operator", "echo mine > .env && git add -f .env && git commit -qm env");
    project.host.say("operator", "/new");
    project.host.signal(Signal::SIGTERM);
    project.host.start();
    let clone = std::path::PathBuf::from(project.listed()[0]["clone"].as_str().unwrap());
    assert!(clone.join(".env").exists());
    let said = project.host.ok(&["branches", "--prune"]);
    assert!(said.contains("would lose commits that were refused") && clone.exists(), "{said}");
    project.host.ok(&["branches", "--prune", "--force"]);
    assert!(!clone.exists());
}

#[test]
fn an_elevated_command_runs_in_the_clone_and_its_challenge_says_so() {
    let Some(project) = Project::new(json!({})) else { return };
    let host = &project.host;
    host.set("tools.elevated.allowFrom.local", json!(["*"]));
    host.say("operator", "/reload");
    host.say("operator", "/elevated on");
    let turn = host.spawn(&["chat", "host touch elevated"]);
    let waiting = || host.ok(&["approval", "list"]);
    eventually("the challenge waits", || waiting().contains("elevated"));
    assert!(waiting().contains("agent's clone"), "{}", waiting());
    host.ok(&["approval", waiting().lines().last().unwrap().split_whitespace().next().unwrap()]);
    assert!(super::finish(turn).ok);
    assert!(project.repository.on_branch("elevated").is_some());
    assert!(!project.repository.0.join("elevated").exists());
}

#[test]
fn the_bot_freezes_ahead_and_get_and_elevated_commands_see_the_agents_layer() {
    let Some(mut project) = Project::new(json!({})) else { return };
    project.repository.sh("mkdir -p node_modules/a node_modules/b; cd node_modules; ln -s a link; ln -s ../../.env out; \
         for n in $(seq 120); do echo $n | tee a/$n b/$n; done");
    project.host.signal(Signal::SIGKILL);
    project.host.set("agents.probe.sandbox.carry", json!(["node_modules"]));
    project.host.set("tools.elevated.allowFrom.local", json!(["*"]));
    project.host.start();
    let layers = format!("ls {}/frozen/*-*/layer", project.host.path("").display());
    eventually("the folder is frozen", || project.repository.tries(&layers));

    project.work("operator", "cd node_modules; rm -r a/1 b; mkdir b; echo > a/own; cat a/3 late");
    for (path, is_there) in [
        ("a/2", true),
        ("link/2", true),
        ("link/own", true),
        ("a/1", false),
        ("b/2", false),
        ("out", false),
    ] {
        let Ran { out, err, .. } =
            project.host.run(&["chat", &format!("/get node_modules/{path}")]);
        assert_eq!(!(out + &err).contains("no readable file"), is_there, "{path}");
    }

    project.host.say("operator", "/elevated full");
    project.host.ok(&["approval", project.host.json("approval")[0]["id"].as_str().unwrap()]);
    let script = format!(
        "ls {} && cd node_modules && cat a/77 a/78 > late && mv late a/3 && cp a/3 late",
        project.repository.0.join(".env").display()
    );
    project.host.say("operator", &format!("host {script}"));
    project.host.say("operator", "/elevated off");
    let seen = project.work("operator", "cat node_modules/late node_modules/a/3 | xargs");
    assert!(seen.contains("77 78 77 78"), "{seen}");
}
