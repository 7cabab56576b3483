//! What reaches the clone from the user's repository and from its remote, and what does not.

use super::*;

#[test]
fn the_users_refs_and_other_sessions_branches_reach_the_clone_and_a_moved_one_stays() {
    let Some(project) = Project::new(json!({})) else { return };
    project.repository.sh("git branch theirs && git branch gone");
    project.hear("echo 1 > b && git branch -f theirs $(git commit-tree -m moved HEAD^{tree})");
    project.hear_as("owner", "echo other > c");
    project.repository.sh("echo two > src/a && git commit -qam second && git tag v1 \
         && git branch -f theirs && git branch -qD gone");
    let heard = project
        .hear("git log --no-walk --format=%s v1 theirs; git show main:src/a; git branch | wc -l");
    assert!(["second", "moved", "two", "4"].iter().all(|it| heard.contains(it)), "{heard}");
    assert!(heard.contains("which has moved on"), "{heard}");
    assert!(!project.hear("git rebase main").contains("which has moved on"));
    assert!(project.titles().ends_with("second first"));
    assert!(project.command("/diff all").contains("1 file (+1 -0)"));
}

#[test]
fn what_a_turn_takes_from_its_base_is_not_reported_as_its_own_change() {
    for (script, own) in [
        ("git rebase main", None),
        ("git merge --no-edit main", None),
        ("git rebase main && echo more >> moved", Some("1 file (+1 -0)")),
        ("git rebase main && git rm -q moved", Some("1 file (+0 -1)")),
        ("git rebase main && echo 2 > c", Some("1 file (+1 -0)")),
        ("git merge --no-edit main && echo 2 > b", Some("1 file (+1 -1)")),
    ] {
        let Some(project) = Project::new(json!({})) else { return };
        project.hear("echo 1 > b");
        project.repository.sh("echo users > moved && git add moved && git commit -qm second");
        let heard = project.hear(script);
        assert_eq!(heard.contains("Changed"), own.is_some(), "{heard}");
        assert!(heard.contains(own.unwrap_or_default()), "{heard}");
        assert!(heard.contains("from its base"), "{heard}");
        let diff = project.command("/diff");
        assert!(diff.contains(own.unwrap_or("changed no file")), "{diff}");
        assert!(diff.contains("from its base") && !diff.contains("+users"), "{diff}");
    }
}

#[test]
fn work_that_a_rebase_leaves_off_the_branch_is_shown_without_the_bases() {
    for (users, script, own) in [
        ("true", "git rebase main; git checkout --detach; echo mine > d", "+mine"),
        ("echo theirs > b", "git rebase main", "+theirs"),
    ] {
        let Some(project) = Project::new(json!({})) else { return };
        project.hear("echo 1 > b");
        project.repository.sh(&format!("{users}; echo users > moved; git add .; git commit -qm 2"));
        project.hear(script);
        let diff = project.command("/diff");
        assert!(
            diff.contains("1 file") && diff.contains(own) && !diff.contains("+users"),
            "{diff}"
        );
    }
}

#[test]
fn a_turn_stays_its_own_change_once_the_base_has_it_and_so_does_going_back() {
    let Some(project) = Project::new(json!({})) else { return };
    project.hear("echo 1 > b");
    project.repository.sh("git merge -q $(git branch --list 'ringclaw/*')");
    project.hear("true");
    let diff = project.command("/diff");
    assert!(diff.contains("1 file (+1 -0)") && !diff.contains("from its base"), "{diff}");
    let heard = project.hear("git reset -q --hard HEAD~");
    assert!(heard.contains("1 file (+0 -1)") && !heard.contains("from its base"), "{heard}");
}

#[test]
fn a_session_that_has_changed_nothing_follows_its_base() {
    let Some(project) = Project::new(json!({})) else { return };
    project.hear("true");
    project.repository.sh("echo two > src/a && git commit -qa --amend -m again");
    let heard = project.hear("cat src/a; git fsck");
    assert!(
        heard.contains("two") && !heard.contains("moved") && !heard.contains("error"),
        "{heard}"
    );
    assert_eq!(project.repository.branches(), [""; 0]);

    project.hear("echo 1 > b");
    project.command("/undo");
    assert!(project.command("/get b").contains("next turn"));
    project.repository.sh("git commit -q --allow-empty -m later");
    project.hear("echo 2 > b");
    assert!(
        project.repository.on_branch("b").is_some() && project.titles().ends_with("later again")
    );
}

#[test]
fn a_first_start_does_not_wait_for_the_mirror_and_the_history_follows() {
    let Some(mut project) = Project::new(json!({})) else { return };
    project.host.set("start_ahead", json!(false));
    project.command("/reload");
    project.repository.sh("git commit -q --allow-empty -m second");
    project.hear("true");
    project.command("/new");
    project.host.ok(&["branches", "--prune"]);
    // Whoever holds this lock seems to be copying a long history.
    let mirrors = Repository(project.host.path("mirrors"));
    let writer = std::fs::File::open(mirrors.0.join(mirrors.sh("ls */writer.lock"))).unwrap();
    writer.lock().unwrap();
    mirrors.sh("rm -rf */mirror.json */mirror.git");
    let count =
        |speaker| project.hear_as(speaker, "echo x >> b; echo $(git rev-list --count main)commits");
    assert!(count("owner").contains("1commits"));
    drop(writer);
    eventually("the history follows", || count("owner").contains("2commits"));
    assert!(project.repository.on_branch("b").is_some());
    project.repository.is_sound();

    // Once it is idle, its store borrows the base's files as any other does.
    let (store, file) =
        (project.folder_of("store"), project.repository.sh("git rev-parse main:src/a"));
    let has_own_copy =
        || store.tries(&format!("git verify-pack -v objects/pack/*.idx | grep {file}"));
    assert!(has_own_copy());
    project.restart();
    eventually("its copy goes", || !has_own_copy());
    assert!(project.hear_as("owner", "git fsck && cat src/a").contains("done: one"));
}

#[test]
fn the_remote_is_fetched_before_a_turn_and_the_users_refs_stay() {
    let Some(project) = Project::new(json!({})) else { return };
    let colleague = project.with_remote();
    project.command("/new");
    colleague.sh("echo theirs > src/a && git commit -qam theirs && git push -q");
    let state = "git for-each-ref; find .git -type f | sort";
    let before = project.repository.sh(state);
    // A turn does not wait long for the remote, so on a busy machine a later one has the news.
    eventually("the agent has the remote's commit", || {
        project.hear("cat src/a").contains("theirs")
    });
    assert_eq!(project.repository.sh(state), before);

    let heard = project.hear("git fetch && git pull && echo FETCHED; git push");
    assert!(heard.contains("FETCHED") && heard.contains("/push"), "{heard}");
    project.hear("echo 1 > b");
    assert!(project.titles().ends_with("theirs first"));
    project.repository.is_sound();
}

#[test]
fn a_fetch_that_fails_is_said_once_and_holds_no_turn_up() {
    let Some(project) = Project::new(json!({})) else { return };
    project.with_remote();
    project.repository.sh("git remote set-url origin ../gone");
    eventually("the failure is said", || project.hear("true").contains("could not be fetched"));
    assert!(!project.hear("echo 1 > b").contains("fetched"));
    assert!(project.repository.on_branch("b").is_some());
}

#[test]
fn commits_that_the_user_adds_or_amends_reach_the_clone_and_are_pushed() {
    for edit in ["-m added", "--amend -m amended"] {
        let Some(project) = Project::new(json!({"push": true})) else { return };
        let colleague = project.with_remote();
        project.hear("echo 1 > b");
        let name = project.branch();
        project.repository.sh(&format!(
            "git switch -q {name} && echo USERS > b && git commit -qa {edit} && git switch -q main"
        ));
        assert!(project.command("/push").contains("Pushed"));
        assert_eq!(colleague.sh(&format!("git fetch -q && git show origin/{name}:b")), "USERS");
        assert!(project.hear("cat b; echo 2 >> b").contains("USERS"));
        assert_eq!(project.repository.on_branch("b").unwrap(), "USERS\n2");
        project.command("/undo");
        assert!(project.command("/undo").contains("You have added commits"));
        assert_eq!(project.repository.on_branch("b").unwrap(), "USERS");
    }
}

#[test]
fn a_push_refuses_the_users_unpushed_commits_however_they_came_along() {
    let copy = "git cherry-pick main";
    for (bring, is_pushed) in [
        ("git rebase main", false),
        ("git merge main", false),
        (copy, false),
        ("git merge -q --squash main && git commit -qm squashed", false),
        ("true", true),
    ] {
        let Some(project) = Project::new(json!({"push": true})) else { return };
        project.with_remote();
        project.hear("echo 1 > b");
        project.repository.sh("echo private > src/a && git commit -qam private");
        project.hear(bring);
        let said = project.command("/push");
        let remote = Repository(project.folder.path().join("remote"));
        assert_eq!(remote.on_branch("b").is_some(), is_pushed, "{bring}: {said}");
    }
}

#[test]
fn no_agent_finds_a_stash_a_staged_or_dropped_secret_or_another_sessions_unsaved_work() {
    let Some(project) = Project::new(json!({})) else { return };
    project.repository.sh("echo STASHED > src/a && git stash -q && echo STAGED > x && git add x \
         && git rm -qf x && echo DROPPED > y && git add y && git commit -qm oops");
    project.hear_as("owner", "echo UNSAVED > c && git stash -uq");
    let finds = |speaker, word: &str| {
        project
            .hear_as(speaker, "git cat-file --batch-all-objects --batch | tr -cd A-Z")
            .contains(word)
    };
    assert!(finds("owner", "UNSAVED") && finds("operator", "DROPPED"));
    assert!(!["STASHED", "STAGED", "UNSAVED"].iter().any(|word| finds("operator", word)));

    project.repository.sh("git reset -q --hard HEAD~");
    eventually("the dropped commit leaves the mirror", || {
        project.command("/new");
        !finds("operator", "DROPPED")
    });
    // The session that began on that commit has a copy of its own.
    Repository(project.host.path("mirrors")).sh("git -C */mirror.git gc -q --prune=now");
    project.repository.sh("git reflog expire --expire=now --all && git gc -q --prune=now");
    assert!(project.hear_as("owner", "git fsck && git show HEAD:y").contains("DROPPED"));
}

#[test]
fn a_partial_sparse_clone_and_a_branch_called_ringclaw_work() {
    let partial = "mkdir far && echo far > far/x && git add . && git commit -qm far \
        && git config uploadpack.allowFilter true && mv $PWD ../first && mkdir ../shop && cd ../shop \
        && git clone -q --filter=blob:none --sparse file://$PWD/../first . && git sparse-checkout add src";
    for shape in [partial, "git branch ringclaw"] {
        let Some(project) = Project::new(json!({})) else { return };
        project.repository.sh(shape);
        project.command("/new");
        for text in ["1", "2"] {
            let heard = project.hear(&format!("cat src/a && echo {text} > src/b"));
            assert!(heard.contains("one"), "{heard}");
            assert_eq!(
                project.repository.sh(&format!("git show {}:src/b", project.branch())),
                text,
                "{heard}"
            );
        }
        assert_eq!(
            project.repository.sh(&format!("git diff --name-only HEAD {}", project.branch())),
            "src/b"
        );
        project.command("/undo");
        assert!(project.hear("cat src/b").contains('1'));
    }
}

#[test]
fn pulling_what_the_mirror_got_during_the_turn_is_no_commit_of_the_agents() {
    let Some(project) = Project::new(json!({})) else { return };
    let colleague = project.with_remote();
    project.command("/new");
    project.hear("echo 1 > b");
    let (clone, pull) = (
        project.folder_of("clone"),
        "git switch -q main && git pull -q && cat src/a && git switch -q -",
    );
    let turn = project.host.spawn(&[
        "chat",
        &format!("self run touch .git/begun; until [ -e .git/go ]; do sleep 0.02; done; {pull}"),
    ]);
    eventually("the turn begins", || clone.0.join(".git/begun").exists());
    colleague.sh("echo THEIRS > src/a && git commit -qam theirs && git push -q");
    project.repository.sh("git fetch -q");
    // Another session's turn makes the mirror level.
    project.hear_as("owner", "true");
    clone.sh("touch .git/go");
    assert!(crate::bot::finish(turn).out.contains("THEIRS"));
    assert_eq!(project.repository.on_branch("b").unwrap(), "1");
}
