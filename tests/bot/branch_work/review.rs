//! What the import refuses, and what it must not. Each twin merges the same commits without it.

use super::*;

fn project_with(set_up: &str) -> Option<Project> {
    let project = Project::new(json!({}))?;
    project.repository.sh(&format!("{set_up} && git add -A && git commit -qm set-up"));
    project.command("/new");
    Some(project)
}

impl Project {
    fn merge_unchecked(&self) {
        let store = self.folder_of("store").0;
        self.repository.tries(&format!("git pull -q {} refs/saved/head", store.display()));
    }
}

#[test]
fn an_ignored_file_survives_a_link_that_takes_its_folders_place() {
    let Some(project) =
        project_with("mkdir config && echo x > config/a && echo MINE > config/.env")
    else {
        return;
    };
    let heard = project.hear("git mv config settings; ln -s settings config");
    assert!(heard.contains("would delete") && project.repository.branches().is_empty(), "{heard}");
    project.merge_unchecked();
    assert!(!project.repository.tries("cat config/.env"));
}

#[test]
fn a_script_that_a_hook_links_to_or_a_filter_names_is_refused() {
    let script = "printf '#!/bin/sh\\ncat\\n' > src/run && chmod +x src/run";
    for named in [
        "ln -s ../../src/run .git/hooks/post-merge",
        "git config filter.x.smudge 'sh src/run' && echo '*.x filter=x' > .gitattributes",
    ] {
        let Some(project) = project_with(&format!("{script} && {named}")) else { return };
        let heard = project.hear("printf '#!/bin/sh\\ntouch ../ran\\n' > src/run; echo > z.x");
        assert!(
            heard.contains("could run it") && project.repository.branches().is_empty(),
            "{heard}"
        );
        project.merge_unchecked();
        assert!(project.folder.path().join("ran").exists(), "{named}");
    }
}

#[test]
fn a_file_that_the_users_git_would_filter_never_lands_raw() {
    for has_filter in [true, false] {
        let config =
            if has_filter { "git config filter.crypt.clean 'tr A-Z N-ZA-M'" } else { "true" };
        let Some(project) =
            project_with(&format!("echo '*.vault filter=crypt' > .gitattributes && {config}"))
        else {
            return;
        };
        let heard = project.hear("echo PLAIN > a.vault; echo 1 > b");
        assert_eq!(heard.contains("would filter"), has_filter, "{heard}");
        assert!(project.repository.on_branch("b").is_some());
        project.hear("git add -A && git commit -qm raw");
        assert_eq!(project.repository.on_branch("a.vault").is_none(), has_filter);
    }
}

#[test]
fn a_link_may_become_a_folder_and_a_tracked_ignored_file_may_come_back() {
    let Some(project) = project_with(
        "ln -s src lib && echo old > kept.log && git add kept.log && echo '*.log' >> .gitignore",
    ) else {
        return;
    };
    project.hear("rm lib kept.log && mkdir lib && echo 1 > lib/b");
    assert_eq!(project.repository.on_branch("lib/b").unwrap(), "1");
    project.hear("git checkout -q main kept.log");
    assert_eq!(project.repository.on_branch("kept.log").unwrap(), "old");
}

#[test]
fn a_merge_may_bring_the_users_own_change_to_a_hook_and_no_older_one() {
    let hooks = "git config core.hooksPath on && mkdir on && echo old > on/post-merge";
    let Some(project) = project_with(hooks) else { return };
    project.hear("echo 1 > b");
    project.repository.sh("echo new > on/post-merge && git commit -qam new");
    project.hear("git merge -q --no-edit main");
    assert_eq!(project.repository.on_branch("on/post-merge").unwrap(), "new");
    let heard = project.hear("git checkout -q main~ on && git reset -q --hard $(git commit-tree -m m -p HEAD -p main~ $(git write-tree))");
    assert!(heard.contains("could run it"), "{heard}");
    assert_eq!(project.repository.on_branch("on/post-merge").unwrap(), "new");
}
