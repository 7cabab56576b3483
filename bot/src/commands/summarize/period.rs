//! How far back a summary reaches.

use jiff::civil::{Date, Time, Weekday};
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const CHINESE: [(&str, &str); 13] = [
    ("今天", "today"),
    ("今日", "today"),
    ("昨天", "yesterday"),
    ("本周", "this week"),
    ("这周", "this week"),
    ("上周", "last week"),
    ("周一", "monday"),
    ("周二", "tuesday"),
    ("周三", "wednesday"),
    ("周四", "thursday"),
    ("周五", "friday"),
    ("周六", "saturday"),
    ("周日", "sunday"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Period {
    Today,
    Yesterday,
    SinceYesterday,
    LastWeek,
    SinceWeekday(Weekday),
    SinceDate(Date),
    SinceTime(Time),
    Last(jiff::SpanFieldwise),
}

impl Period {
    /// `text` is in lower case, with single spaces.
    pub(super) fn read(text: &str) -> Option<Self> {
        let text = ["for ", "from ", "in ", "over ", "the "]
            .iter()
            .fold(text, |text, word| text.strip_prefix(word).unwrap_or(text));
        match text.split_once(' ') {
            None if text == "today" => Some(Self::Today),
            None if text == "yesterday" => Some(Self::Yesterday),
            Some(("this", "week")) => Some(Self::SinceWeekday(Weekday::Monday)),
            Some(("last", "week")) => Some(Self::LastWeek),
            Some(("since", start)) => since(start),
            Some(("last" | "past", length)) => last(length),
            None if text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(':') => {
                last(text)
            }
            _ => None,
        }
    }

    pub(super) fn read_chinese(text: &str) -> Option<Self> {
        let english = |text: &str| {
            let text = text.replace("星期", "周");
            CHINESE.iter().find(|(word, _)| *word == text).map(|(_, english)| *english)
        };
        if let Some(start) = text.strip_suffix("以来") {
            return since(english(start.trim_start_matches(['从', '自']))?);
        }
        let Some(length) = text.strip_prefix("最近").or(text.strip_prefix("过去")) else {
            return Self::read(english(text)?);
        };
        let units =
            [("个", ""), ("小时", "h"), ("分钟", "m"), ("天", "d"), ("周", "w"), ("两", "2")];
        let length =
            units.iter().fold(length.to_owned(), |text, (from, to)| text.replace(from, to));
        let digit = |c| "一二三四五六七八九".chars().zip('1'..='9').find(|(han, _)| *han == c);
        last(&length.chars().map(|c| digit(c).map_or(c, |(_, digit)| digit)).collect::<String>())
    }

    /// Returns the period's start, and its end unless that is now.
    pub(crate) fn bounds(
        self,
        now: &ZonedDateTime,
    ) -> Result<(ZonedDateTime, Option<Timestamp>), jiff::Error> {
        let day = |back: i8| {
            now.date().checked_sub(back.days())?.to_zoned_datetime(now.time_zone().clone())
        };
        let monday = now.weekday().since(Weekday::Monday);
        Ok(match self {
            Self::Today => (day(0)?, None),
            Self::Yesterday => (day(1)?, Some(day(0)?.timestamp())),
            Self::SinceYesterday => (day(1)?, None),
            Self::LastWeek => (day(monday + 7)?, Some(day(monday)?.timestamp())),
            Self::SinceWeekday(weekday) => (day(now.weekday().since(weekday))?, None),
            Self::SinceDate(date) => (date.to_zoned_datetime(now.time_zone().clone())?, None),
            Self::SinceTime(time) => {
                (day((time > now.time()).into())?.with().time(time).build()?, None)
            }
            Self::Last(span) => (now.checked_sub(span.0)?, None),
        })
    }
}

fn since(start: &str) -> Option<Period> {
    let named = WEEKDAYS.iter().zip(Weekday::Monday.cycle_forward());
    let mut named = named.filter(|(name, _)| start.len() >= 3 && name.starts_with(start));
    match named.next() {
        Some((_, weekday)) => Some(Period::SinceWeekday(weekday)),
        None if start == "yesterday" => Some(Period::SinceYesterday),
        None if start.contains(':') => Time::strptime("%H:%M", start).ok().map(Period::SinceTime),
        None => start.parse().ok().map(Period::SinceDate),
    }
}

/// Reads a length such as `2h`, `3 days`, or just `hour`.
fn last(length: &str) -> Option<Period> {
    let span: Span = length.parse().or_else(|_| format!("1 {length}").parse()).ok()?;
    span.is_positive().then(|| Period::Last(span.fieldwise()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::cron::tests::new_york;

    #[test]
    fn periods_follow_the_hosts_calendar_across_a_change_of_clocks() {
        // The Monday after the clocks went forward.
        let now = new_york("2026-03-09T10:00");
        let cases = [
            ("today", "09T00:00", None),
            ("yesterday", "08T00:00", Some("09T00:00")),
            ("last week", "02T00:00", Some("09T00:00")),
            ("since monday", "09T00:00", None),
            ("since fri", "06T00:00", None),
            ("since 17:00", "08T17:00", None),
            ("since 2026-03-01", "01T00:00", None),
            ("for the last 2h", "09T08:00", None),
            ("past hour", "09T09:00", None),
            ("last 3 days", "06T10:00", None),
        ];
        let march = |time| new_york(&format!("2026-03-{time}"));
        for (typed, start, end) in cases {
            let meant = (march(start), end.map(|end| march(end).timestamp()));
            assert_eq!(Period::read(typed).unwrap().bounds(&now).unwrap(), meant, "{typed}");
        }
    }
}
