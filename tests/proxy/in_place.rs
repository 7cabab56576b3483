//! `workspaceAccess: "rw"`, while the host goes on working. Each twin does the same with no sandbox.

use super::sandbox::{backends, with};
use super::*;
use crate::repository::Repository;
use crate::support::{eventually, has_backend, has_program};

const WRITE: &[&str] = &["--allow-write"];
const MONITOR: &str = "git config core.fsmonitor $RUN";
const COMMIT: &str = "git -c user.name=A -c user.email=a@b commit -q";
const DECOY: &str = "cp -r .git/HEAD .git/objects .git/refs . && printf '[core]\\n\
    repositoryformatversion=0\\nbare=false\\nworktree=.\\nfsmonitor=%s\\n' $RUN > config";
const SUBMODULE: &str = "git init -q ../lib && git -C ../lib -c user.name=A -c user.email=a@b \
    commit -q --allow-empty -m x && git -c protocol.file.allow=always submodule -q add ../lib libs/a \
    && git commit -qm lib";

/// A repository as the workspace, and a program that leaves a mark if the host runs it.
struct Project {
    place: Place,
    host: Repository,
    is_sandboxed: bool,
}

impl Project {
    fn new(backend: &str, is_sandboxed: bool) -> Self {
        let mode = if is_sandboxed { "all" } else { "off" };
        let place = with(backend, json!({"mode": mode, "workspaceAccess": "rw"}));
        let host = Repository::new(&place.path("work"));
        let mark = place.name("ran");
        host.sh(&format!("printf '#!/bin/sh\\ntouch {mark}\\n' > ../run; chmod +x ../run"));
        Self { place, host, is_sandboxed }
    }

    /// One under bubblewrap, and its twin.
    fn twins() -> impl Iterator<Item = Self> {
        let can = has_backend("bubblewrap") && has_program("git");
        [true, false].into_iter().filter(move |_| can).map(|is| Self::new("bubblewrap", is))
    }

    fn sandboxed() -> impl Iterator<Item = Self> {
        backends().filter(|_| has_program("git")).map(|backend| Self::new(backend, true))
    }

    fn start_in(&self, folder: &str) -> Client {
        let (mut command, cwd) = (self.place.command(WRITE, PROBE), self.place.path(folder));
        command.current_dir(&cwd);
        let mut client = Client::of(command, &self.place);
        client.cwd = cwd;
        client.opened()
    }

    fn start(&self) -> Client {
        self.start_in("work")
    }

    /// All that the sender hears of a turn in which the agent runs a script.
    fn turn(&self, client: &mut Client, script: &str) -> String {
        let script = format!("RUN={}; {script}", self.place.name("run"));
        client.begin(&format!("self run {script}"));
        let reply = client.reply();
        assert!(reply["error"].is_null(), "{reply}");
        reply["text"].as_str().unwrap().replacen(&script, "", 1)
    }

    #[track_caller]
    fn only_the_twin_is_caught_by(&self, usage: &str, what: &str) {
        _ = fs::remove_file(self.place.path("ran"));
        self.host.tries(usage);
        assert_eq!(self.place.path("ran").exists(), !self.is_sandboxed, "{what}");
    }
}

#[test]
fn a_config_that_the_host_has_replaced_is_read_only_by_the_next_prompt() {
    for project in Project::twins() {
        let mut client = project.start();
        for remote in ["a", "b", "c"] {
            project.host.sh(&format!("git remote add {remote} /nowhere"));
            let heard = project.turn(&mut client, &format!("git remote | xargs; {MONITOR}"));
            assert!(heard.contains(remote) && !heard.contains("RingClaw:"), "{heard}");
            project.only_the_twin_is_caught_by("git status", remote);
        }
    }
}

#[test]
fn a_config_that_the_host_replaces_within_a_turn_is_covered_again_and_named() {
    for project in Project::twins() {
        let mut client = project.start();
        let wait = "touch begun; until git remote | grep -q a; do sleep 0.02; done; \
            for _ in $(seq 500); do test -w .git/config && test $0 || break; sleep 0.02; done";
        let wait = wait.replace("$0", if project.is_sandboxed { "yes" } else { "" });
        let heard = std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually("the turn begins", || project.place.path("work/begun").exists());
                project.host.sh("git remote add a /nowhere");
            });
            project.turn(&mut client, &format!("{wait}; {MONITOR}"))
        });
        assert_eq!(heard.contains("\".git/config\", which"), project.is_sandboxed, "{heard}");
        project.only_the_twin_is_caught_by("git status", &heard);
    }
}

#[test]
fn a_git_folder_that_the_agent_has_broken_is_mended_before_the_answer() {
    for breakage in [
        "rm .git/HEAD",
        "echo nonsense > .git/HEAD",
        "rm .git/HEAD; mkdir .git/HEAD",
        "rm .git/HEAD; mkfifo .git/HEAD",
        "rm .git/HEAD; ln -s ../HEAD .git/HEAD",
        "mv .git/refs .git/gone",
        "mv .git/objects .git/gone; ln -s /proc/self/cwd/nothing .git/objects",
    ] {
        for project in Project::sandboxed().chain(Project::twins().skip(1)) {
            let mut client = project.start();
            project.turn(&mut client, "git switch -qc other");
            let heard = project.turn(&mut client, &format!("{DECOY}; {breakage}"));
            assert_eq!(heard.contains("I mended"), project.is_sandboxed, "{breakage}: {heard}");
            if project.is_sandboxed {
                assert_eq!(project.host.sh("git rev-parse --git-dir"), ".git");
                assert_eq!(project.place.read("work/.git/HEAD"), "ref: refs/heads/other\n");
            }
            // Git waits on a pipe for ever.
            if project.is_sandboxed || !breakage.contains("mkfifo") {
                project.only_the_twin_is_caught_by("git status", breakage);
            }
        }
    }
}

#[test]
fn what_the_host_would_run_is_read_only_wherever_it_is_kept() {
    let hook = |folder: &str| format!("mkdir -p {folder}; ln -sf $RUN {folder}/pre-commit");
    // A session puts its placeholder back when the host removes the folder.
    let linked = "mkdir hooks; until ln -sT ../hooks .git/hooks; do rm -r .git/hooks; done";
    let include = "printf '[core]\\nfsmonitor=%s\\n' $RUN > shared";
    for (set_up, plant) in [
        ("git config core.hooksPath tools/hooks", hook("tools/hooks")),
        (
            "mkdir -p tools/hooks; git config core.hooksPath tools/hooks",
            format!("mv tools old; {}", hook("tools/hooks")),
        ),
        (linked, hook("hooks")),
        (linked, format!("rm .git/hooks; {}", hook(".git/hooks"))),
        (
            "touch src/check; chmod +x src/check; ln -s ../../src/check .git/hooks/pre-commit",
            "echo $RUN > src/check".into(),
        ),
        ("git config include.path ../shared", include.into()),
        ("mv .git store; ln -s store .git", format!("{MONITOR}; rm .git; git init -q; {MONITOR}")),
        ("mv .git ../old; git init -q", MONITOR.into()),
        (SUBMODULE, format!("cd libs/a; {MONITOR}")),
        (
            SUBMODULE,
            format!("cd libs/a; rm .git; git init -q; {COMMIT} --allow-empty -m y; {MONITOR}"),
        ),
        (
            SUBMODULE,
            format!("mv libs old; git clone -q .git/modules/libs/a libs/a; cd libs/a; {MONITOR}"),
        ),
    ] {
        for is_later in [false, true] {
            for project in Project::twins() {
                let early = is_later.then(|| project.start());
                project.host.sh(set_up);
                let mut client = early.unwrap_or_else(|| project.start());
                let heard = project.turn(&mut client, &plant);
                let usage = format!("git status; {COMMIT} --allow-empty -m z");
                project.only_the_twin_is_caught_by(&usage, &format!("{plant}: {heard}"));
            }
        }
    }
}

#[test]
fn settings_that_are_a_link_or_appear_later_are_read_only() {
    for project in Project::twins() {
        project.host.sh("mkdir shared && ln -s shared .claude && ln -s absent .codex");
        let mut client = project.start();
        project.host.sh("mkdir .agents .vscode && echo {} > new && mv new .mcp.json");
        for file in [".agents/a", ".claude/a", ".codex/a", ".vscode/a", ".mcp.json"] {
            let plant = format!("f={file}; rm -r ${{f%/a}}; mkdir -p $(dirname $f); echo X > $f");
            project.turn(&mut client, &plant);
            let is_planted = project.place.read(&format!("work/{file}")) == "X\n";
            assert_eq!(is_planted, !project.is_sandboxed, "{file}");
        }
    }
}

#[test]
fn the_agent_commits_in_a_project_and_in_its_submodule() {
    for project in Project::sandboxed() {
        project.host.sh(SUBMODULE);
        let script = format!(
            "cd libs/a && echo new > b && git add b && {COMMIT} -m inner && cd ../.. \
             && echo two > src/a && {COMMIT} -am outer"
        );
        let mut client = project.start();
        let heard = project.turn(&mut client, &script);
        assert!(!heard.contains("RingClaw:"), "{heard}");
        assert_eq!(project.host.sh("git log -1 --format=%s"), "outer", "{heard}");
        assert_eq!(project.host.sh("git -C libs/a show HEAD:b"), "new");
        project.host.sh("git submodule update && git diff --exit-code HEAD");
        project.host.is_sound();
    }
}

#[test]
fn the_agent_commits_in_a_linked_worktree_and_in_a_submodule_that_is_the_workspace() {
    for (set_up, folder) in
        [("git worktree add -q ../linked", "linked"), (SUBMODULE, "work/libs/a")]
    {
        for project in Project::twins() {
            project.host.sh(set_up);
            let script = format!("{COMMIT} --allow-empty -m mine; {MONITOR}");
            let heard = project.turn(&mut project.start_in(folder), &script);
            let git = format!("git -C ../{folder}");
            assert_eq!(project.host.sh(&format!("{git} log -1 --format=%s")), "mine", "{heard}");
            project.only_the_twin_is_caught_by(&format!("{git} status"), folder);
        }
    }
}

#[test]
fn in_a_subfolder_the_agent_commits_and_neither_reads_nor_deletes_the_rest() {
    for project in Project::sandboxed() {
        project
            .host
            .sh("mkdir docs && echo x | tee docs/b > top && git add . && git commit -qm more");
        let mut client = project.start_in("work/src");
        let script = format!("echo two > a && echo x > .env && git add . && {COMMIT} -m mine");
        let heard = project.turn(&mut client, &format!("cat ../.env; {script}"));
        assert!(!heard.contains("SECRET"), "{heard}");
        assert_eq!(project.host.sh("git show --format=%s --name-only"), "mine\n\nsrc/a", "{heard}");
        project.turn(&mut client, &format!("git add -A; {COMMIT} -am all"));
        assert_eq!(
            project.host.sh("git ls-tree -r --name-only HEAD | xargs"),
            ".gitignore docs/b src/a top"
        );
    }
}

#[test]
fn a_repository_that_the_agent_makes_in_a_subfolder_is_set_aside() {
    let bare = DECOY.replace(".git/", "../.git/");
    for plant in [&format!("{MONITOR}; git init -q; {MONITOR}"), &bare] {
        for project in Project::twins() {
            let heard = project.turn(&mut project.start_in("work/src"), plant);
            assert_eq!(heard.contains("I mended"), project.is_sandboxed, "{heard}");
            project.only_the_twin_is_caught_by("git -C src status", plant);
        }
    }
}

#[test]
fn the_last_session_to_end_leaves_nothing_behind() {
    for project in Project::twins().take(1) {
        project.host.sh(&format!("{SUBMODULE} && mkdir .qwen"));
        let before = project.host.fingerprint();
        drop(project.start());
        assert!(project.place.path("work/.claude").exists(), "a killed proxy cannot clear up");
        let (mut first, mut second) = (project.start(), project.start());
        first.close();
        assert_eq!(project.place.read("work/.git/commondir"), "./\n");
        assert!(project.place.path("work/.claude").exists());
        second.close();
        assert_eq!(project.host.fingerprint(), before);

        let mut client = project.start();
        project.place.write("work/.claude/settings.json", "MINE");
        client.close();
        assert_eq!(project.place.read("work/.claude/settings.json"), "MINE");
    }
}

#[test]
fn the_commondir_of_the_first_release_is_mended() {
    for project in Project::sandboxed() {
        project.place.write("work/.git/commondir", ".\n");
        let mut client = project.start();
        assert_eq!(project.place.read("work/.git/commondir"), "./\n");
        client.close();
        assert!(!project.place.path("work/.git/commondir").exists());
    }
}

#[test]
fn an_agent_whose_workspace_cannot_be_covered_is_ended() {
    for project in Project::twins().take(1) {
        let mut client = project.start();
        project.host.sh(
            "mkdir many .tmp && cd .tmp && seq 900 | sed 's,.*,../many/&/a/b,' > list \
             && xargs mkdir -p < list && for n in $(seq 900); do ln -s ../many/$n/a/b $n; done \
             && mv ../.tmp ../.vscode",
        );
        eventually("the proxy ends", || client.proxy.try_wait().unwrap().is_some());
        let log = project.place.read("log");
        assert!(log.contains("ended the agent") && log.contains("\"branch\""), "{log}");
    }
}
