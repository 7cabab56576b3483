//! A home that is full or read-only.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use super::*;

/// Runs a test for each trouble, with a bot that has stored something in each of its files.
fn with_each_trouble(test: impl Fn(&mut Host, &Disk, Trouble)) {
    in_own_mounts(|| {
        for trouble in Trouble::ALL {
            let mut host = Host::remembering("resume").on_demand();
            let (disk, _logs) = host.move_to_disk();
            host.start();
            host.say("operator", r#"/cron add "kept" every:24h "hello""#);
            host.say("operator", "before");
            test(&mut host, &disk, trouble);
            assert!(host.signal(Signal::SIGTERM));
            host.no_agent_is_left();
        }
    });
}

impl Host {
    /// Every file at the top of the home, so that a stray temporary one shows too.
    fn stored(&self) -> BTreeMap<String, String> {
        let entries = fs::read_dir(&self.home).unwrap().flatten();
        let files = entries.filter(|entry| entry.file_type().unwrap().is_file());
        let names = files.map(|entry| entry.file_name().into_string().unwrap());
        names.map(|name| (name.clone(), self.read(&name))).collect()
    }

    /// Leaves room in the audit log's last block for the start of a line, and no more.
    fn pad_audit_log(&self) {
        let mut log = File::options().append(true).open(self.path("audit.jsonl")).unwrap();
        let file = log.metadata().unwrap();
        let spaces = 2 * file.blksize() - file.len() % file.blksize() - 20;
        writeln!(log, "{{{}}}", " ".repeat(spaces as usize)).unwrap();
    }
}

#[test]
fn a_bot_that_cannot_write_its_home_does_not_start_and_changes_no_file() {
    with_each_trouble(|host, disk, trouble| {
        host.signal(Signal::SIGTERM);
        // Clearing it would make room.
        fs::remove_dir_all(host.path("run")).unwrap();
        let before = host.stored();
        disk.during(trouble, || {
            host.run(&["start"]).failed_with(trouble.cause());
            host.run(&["status"]).failed_with("no bot is running");
        });
        assert_eq!(host.stored(), before);
        host.start();
        assert_eq!(host.say("operator", "history"), "history: done: before");
    });
}

#[test]
fn nothing_is_approved_off_the_record_and_a_revoke_still_works() {
    with_each_trouble(|host, disk, trouble| {
        let id = host.challenge("1h");
        host.pad_audit_log();
        let before = host.stored();
        disk.during(trouble, || {
            host.run(&["approval", &id]).failed_with(trouble.cause());
            assert_eq!(host.json("status")["grant"], Value::Null);
            assert_eq!(host.ask("operator", "mode"), "default");
            eventually("the turn is logged", || host.read("log").contains("in this log only"));
        });
        assert_eq!(host.read("audit.jsonl"), before["audit.jsonl"]);

        host.ok(&["approval", &id]);
        assert_eq!(host.json("status")["sessions"][0]["mode"], "full-access");
        assert_eq!(host.audited("challenge_approved").len(), 1);
        let id = host.challenge("1h");
        host.pad_audit_log();
        disk.during(trouble, || {
            assert!(host.ok(&["approval", "deny", &id]).contains("denied"));
            host.ok(&["revoke"]);
            assert_eq!(host.ask("operator", "mode"), "default");
        });
        host.logged("full-access revoked");
    });
}

#[test]
fn a_job_that_cannot_be_saved_is_refused_and_the_others_stay() {
    with_each_trouble(|host, disk, trouble| {
        let orders = [r#"/cron add "new" every:24h "hello""#, "/cron delete kept"];
        let before = (host.stored(), host.say("operator", "/cron list"));
        disk.during(trouble, || {
            for order in orders {
                host.run(&["chat", order]).failed_with(trouble.cause());
            }
        });
        assert_eq!((host.stored(), host.say("operator", "/cron list")), before);
        orders.iter().for_each(|order| _ = host.say("operator", order));
        let jobs = host.read("schedules.json");
        assert!(jobs.contains("\"new\"") && !jobs.contains("\"kept\""));
    });
}

#[test]
fn stored_sessions_outlast_a_home_that_cannot_be_written() {
    with_each_trouble(|host, disk, trouble| {
        host.say("owner", "before");
        host.signal(Signal::SIGTERM);
        host.start();
        host.pad_audit_log();
        let before = host.stored();
        disk.during(trouble, || {
            host.run(&["chat", "--as", "owner", "meanwhile"]).failed_with(trouble.cause());
            host.no_agent_is_left();
            assert!(host.say("operator", "/ask always").contains("could not be saved"));
            host.logged("cannot write sessions.json");
        });
        assert_eq!(host.stored(), before);
        assert_eq!(host.say("owner", "history"), "history: done: before");
        // That start saved what /ask could not.
        assert!(host.read("sessions.json").contains("always"));
    });
}

#[test]
fn a_bot_that_cannot_write_its_audit_log_does_not_start() {
    in_own_mounts(|| {
        let (mut host, folder) = (Host::new(json!({})), tempfile::tempdir().unwrap());
        let disk = Disk::at(folder.path());
        std::os::unix::fs::symlink(folder.path().join("audit"), host.path("audit.jsonl")).unwrap();
        for trouble in Trouble::ALL {
            disk.during(trouble, || host.run(&["start"]).failed_with(trouble.cause()));
        }
        host.start();
        assert_eq!(host.audited("bot_started").len(), 1);
    });
}
