//! A killed proxy or a full disk loses no work, and leaves the host's repository sound.

use super::*;
use crate::faults::{Disk, Trouble, in_own_mounts};

#[test]
fn a_proxy_killed_at_any_step_of_an_import_loses_nothing() {
    for step in ["index-pack", "rev-list", "diff-tree", "pack-objects", "update-ref --no-deref"] {
        for order in ["kill -9 $PPID; exit 1", "$GIT \"$@\"; kill -9 $PPID; exit"] {
            for (place, repository) in projects(json!({})).take(1) {
                let (git, clones) =
                    (repository.sh("command -v git"), place.name("ringclaw/branches"));
                let script = format!(
                    "#!/bin/sh\nGIT={git}\ncase \"$(cat {clones}/*/work/b 2>&1)$*\" in 1*' {step} '*) {order};; esac\nexec $GIT \"$@\"\n"
                );
                place.write("killer", script);
                repository.sh("install -D ../killer ../bin/git");
                let mut client = place.probe(SESSION);
                client.begin("self run echo 1 > b");
                let _open_input = client.proxy.stdin.take();
                assert_eq!(client.close(), None, "{step}");
                repository.is_sound();

                repository.sh("rm ../bin/git");
                let heard = place.probe(SESSION).works("echo 2 >> b");
                assert_eq!(repository.on_branch("b").as_deref(), Some("1\n2"), "{step}: {heard}");
                repository.is_sound();
            }
        }
    }
}

#[test]
fn the_locks_of_a_git_that_was_killed_in_the_clone_are_cleared() {
    for (place, repository) in projects(json!({})) {
        place.probe(SESSION).works("echo 1 > b; touch .git/index.lock");
        assert_eq!(repository.on_branch("b").unwrap(), "1");
        place.probe(SESSION).works("echo 2 > b; git commit -qam mine");
        assert_eq!(
            repository.sh(&format!("git log -1 --format=%s {}", repository.branches()[0])),
            "mine"
        );
    }
}

#[test]
fn work_waits_in_the_clone_while_the_repositorys_disk_is_full() {
    in_own_mounts(|| {
        // An engine is outside these mounts, and would not see the disk.
        for (place, _) in projects(json!({})).take(crate::support::native_backends().count()) {
            let disk = Disk::at(&place.path("work"));
            let repository = Repository::new(&place.path("work"));
            let mut client = place.probe(SESSION);
            let heard = disk.during(Trouble::Full, || client.works("echo 1 > b"));
            assert!(heard.contains(Trouble::Full.cause()), "{heard}");
            repository.is_sound();
            client.works("true");
            assert_eq!(repository.on_branch("b").unwrap(), "1");
        }
    });
}
