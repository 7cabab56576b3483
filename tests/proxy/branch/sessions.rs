//! A numbered session's branch: where it starts, how it stands, and how it goes on after a close.

use ringclaw_proxy::repository::{Branch, ChangeSize, Clearing, NoStart, StartPoint, standings};
use ringclaw_proxy::{Home, Role, SessionContext, SessionId};

use super::*;

impl Place {
    fn home(&self) -> Home {
        Home::at(self.path("ringclaw"))
    }

    fn start_point(&self, typed: &str) -> Result<StartPoint, NoStart> {
        StartPoint::find(&self.home(), &self.path("work"), typed)
    }

    /// Starts a session as the bot does.
    fn session(&self, number: u64, start_from: Option<&StartPoint>) -> Client {
        let context = SessionContext {
            id: Some(SessionId(number)),
            key: Some(format!("agent:a:main:{number}").as_str().into()),
            start_from: start_from.cloned(),
            ..SessionContext::at_host(Role::Owner)
        };
        let config: Value = serde_json::from_str(&self.read("ringclaw/config.json")).unwrap();
        let backend = &config["agents"]["defaults"]["sandbox"]["backend"];
        let sandbox = json!({"mode": "all", "workspace_access": "branch", "backend": backend});
        self.write("policy", json!({"allow_write": true, "sandbox": sandbox, "context": context}));
        self.probe(&["--policy", &self.name("policy")])
    }

    /// One turn, in a proxy that then ends.
    fn turn(&self, number: u64, start_from: Option<&StartPoint>, script: &str) -> String {
        let mut client = self.session(number, start_from);
        let heard = client.works(script);
        client.close();
        heard
    }

    fn branch(&self, number: u64) -> Branch {
        Branch::of_session(&self.home(), SessionId(number)).unwrap()
    }
}

fn project() -> Option<(Place, Repository)> {
    projects(json!({})).next()
}

const REMOTE: &str =
    "git clone -q --bare . ../remote && git remote add origin ../remote && git fetch -q";

#[test]
fn only_what_a_branch_or_a_tag_reaches_is_a_start_point() {
    let Some((place, repository)) = project() else { return };
    repository.sh(&format!(
        "git tag -am one v1 && git tag blob HEAD:src/a && git branch far && {REMOTE} && git branch -qD far \
         && git branch ab && git branch AB && git commit -q --allow-empty -m dropped && git reset -q --hard HEAD~ \
         && echo x > src/a && git stash -q"
    ));
    let [head, dropped, stash] =
        ["HEAD", "main@{1}", "stash"].map(|it| repository.sh(&format!("git rev-parse {it}")));
    for (typed, name) in [
        ("main", "main at"),
        (" `Main` ", "main at"),
        ("HEAD", "main at"),
        ("v1", "v1 at"),
        ("far", "origin/far at"),
        ("origin/main", "origin/main at"),
        ("AB", "AB at"),
        (&format!("{head:.7}").to_uppercase(), "commit"),
    ] {
        assert_eq!(place.start_point(typed).unwrap().to_string(), format!("{name} {head:.8}"));
    }
    let syntax = [
        "",
        "stash",
        "refs/stash",
        "stash@{0}",
        "main@{1}",
        "ORIG_HEAD",
        "--all",
        ":/dropped",
        "main^",
        "blob",
        "a\0b",
    ];
    for typed in syntax.into_iter().chain([&*dropped, &*stash]) {
        assert!(matches!(place.start_point(typed), Err(NoStart::Unknown)), "{typed}");
    }
    assert!(matches!(place.start_point("Ab"), Err(NoStart::Ambiguous)));
    repository.sh(&format!("git branch found {dropped}"));
    assert!(place.start_point(&dropped).is_ok());
}

#[test]
fn a_session_starts_where_it_is_told_and_follows_only_a_branch() {
    let Some((place, repository)) = project() else { return };
    repository.sh(&format!(
        "git tag -am one v1 && git switch -qc side && echo SIDE > src/a && git commit -qam side && {REMOTE} \
         && git switch -q main && echo MAIN > src/a && git commit -qam main && echo DRAFT > src/a"
    ));
    for (number, typed, seen) in [(1, "v1", "one"), (2, "side", "SIDE"), (3, "origin/side", "SIDE")]
    {
        let heard =
            place.turn(number, Some(&place.start_point(typed).unwrap()), "cat src/a; echo 1 > b");
        assert!(heard.contains(seen) && !heard.contains("uncommitted"), "{typed}: {heard}");
        assert_eq!(
            place.branch(number).size(),
            Some(ChangeSize { files: 1, added: 1, removed: 0 })
        );
        assert_eq!(place.branch(number).behind(), None);
    }
    let side = place.start_point("side").unwrap();
    repository.sh("git checkout -q . && git switch -q side && git commit -q --allow-empty -m more && git switch -q main");
    assert_eq!([1, 2].map(|it| place.branch(it).behind()), [None, Some((1, "side".into()))]);
    assert!(place.turn(2, Some(&side), "true").contains("based on side, which has moved"));

    repository.sh("git branch -qD side");
    let heard = place.turn(4, Some(&side), "cat src/a");
    assert!(heard.contains("no longer has side") && heard.contains("MAIN"), "{heard}");
}

fn merged(branches: &[Branch]) -> Vec<String> {
    standings(branches).into_iter().filter(|it| it.1.is_merged).map(|it| it.0).collect()
}

#[test]
fn a_second_session_takes_up_the_firsts_work_and_pushes_it_but_none_of_the_users() {
    let Some((place, repository)) = project() else { return };
    repository.sh(REMOTE);
    place.turn(1, None, "echo FIRST > first");
    let first = place.branch(1);
    let heard =
        place.turn(2, Some(&place.start_point(&first.name).unwrap()), "cat first; echo 2 > second");
    assert!(heard.contains("FIRST"), "{heard}");
    let second = place.branch(2);
    assert_eq!(second.size().unwrap().files, 1);
    assert!(merged(&[first.clone(), second.clone()]).is_empty());

    repository.sh(&format!("git branch -qD {}", first.name));
    first.end().unwrap();
    first.clear(Clearing::Merged).unwrap();
    assert!(first.is_pruned());
    second.push(&place.home(), &second.outgoing(&place.home()).unwrap()).unwrap();
    assert_eq!(repository.sh(&format!("git -C ../remote show {}:first", second.name)), "FIRST");

    repository.sh("git commit -q --allow-empty -m private && git branch private");
    assert!(place.turn(2, None, "true").contains("based on main, which has moved"));
    place.turn(3, Some(&place.start_point("private").unwrap()), "echo 3 > third");
    assert!(place.branch(3).outgoing(&place.home()).is_err());
    assert_eq!(repository.sh("git -C ../remote for-each-ref refs/heads/ringclaw | wc -l"), "1");
}

#[test]
fn a_branch_is_merged_only_once_its_base_has_its_commits() {
    let Some((place, repository)) = project() else { return };
    for (number, script) in [(1, "echo 1 > b"), (2, "echo 2 > c"), (3, "echo 3 > d"), (4, "true")] {
        place.turn(number, None, script);
    }
    let all = [1, 2, 3, 4].map(|number| place.branch(number));
    assert!(merged(&all).is_empty());
    let [kept, waiting, dropped, _] = all.each_ref().map(|branch| &branch.name);
    repository.sh(&format!(
        "git merge -q {kept} && git branch -qD {kept} {dropped} && git reflog expire --expire=now --all \
         && git gc -q --prune=now && git switch -q {waiting}"
    ));
    assert_eq!(merged(&all), [all[0].id.clone()]);
}

#[test]
fn a_closed_session_goes_on_on_its_branch_or_after_pruning_from_the_current_base() {
    for (place, repository) in projects(json!({})) {
        place.turn(1, None, "echo 1 > b");
        let branch = place.branch(1);
        branch.end().unwrap();
        branch.clear(Clearing::Merged).unwrap();
        assert!(place.branch(1).has_ended());
        let heard = place.turn(1, None, "echo 2 >> b");
        assert_eq!(repository.on_branch("b").unwrap(), "1\n2", "{heard}");
        assert!(!branch.has_ended());

        repository.sh(&format!(
            "git merge -q {} && echo LATER > src/a && git commit -qam later",
            branch.name
        ));
        branch.clear(Clearing::Merged).unwrap();
        assert!(!branch.is_pruned());
        branch.end().unwrap();
        branch.clear(Clearing::Merged).unwrap();
        assert!(place.branch(1).is_pruned() && !branch.store().exists());
        assert_eq!(
            (merged(&[place.branch(1)]).len(), place.branch(1).size().unwrap().added),
            (1, 2)
        );

        let heard = place.turn(1, None, "cat src/a; echo 3 >> b");
        assert!(heard.contains("LATER") && heard.contains("merged or deleted"), "{heard}");
        assert_eq!(repository.sh(&format!("git show {}-2:b", branch.name)), "1\n2\n3");
        assert_eq!(place.branch(1).checkout(), branch.checkout());
        assert!(!place.turn(1, None, "true").contains("merged or deleted"));
    }
}

#[test]
fn only_a_session_that_changed_nothing_is_discarded() {
    let Some((place, repository)) = project() else { return };
    for (number, script, goes) in [
        (1, "mkdir node_modules; touch node_modules/x", true),
        (2, "echo 1 > b", false),
        (3, "echo 1 > .env", false),
    ] {
        place.turn(number, None, script);
        let branch = place.branch(number);
        assert_eq!(
            [branch.has_changed_nothing(), branch.discard().unwrap()],
            [goes; 2],
            "{script}"
        );
        assert_eq!(branch.store().exists(), !goes);
    }
    assert!(Branch::of_session(&place.home(), SessionId(1)).is_none());
    assert!(!place.turn(1, None, "echo 1 > c").contains("merged"));
    assert_eq!(repository.sh(&format!("git show {}:c", place.branch(1).name)), "1");
}

#[test]
fn an_idle_clone_goes_unless_it_holds_what_is_lost_or_slow_to_make() {
    let Some((place, repository)) = project() else { return };
    repository.sh("echo __pycache__ >> .git/info/exclude");
    let install = "mkdir node_modules; touch node_modules/x";
    let cases = [
        ("true", false, false),
        (install, false, false),
        ("echo 1 > b; mkdir __pycache__; touch __pycache__/x", false, false),
        (&format!("echo 1 > b; {install}"), true, false),
        ("echo 1 > b; git config alias.s status", true, false),
        ("echo MINE > .env", true, true),
    ];
    for (number, (script, stays, stays_for_good)) in (1..).zip(cases) {
        place.turn(number, None, script);
        let branch = place.branch(number);
        assert_eq!(branch.checkout().exists(), stays, "{script}");
        branch.clear(Clearing::Merged).unwrap();
        assert_eq!(branch.checkout().exists(), stays_for_good, "{script}");
    }
    repository.sh("git tag v1 && echo LATER > src/a && git commit -qam later");
    let heard = place.turn(1, None, "cat src/a; git tag");
    assert!(heard.contains("LATER") && heard.contains("v1"), "{heard}");
}

#[test]
fn only_a_large_turn_leaves_a_pack_in_the_users_repository() {
    let Some((place, repository)) = project() else { return };
    let mut client = place.session(1, None);
    let packs = || repository.sh("git fsck --full >&2 && find .git/objects -name '*.pack' | wc -l");
    (0..3).for_each(|turn| _ = client.works(&format!("echo {turn} > b")));
    assert_eq!((repository.on_branch("b").unwrap(), packs()), ("2".into(), "0".into()));
    client.works("for n in $(seq 100); do echo file $n > c$n; done");
    assert_eq!((repository.on_branch("c7").unwrap(), packs()), ("file 7".into(), "1".into()));
}

#[test]
fn an_idle_store_joins_its_packs_and_keeps_every_turn() {
    let Some((place, _repository)) = project() else { return };
    let mut client = place.session(1, None);
    (0..10).for_each(|turn| {
        _ = client.works(&format!("echo {turn} > b; git add b; git commit -q --amend -m b"))
    });
    client.close();
    let store = Repository(place.branch(1).store());
    assert_eq!(store.sh("ls objects/pack/*.pack | wc -l"), "1");
    assert_eq!(store.sh("git fsck --full >&2 && git log --all --format=%s | grep -c '^b$'"), "10");
}
