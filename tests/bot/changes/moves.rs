//! Ignored files that a turn moves, of which no checkpoint has a copy.

use super::*;

fn with_ignored_files() -> Option<Project> {
    let project = Project::in_place()?;
    project.repository.sh(
        "mkdir -p app/data/deep app/node_modules && echo code > app/main && echo rows > app/data/dev.db \
         && echo deeper > app/data/deep/x && echo KEY=1 > app/.env && echo setting > app/local \
         && echo patched > app/node_modules/m && printf '/app/data/\\n/app/local\\n' >> .gitignore \
         && git add . && git commit -qm app",
    );
    Some(project)
}

#[test]
fn ignored_files_go_back_and_forth_with_the_turn_that_moved_them() {
    let Some(project) = with_ignored_files() else { return };
    let before = project.files();
    // No checkpoint holds an empty folder.
    let contents =
        || project.repository.sh("find . -name .git -prune -o -type f -exec cksum {} + | sort");
    for script in [
        "git mv app service",
        "mv app service && ln -s service app",
        "mkdir -p a/b && mv app a/b/c && : > .gitignore",
        "cp -a app service && rm -r app",
        "mv app service && sed -i s/x/x/ service/local service/data/dev.db",
        "mv app/data/dev.db db && mv .env src/a",
        "rm -r src && mv app/data src",
        "mv app/data store && mv store/deep/x x && mv app/local store/",
        "mv app/data old && mkdir app/data",
        "rm app/main && mv app/local app/main",
    ] {
        project.turn(script);
        let after = contents();
        assert!(project.send("/undo").contains("move back the ignored"), "{script}");
        let reply = project.send("/undo yes");
        assert_eq!(project.files(), before, "{script}: {reply}");
        project.send("/redo");
        assert_eq!(contents(), after, "{script}");
        project.send("/undo yes");
        assert_eq!(project.files(), before, "{script}");
        project.repository.sh("git reset -q");
    }
}

#[test]
fn a_nested_repository_goes_back_whole() {
    let Some(project) = with_ignored_files() else { return };
    let nested = Repository::new(&project.repository.0.join("nested"));
    project.turn("mv nested other");
    project.send("/undo yes");
    assert_eq!(
        nested.sh("ls .. && git log --format=%s && git status -s"),
        "app\nnested\nsrc\nfirst"
    );
}

#[test]
fn a_move_is_taken_back_after_a_crash_and_a_later_turn() {
    let Some(mut project) = with_ignored_files() else { return };
    let (before, moved) = (project.files(), project.repository.0.join("service"));
    let turn = project.host.spawn(&["chat", "self run mv app service\nhang"]);
    eventually("the folder is moved", || moved.exists());
    project.host.signal(Signal::SIGKILL);
    finish(turn);
    project.host.start();
    project.turn("echo more >> service/local");
    project.send("/undo yes");
    assert_eq!(project.repository.sh("cat service/local"), "setting");
    project.send("/undo yes");
    assert_eq!(project.files(), before);
}

#[test]
fn ignored_content_that_cannot_go_back_is_left_alone() {
    for (script, content) in [
        ("mv .env kept && echo other > .env", "SECRET"),
        ("cat app/data/dev.db > kept && rm app/data/dev.db", "rows"),
        ("mv app/node_modules/m kept", "patched"),
    ] {
        let Some(project) = with_ignored_files() else { return };
        project.turn(&format!("{script} && echo a > new"));
        let reply = project.send("/undo yes");
        assert!(reply.contains("Removed 1 file: `new`.\nLeft alone: `kept`"), "{script}: {reply}");
        assert_eq!(project.repository.sh("cat kept"), content);
    }
}

#[test]
fn a_new_file_is_not_taken_for_an_ignored_one_that_was_deleted() {
    let Some(project) = with_ignored_files() else { return };
    project.turn("rm .env && echo a > new && mv src/a b && echo more >> b");
    assert!(project.send("/undo yes").contains("which no checkpoint had: `.env`."));
    assert_eq!(project.repository.sh("ls -A && cat src/a"), ".git\n.gitignore\napp\nsrc\none");
}

#[test]
fn nothing_is_moved_back_through_a_link() {
    let Some(project) = with_ignored_files() else { return };
    project.turn("mv app service");
    project.repository.sh("mkdir ../outside && ln -s ../outside app");
    assert!(project.send("/undo yes").contains("`service/data` (ignored, and cannot be moved"));
    assert_eq!(project.repository.sh("ls -A ../outside && cat service/data/dev.db"), "rows");
}
