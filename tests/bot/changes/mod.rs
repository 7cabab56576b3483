//! Checkpoints: the line under a reply, `/diff`, `/undo` and `/redo`.

mod coverage;
#[cfg(target_os = "linux")]
mod faults;
mod moves;
mod planted;

use super::branches::Project;
use super::*;
use crate::repository::Repository;
use crate::support::has_program;

impl Project {
    /// An unsandboxed agent in the user's own checkout. The bot is not started yet.
    fn unstarted() -> Option<Self> {
        has_program("git").then_some(())?;
        let (host, folder) =
            (Host::new(json!({"allow_write": true})), tempfile::tempdir().unwrap());
        let repository = Repository::new(&folder.path().join("shop"));
        host.set("agent_workspace", json!(repository.0));
        Some(Self { host, repository, folder })
    }

    fn in_place() -> Option<Self> {
        let mut project = Self::unstarted()?;
        project.host.start();
        Some(project)
    }

    /// The line that follows a turn in which the agent runs a script.
    #[track_caller]
    fn turn(&self, script: &str) -> String {
        let ran = self.host.run(&["chat", &format!("self run {script}")]);
        assert!(ran.ok && !ran.out.contains("Changed"), "{ran:?}");
        ran.err
    }

    #[track_caller]
    fn send(&self, command: &str) -> String {
        self.host.say("operator", command)
    }

    /// The name, mode and bytes of everything but `.git`.
    fn files(&self) -> String {
        let find = "find . -path ./.git -prune -o -printf '%p %m %l\\n' -type f -exec cksum {} +";
        self.repository.sh(&format!("{find} | sort | cat -v"))
    }
}

#[test]
fn a_shells_removal_is_shown_and_taken_back_only_on_yes() {
    let Some(project) = Project::in_place() else { return };
    project.repository.sh("echo uncommitted > src/b && chmod 700 src/b && ln -s a src/link");
    let before = project.files();
    assert_eq!(project.turn("cat src/a && touch src/a && cp -p src/b x && mv x src/b"), "");
    assert_eq!(
        project.turn("rm -rf src && mkdir -p new/deep && echo x > new/deep/c"),
        "Changed 4 files (+1 -3): `new/deep/c`, `src/a`, `src/b`, `src/link`."
    );
    let after = project.files();
    assert!(project.send("/diff").contains("--- a/src/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n"));

    let asked = project.send("/undo");
    assert!(asked.contains("remove `new/deep/c`, bring back `src/a`"), "{asked}");
    assert_eq!(project.files(), after);
    project.send("/undo yes");
    assert_eq!(project.files(), before);
    project.host.run(&["chat", "/undo yes"]).failed_with("no turn to undo");
    project.send("/redo");
    assert_eq!(project.files(), after);
    project.host.run(&["chat", "/redo"]).failed_with("no turn to redo");
    for event in ["turn_undone", "turn_redone"] {
        let [record] = &project.host.audited(event)[..] else { panic!("not one {event}") };
        assert_eq!((&record["sender_id"], &record["files"]), (&json!("operator"), &json!(4)));
    }
}

#[test]
fn diff_shows_a_turn_a_session_or_a_file_and_none_of_the_users_edits_between() {
    let Some(mut project) = Project::in_place() else { return };
    project.turn("echo two >> src/a");
    project.repository.sh("echo mine > users");
    project.turn("printf '```\\n' > notes");
    project.turn("true");
    project.host.signal(Signal::SIGKILL);
    project.host.start();
    let shows = |command: &str| {
        let diff = project.send(command);
        ["+two", "+```\n````", "mine"].map(|text| diff.contains(text))
    };
    assert_eq!(shows("/diff"), [false, true, false]);
    assert!(project.send("/diff all").contains("2 files (+2 -0): `notes`, `src/a`."));
    assert_eq!(shows("/diff ./src/a"), [true, false, false]);
    assert_eq!(shows("/diff users"), [false; 3]);

    project.send("/new");
    project.host.run(&["chat", "/diff all"]).failed_with("no checkpoint");
    project.send("/resume 1");
    assert_eq!(shows("/diff ./src/a"), [true, false, false]);
}

#[test]
fn a_file_changed_since_is_left_alone_and_the_agent_is_told_once() {
    let Some(project) = Project::in_place() else { return };
    project.turn("echo two > src/a && echo new > b");
    project.repository.sh("echo own > src/a");
    assert!(project.send("/undo yes").contains("Left alone: `src/a` (changed since)"));
    assert_eq!(project.repository.sh("cat src/a && ls"), "own\nsrc");

    assert_eq!(project.send("/init"), "/init");
    assert!(project.send("hello").contains("Files: `b`.]"));
    assert_eq!(project.send("hello"), "hello");
}

#[test]
fn nothing_is_undone_during_a_turn_or_by_another_sender() {
    let Some(project) = Project::in_place() else { return };
    let turn = project.host.spawn(&["chat", "self write begun\nhang"]);
    let mark = project.repository.0.join("begun");
    eventually("the turn begins", || mark.exists());
    project.host.run(&["chat", "/undo yes"]).failed_with("under way");
    project.send("/stop");
    assert!(finish(turn).err.contains("Changed 1 file"));
    project.host.run(&["chat", "--as", "owner", "/undo yes"]).failed_with("no checkpoint");
    assert!(mark.exists());
    project.send("/undo yes");
    assert!(!mark.exists());
}

#[test]
fn on_a_branch_undo_takes_back_files_and_commits_at_once() {
    let Some(project) = Project::new(json!({})) else { return };
    let Project { repository, .. } = &project;
    let before = repository.fingerprint();
    project.turn("echo two > src/a && git commit -qam kept");
    let name = repository.branches().remove(0);
    let log = || repository.sh(&format!("git log --format=%s {name}"));
    let line = project.turn("rm -rf src && git commit -qam removal");
    assert_eq!(line, format!("Changed 1 file (+0 -1) on {name}: `src/a`."));

    project.send("/undo");
    assert_eq!(log(), "kept\nfirst");
    project.send("/redo");
    assert_eq!(log(), "removal\nkept\nfirst");
    project.send("/undo");
    assert_eq!(project.turn("true"), "");
    assert_eq!(log(), "kept\nfirst");
    project.turn("cp src/a b");
    assert_eq!(repository.on_branch("b").unwrap(), "two");

    (0..2).for_each(|_| _ = project.send("/undo"));
    assert_eq!((project.turn("true"), log()), ("".into(), "first".into()));
    assert_eq!(repository.fingerprint(), before);
    repository.is_sound();
}

#[test]
fn undone_turns_can_be_redone_after_the_host_has_collected_its_garbage() {
    let Some(project) = Project::new(json!({})) else { return };
    (2..5).for_each(|number| _ = project.turn(&format!("echo {number} > src/a")));
    (2..5).for_each(|_| _ = project.send("/undo"));
    project.repository.sh("git reflog expire --expire=now --all && git gc -q --prune=now");
    (2..5).for_each(|_| _ = project.send("/redo"));
    assert_eq!(project.repository.on_branch("src/a").unwrap(), "4");
}

#[test]
fn the_default_workspace_is_quiet_until_a_file_changes() {
    let host = Host::running(json!({"allow_write": true}));
    assert_eq!(host.run(&["chat", "hello"]).err, "");
    assert!(host.run(&["chat", "self write a"]).err.starts_with("Changed 1 file"));
    assert!(host.say("operator", "/undo yes").contains("Removed 1 file: `a`."));
}

#[test]
fn a_job_cannot_undo() {
    let Some(mut project) = Project::unstarted() else { return };
    project.host.clock = Some(Suspend::new());
    project.host.start();
    project.host.plant_job("/undo yes");
    project.turn("echo two > src/a");
    project.host.clock.as_ref().unwrap().pass_awake(std::time::Duration::from_hours(24));
    eventually("the job is refused", || {
        project.host.run(&["chat", "/status"]).err.contains("A job cannot run")
    });
    assert_eq!(project.repository.sh("cat src/a"), "two");
    project.send("/undo yes");
    assert_eq!(project.repository.sh("cat src/a"), "one");
}

#[test]
fn under_rw_only_the_agents_changes_are_listed_and_undone() {
    for backend in crate::support::backends() {
        let Some(mut project) = Project::unstarted() else { return };
        let sandbox = json!({"mode": "all", "workspaceAccess": "rw", "backend": backend});
        project.host.set("agents.probe.sandbox", sandbox);
        project.host.start();
        assert_eq!(project.turn("true"), "");
        let before = project.files();
        assert_eq!(project.turn("rm -rf src"), "Changed 1 file (+0 -1): `src/a`.");
        project.send("/undo yes");
        assert_eq!(project.files(), before);
    }
}

#[test]
fn past_the_limit_on_all_checkpoints_another_session_loses_its_own() {
    for (size, stays) in [(3 << 30, true), (5 << 30, false)] {
        let Some(project) = Project::in_place() else { return };
        project.turn("echo 1 > first");
        let others = project.host.path("checkpoints/900/pack");
        fs::create_dir(others.parent().unwrap()).unwrap();
        fs::File::create(&others).unwrap().set_len(size).unwrap();
        project.turn("seq 20000 > second");
        assert_eq!(others.exists(), stays);
        project.send("/undo yes");
        assert!(!project.repository.0.join("second").exists());
    }
}
