//! `machine.tar.gz` holds a home that the programs of c2c1318 wrote, and its two repositories.
//!
//! The agent `probe` works on branches, and `scribe` in place. The home has the hashes of its own
//! paths in it, so it is unpacked where it was made. Only its config holds `@WORDS@`.

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::ringcentral::TEAM;

/// The hour in which the home was written.
const WRITTEN: &str = "2027-01-02T14";

fn upgraded() -> Upgraded {
    let root = Path::new("/tmp/ringclaw-c2c1318");
    _ = fs::remove_dir_all(root);
    let mut named = tempfile::Builder::new();
    named.prefix(root.file_name().unwrap()).rand_bytes(0);
    let host = Upgraded::at(named.tempdir_in("/tmp").unwrap());
    let archive = Path::new(CHECKOUT).join("tests/released/c2c1318/machine.tar.gz");
    stdout(Command::new("tar").arg("-xmpzf").arg(archive).current_dir(root));
    fs::write(host.path("home/config.json"), host.filled(&host.read("home/config.json"))).unwrap();
    // A post waits for a day at most, so the journal is moved to the hour before this one.
    let lately = (Timestamp::now() - SignedDuration::from_hours(1)).strftime("%FT%H").to_string();
    for file in fs::read_dir(host.path("home/journal")).unwrap().map(|it| it.unwrap().path()) {
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(WRITTEN, &lately)).unwrap();
    }
    host
}

#[test]
fn everything_goes_on_and_outlasts_a_second_start() {
    if !has_backend("bubblewrap") {
        return;
    }
    // Another run of the tests on this machine would use the same folder.
    let turn = File::open("/tmp").unwrap();
    turn.lock().unwrap();
    let mut host = upgraded();
    // As the agent could have left them in its clone, where the release saw neither.
    let leave = "cd $(dirname home/branches/*/work/one.txt); \
        git branch side && echo STASHED > one.txt && git stash -q";
    stdout(Command::new("sh").args(["-c", leave]).current_dir(host.path("")));
    assert!(host.people_with_sessions().ends_with(&["operator".into(), "owner".into()]));
    host.start();
    let has_waiting_post = || {
        let posts = host.server.world().bot_posts(TEAM);
        posts.iter().any(|post| post["text"].to_string().contains("a reply that waits"))
    };
    eventually("the post that waited is delivered", has_waiting_post);
    host.stop();
    host.start();

    let run = |args: &[&str]| stdout(host.command(RINGCLAW).args(args));
    let git = |repository: &str, args: &[&str]| {
        stdout(Command::new("git").current_dir(host.path(repository)).args(args))
    };
    assert!(run(&["usage"]).contains("local:guest"));
    host.answers("operator", "/cron list", r#""standup": every:24h"#);
    assert!(run(&["chat", "--group", "--as", "guest", "history"]).contains("said by a guest"));
    assert!(run(&["chat", "--group", "--as", "guest", "read README.md"]).contains("adds up"));

    let history = host.say("operator", "history");
    assert!(history.contains("said by the operator"), "{history}");
    let attached = history.split_whitespace().find(|word| word.ends_with("build.log")).unwrap();
    host.answers("operator", &format!("self read {attached}"), "a log line");

    let branch = git("project", &["branch", "--list", "--format=%(refname:short)", "ringclaw/*"]);
    let files = || git("project", &["ls-tree", "--name-only", branch.trim()]);
    assert_eq!(files(), "README.md\none.txt\ntwo.txt\n");
    host.answers("operator", "/sessions", "2 files +2 -0");
    host.answers("operator", "/diff all", "+one");
    host.answers("operator", "/undo yes", "two.txt");
    host.say("operator", "self run echo three > three.txt");
    assert_eq!(files(), "README.md\none.txt\nthree.txt\n");

    host.answers("operator", "self run git rev-parse side && git stash show -p", "+STASHED");

    host.answers("operator", "/scribe /undo yes", "draft.txt");
    assert_eq!(host.read("notes/draft.txt"), "first\n");
    // This owner's agent had crashed, and the operator had left the other folder.
    host.answers("owner", "/scribe /undo yes", "crashed.txt");
    assert!(!host.path("notes/crashed.txt").exists());
    host.say("operator", &format!("/cwd {}", host.path("notes").display()));
    host.answers("operator", "self run cat aside.txt", ": aside");
    host.answers("operator", "/cron run standup", "Running");
    eventually("the job has run", || {
        host.say("operator", "/cron list").contains("finished, in session")
    });
    host.found_nothing_amiss();
}
