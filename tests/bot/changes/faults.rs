//! A bot that is killed, a disk that is full, and a store that is damaged.

use super::*;
use crate::faults::{Disk, Trouble, in_own_mounts};

const MANY: &str = "mkdir many && cd many && seq 3000 | split -l 1 -a 4";

impl Project {
    /// Kills the bot during this message, once `has_begun`, and starts it again.
    fn kill_during(&mut self, message: &str, has_begun: impl Fn() -> bool) {
        let mut chat = self.host.spawn(&["chat", message]);
        while !has_begun() && chat.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        self.host.signal(Signal::SIGKILL);
        finish(chat);
        self.host.start();
    }
}

#[test]
fn a_bot_killed_in_a_checkpoint_a_turn_or_an_undo_loses_nothing() {
    let Some(mut project) = Project::in_place() else { return };
    project.repository.sh(MANY);
    let (before, top) = (project.files(), project.repository.0.clone());
    let store = project.host.path("checkpoints");
    project.kill_during("hello", || {
        let mut sessions = fs::read_dir(&store).into_iter().flatten().flatten();
        sessions.any(|it| it.path().join("pack").metadata().is_ok_and(|pack| pack.len() > 0))
    });
    assert_eq!(project.files(), before);

    project.kill_during("self run rm -rf many src\nhang", || !top.join("src").exists());
    assert!(project.send("/diff").contains("3001 files (+0 -3001)"));
    project.kill_during("/undo yes", || top.join("many/xaaab").exists());
    project.host.run(&["chat", "/undo yes"]);
    assert_eq!(project.files(), before);
    project.repository.is_sound();
}

#[test]
fn a_bot_killed_in_an_undo_on_a_branch_loses_nothing() {
    let Some(mut project) = Project::new(json!({})) else { return };
    project.turn(&MANY.replace("3000", "1000"));
    let name = project.repository.branches().remove(0);
    let tip = |project: &Project| project.repository.sh(&format!("git rev-parse {name}"));
    let before = tip(&project);
    project.turn("rm -rf many src");
    let after = tip(&project);
    let clone = PathBuf::from(project.host.json("branches")[0]["clone"].as_str().unwrap());
    // As a bot leaves it that is killed between the undo and its answer.
    project.send("/undo");
    project.host.signal(Signal::SIGTERM);
    let record = clone.with_file_name("work.json");
    let unanswered = fs::read_to_string(&record)
        .unwrap()
        .replace(r#""unanswered": null"#, r#""unanswered": [1, "Back"]"#);
    fs::write(record, unanswered).unwrap();
    project.host.start();
    project.send("/undo");
    assert_eq!((project.turn("true"), tip(&project)), ("".into(), before));
    assert_eq!(fs::read_dir(clone.join("many")).unwrap().count(), 1000);
    assert_eq!(project.host.audited("turn_undone")[0]["branch"], name);
    project.send("/redo");
    assert_eq!((project.turn("true"), tip(&project)), ("".into(), after));
    project.repository.is_sound();
}

#[test]
fn a_full_home_fails_the_checkpoint_and_not_the_turn() {
    in_own_mounts(|| {
        let Some(mut project) = Project::unstarted() else { return };
        let (disk, _logs) = project.host.move_to_disk();
        project.host.start();
        let before = project.files();
        project.turn("rm -rf src");
        let line = disk.during(Trouble::Full, || project.turn("seq 9000 > work"));
        assert!(line.contains("no checkpoint") && line.contains(Trouble::Full.cause()), "{line}");
        project.repository.sh("seq 9000 | cmp - work && rm work");
        project.send("/undo yes");
        assert_eq!(project.files(), before);
        project.host.signal(Signal::SIGTERM);
    });
}

#[test]
fn an_undo_onto_a_full_disk_breaks_no_file_and_can_be_sent_again() {
    in_own_mounts(|| {
        let Some(mut project) = Project::unstarted() else { return };
        let disk = Disk::at(&project.repository.0);
        Repository::new(&project.repository.0);
        project.host.start();
        let before = project.files();
        project.turn("echo two > src/a");
        let after = project.files();
        let undo = || project.host.run(&["chat", "/undo yes"]);
        disk.during(Trouble::Full, undo).failed_with(Trouble::Full.cause());
        assert_eq!(project.files(), after);
        assert!(undo().ok);
        assert_eq!(project.files(), before);
    });
}

#[test]
fn a_damaged_store_restores_nothing_and_the_next_turn_starts_another() {
    for damage in ["truncate -s 40 state", "truncate -s 1 pack", "sed -i 1s/1/2/ state"] {
        let Some(mut project) = Project::in_place() else { return };
        project.turn("echo two > src/a");
        project.host.signal(Signal::SIGTERM);
        let checkpoints = Repository(project.host.path("checkpoints"));
        let found = checkpoints.sh(&format!("cd * && {damage} && cksum < state"));
        project.host.start();
        project.host.run(&["chat", "/undo yes"]).failed_with("no checkpoint");
        project.turn("echo three > src/a");
        project.send("/undo yes");
        assert_eq!(project.repository.sh("cat src/a"), "two");
        assert!(checkpoints.sh("for it in */state; do cksum < $it; done").contains(&found));
    }
}

#[test]
fn an_undo_that_is_sent_again_after_a_crash_takes_back_one_turn() {
    let Some(mut project) = Project::in_place() else { return };
    project.turn("echo two > src/a");
    project.turn(&MANY.replace("3000", "300"));
    // The bot removes this name once it has replied, so a second name keeps what a crash would.
    let session = fs::read_dir(project.host.path("checkpoints")).unwrap().next().unwrap().unwrap();
    let (unanswered, kept) = (session.path().join("unanswered"), project.host.path("kept"));
    loop {
        let mut chat = project.host.spawn(&["chat", "/undo yes"]);
        while fs::hard_link(&unanswered, &kept).is_err() && chat.try_wait().unwrap().is_none() {}
        finish(chat);
        if kept.exists() {
            break;
        }
        project.send("/redo");
    }
    project.host.signal(Signal::SIGKILL);
    fs::rename(kept, unanswered).unwrap();
    project.host.start();
    project.send("/diff");
    assert!(project.send("/undo yes").contains("Removed 300 files"));
    assert_eq!(project.repository.sh("ls && cat src/a"), "src\ntwo");

    project.host.signal(Signal::SIGKILL);
    project.host.start();
    project.send("/undo yes");
    assert_eq!(project.repository.sh("cat src/a"), "one");
}

#[test]
fn a_turn_whose_agent_crashed_is_not_undone_with_the_next() {
    let Some(project) = Project::in_place() else { return };
    project.host.run(&["chat", "self run echo two > src/a\ncrash"]);
    project.turn("echo x > b");
    project.send("/undo yes");
    assert_eq!(project.repository.sh("ls && cat src/a"), "src\ntwo");
}

/// The home is on a small disk, which any copying would fill before the limit is reached.
#[test]
fn a_workspace_past_the_limit_is_refused_before_any_copying() {
    in_own_mounts(|| {
        let Some(mut project) = Project::unstarted() else { return };
        let _disk = project.host.move_to_disk();
        project.host.start();
        let grow = "for n in $(seq 25); do truncate -s 90M big$n; done";
        for script in [grow, "rm -rf .git", "true"] {
            let line = project.turn(script);
            assert!(line.contains("no checkpoint") && line.contains("over 1 GiB"), "{line}");
        }
        project.host.run(&["chat", "/diff"]).failed_with("no checkpoint");
        project.host.signal(Signal::SIGTERM);
    });
}

#[test]
fn a_project_past_the_limit_is_refused_before_any_copying() {
    use ringclaw_proxy::repository::Snapshot;
    in_own_mounts(|| {
        let Some(project) = Project::unstarted() else { return };
        project.repository.sh("blob=$(head -c 30M /dev/zero | git hash-object -w --stdin) \
             && for n in $(seq 70); do git update-index --add --cacheinfo 100644,$blob,big$n; done \
             && git commit -qm big");
        let home = tempfile::tempdir().unwrap();
        let _disk = Disk::at(home.path());
        let shop = json!({
            "name": "shop", "path": project.repository.0, "reference": "main", "guests_read": true,
            "chats": [], "hide": [], "show": [],
        });
        let shop = serde_json::from_value(shop).unwrap();
        let refusal = Snapshot::open(&ringclaw_proxy::Home::at(home.path()), &shop).err().unwrap();
        assert!(refusal.cause.contains("over 2 GiB"), "{refusal}");
    });
}
