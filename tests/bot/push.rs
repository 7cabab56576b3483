//! `/push`, to a bare repository on this disk.

use serde_json::{Value, json};

use super::branches::Project;
use crate::repository::Repository;

/// With a remote that has `main`, and one turn's work on the operator's branch.
fn project(may_push: impl Into<Value>) -> Option<(Project, Repository, String)> {
    project_under("bubblewrap", may_push)
}

fn project_under(
    backend: &str,
    may_push: impl Into<Value>,
) -> Option<(Project, Repository, String)> {
    let project = Project::under(backend, json!({"push": may_push.into()}))?;
    project
        .repository
        .sh("git clone -q --bare . ../remote && git remote add origin ../remote && git fetch -q");
    project.work("operator", "echo work > done");
    let (remote, branch) =
        (project.folder.path().join("remote"), project.repository.branches().remove(0));
    Some((project, Repository(remote), branch))
}

#[test]
fn only_the_key_lets_a_branch_be_pushed() {
    for may_push in [false, true] {
        let Some((project, remote, _)) = project(may_push) else { return };
        project.host.run(&["chat", "--as", "guest", "/push"]).failed_with("Only an owner");
        let ran = project.host.run(&["chat", "/Push."]);
        assert_eq!(remote.on_branch("done").is_some(), may_push, "{ran:?}");
        assert_eq!(ran.err.contains("agents.probe.push"), !may_push);
        assert_eq!(project.host.audited("branch_pushed").len(), usize::from(may_push));
    }
}

#[test]
fn a_push_sends_one_branch_runs_nothing_and_relays_the_link() {
    for backend in ["bubblewrap", "landlock"] {
        let Some((project, remote, branch)) = project_under(backend, true) else { continue };
        let hook = |path: &str, script: &str| {
            format!("printf '#!/bin/sh\\n{script}\\n' > {path} && chmod +x {path}")
        };
        remote.sh(&hook("hooks/post-receive", "echo Open https://example.com/pull/new to review"));
        project.repository.sh(&hook(".git/hooks/pre-push", "touch ../ran"));
        project
            .repository
            .sh("git tag -am v1 v1 && git config push.followTags true && git branch private");
        project.work("operator", "git tag agents && git config core.sshCommand 'touch ../ran' && git remote add origin ../other");

        let said = project.host.say("operator", "/push");
        assert_eq!(said, format!("Pushed {branch} to origin.\nhttps://example.com/pull/new"));
        assert_eq!(
            remote.sh("git for-each-ref --format='%(refname:short)'"),
            format!("main\n{branch}")
        );
        assert!(!project.folder.path().join("ran").exists());
        project.repository.sh("git push -q origin private && test -f ../ran");
    }
}

#[test]
fn the_users_own_commits_are_not_published() {
    let Some((project, remote, _)) = project(true) else { return };
    project.repository.sh("echo private > src/a && git commit -qam private");
    project.host.say("operator", "/new");
    project.work("operator", "echo more > more");
    project.host.run(&["chat", "/push"]).failed_with("commits of your own");
    assert_eq!(remote.branches(), [""; 0]);

    // The remote has the base now, beneath a commit that the host has never seen.
    project
        .repository
        .sh("git push -q origin main && git clone -q ../remote ../other && cd ../other \
         && git -c user.name=B -c user.email=b@c commit -q --allow-empty -m later && git push -q");
    project.host.say("operator", "/push");
    assert_eq!(remote.on_branch("more").as_deref(), Some("more"));
}

#[test]
fn a_push_replaces_its_own_commits_and_nobody_elses() {
    let Some((project, remote, branch)) = project(true) else { return };
    project.host.say("operator", "/push");
    project.work("operator", "echo better > done && git commit -qa --amend -m better");
    project.host.say("operator", "/push");
    assert_eq!(remote.on_branch("done").as_deref(), Some("better"));

    remote.sh(&format!(
        "git branch -f {branch} $(git -c user.name=B -c user.email=b@c commit-tree -p {branch} -m theirs {branch}^{{tree}})"
    ));
    project.work("operator", "echo best > done");
    project.host.run(&["chat", "/push"]).failed_with("someone else has changed it");
    assert_eq!(remote.sh(&format!("git log -1 --format=%s {branch}")), "theirs");
}

#[test]
fn a_push_that_cannot_be_made_names_the_cause() {
    let Some((project, ..)) = project(true) else { return };
    project.host.run(&["chat", "--as", "owner", "/push"]).failed_with("no branch yet");
    project.host.say("owner", "hello");
    project.host.run(&["chat", "--as", "owner", "/push"]).failed_with("no work");
    project.repository.sh("git remote set-url origin ../gone");
    project.host.run(&["chat", "/push"]).failed_with("../gone");
    project.repository.sh("git remote remove origin");
    project.host.run(&["chat", "/push"]).failed_with("no remote");
}

#[test]
fn with_no_key_a_push_is_a_challenge_for_that_one_commit() {
    let Some((project, remote, _)) = project(Value::Null) else { return };
    let host = &project.host;
    let (id, shown) = host.challenged("/push");
    assert!(
        shown.contains("Change: 1 file +1 -0") && shown.contains("files are unchanged"),
        "{shown}"
    );
    host.ok(&["approval", "deny", &id]);
    host.hears("operator", "was denied");
    assert_eq!(remote.branches(), [""; 0]);

    let (id, _) = host.challenged("/push");
    project.work("operator", "echo unseen > later");
    host.ok(&["approval", &id]);
    host.hears("operator", "Pushed");
    assert!(remote.on_branch("done").is_some() && remote.on_branch("later").is_none());

    for meanwhile in ["/undo", "/close"] {
        project.work("operator", "echo more >> later");
        let (id, _) = host.challenged("/push");
        host.say("operator", meanwhile);
        assert_eq!(host.run(&["approval", &id]).ok, meanwhile == "/undo");
        (meanwhile == "/undo").then(|| host.hears("operator", "has been replaced"));
        assert!(remote.on_branch("later").is_none());
    }
}

#[test]
fn a_change_to_cis_own_files_is_a_challenge_whatever_the_key_says() {
    let Some((project, remote, _)) = project(true) else { return };
    let (host, mut count) = (&project.host, 0);
    for (change, named) in [
        (
            "mkdir -p .github/workflows ci; echo 'run: LOOT ci/run.sh' > .github/workflows/a.yml",
            Some("+run: LOOT"),
        ),
        ("echo 1 > Makefile", None),
        (
            "echo 'include: ci/more.yml' > .gitlab-ci.yml; echo 1 > ci/run.sh",
            Some("may run: `ci/run.sh`"),
        ),
        (
            "echo 'include: [ci/deep.yml, \"/jobs/**.yml\"]' > ci/more.yml",
            Some("change: `ci/more.yml`"),
        ),
        ("echo 'uses: ./tools/act' > ci/deep.yml", Some("change: `ci/deep.yml`")),
        ("mkdir -p jobs/x; echo 1 > jobs/x/n.yml", Some("change: `jobs/x/n.yml`")),
        (
            "mkdir -p tools/act; echo 1 > tools/act/action.yml",
            Some("change: `tools/act/action.yml`"),
        ),
        ("echo 1 > tools/act/index.js", Some("change: `tools/act/index.js`")),
        ("echo 1 > tools/other.yml", None),
        (
            "mkdir -p .github/actions/z/worktrees; echo 1 > .github/actions/z/worktrees/m.js",
            Some("m.js"),
        ),
        ("ln -s tools .gitea", Some("change: `.gitea`")),
    ] {
        count += 1;
        project.work("operator", &format!("{change}; echo {count} > done"));
        if let Some(named) = named {
            let (id, shown) = host.challenged("/push");
            assert!(shown.contains(named), "{shown}");
            assert_ne!(remote.on_branch("done"), Some(count.to_string()));
            host.ok(&["approval", &id]);
            host.hears("operator", "Pushed");
        } else {
            host.say("operator", "/push");
        }
        assert_eq!(remote.on_branch("done"), Some(count.to_string()));
    }
}

#[test]
fn going_back_to_cis_older_files_is_a_change_and_falling_behind_is_none() {
    for (goes_back, unpushed) in [(true, 0), (true, 1), (false, 0)] {
        let Some((project, ..)) = project(true) else { return };
        let publish = "echo 1 >> Jenkinsfile; git add Jenkinsfile; git commit -qm ci; git push -q origin main";
        project.repository.sh(publish);
        (0..unpushed).for_each(|_| _ = project.repository.sh("git commit -qm own --allow-empty"));
        project.host.say("operator", "/new");
        let back = if goes_back { 1 + unpushed } else { 0 };
        project.work("operator", &format!("git reset --hard HEAD~{back}; echo 2 > done"));
        if unpushed == 0 {
            project.repository.sh(publish);
        }
        assert_eq!(project.host.say("operator", "/push").contains("Pending approval"), goes_back);
    }
}
