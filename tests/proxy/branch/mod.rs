//! `workspaceAccess: "branch"`: the agent works in a clone, and its commits reach the host as data.

mod escapes;
mod faults;
mod ignored;
mod layers;
mod project_settings;
mod sessions;
mod shapes;

use super::sandbox::{backends, with};
use super::*;
use crate::repository::Repository;
use crate::support::has_program;

const SESSION: &[&str] = &["--allow-write", "--session", "agent:a:main"];
const OTHER_SESSION: &[&str] = &["--allow-write", "--session", "agent:a:local:direct:b"];

/// A repository as the workspace, on each backend.
fn projects(mut sandbox: Value) -> impl Iterator<Item = (Place, Repository)> {
    sandbox["mode"] = "all".into();
    sandbox.as_object_mut().unwrap().entry("workspaceAccess").or_insert("branch".into());
    backends().filter(|_| has_program("git")).map(move |backend| {
        let place = with(backend, sandbox.clone());
        let repository = Repository::new(&place.path("work"));
        (place, repository)
    })
}

impl Client {
    /// All that the sender hears of a turn in which the agent runs a script.
    fn works(&mut self, script: &str) -> String {
        self.begin(&format!("self run {script}"));
        let reply = self.reply();
        assert!(reply["error"].is_null(), "{reply}");
        reply["text"].as_str().unwrap().replacen(script, "", 1)
    }
}

impl Place {
    fn clones(&self) -> Vec<PathBuf> {
        let folders = fs::read_dir(self.path("ringclaw/branches")).into_iter().flatten();
        let clones = folders.map(|folder| folder.unwrap().path().join("work"));
        clones.filter(|clone| clone.exists()).collect()
    }
}

#[test]
fn a_turns_commits_and_what_it_left_are_on_the_branch_before_its_answer() {
    for (place, repository) in projects(json!({})) {
        let (before, mut client) = (repository.fingerprint(), place.probe(SESSION));
        assert!(!client.works("cat .env src/a").contains("SECRET"));
        assert_eq!(repository.branches(), [""; 0]);

        client.works("echo two > src/a && git commit -qam mine && git tag v9 && echo left > b");
        assert_eq!(repository.on_branch("src/a").unwrap(), "two");
        assert_eq!(repository.on_branch("b").unwrap(), "left");
        // Only a backend that can mount shows the clone at the workspace's path.
        let seen = client.works("pwd");
        let folder = seen.split(['"', ' ', '\\', '\n']).find(|word| word.starts_with('/')).unwrap();
        client.attempt(&format!("write {folder}/served"));
        assert!(repository.on_branch("served").is_some());
        assert_eq!(repository.fingerprint(), before);

        repository.sh(&format!("git merge -q {}", repository.branches()[0]));
        assert_eq!(place.read("work/src/a"), "two\n");
        assert_eq!(repository.sh("git rev-list --count HEAD"), "4");
        repository.is_sound();
    }
}

#[test]
fn two_conversations_do_not_meet() {
    for (place, repository) in projects(json!({})) {
        let (mut first, mut second) = (place.probe(SESSION), place.probe(OTHER_SESSION));
        first.works("echo FIRST > first");
        let seen = second.works(&format!(
            "echo > second; cat first {}/*/work/first",
            place.name("ringclaw/branches")
        ));
        assert!(!seen.contains("FIRST"), "{seen}");
        let added = |branch| repository.sh(&format!("git diff --name-only HEAD {branch}"));
        let mut added: Vec<_> = repository.branches().into_iter().map(added).collect();
        added.sort();
        assert_eq!(added, ["first", "second"]);
    }
}

#[test]
fn a_branch_outlasts_its_proxy_and_an_amend_and_a_collection_on_the_host() {
    for (place, repository) in projects(json!({})) {
        place
            .probe(SESSION)
            .works("echo kept > b; mkdir node_modules; echo IGNORED > node_modules/x");
        repository.sh("echo other > src/a && git commit -qa --amend -m again \
             && git reflog expire --expire=now --all && git gc -q --prune=now");
        let seen = place.probe(SESSION).works("cat node_modules/x; git fsck && echo more >> b");
        assert!(seen.contains("IGNORED"), "{seen}");
        assert_eq!(repository.on_branch("b").unwrap(), "kept\nmore");
        assert_eq!(repository.on_branch("src/a").unwrap(), "one");
        repository.is_sound();
    }
}

#[test]
fn a_branch_that_the_user_has_taken_over_is_not_overwritten() {
    for (taking, word) in [("git switch -q $0", "checked out"), ("git branch -f $0 main", "moved")]
    {
        for (place, repository) in projects(json!({})) {
            let mut client = place.probe(SESSION);
            client.works("echo 1 > b");
            let name = repository.branches().remove(0);
            repository.sh(&taking.replace("$0", &name));
            let (before, theirs) = (repository.fingerprint(), format!("git rev-parse {name}"));
            let commit = repository.sh(&theirs);

            let heard = client.works("echo 2 > b");
            assert!(heard.contains(word) && heard.contains(&format!("{name}-2")), "{heard}");
            assert_eq!((repository.sh(&theirs), repository.fingerprint()), (commit, before));
            assert!(!client.works("echo 3 > b").contains("RingClaw:"));
            assert_eq!(repository.sh(&format!("git show {name}-2:b")), "3");
        }
    }
}

#[test]
fn the_sender_hears_once_of_uncommitted_changes_that_the_clone_lacks() {
    for (place, repository) in projects(json!({})) {
        assert!(!place.probe(OTHER_SESSION).works("true").contains("uncommitted"));
        repository.sh("echo DRAFT > src/a");
        let mut client = place.probe(SESSION);
        let heard = client.works("cat src/a");
        assert!(heard.contains("uncommitted changes") && !heard.contains("DRAFT"), "{heard}");
        assert!(!client.works("true").contains("uncommitted"));
    }
}

#[test]
fn only_an_ignored_folder_is_carried_and_only_as_a_copy() {
    let carry = json!({"carry": ["node_modules", "linked", "untracked", "absent"]});
    for (place, repository) in projects(carry) {
        repository.sh("mkdir node_modules untracked ../out && echo CARRIED > node_modules/x \
             && echo OUTSIDE > ../out/x && ln -s $PWD/../out linked && echo linked >> .git/info/exclude \
             && ln -s $PWD/.env node_modules/env && echo UNTRACKED > untracked/x");
        let before = repository.fingerprint();
        let seen = place.probe(SESSION).works("cat */x node_modules/env; echo >> node_modules/x");
        assert!(seen.contains("CARRIED"), "{seen}");
        assert!(
            !["OUTSIDE", "SECRET", "UNTRACKED"].iter().any(|word| seen.contains(word)),
            "{seen}"
        );
        assert_eq!(seen.matches("not carried").count(), 2, "{seen}");
        assert_eq!((repository.fingerprint(), repository.branches()), (before, vec![]));
    }
}

#[test]
fn without_allow_write_the_clone_is_read_only() {
    for (place, repository) in projects(json!({})) {
        let seen = place.probe(&SESSION[1..]).works("cat src/a; echo > b");
        assert!(seen.contains("one") && !place.clones()[0].join("b").exists(), "{seen}");
        assert_eq!(repository.branches(), [""; 0]);
    }
}

#[test]
fn an_editors_clone_goes_with_its_proxy_and_the_branch_stays() {
    for (place, repository) in projects(json!({})) {
        let mut client = place.probe(&SESSION[..1]);
        client.works("echo kept > b");
        assert_eq!(place.clones().len(), 1);
        client.close();
        assert_eq!(
            (place.clones(), repository.sh("git for-each-ref refs/ringclaw")),
            Default::default()
        );
        assert_eq!(repository.on_branch("b").unwrap(), "kept");
    }
}
