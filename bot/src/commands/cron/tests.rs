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
    let origin = Origin { channel: "local".into(), chat, creator: "2".into(), folder: None };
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
    assert!(matches!(&restart("10:00")[..], [Due::Skip(why)] if why.contains("cut short")));
    assert!(restart("10:00").is_empty());
}

#[test]
fn a_job_never_overlaps_itself() {
    let (_folder, mut schedule) = hourly();
    let running = due(&mut schedule, "01:00");
    assert!(matches!(due(&mut schedule, "02:00")[..], [Due::Skip(_)]));
    schedule.report("Job", Outcome::Done, None);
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
    for typed in [r#"add job every:2h "x""#, r#"add b at:2020-01-01 09:00 "x""#, "delete b"] {
        obey(&mut schedule, typed).unwrap_err();
    }
    drop(folder);
    assert!(matches!(obey(&mut schedule, "delete job"), Err(ScheduleError::Unwritable(_))));
    assert_eq!(obey(&mut schedule, "list").unwrap(), before);
}

#[test]
fn a_stored_time_that_no_longer_fits_its_rule_is_worked_out_again() {
    let (folder, mut schedule) = hourly();
    obey(&mut schedule, "delete job").unwrap();
    obey(&mut schedule, r#"add daily 0 9 * * * "go""#).unwrap();
    // 09:00 in New York is 23:00 here.
    let east = |time: &str| {
        let time = format!("2026-05-{time}").parse::<DateTime>().unwrap();
        time.to_zoned_datetime(TimeZone::posix("AEST-10").unwrap()).unwrap()
    };
    let restart = |time| Schedule::open(&Home::at(folder.path())).take_due("local", &east(time));
    assert!(restart("04T23:00").is_empty());
    assert!(matches!(restart("05T09:00")[..], [(_, Due::Run(_))]));
}

#[test]
fn an_interval_is_not_put_off_by_a_clock_that_was_set_back() {
    let (_folder, mut schedule) = hourly();
    assert!(schedule.take_due("local", &new_york("2026-05-01T00:00")).is_empty());
    assert_eq!(schedule.take_due("local", &new_york("2026-05-01T01:00")).len(), 1);
}

#[test]
fn a_called_job_runs_once_and_keeps_its_times() {
    let (_folder, mut schedule) = hourly();
    obey(&mut schedule, "Run JOB.").unwrap();
    let running = due(&mut schedule, "00:30");
    assert!(matches!(running[..], [Due::Run(_)]));
    assert!(matches!(obey(&mut schedule, "run job"), Err(ScheduleError::Running)));
    schedule.report("Job", Outcome::Done, None);
    drop(running);
    assert!(due(&mut schedule, "00:59").is_empty());
    assert!(matches!(due(&mut schedule, "01:00")[..], [Due::Run(_)]));
}
