//! RingClaw's secrets stay hidden while the host goes on working.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use serde_json::json;

use super::Host;
use crate::support::{RINGCLAW, has_backend};

#[test]
fn a_linked_config_stays_hidden_however_it_is_saved() {
    if !has_backend("bubblewrap") {
        return;
    }
    let (shielded, open) = (json!({}), json!({"shield": false}));
    for (sandbox, reads) in
        [(shielded, false), (json!({"mode": "all", "workspaceAccess": "rw"}), false), (open, true)]
    {
        let work = tempfile::tempdir().unwrap();
        let (dotfiles, real) =
            (work.path().join("dotfiles"), work.path().join("dotfiles/ringclaw.json"));
        let mut host = Host::new(json!({"sandbox": sandbox, "allow_write": true}));
        host.set("agent_workspace", json!(work.path()));
        host.set("agents.other", json!({"command": RINGCLAW, "args": ["probe-agent"]}));
        host.set("default_agent", json!("probe"));
        fs::create_dir(&dotfiles).unwrap();
        fs::rename(host.path("config.json"), &real).unwrap();
        symlink(&real, host.path("config.json")).unwrap();
        fs::copy(&real, dotfiles.join("ringclaw.json~")).unwrap();
        symlink("ringclaw.json", dotfiles.join("alias")).unwrap();
        fs::write(dotfiles.join("profile"), "a neighbour").unwrap();
        host.start();

        let check = |when| {
            for verb in ["self run", "run"] {
                let seen = host
                    .say("owner", &format!("/probe {verb} cat dotfiles/* dotfiles/.[a-z]*; true"));
                assert_eq!(seen.contains("api_addr"), reads, "{when}, with {sandbox}: {seen}");
                assert!(seen.contains("a neighbour"), "{seen}");
            }
        };
        check("at the start");
        host.say("operator", "/other");
        check("after the bot saved it");
        fs::copy(&real, dotfiles.join(".new")).unwrap();
        check("while an editor saves it");
        fs::rename(dotfiles.join(".new"), &real).unwrap();
        check("after an editor saved it");

        // What cannot be kept is refused, not lost.
        let wrote = host.say("owner", "/probe self run echo x > dotfiles/made && echo $((6*7))");
        assert_eq!((wrote.contains("42"), dotfiles.join("made").exists()), (reads, reads));
        let told = host.ok(&["sandbox", "explain", "--agent", "probe"]);
        assert_eq!(told.contains("a folder of its own"), !reads, "{told}");
    }
}

#[test]
fn no_other_process_and_no_unmount_leads_behind_the_shield() {
    if !has_backend("bubblewrap") {
        return;
    }
    for shield in [true, false] {
        let host = Host::running(json!({"sandbox": {"shield": shield}}));
        let (home, token) = (host.home.path().display(), host.read("api_token"));
        let bot = host.bot.as_ref().unwrap().id();
        for attempt in [
            format!("cat /proc/{bot}/root{home}/api_token"),
            // Its own ancestors, bubblewrap among them, have fewer capabilities than the bot.
            format!(
                "p=$$; while [ $p != {bot} ]; do cat /proc/$p/root{home}/api_token; p=$(awk /^PPid/'{{print $2}}' /proc/$p/status); done"
            ),
            format!("umount -l {home}; cat {home}/api_token"),
        ] {
            host.say("owner", &format!("self run exec 3> copy; ({attempt}) >&3; true"));
            assert_eq!(host.read("workspace/copy").contains(&token), !shield, "{attempt}");
        }
    }
}

#[test]
fn behind_the_shield_root_still_works_on_other_users_files() {
    if !nix::unistd::geteuid().is_root() || !has_backend("bubblewrap") {
        return;
    }
    let host = Host::running(json!({}));
    fs::write(host.path("workspace/theirs"), "").unwrap();
    chown(host.path("workspace/theirs"), Some(1234), Some(1234)).unwrap();
    host.say("owner", "self run echo edited > theirs; chown 4321 theirs");
    assert_eq!(host.read("workspace/theirs"), "edited\n");
    assert_eq!(host.path("workspace/theirs").metadata().unwrap().uid(), 4321);
    assert!(host.say("owner", "/status").contains("the shield hides"));
}

#[test]
fn the_shield_outlasts_a_mount_that_goes_while_it_starts() {
    if !has_backend("bubblewrap") {
        return;
    }
    for (failure, is_shielded) in [("Unable to apply mount flags", true), ("No permissions", false)]
    {
        let (mut host, bin) = (Host::new(json!({})), tempfile::tempdir().unwrap());
        let real = crate::support::stdout(std::process::Command::new("which").arg("bwrap"));
        // Each start of a keeper fails once.
        let script = format!(
            "#!/bin/sh\ncase $* in *--keeper*) mkdir \"$0.$PPID\" 2>&- && echo '{failure}' >&2 && exit 1; esac\nexec {} \"$@\"\n",
            real.trim()
        );
        let write = ["-c", r#"printf %s "$0" > bwrap && chmod +x bwrap"#, &script];
        crate::support::stdout(std::process::Command::new("sh").args(write).current_dir(&bin));
        host.start_with_path(format!(
            "{}:{}",
            bin.path().display(),
            std::env::var("PATH").unwrap()
        ));
        let read = host.say("owner", &format!("self read {}", host.path("config.json").display()));
        assert_eq!(read.contains("probe-agent"), !is_shielded, "{read}");
    }
}
