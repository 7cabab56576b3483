//! A bot that finds each of its files damaged, or written by a newer release.

use std::fs;

use super::*;

/// Gives a started bot whose files all held `text`, and their names.
fn finding(text: &str) -> (Office, Vec<String>) {
    let office = Office::new().with_guest_by_email();
    let names = ["people.json", "schedules.json", "journal/0.jsonl", "journal/7.jsonl"];
    let mut names = Vec::from(names.map(String::from));
    // Tomorrow may begin during the test.
    let day = |hours| (jiff::Timestamp::now() + Duration::from_hours(hours)).strftime("%F");
    names.extend([0, 24].map(|hours| format!("usage/{}.json", day(hours))));
    ["journal", "usage"].iter().for_each(|it| fs::create_dir(office.host.path(it)).unwrap());
    names.iter().for_each(|name| fs::write(office.host.path(name), text).unwrap());
    (office.started(), names)
}

#[test]
fn a_damaged_file_is_set_aside_and_turns_nobody_away() {
    let (office, names) = finding("{damaged");
    office.mention(GUEST, TEAM, "hello");
    office.hear(TEAM, "hello");
    office.host.say("operator", "/cron add job every:24h \"hello\"");
    office.host.ok(&["usage"]);
    for name in &names {
        assert_eq!(office.host.read(&format!("{name}.bad")), "{damaged");
        if !name.starts_with("usage") {
            assert!(office.host.read("log").contains(&format!("{name}.bad")), "{name}");
        }
    }
}

#[test]
fn a_newer_file_is_left_alone() {
    let text = r#"{"version":2}"#;
    let (office, names) = finding(text);
    office.is_guest(GUEST);
    office.mention(OWNER, TEAM, "hello");
    office.hear(TEAM, "hello");
    office.host.run(&["chat", "/cron add job every:24h \"hello\""]).failed_with("version 2");
    office.host.run(&["usage"]).failed_with("version 2");
    let office = office.stopped();
    names.iter().for_each(|name| assert_eq!(office.host.read(name), text, "{name}"));
}
