use std::fs;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::schedule::*;
use super::*;
use crate::channels::Chat;

pub(crate) fn new_york(time: &str) -> ZonedDateTime {
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    time.parse::<DateTime>().unwrap().to_zoned_datetime(zone).unwrap()
}

fn at(time: &str) -> ZonedDateTime {
    new_york(&format!("2026-05-04T{time}"))
}

fn obey(schedule: &mut Schedule, typed: &str) -> Result<String, ScheduleError> {
    let chat = Chat { id: "1".into(), direct: true };
    let origin = Origin { channel: "local".into(), chat, creator: "2".into() };
    schedule.obey(Order::read(typed).unwrap(), origin, &at("00:00"))
}

fn hourly() -> (tempfile::TempDir, Schedule) {
    let folder = tempfile::tempdir().unwrap();
    let mut schedule = Schedule::open(&Home::at(folder.path()));
    obey(&mut schedule, r#"add Job every:1h "go""#).unwrap();
    (folder, schedule)
}

fn due(schedule: &mut Schedule, time: &str) -> Vec<Due> {
    schedule.take_due("local", &at(time)).into_iter().map(|(_, due)| due).collect()
}

#[test]
fn missed_runs_are_reported_once_and_a_restart_repeats_nothing() {
    let (folder, _) = hourly();
    let restart = |time| due(&mut Schedule::open(&Home::at(folder.path())), time);
    assert!(restart("00:59").is_empty());
    assert!(matches!(&restart("09:30")[..], [Due::Skip(why)] if why.contains("missed")));
    assert!(restart("09:59").is_empty());
    assert!(matches!(restart("10:00")[..], [Due::Run(_)]));
    assert!(restart("10:00").is_empty());
}

#[test]
fn a_job_never_overlaps_itself() {
    let (_folder, mut schedule) = hourly();
    let running = due(&mut schedule, "01:00");
    assert!(matches!(due(&mut schedule, "02:00")[..], [Due::Skip(_)]));
    drop(running);
    assert!(matches!(due(&mut schedule, "03:00")[..], [Due::Run(_)]));
}

#[test]
fn only_an_enabled_job_of_this_channel_is_due() {
    let (_folder, mut schedule) = hourly();
    assert!(schedule.take_due("ringcentral", &at("01:00")).is_empty());
    obey(&mut schedule, "disable job").unwrap();
    assert!(due(&mut schedule, "01:00").is_empty());
    obey(&mut schedule, "enable JOB").unwrap();
    assert_eq!(due(&mut schedule, "01:00").len(), 1);
    obey(&mut schedule, "delete job").unwrap();
    assert!(due(&mut schedule, "02:00").is_empty());
}

#[test]
fn a_refused_order_changes_nothing() {
    let (folder, mut schedule) = hourly();
    let before = obey(&mut schedule, "list").unwrap();
    for typed in [
        r#"add job every:2h "x""#,
        r#"add b at:2020-01-01 09:00 "x""#,
        r#"add b every:1h "/Cron list""#,
        "delete b",
    ] {
        obey(&mut schedule, typed).unwrap_err();
    }
    drop(folder);
    assert!(matches!(obey(&mut schedule, "delete job"), Err(ScheduleError::Unwritable(_))));
    assert_eq!(obey(&mut schedule, "list").unwrap(), before);
}

#[test]
fn a_damaged_or_newer_file_is_left_as_it_is() {
    for text in ["{", r#"{"version": 2, "jobs": []}"#] {
        let (folder, Schedule { path, .. }) = hourly();
        fs::write(&path, text).unwrap();
        obey(&mut Schedule::open(&Home::at(folder.path())), r#"add b every:1h "x""#).unwrap_err();
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
}
