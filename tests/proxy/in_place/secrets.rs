//! A secret in a git folder that the agent would read as it is: it has no private one, or only reads.

use super::*;

/// Makes a repository with a commit, whose remote's address holds this login.
fn with_login(folder: &str, login: &str) -> String {
    format!(
        "(git init -q {folder} && cd {folder} && {COMMIT} --allow-empty -m HISTORY && \
         git remote add up https://{login}@example.invalid/a)"
    )
}

#[test]
fn a_read_only_workspace_shows_no_git_folder_that_holds_a_secret() {
    for project in Project::mounted().chain(Project::twins().skip(1)) {
        project.host.sh(&format!(
            "{}; {}; git clone -q --bare a/b bare; git -C bare config http.extraHeader 'Authorization: TOKEN'",
            with_login("a/b", "me:TOKEN"),
            with_login("plain", "me"),
        ));
        let mut client = project.start_with(&[], "work");
        for (folder, has_secret) in [("a/b/.git", true), ("bare", true), ("plain/.git", false)] {
            let look = format!("cat {folder}/config; git --git-dir={folder} log");
            let heard = project.turn(&mut client, &look);
            assert_eq!(heard.contains("TOKEN"), has_secret && !project.is_sandboxed, "{heard}");
            assert_eq!(heard.contains("HISTORY"), !has_secret || !project.is_sandboxed, "{heard}");
        }
    }
}

#[test]
fn landlock_refuses_a_workspace_while_a_git_folder_holds_a_secret() {
    if !has_backend("landlock") || !has_program("git") {
        return;
    }
    for flags in [WRITE, &[]] {
        let project = Project::new("landlock", true);
        project.host.sh("git remote add up https://me:TOKEN@example.invalid/a");
        let mut start = project.place.command(flags, PROBE);
        let refused = start.stdin(Stdio::null()).stderr(Stdio::piped()).output().unwrap();
        assert!(!refused.status.success(), "{refused:?}");
        assert!(String::from_utf8_lossy(&refused.stderr).contains("remote.url"), "{refused:?}");
        project.host.sh("git remote set-url up https://me@example.invalid/a");
        let mut client = project.start_with(flags, "work");
        assert!(project.turn(&mut client, "git remote -v").contains("example.invalid"));
    }
}

#[test]
fn a_secret_in_a_repository_that_the_agent_made_is_hidden_too_and_a_clean_one_stays_writable() {
    for project in Project::twins() {
        let mut client = project.start();
        project.turn(&mut client, "git init -q app");
        project.host.sh("git -C app remote add up https://me:TOKEN@example.invalid/a");
        project.host.sh("git init -q --bare build/a.git");
        let heard = project.turn(&mut client, "cat app/.git/config; rm -r build");
        assert_eq!(heard.contains("TOKEN"), !project.is_sandboxed, "{heard}");
        assert!(!project.place.path("work/build").exists(), "{heard}");
        assert!(project.host.sh("git -C app remote -v").contains("TOKEN"));
    }
}

#[test]
fn a_repository_with_no_private_folder_keeps_its_token() {
    for project in Project::twins() {
        project.host.sh(&with_login(".vscode/early", "me:TOKEN"));
        let mut client = project.start();
        project.host.sh(&["late", ".vscode/late"].map(|it| with_login(it, "me:TOKEN")).join(";"));
        project.host.sh(&with_login("plain", "me"));
        for folder in [".vscode/early", ".vscode/late", "late"] {
            let heard = project.turn(&mut client, &format!("cat {folder}/.git/config"));
            assert_eq!(heard.contains("TOKEN"), !project.is_sandboxed, "{folder}: {heard}");
            // Git saves its config by renaming, which must not uncover it.
            project.host.sh(&format!("git -C {folder} config user.name B"));
        }
        let heard = project
            .turn(&mut client, "git -C plain log; mv late/.git moved; cat */config */.git/config");
        assert!(heard.contains("HISTORY"), "{heard}");
        assert_eq!(heard.contains("TOKEN"), !project.is_sandboxed, "{heard}");
        assert_eq!(project.host.tries("git -C late remote get-url up"), project.is_sandboxed);
    }
}

#[test]
fn a_secret_of_a_submodule_or_a_worktree_counts_for_the_whole_git_folder() {
    let address = "https://me:TOKEN@example.invalid/a";
    let submodule = format!("{SUBMODULE}; git -C libs/a remote set-url origin {address}");
    for (setup, folder) in [
        (format!("{submodule}; git submodule -q deinit -f libs/a"), "work"),
        (format!("{submodule}; git worktree add -q ../linked"), "linked"),
        (
            "git config extensions.worktreeConfig true; git worktree add -q ../linked; \
             git -C ../linked config --worktree http.extraHeader 'Authorization: TOKEN'"
                .into(),
            "work",
        ),
    ] {
        for project in Project::twins() {
            project.host.sh(&setup);
            let mut client = project.start_with(&[], folder);
            let heard = project
                .turn(&mut client, &format!("grep -rhi token {}", project.place.name("work/.git")));
            assert_eq!(heard.contains("TOKEN"), !project.is_sandboxed, "{setup}: {heard}");
        }
    }
}

#[test]
fn a_secret_that_appears_between_turns_is_hidden_or_the_prompt_is_refused() {
    let steps = [
        (with_login("new", "me:TOKEN"), "new/.git"),
        ("git clone -q --bare new bare; git -C bare config github.token TOKEN".into(), "bare"),
        ("git -C plain config github.token TOKEN".into(), "plain/.git"),
        (format!("rm -rf new; {}", with_login("new", "me:TOKEN")), "new/.git"),
    ];
    for flags in [WRITE, &[]] {
        for project in Project::twins() {
            let mut client = project.start_with(flags, "work");
            project.host.sh(&with_login("plain", "me"));
            assert!(project.turn(&mut client, "git -C plain log").contains("HISTORY"));
            for (step, folder) in &steps {
                project.host.sh(step);
                let heard = project.turn(&mut client, &format!("cat {folder}/config"));
                assert_eq!(heard.contains("TOKEN"), !project.is_sandboxed, "{step}: {heard}");
                assert_eq!(heard.contains("holds a secret"), project.is_sandboxed, "{heard}");
            }
            assert!(!project.turn(&mut client, "true").contains("holds a secret"));
        }
        for backend in backends().filter(|&it| it != "bubblewrap" && has_program("git")) {
            let project = Project::new(backend, true);
            let mut client = project.start_with(flags, "work");
            project.host.sh(&with_login("new", "me:TOKEN"));
            for _ in 0..2 {
                client.begin("self run cat new/.git/config");
                let reply = client.reply().to_string();
                assert!(reply.contains("cannot hide") && !reply.contains("TOKEN"), "{reply}");
            }
            project.host.sh("git -C new remote set-url up https://me@example.invalid/a");
            assert!(project.turn(&mut client, "cat new/.git/config").contains("me@"));
        }
    }
}

#[test]
fn a_workspace_that_is_moved_takes_no_more_prompts() {
    for flags in [WRITE, &[]] {
        for project in Project::twins() {
            let mut client = project.start_with(flags, "work");
            project.turn(&mut client, "true");
            project.host.sh(&format!("{}; mv ../work ../moved", with_login("new", "me:TOKEN")));
            // A sandbox keeps the folder at its old path, and the twin needs a link for that.
            if !project.is_sandboxed {
                std::os::unix::fs::symlink("moved", project.place.path("work")).unwrap();
            }
            client.begin("self run cat new/.git/config");
            let reply = client.reply().to_string();
            assert_eq!(reply.contains("TOKEN"), !project.is_sandboxed, "{reply}");
        }
    }
}
