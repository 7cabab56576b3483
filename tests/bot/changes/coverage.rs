//! Which files a checkpoint holds.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn ignored_files_are_left_out_unless_they_run_unasked_or_git_tracks_them() {
    for index in ["2", "4"] {
        let Some(project) = Project::in_place() else { return };
        project.repository.sh(&format!(
            "printf '.envrc\\r\\n.vscode/\\n.mcp.json\\n/out\\n*.log\\n!keep.log\\n' >> .gitignore \
             && mkdir out && touch out/tracked out/built && git add -f out/tracked \
             && git update-index --index-version {index}"
        ));
        let line = project.turn(
            "mkdir .vscode node_modules; for f in .env .envrc .vscode/tasks.json .mcp.json out/* \
             .git/hooks/post-merge node_modules/x src/x.log src/keep.log; do echo x >> $f; done",
        );
        assert!(line.starts_with("Changed 6 files (+6 -0): "), "{line}");
        let unasked = "`.envrc`, `.git/hooks/post-merge`, `.mcp.json`, `.vscode/tasks.json`.";
        assert!(
            line.ends_with(&format!(
                "`out/tracked` and 1 more. May run without your asking: {unasked}"
            )),
            "{line}"
        );
        project.send("/undo yes");
        let left = "ls -d .git/hooks/post-merge .envrc .vscode src/*.log 2>/dev/null; cat out/*";
        assert_eq!(project.repository.sh(left), "src/x.log\nx");
    }
}

#[test]
fn the_folder_that_git_takes_its_hooks_from_is_named_and_covered() {
    let Some(project) = Project::in_place() else { return };
    project.repository.sh("mkdir -p ci/on own/on && echo /own >> .gitignore");
    let plant = "for f in ci/on/pre-push own/on/pre-push own/notes; do echo x >> $f; done";
    let plain = "Changed 1 file (+1 -0): `ci/on/pre-push`.";
    assert_eq!(project.turn(plant), plain);
    project.repository.sh("git config core.hooksPath .");
    assert_eq!(project.turn(plant), plain);
    project.repository.sh("git config core.hooksPath ./ci/on/");
    assert!(project.turn(plant).ends_with("asking: `ci/on/pre-push`."));
    project.repository.sh("git config core.hooksPath \"$PWD/own/on\"");
    assert!(project.turn(plant).ends_with("asking: `own/on/pre-push`."));
    project.send("/undo yes");
    assert_eq!(project.repository.sh("cat own/on/* | wc -l && wc -l < own/notes"), "3\n4");
}

#[test]
fn what_only_the_users_own_ignore_file_matches_is_left_out() {
    let Some(project) = Project::in_place() else { return };
    assert!(project.turn("echo x > one.mine").contains("one.mine"));
    project.repository.sh("echo '*.mine' > .git/mine && git config core.excludesFile .git/mine");
    assert_eq!(project.turn("echo x > two.mine"), "");
}

#[test]
fn a_turn_that_changes_the_ignore_rules_hides_nothing_and_exposes_nothing() {
    let Some(project) = Project::in_place() else { return };
    let before = project.files();
    let line = project.turn("echo src > .gitignore && echo two > src/a");
    assert_eq!(line, "Changed 2 files (+2 -3): `.gitignore`, `src/a`.");
    assert_eq!(project.turn("true"), "");
    assert!(!project.send("/diff all").contains("SECRET"));
    project.send("/undo yes");
    assert_eq!(project.files(), before);
}

#[test]
fn odd_names_and_raw_bytes_come_back_in_a_repository_with_no_commit() {
    let Some(project) = Project::in_place() else { return };
    project.repository.sh(
        r#"rm -rf .git && git init -q && echo '* text eol=lf' > .gitattributes && mkdir odd
        for name in 'a b' -rf 'tick`' 'new\nline' 'esc\033[2J' 'latin\351' 总; do
            printf 'x\r\n\351' > "$(printf "odd/$name")"
        done; printf '\0\1' > odd/binary"#,
    );
    let before = project.files();
    let line = project.turn("rm -rf odd && echo file > odd");
    assert!(line.starts_with("Changed 9 files (+1 -14)") && line.lines().count() == 1, "{line}");
    let diff = project.send("/diff");
    for shown in [r"a/odd/new\nline", r"a/odd/latin\xe9", r"a/odd/tick\x60", "odd/总", "(binary)"]
    {
        assert!(diff.contains(shown), "{shown}: {diff}");
    }
    assert!(project.send(r"/diff `odd/new\nline`").contains("1 file (+0 -2)"));
    project.send("/undo yes");
    assert_eq!(project.files(), before);
}

#[test]
fn a_huge_file_is_named_and_not_kept_and_a_long_diff_is_cut() {
    let Some(project) = Project::in_place() else { return };
    let line = project.turn("truncate -s 2G huge && seq 20000 > long && echo two > src/a");
    assert_eq!(line, "Changed 3 files (+20001 -1): `huge`, `long`, `src/a`.");
    let diff = project.send("/diff");
    assert!(diff.len() < 25 << 10 && diff.contains("+two") && diff.contains("whole: `long`."));
    assert!(project.send("/undo yes").contains("`huge` (over 100 MiB, so not kept)"));
    assert_eq!(project.repository.sh("ls && cat src/a"), "huge\nsrc\none");

    let store = project.host.path("checkpoints").metadata().unwrap();
    assert_eq!(store.permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_subfolder_is_covered_with_the_rules_above_it_and_without_its_neighbours() {
    let Some(mut project) = Project::unstarted() else { return };
    project.host.set("agent_workspace", json!(project.repository.0.join("src")));
    project.host.start();
    let line = project.turn("rm a; echo x > .env; echo x > ../beside; echo x > b");
    assert_eq!(line, "Changed 2 files (+1 -1): `src/a`, `src/b`.");
    assert!(project.send("/diff a").contains("-one"));
    project.send("/undo yes");
    assert_eq!(project.repository.sh("ls . src"), ".:\nbeside\nsrc\n\nsrc:\na");
}

#[test]
fn a_change_that_keeps_the_size_and_the_time_is_seen() {
    let Some(project) = Project::in_place() else { return };
    project.repository.sh("touch -d 2001-01-01 src/a");
    for text in ["two", "six", "ten"] {
        let line = project.turn(&format!("echo {text} > src/a && touch -d 2001-01-01 src/a"));
        assert_eq!(line, "Changed 1 file (+1 -1): `src/a`.");
    }
}

#[test]
fn a_folder_with_no_git_is_covered_without_its_caches_and_what_it_ignores() {
    let Some(project) = Project::in_place() else { return };
    project.repository.sh("rm -rf .git && echo '*.log' > .gitignore");
    let line = project.turn(
        "for d in node_modules .venv target src/__pycache__; do mkdir $d; echo x > $d/x; done; \
         echo x > a.log; rm src/a",
    );
    assert_eq!(line, "Changed 1 file (+0 -1): `src/a`.");
    project.send("/undo yes");
    assert_eq!(project.repository.sh("cat src/a target/x a.log"), "one\nx\nx");
}

#[test]
fn in_a_linked_worktree_what_info_exclude_ignores_is_left_out() {
    let Some(mut project) = Project::unstarted() else { return };
    project.repository.sh("git worktree add -q ../linked && : > ../linked/.gitignore \
         && printf '.env\\nmine\\n' > .git/info/exclude");
    project.host.set("agent_workspace", json!(project.folder.path().join("linked")));
    project.host.start();
    let line = project.turn("echo x > .env; echo x > mine; echo two > src/a");
    assert_eq!(line, "Changed 1 file (+1 -1): `src/a`.");
    assert!(!project.send("/diff").contains(".env"));
}

/// Each setup makes git run the script, at a tracked path, an ignored one and one in `.git`.
fn scripts_are_flagged_after(setups: &[&str]) {
    for setup in setups {
        let Some(project) = Project::in_place() else { return };
        project.repository.sh("mkdir -p own/bin .git/bin .git/hooks && echo /own >> .gitignore");
        for script in ["src/run", "own/bin/run", ".git/bin/run"] {
            project.repository.sh(&format!("s={script}; echo true > $s && chmod +x $s && {setup}"));
            let line = project.turn(&format!("echo : >> {script}; echo x >> own/bin/run2"));
            let flagged = format!("`{script}`. May run without your asking: `{script}`.");
            assert_eq!(line, format!("Changed 1 file (+1 -0): {flagged}"), "{setup}");
            project.send("/undo yes");
            assert_eq!(project.repository.sh(&format!("cat {script}")), "true");
        }
    }
}

#[test]
fn a_single_file_that_runs_is_flagged_without_its_neighbours() {
    scripts_are_flagged_after(&["git config core.hooksPath $s"]);
}

#[test]
fn a_script_that_a_hook_links_to_or_the_config_names_is_flagged() {
    scripts_are_flagged_after(&[
        "ln -sf ../../$s .git/hooks/post-merge",
        "git config filter.x.clean \"./$s %f\"",
        "git config diff.x.textconv \"$PWD/$s\"",
        "git config merge.x.driver \"sh $s %A %B\"",
        "git config core.fsmonitor ./$s",
    ]);
}
