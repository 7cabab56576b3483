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
    project.kill_during("/undo", || clone.join("many/xaaab").exists());
    // On a quick disk it may have finished, and a second would take back the turn before.
    if project.send("/diff all").contains("src/a") {
        project.send("/undo");
    }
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
