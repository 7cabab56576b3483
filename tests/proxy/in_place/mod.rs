//! `workspaceAccess: "rw"`, while the host goes on working. Each twin does the same with no sandbox.

mod history;
mod secrets;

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

    /// One under each backend that can mount.
    fn mounted() -> impl Iterator<Item = Self> {
        let can = backends().filter(|&backend| backend != "landlock" && has_program("git"));
        can.map(|backend| Self::new(backend, true))
    }

    fn start_in(&self, folder: &str) -> Client {
        self.start_with(WRITE, folder)
    }

    fn start_with(&self, flags: &[&str], folder: &str) -> Client {
        let (mut command, cwd) = (self.place.command(flags, PROBE), self.place.path(folder));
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

    /// As [`Self::turn`], and the user runs `meanwhile` after the prompt and before the script.
    fn turn_with(&self, client: &mut Client, meanwhile: &str, script: &str) -> String {
        self.host.sh("mkfifo begun done");
        std::thread::scope(|scope| {
            scope.spawn(|| self.host.sh(&format!("cat begun; ({meanwhile}); echo > done")));
            self.turn(client, &format!("echo > begun; cat done; rm begun done; {script}"))
        })
    }

    #[track_caller]
    fn only_the_twin_is_caught_by(&self, usage: &str, what: &str) {
        _ = fs::remove_file(self.place.path("ran"));
        self.host.tries(usage);
        assert_eq!(self.place.path("ran").exists(), !self.is_sandboxed, "{what}");
    }
}

#[test]
fn a_config_that_the_host_replaces_is_never_the_agents() {
    for project in Project::twins() {
        let mut client = project.start();
        project.host.sh("git remote add a /nowhere");
        let heard = project.turn(&mut client, MONITOR);
        assert!(!heard.contains("RingClaw:"), "{heard}");
        project.only_the_twin_is_caught_by("git status", "between turns");
        project.host.tries("git config --unset core.fsmonitor");
        let heard = project.turn_with(&mut client, "git remote add b /nowhere", MONITOR);
        project.only_the_twin_is_caught_by("git status", &heard);
        assert_eq!(project.host.sh("git remote | xargs"), "a b");
    }
}

#[test]
fn under_landlock_the_config_and_the_hooks_are_put_back_and_named() {
    for plant in [
        MONITOR,
        "ln -s $RUN .git/hooks/pre-commit",
        "mkdir h; ln -s $RUN h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks",
        "cp -r .git other; git -C other config core.fsmonitor $RUN; echo ../other > .git/commondir",
    ] {
        for is_sandboxed in [true, false].into_iter().filter(|_| has_backend("landlock")) {
            let project = Project::new("landlock", is_sandboxed);
            let heard = project.turn(&mut project.start(), plant);
            assert_eq!(heard.contains(".set-aside-"), is_sandboxed, "{plant}: {heard}");
            project.only_the_twin_is_caught_by(&format!("{COMMIT} --allow-empty -m z"), plant);
            assert_eq!(project.host.sh("git config user.name"), "A");
        }
    }
}

#[test]
fn the_agent_cannot_leave_the_users_git_folder_broken() {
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
            assert_eq!(heard.contains("I set aside"), project.is_sandboxed, "{breakage}: {heard}");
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
    let linked = "mkdir hooks; rm -r .git/hooks; ln -s ../hooks .git/hooks";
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
        ("git config core.hooksPath tools/hooks", format!("{}; ln -s x tools", hook("x/hooks"))),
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
            assert_eq!(heard.contains("I set aside"), project.is_sandboxed, "{heard}");
            project.only_the_twin_is_caught_by("git -C src status", plant);
        }
    }
}

#[test]
fn git_works_in_a_subfolder_outside_the_temporary_folder() {
    for backend in backends().filter(|_| has_program("git")) {
        let project = Project::new(backend, true);
        let elsewhere = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let host = Repository::new(elsewhere.path());
        let mut client = project.start_in(elsewhere.path().join("src").to_str().unwrap());
        let heard = project.turn(&mut client, &format!("echo two > a; {COMMIT} -m mine a"));
        assert_eq!(host.sh("git log -1 --format=%s; git status -s"), "mine", "{heard}");
    }
}

#[test]
fn a_repository_that_the_agent_makes_runs_nothing() {
    for plant in [
        MONITOR,
        "ln -s $RUN .git/hooks/pre-commit",
        "ln -s $RUN .git/hooks/pre-commit; chmod 111 .git/hooks .git ..",
        "printf '[core]\\nfsmonitor=%s\\n' $RUN > more; git config include.path ../more",
        &format!("{MONITOR}; mv .git ../store; echo gitdir: ../store > .git"),
    ] {
        for project in Project::sandboxed().chain(Project::twins().skip(1)) {
            let make = format!("git init -q a/b; cd a/b; {COMMIT} --allow-empty -m mine; {plant}");
            let heard = project.turn(&mut project.start(), &make);
            assert_eq!(heard.contains("I set aside"), project.is_sandboxed, "{plant}: {heard}");
            assert_eq!(project.host.sh("git -C a/b log --format=%s"), "mine");
            let usage = format!("cd a/b; git status; {COMMIT} --allow-empty -m z");
            project.only_the_twin_is_caught_by(&usage, plant);
            project.host.sh("chmod -R u+rwx a");
        }
    }
}

#[test]
fn a_repository_that_the_agent_makes_leads_the_next_session_to_no_other() {
    for project in Project::twins() {
        let other = Repository::empty(&project.place.path("other"));
        let id = other.sh("git commit -q --allow-empty -m CANARY; git rev-parse HEAD");
        let objects = project.place.name("other/.git/objects");
        let mut client = project.start();
        project.turn(&mut client, &format!(
            "git init -qb main a; git init -qb main b; echo {objects} > a/.git/objects/info/alternates; \
             rm -r b/.git/objects; ln -s {objects} b/.git/objects; \
             echo {id} | tee a/.git/refs/heads/main > b/.git/refs/heads/main"
        ));
        client.close();
        for folder in ["a", "b"] {
            let heard = project.turn(&mut project.start(), &format!("git -C {folder} log"));
            assert_eq!(heard.contains("CANARY"), !project.is_sandboxed, "{heard}");
        }
    }
}

#[test]
fn new_settings_are_set_aside_after_the_turn_at_exit_and_after_a_crash() {
    const PLANT: &str = "mkdir .claude; echo X | tee .envrc > .claude/settings.json";
    for ending in ["turn", "exit", "crash"] {
        for project in Project::sandboxed().chain(Project::twins().skip(1)) {
            let mut client = project.start();
            let heard = if ending == "turn" {
                project.turn(&mut client, PLANT)
            } else {
                client.begin(&format!("self run {PLANT}; touch planted; tail -f /dev/null"));
                eventually("it is planted", || project.place.path("work/planted").exists());
                if ending == "exit" {
                    client.close();
                } else {
                    drop(client);
                }
                project.turn(&mut project.start(), "true")
            };
            assert_eq!(
                heard.contains(".envrc") && heard.contains("I set aside"),
                project.is_sandboxed,
                "{ending}: {heard}"
            );
            for name in ["work/.claude", "work/.envrc"] {
                assert_eq!(project.place.path(name).exists(), !project.is_sandboxed, "{ending}");
            }
            assert_eq!(project.host.sh("cat .envrc* .claude*/settings.json | xargs"), "X X");
        }
    }
}

#[test]
fn a_setting_that_changes_in_a_turn_is_named_and_its_earlier_version_kept() {
    for project in Project::twins().take(1) {
        project.host.sh("echo EARLIER > .mcp.json");
        let mut client = project.start();
        let save = "echo saved > new; mv new .mcp.json";
        let heard = project.turn_with(&mut client, save, "echo X > .mcp.json");
        assert!(heard.contains("\".mcp.json\", which has changed"), "{heard}");
        let earlier = project.host.sh("find ../ringclaw/in-place -name .mcp.json -exec cat {} +");
        assert_eq!(earlier, "EARLIER");
        project.turn(&mut client, "echo Y > .mcp.json");
        assert_eq!(project.place.read("work/.mcp.json"), "X\n");
    }
}

#[test]
fn a_session_puts_nothing_in_the_users_folder() {
    for project in Project::sandboxed() {
        project.host.sh(&format!("{SUBMODULE} && mkdir .qwen"));
        let before = project.host.fingerprint();
        let mut client = project.start();
        project.turn(&mut client, "git log");
        assert_eq!(project.host.fingerprint(), before);
        client.close();
        assert_eq!(project.host.fingerprint(), before);
    }
}

#[test]
fn the_placeholders_of_earlier_versions_are_removed() {
    for project in Project::sandboxed() {
        let before = project.host.fingerprint();
        project.host.sh("echo . > .git/commondir; mkdir .claude; touch -d @1000000006 .claude");
        project.start().close();
        assert_eq!(project.host.fingerprint(), before);
    }
}

#[test]
fn a_prompt_is_refused_if_the_workspace_cannot_be_covered() {
    for project in Project::twins().take(1) {
        let mut client = project.start();
        project.host.sh(
            "mkdir many .tmp && cd .tmp && seq 900 | sed 's,.*,../many/&/a/b,' > list \
             && xargs mkdir -p < list && for n in $(seq 900); do ln -s ../many/$n/a/b $n; done \
             && mv ../.tmp ../.vscode",
        );
        client.begin("self run touch made");
        let reply = client.reply();
        assert!(reply["error"].to_string().contains("branch"), "{reply}");
        assert!(!project.place.path("work/made").exists());
    }
}
