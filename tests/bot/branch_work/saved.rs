//! Everything is saved, and `ringclaw/ID` holds only what is finished.

use super::*;

#[test]
fn a_conflict_stays_off_the_branch_until_a_later_turn_has_finished_it() {
    let stash =
        "echo again > src/a && git stash -q && git merge -q -X theirs main && git stash pop";
    for (begin, finish) in [
        ("git rebase main", "GIT_EDITOR=true git rebase --continue"),
        ("git merge main", "git commit -q --no-edit"),
        ("git cherry-pick main", "git commit -q --no-edit"),
        (stash, "git stash drop"),
        ("git merge main; git add -A; git merge --quit", "true"),
    ] {
        let Some(mut project) = Project::new(json!({})) else { return };
        project.hear("echo mine > src/a");
        project.repository.sh("echo theirs > src/a && git commit -qam theirs");
        let heard = project.hear(begin);
        assert!(heard.contains("Not on ringclaw/"), "{begin}: {heard}");
        project.restart();
        assert_eq!(project.repository.on_branch("src/a").unwrap(), "mine", "{begin}");
        assert!(project.command("/diff").contains("Not on ringclaw/"));
        assert!(
            project.folder_of("store").sh("git show refs/saved/files:src/a").contains("<<<<<<<")
        );

        let heard = project.hear(&format!(
            "grep -q '<<<' src/a && echo both > src/a && git add src/a && {finish}"
        ));
        assert_eq!(project.repository.on_branch("src/a").unwrap(), "both", "{begin}: {heard}");
        assert!(!heard.contains("Not on"), "{begin}: {heard}");
    }
}

#[test]
fn the_branch_follows_the_agents_last_commit_and_not_its_looking_around() {
    let Some(project) = Project::new(json!({})) else { return };
    project.hear("git switch -qc feature && echo 1 > b && git add b && git commit -qm one");
    for look in [
        "git switch -q main",
        "echo stray > src/a",
        "git checkout -q . && git switch -q --detach && git commit -q --allow-empty -m adrift",
        "git switch -qc old main",
    ] {
        project.hear(look);
        assert_eq!(project.titles(), "one first", "{look}");
    }
    project.hear("git switch -q feature && git commit -q --allow-empty -m two && git branch backup HEAD~ && git switch -q main");
    assert_eq!(project.titles(), "two one first");
}

#[test]
fn our_commit_has_the_request_as_its_title_and_the_sender_as_its_author() {
    let Some(project) = Project::new(json!({})) else { return };
    project.repository.sh("git config commit.gpgsign true");
    let heard = project.order("owner", "Fix the total\nself run echo 1 > b");
    assert!(heard.contains("not signed"), "{heard}");
    let last =
        project.repository.sh(&format!("git log -1 --format='%an: %s' {}", project.branch()));
    assert_eq!(last, "owner: Fix the total");
    assert!(!project.hear_as("owner", "echo 2 > b").contains("signed"));
}

#[test]
fn the_projects_hooks_run_in_the_sandbox_and_what_one_refuses_stays_saved() {
    for set_up in [
        "cp check .git/hooks/pre-commit",
        "ln -s ../../check .git/hooks/pre-commit",
        "mkdir -p .husky/_ && cp check .husky/_/pre-commit && echo '*' > .husky/_/.gitignore && git config core.hooksPath .husky/_",
    ] {
        let Some(project) = Project::new(json!({})) else { return };
        let mark = project.folder.path().join("ran");
        project.repository.sh(&format!(
            "printf '#!/bin/sh\\ntouch {} 2>/dev/null\\n! grep -q BAD b || {{ echo Too bad; exit 1; }}\\n' > check \
             && chmod +x check && git add check && git commit -qm check && {set_up}",
            mark.display()
        ));
        project.command("/new");
        let heard = project.hear("echo BAD > b");
        assert!(heard.contains("Too bad") && project.repository.branches().is_empty(), "{heard}");
        assert_eq!(project.folder_of("store").sh("git show refs/saved/files:b"), "BAD");
        assert!(project.hear("git status --short; echo good > b").contains("?? b"));
        assert_eq!(
            (project.repository.on_branch("b").unwrap(), mark.exists()),
            ("good".into(), false)
        );
    }
}

#[test]
fn new_keeps_or_names_all_that_is_not_on_the_branch() {
    let Some(project) = Project::new(json!({})) else { return };
    project.repository.sh("echo /out >> .git/info/exclude");
    project.command("/new");
    project.hear("git switch -qc side && echo SIDE > s && git add s && git commit -qm s && git switch -q - \
         && echo STASH > src/a && git stash -q && git commit -q --allow-empty -m own && mkdir out node_modules \
         && echo REPORT > out/report.csv && echo x > node_modules/x");
    let (store, clone) = (project.folder_of("store"), project.folder_of("clone"));
    // As work in the background would, after the reply.
    clone.sh("echo LATE > late");
    let said = project.command("/new");
    assert!(
        ["\"side\"", "a stash", "out/"].iter().all(|it| said.contains(it))
            && !said.contains("node_modules"),
        "{said}"
    );
    assert_eq!(project.repository.on_branch("late").unwrap(), "LATE");
    assert_eq!(store.sh("git show side:s refs/saved/stash/0:src/a"), "SIDE\nSTASH");
    assert!(project.host.ok(&["branches", "--prune"]).contains("--force"));
    assert_eq!(clone.sh("cat out/report.csv"), "REPORT");

    project.repository.sh(&format!("git merge -q {}", project.branch()));
    project.host.ok(&["branches", "--prune", "--force"]);
    assert!(!store.0.exists() && !clone.0.exists());
}

#[test]
fn a_clone_is_a_cache_that_is_built_again_with_all_that_it_had() {
    let Some(mut project) = Project::new(json!({})) else { return };
    let look = "git status -sb; git show-ref; git stash list; git tag; git diff; git diff --cached";
    project.hear("echo 1 > b && git add b && git commit -qm b && git tag v1 && git branch side && echo s > b && git stash -q \
         && git switch -q --detach && echo staged > b && git add b && echo later > b && echo new > c");
    let (before, clone) = (project.hear(look), project.folder_of("clone"));
    project.host.signal(Signal::SIGTERM);
    project.host.ok(&["branches", "--prune"]);
    assert!(!clone.0.exists());
    project.host.start();
    assert!(project.hear(look).ends_with(&before), "{before}");
}

#[test]
fn undo_takes_back_one_turn_after_a_crash_an_amend_a_collection_and_a_stale_lock() {
    let Some(project) = Project::new(json!({})) else { return };
    let heard = project.command("self run echo 1 > b\ncrash");
    assert!(heard.contains("Changed 1 file"), "{heard}");
    project.hear(
        "echo 2 > b && git commit -qa --amend -m amended && git reflog expire --expire=now --all \
         && git gc -q --prune=now && touch .git/index.lock",
    );
    project.repository.sh("git reflog expire --expire=now --all && git gc -q --prune=now");
    project.command("/undo");
    assert_eq!(project.repository.on_branch("b").unwrap(), "1");
    project.hear("echo 3 >> b && git commit -qam three");
    assert_eq!(project.repository.on_branch("b").unwrap(), "1\n3");
    project.repository.is_sound();
}

#[test]
fn undo_brings_an_ignored_file_back_from_a_renamed_folder() {
    let Some(project) = Project::new(json!({})) else { return };
    project.hear("mkdir -p app/data && echo code > app/main && echo /app/data/ >> .gitignore && echo ONLY > app/data/dev.db");
    project.hear("git mv app service");
    project.command("/undo yes");
    assert!(project.hear("test ! -e service && cat app/data/dev.db").contains("ONLY"));
    assert_eq!(project.repository.on_branch("app/data/dev.db"), None);
}

#[test]
fn a_long_diff_begins_with_counts_and_a_file_is_named_by_any_unique_end() {
    let Some(project) = Project::new(json!({})) else { return };
    project
        .hear("mkdir lib && seq 70 > src/cart.py && echo x > lib/cart.py && echo y > lib/till.py");
    assert!(
        project
            .command("/diff")
            .contains("diff\n# lib/cart.py +1 -0\n# lib/till.py +1 -0\n# src/cart.py +70 -0\n")
    );
    assert!(project.command("/diff till.py").contains("1 file (+1 -0)"));
    assert!(project.command("/diff cart.py").contains("`lib/cart.py`, `src/cart.py`. Give more"));
}

#[test]
fn what_is_written_in_the_background_is_saved_and_not_landed_until_the_next_turn() {
    let Some(project) = Project::new(json!({})) else { return };
    project.hear("echo 1 > b");
    project.folder_of("clone").sh("echo LATE > late");
    let store = project.folder_of("store");
    eventually("it is saved", || store.tries("git show refs/saved/files:late"));
    eventually("it is named", || project.command("/diff").contains("latest changes are not on"));
    assert_eq!(project.repository.on_branch("late"), None);
    project.hear("echo 2 > b");
    project.command("/undo");
    assert_eq!(
        [project.repository.on_branch("late"), project.repository.on_branch("b")],
        [Some("LATE".into()), Some("1".into())]
    );
}

#[test]
fn the_branch_leaves_work_that_the_agent_has_dropped_and_follows_a_renamed_one() {
    let Some(project) = Project::new(json!({})) else { return };
    project.hear("git commit -q --allow-empty -m kept");
    for (begin, end) in [
        ("git switch -qc try", "git switch -q - && git branch -qD try"),
        ("git switch -q main", "git reset -q --hard HEAD~"),
    ] {
        project.hear(&format!("{begin} && git commit -q --allow-empty -m tried"));
        assert!(project.titles().starts_with("tried"));
        project.hear(end);
        assert_eq!(project.titles(), "kept first");
    }
    project.hear("git commit -q --allow-empty -m moved && git branch feature");
    project.hear("git reset -q --hard HEAD~");
    assert_eq!(project.titles(), "moved first");
}

#[test]
fn conflict_markers_do_not_land_in_the_agents_own_commit_either() {
    for size in [7, 32] {
        let Some(project) = Project::new(json!({})) else { return };
        project.hear(&format!(
            "echo mine > src/a; echo '* conflict-marker-size={size}' > .gitattributes"
        ));
        project.repository.sh("echo theirs > src/a && git commit -qam theirs");
        let heard = project.hear("git merge main; git commit -qam merged");
        assert!(heard.contains("conflict markers in \"src/a\""), "{heard}");
        assert_eq!(project.repository.on_branch("src/a").unwrap(), "mine");
        project.hear("cp src/a example; echo both > src/a; git add -A; git commit -qm mended");
        assert_eq!(project.repository.on_branch("src/a").unwrap(), "both");
    }
}

#[test]
fn new_keeps_a_clone_for_what_git_status_does_not_show() {
    let nested = "git init -q sub && echo ONLY > sub/x && git -C sub add x \
        && git -C sub -c user.name=A -c user.email=a@b commit -qm x && git add sub && git commit -qm sub";
    for (work, file) in [
        (nested, "sub/x"),
        ("git update-index --assume-unchanged src/a && echo ONLY > src/a", "src/a"),
        (
            "echo '*.csv' >> .gitignore && mkdir -p doc/target && echo ONLY > doc/target/a.csv",
            "doc/target/a.csv",
        ),
    ] {
        let Some(project) = Project::new(json!({})) else { return };
        project.hear(work);
        let clone = project.folder_of("clone");
        assert!(project.command("/new").contains("Its clone stays"), "{file}");
        project.host.ok(&["branches", "--prune"]);
        assert_eq!(clone.sh(&format!("cat {file}")), "ONLY");
    }
}

#[test]
fn after_undo_nothing_of_that_turn_lands_and_a_broken_clone_is_replaced() {
    for work in [
        "echo /out >> .gitignore && mkdir out && echo x > out/built",
        "mkdir shut && echo x > shut/x && chmod 555 shut",
        "echo x > x; echo '[broken' >> .git/config",
    ] {
        let Some(project) = Project::new(json!({})) else { return };
        project.hear("echo 1 > b");
        project.hear(work);
        project.command("/undo");
        let heard = project.hear("echo 2 >> b");
        assert_eq!(project.repository.on_branch("b").unwrap(), "1\n2", "{work}: {heard}");
        assert_eq!(
            project.repository.sh(&format!("git diff --name-only main {}", project.branch())),
            "b"
        );
        project.folder_of("clone").tries("chmod -R u+w .");
    }
}

#[test]
fn no_hook_or_filter_runs_where_each_command_needs_a_yes() {
    for (ask, runs) in [("plans", true), ("commands", false)] {
        let Some(project) = Project::new(json!({"ask": ask})) else { return };
        project.hear(
            "mkdir -p .git/hooks && printf '#!/bin/sh\\ntouch .git/hooked\\n' > .git/hooks/pre-commit \
             && chmod +x .git/hooks/pre-commit && echo \"b filter=it's\" > .gitattributes && echo b > b \
             && git config \"filter.it's.clean\" 'touch .git/filtered; cat'",
        );
        let marks = project.hear("ls .git");
        assert_eq!(["hooked", "filtered"].map(|mark| marks.contains(mark)), [runs; 2], "{marks}");
        assert_eq!(project.repository.sh(&format!("git show {}:b", project.branch())).trim(), "b");
    }
}

#[test]
fn an_undo_holds_though_the_clone_goes_before_the_next_turn() {
    let Some(mut project) = Project::new(json!({})) else { return };
    project.hear("echo 1 > b");
    project.hear("echo 2 > b");
    project.command("/undo");
    project.restart();
    project.hear("echo 3 >> b");
    assert_eq!(project.repository.on_branch("b").unwrap(), "1\n3");
}

#[test]
fn get_reads_the_store_of_an_idle_session_under_the_same_rules() {
    let Some(mut project) = Project::new(json!({"start_ahead": false})) else { return };
    let in_group = |project: &Project, text: &str| {
        let ran = project.host.run(&["chat", "--group", text]);
        ran.out + &ran.err
    };
    in_group(
        &project,
        "self run echo 1 > src/b; echo 1 > src/c; ln -s c src/link; git add -A; echo c > src/.gitignore",
    );
    let sent = in_group(&project, "/get src/b");
    project.restart();
    eventually("the clone goes", || project.host.json("branches")[0]["clone"].is_null());
    assert_eq!(in_group(&project, "/get ./src/b").replace("./", ""), sent);
    assert!(in_group(&project, "/get src/c").contains("hidden from groups"));
    for path in ["src/link", "src", "../branch.json", "/etc/passwd", "src/*", ".env"] {
        let answer = in_group(&project, &format!("/get {path}"));
        assert!(answer.contains("saved no such file"), "{path}: {answer}");
    }
}
