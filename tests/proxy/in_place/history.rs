//! The agent's private git folder, and what of its work shows in the user's repository.

use super::*;

const STATE: &str = "git log -1 --format=%s; git status -sb";

#[test]
fn the_agent_reads_neither_a_token_nor_a_stash_nor_a_reflog_in_any_repository() {
    for project in Project::mounted().chain(Project::twins().skip(1)) {
        project.host.sh(&format!("{SUBMODULE}; git clone -q ../lib nested"));
        let folders = [".", "libs/a", "nested"];
        let ids = folders.map(|folder| {
            project.host.sh(&format!(
                "cd {folder}; git config user.name A; git config user.email a@b; \
                 git remote add up https://me:TOKEN@example.invalid/a; \
                 git commit -q --allow-empty -m DROPPED; git reset -q HEAD~; \
                 echo STASHED > s; git add s; git stash -q; git rev-parse stash:s"
            ))
        });
        let mut client = project.start();
        for (folder, id) in folders.iter().zip(ids) {
            let look = format!(
                "cd {folder}; git remote -v; grep -rh me: .git; git cat-file -p {id}; git reflog"
            );
            let heard = project.turn(&mut client, &look);
            for secret in ["TOKEN", "STASHED", "DROPPED"] {
                assert_eq!(heard.contains(secret), !project.is_sandboxed, "{folder}: {heard}");
            }
        }
    }
}

#[test]
fn the_agent_cannot_delete_history() {
    for wreck in [
        "rm -rf .git/* .git",
        "git branch -D side; git reflog expire --expire=now --all; git gc -q --prune=now",
    ] {
        for project in Project::mounted().chain(Project::twins().skip(1)) {
            project
                .host
                .sh("git switch -qc side; git commit -q --allow-empty -m only; git switch -q -");
            let mut client = project.start();
            let heard = project.turn(&mut client, wreck);
            assert_eq!(project.host.tries("git log side"), project.is_sandboxed, "{heard}");
            if project.is_sandboxed {
                let heard = project.turn(&mut client, &format!("{COMMIT} --allow-empty -m next"));
                assert_eq!(project.host.sh(STATE), "next\n## main", "{heard}");
                project.host.is_sound();
            }
        }
    }
}

#[test]
fn commits_branches_stashes_and_the_index_show_on_both_sides() {
    for project in Project::sandboxed() {
        project.host.sh("echo mine > s; git add s; git stash -q");
        let mut client = project.start();
        let mut turn = |script: &str| project.turn(&mut client, script);
        project.host.sh("git commit -q --allow-empty -m users; echo staged > b; git add b");
        let heard =
            turn(&format!("git switch -qc topic; {COMMIT} -m agents; echo c > c; git add c"));
        assert!(!heard.contains("RingClaw:"), "{heard}");
        assert_eq!(project.host.sh(STATE), "agents\n## topic\nA  c");
        assert_eq!(
            project.host.sh("git show HEAD:b; git log -1 --format=%s HEAD~"),
            "staged\nusers"
        );
        let stashes = || project.host.sh("git stash list | wc -l; git status -s");
        let heard = turn("git stash -q");
        assert_eq!(stashes(), "2", "{heard}");
        let heard = turn("git stash pop -q");
        assert_eq!(stashes(), "1\nA  c", "{heard}");
        let heard = turn("git switch -q main; git merge -q topic; git branch -d topic; git tag v1");
        assert_eq!(
            project.host.sh("git branch; git tag; git status -s"),
            "* main\nv1\nA  c",
            "{heard}"
        );
        let heard = turn("git switch -q --detach HEAD~");
        assert_eq!(project.host.sh(STATE), "users\n## HEAD (no branch)\nA  c", "{heard}");
        project.host.is_sound();
    }
}

#[test]
fn if_the_user_commits_during_the_turn_the_agents_commit_is_kept_on_a_branch() {
    for project in Project::mounted() {
        let (mut client, script) =
            (project.start(), format!("echo two > src/a; {COMMIT} -am mine"));
        let heard = project.turn_with(&mut client, "git commit -q --allow-empty -m users", &script);
        assert_eq!(project.host.sh(STATE), "users\n## main\n M src/a");
        assert_eq!(project.host.on_branch("src/a").as_deref(), Some("two"), "{heard}");
        let branch = &project.host.branches()[0];
        let commit = project.host.sh(&format!("git rev-parse --short=8 {branch}"));
        assert!(heard.contains(branch) && heard.contains(&format!("match {commit}")), "{heard}");
        let heard = project.turn(&mut client, "git log -1 --format=%s");
        assert!(heard.contains("users") && !heard.contains("RingClaw:"), "{heard}");
    }
}

#[test]
fn a_commit_that_the_review_refuses_is_kept_in_the_store() {
    for project in Project::mounted() {
        let mut client = project.start();
        let heard = project.turn(&mut client, &format!("git add -f .env; {COMMIT} -m mine"));
        assert!(heard.contains("which your repository ignores"), "{heard}");
        assert_eq!(project.host.sh(STATE), "first\n## main");
        client.close();
        project.start().close();
        let log = "git --git-dir ../ringclaw/in-place/*/*/saved.git log --all --format=%s";
        assert!(project.host.sh(log).contains("mine") && project.host.branches().is_empty());
    }
}

#[test]
fn a_conflict_spans_two_turns_and_two_proxies() {
    for (project, restarts) in
        [false, true].into_iter().flat_map(|is| Project::mounted().map(move |it| (it, is)))
    {
        project.host.sh("git switch -qc side; echo side > src/a; git commit -qam side; \
             git switch -q main; echo main > src/a; git commit -qam main");
        let mut client = project.start();
        let heard = project.turn(&mut client, "git rebase side");
        assert!(heard.contains("an unfinished rebase"), "{heard}");
        assert_eq!(project.host.sh(STATE), "main\n## main\n M src/a");
        if restarts {
            client.close();
            client = project.start();
        }
        let finish = "echo both > src/a; git add src/a; GIT_EDITOR=true git rebase --continue";
        let heard = project.turn(&mut client, finish);
        assert_eq!(
            project.host.sh("git log --format=%s | xargs; git status -sb"),
            "main side first\n## main",
            "{heard}"
        );
        assert_eq!(project.host.sh("git show HEAD:src/a"), "both");
    }
}

#[test]
fn a_commit_outlasts_a_proxy_that_ends_or_is_killed_within_the_turn() {
    for (project, is_killed) in
        [false, true].into_iter().flat_map(|is| Project::mounted().map(move |it| (it, is)))
    {
        let mut client = project.start();
        client.begin(&format!(
            "self run {COMMIT} --allow-empty -m mine; touch made; tail -f /dev/null"
        ));
        eventually("it has committed", || project.place.path("work/made").exists());
        if is_killed {
            drop(client);
            project.turn(&mut project.start(), "true");
        } else {
            client.close();
        }
        assert_eq!(
            project.host.sh("git log -1 --format=%s"),
            "mine",
            "{}",
            project.place.read("log")
        );
    }
}

const SIDE: &str = "git switch -qc side; echo side > src/a; echo s > s; git add s; git commit -qam side; git switch -q main";

#[test]
fn the_agent_cannot_empty_a_merge_of_the_users() {
    for project in Project::mounted() {
        project.host.sh(&format!("{SIDE}; git merge -q --no-ff --no-commit side"));
        let heard = project.turn(&mut project.start(), "git reset -q");
        assert!(heard.contains("you have an unfinished merge"), "{heard}");
        assert_eq!(project.host.sh("git commit -qm merged; git show HEAD:s"), "s");
    }
}

#[test]
fn what_the_user_stages_during_the_turn_stays_staged() {
    for project in Project::mounted() {
        let (mut client, stage) = (project.start(), "echo agent > src/a; git add src/a");
        let heard = project.turn_with(&mut client, "echo user > src/a; git add src/a", stage);
        assert_eq!(project.host.sh("git show :src/a"), "user", "{heard}");
        assert!(heard.contains("you staged"), "{heard}");
        let heard = project.turn_with(&mut client, "echo b > b; git add b", stage);
        assert_eq!(project.host.sh("git show :src/a :b"), "agent\nb", "{heard}");
    }
}

#[test]
fn a_file_that_the_agents_git_could_not_filter_is_named() {
    for project in Project::mounted() {
        project.host.sh("git config filter.x.clean cat; git config filter.x.smudge cat; \
             echo 's filter=x' > .gitattributes; git add .gitattributes; git commit -qm filter");
        project.host.sh(SIDE);
        let heard = project.turn(&mut project.start(), "git switch -q side");
        assert_eq!(heard.matches("lacks your filter").count(), 1, "{heard}");
    }
}

#[test]
fn a_refused_stash_outlasts_the_proxy_and_one_that_the_user_took_goes() {
    for project in Project::mounted() {
        let (secret, mut client) = (project.place.read("work/.env"), project.start());
        project.turn(&mut client, "git stash -qa");
        client.close();
        let mut client = project.start();
        let heard = project.turn(&mut client, "git stash pop -q; echo two > src/a; git stash -q");
        assert_eq!(project.place.read("work/.env"), secret, "{heard}");
        project.host.sh("git stash pop -q; git checkout -q .");
        project.turn(&mut client, "git stash pop");
        assert_eq!(project.host.sh("git status -s"), "");
    }
}

#[test]
fn a_commit_that_only_the_agents_reflog_reaches_is_kept() {
    for project in Project::mounted() {
        let mut client = project.start();
        project.turn(&mut client, &format!("{COMMIT} --allow-empty -m astray; git reset -q HEAD~"));
        client.close();
        project.start().close();
        let log = "git --git-dir ../ringclaw/in-place/*/*/saved.git log --all --format=%s";
        assert!(project.host.sh(log).contains("astray"));
    }
}

#[test]
fn the_user_hears_that_an_unfinished_rebase_would_overwrite_what_they_moved_on_to() {
    for project in Project::mounted() {
        project.host.sh(&format!("{SIDE}; echo main > src/a; git commit -qam main"));
        let mut client = project.start();
        project.turn(&mut client, "git rebase side");
        assert!(!project.turn(&mut client, "true").contains("You have moved on"));
        project.host.sh("git switch -qf side");
        assert!(project.turn(&mut client, "true").contains("You have moved on"));
    }
}

#[test]
fn a_bare_repository_keeps_its_history_and_its_token() {
    for project in Project::mounted().chain(Project::twins().skip(1)) {
        project.host.sh("git clone -q --bare . bare.git; \
             git -C bare.git remote add up https://me:Zq8xK2mP9vLw@git.corp.invalid/a");
        let heard = project.turn(&mut project.start(), "cat bare.git/config; rm -rf bare.git");
        assert_eq!(heard.contains("Zq8xK2mP9vLw"), !project.is_sandboxed, "{heard}");
        assert_eq!(project.host.tries("git --git-dir bare.git log main"), project.is_sandboxed);
    }
}

#[test]
fn settings_that_the_user_checks_out_after_the_last_turn_stay() {
    for project in Project::twins().take(1) {
        project.host.sh("git switch -qc side; mkdir .vscode; echo {} > .vscode/settings.json; \
             git add -f .vscode; git commit -qm side; git switch -q main");
        let mut client = project.start();
        project.turn(&mut client, "true");
        project.host.sh("git switch -q side; echo X > .envrc");
        client.close();
        assert!(project.place.path("work/.vscode/settings.json").exists());
        assert!(!project.place.path("work/.envrc").exists());
    }
}
