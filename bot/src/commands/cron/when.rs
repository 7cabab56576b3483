//! When a job runs.

use std::fmt;
use std::time::Duration;

use croner::Cron;
use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use crate::words::duration;

const MIN_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum When {
    EverySeconds(u32),
    Fields(String),
    At(Timestamp),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadWhen {
    #[error("WHEN is `every:24h`, five cron fields such as `0 9 * * 1-5`, or `at:17:30`.")]
    Form,
    #[error("Give an interval of a minute or more, with a unit: `every:30m`, `every:7d`.")]
    Interval,
    #[error("That is not a time. Write `at:17:30` or `at:2030-01-31 09:00`.")]
    Time,
    #[error("Those cron fields are not valid: {0:?}")]
    Fields(String),
}

impl When {
    pub(super) fn read(text: &str, now: &ZonedDateTime) -> Result<Self, BadWhen> {
        let text = text.to_lowercase().replace('：', ":");
        let after = |word| Some(text.strip_prefix(word)?.trim_start_matches([':', ' ']));
        if let Some(interval) = after("every") {
            let interval = duration::parse(interval).filter(|&interval| interval >= MIN_INTERVAL);
            let seconds = interval.and_then(|interval| interval.as_secs().try_into().ok());
            seconds.map(Self::EverySeconds).ok_or(BadWhen::Interval)
        } else if let Some(time) = after("at") {
            moment(time, now).map(Self::At).ok_or(BadWhen::Time)
        } else if text.split_whitespace().count() == 5 {
            text.parse::<Cron>().map_err(|error| BadWhen::Fields(error.to_string()))?;
            Ok(Self::Fields(text))
        } else {
            Err(BadWhen::Form)
        }
    }

    /// Returns the stored time of the next run, or a new one if the time zone or the clock has
    /// changed.
    pub(super) fn refit(&self, stored: Timestamp, now: &ZonedDateTime) -> Option<Timestamp> {
        let after =
            |time: Timestamp| self.next(time, &time.to_zoned_datetime(now.time_zone().clone()));
        match self {
            Self::Fields(_)
                if after(stored.checked_sub(SignedDuration::from_secs(1)).ok()?)
                    != Some(stored) =>
            {
                after(stored.min(now.timestamp()))
            }
            Self::EverySeconds(_) => after(now.timestamp()).map(|latest| latest.min(stored)),
            Self::Fields(_) | Self::At(_) => Some(stored),
        }
    }

    /// The first run after `now`. An interval keeps in step with the run that was `due`.
    pub(super) fn next(&self, due: Timestamp, now: &ZonedDateTime) -> Option<Timestamp> {
        match self {
            Self::EverySeconds(seconds) => {
                let step = i64::from(*seconds);
                let steps = now.timestamp().duration_since(due).as_secs().checked_div(step)? + 1;
                due.checked_add(SignedDuration::from_secs(steps * step)).ok()
            }
            Self::Fields(fields) => {
                let second = Timestamp::from_second(now.timestamp().as_second()).ok()?;
                let now = second.to_zoned_datetime(now.time_zone().clone());
                let next = fields.parse::<Cron>().ok()?.find_next_occurrence(&now, false);
                Some(next.ok()?.timestamp())
            }
            Self::At(time) => (*time > now.timestamp()).then_some(*time),
        }
    }
}

/// Reads a time with an offset, a date and time in the host's zone, or a time of day such as
/// `09:00`.
fn moment(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Ok(exact) = text.parse() {
        return Some(exact);
    } else if !text.contains(':') {
        return None;
    }
    let local = text.parse::<DateTime>().ok().or_else(|| {
        let time = Time::strptime("%H:%M", text).ok()?;
        let day = if time > now.time() { now.date() } else { now.date().tomorrow().ok()? };
        Some(day.to_datetime(time))
    })?;
    now.time_zone().to_timestamp(local).ok()
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EverySeconds(seconds) => {
                write!(f, "every:{}", duration::format(Duration::from_secs((*seconds).into())))
            }
            Self::Fields(fields) => write!(f, "`{fields}`"),
            Self::At(_) => f.write_str("once"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::cron::tests::new_york;

    fn runs(when: &str, from: &str) -> Vec<String> {
        let start = new_york(from);
        let when = When::read(when, &start).unwrap();
        let next = |now: &ZonedDateTime| {
            Some(when.next(now.timestamp(), now)?.to_zoned_datetime(now.time_zone().clone()))
        };
        let runs = std::iter::successors(next(&start), next).take(3);
        runs.map(|run| run.strftime("%d %H:%M %Z").to_string()).collect()
    }

    #[test]
    fn a_daily_job_runs_once_on_the_days_that_the_clocks_change() {
        let spring = ["07 02:30 EST", "08 03:00 EDT", "09 02:30 EDT"];
        assert_eq!(runs("30 2 * * *", "2026-03-07T00:00"), spring);
        let autumn = ["31 01:30 EDT", "01 01:30 EDT", "02 01:30 EST"];
        assert_eq!(runs("30 1 * * *", "2026-10-31T00:00"), autumn);
    }

    #[test]
    fn hourly_jobs_and_intervals_follow_elapsed_time() {
        let hourly = ["01 01:00 EDT", "01 01:00 EST", "01 02:00 EST"];
        assert_eq!(runs("0 * * * *", "2026-11-01T00:30:00.5"), hourly);
        assert_eq!(runs("Every: 24H", "2026-03-07T09:00")[0], "08 10:00 EDT");
    }

    #[test]
    fn a_single_time_is_on_the_hosts_clock_unless_it_has_an_offset() {
        let cases = [
            ("at:9:00", "08 09:00 EDT"),
            ("at 17:30", "07 17:30 EST"),
            ("at:2026-03-08 02:30", "08 03:30 EDT"),
            ("at:2026-03-09T12:00:00Z", "09 08:00 EDT"),
        ];
        for (typed, meant) in cases {
            assert_eq!(runs(typed, "2026-03-07T12:00"), [meant]);
        }
        for typed in ["every:59s", "every:5", "at:noon", "at:2026-03-09", "61 * * * *", "* * * *"] {
            assert!(When::read(typed, &new_york("2026-03-07T12:00")).is_err(), "{typed}");
        }
    }
}
