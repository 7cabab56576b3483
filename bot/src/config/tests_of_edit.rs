//! Changing a value in `config.json` keeps the rest as its author wrote it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use ringclaw_proxy::Home;

use crate::Config;
use crate::channels::ringcentral::{Person, allow_guest};

fn guests(home: &Home) -> Vec<Person> {
    Config::load(home).unwrap().ringcentral.unwrap().chat_user_allow.remove("7").unwrap()
}

#[test]
fn comments_line_ends_the_mode_and_a_link_survive() {
    let folder = tempfile::tempdir().unwrap();
    let (home, real) = (Home::at(folder.path()), folder.path().join("real.json"));
    let text = |list| {
        format!(
            "\u{feff}{{\r\n  // Mine.\r\n  odd: 1,\r\n  RingCentral: {{ chat_user_allow: \
                 {{ '7': [{list}] }} }}, /* Too. */\r\n}}\r\n"
        )
    };
    fs::write(&real, text("1")).unwrap();
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&real, home.config()).unwrap();
    for _ in 0..2 {
        allow_guest(&home, "7", "a@example.com").unwrap();
    }
    assert_eq!(fs::read_to_string(&real).unwrap(), text("1, \"a@example.com\""));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(home.config().is_symlink());
}

#[test]
fn a_list_grows_however_it_was_written() {
    for (written, before) in [("null", 0), ("{}", 0), ("{'7': 1}", 1), ("{' 7 ': '1',}", 1)] {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        fs::write(home.config(), format!("{{ringcentral: {{chat_user_allow: {written}}}}}"))
            .unwrap();
        allow_guest(&home, "7", "2").unwrap();
        let all = ["1", "2"].map(|id| Person::Id(id.into()));
        assert_eq!(guests(&home), all[1 - before..], "{written}");
    }
}

#[test]
fn a_broken_file_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    fs::write(home.config(), "{ringcentral: ").unwrap();
    assert!(allow_guest(&home, "7", "2").is_err());
    assert_eq!(fs::read_to_string(home.config()).unwrap(), "{ringcentral: ");
}

/// The test runs itself as the writer, and kills that process as soon as anything in the home
/// changes.
#[test]
fn a_killed_writer_leaves_the_old_file_or_the_new() {
    const WRITER: &str = "RINGCLAW_TEST_WRITER_HOME";
    if let Some(home) = std::env::var_os(WRITER) {
        eprintln!("ready");
        return allow_guest(&Home::at(Path::new(&home)), "7", "2").unwrap();
    }
    let text = |list| {
        let padding = "x".repeat(1 << 18);
        format!("/* {padding} */ {{ringcentral: {{chat_user_allow: {{'7': [{list}]}}}}}}")
    };
    let (old, new) = (text("1"), text("1, \"2\""));
    for delay in 0..20 {
        let folder = tempfile::tempdir().unwrap();
        let config = Home::at(folder.path()).config();
        fs::write(&config, &old).unwrap();
        let mut writer = Command::new(std::env::current_exe().unwrap())
            .args(["a_killed_writer", "--nocapture"])
            .env(WRITER, folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = BufReader::new(writer.stderr.take().unwrap()).lines();
        assert_eq!(said.next().unwrap().unwrap(), "ready");
        let untouched = || {
            fs::read_dir(&folder).unwrap().count() == 1
                && config.metadata().unwrap().len() == old.len() as u64
        };
        while untouched() {
            assert!(writer.try_wait().unwrap().is_none() || !untouched(), "nothing was written");
        }
        (0..delay * 20).for_each(|_| _ = untouched());
        writer.kill().unwrap();
        writer.wait().unwrap();
        let left = fs::read_to_string(&config).unwrap();
        assert!(left == old || left == new, "{} bytes were left", left.len());
    }
}
