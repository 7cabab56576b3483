//! What each person has used, in a file for each day, which the bot and all proxies of a home share.

mod day;
mod totals;
mod used;

use std::io;

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

use self::day::Day;
pub use self::totals::{Column, Label, totals};
pub use self::used::{Cost, Used};
use crate::{Home, Role, SessionId};

/// Who used something, and on what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spender {
    /// `CHANNEL:ID`.
    pub person: String,
    pub role: Role,
    /// A project's name, or the path of a folder that is in no project.
    pub project: Option<String>,
    pub session: Option<SessionId>,
}

/// What one spender used on one day, in UTC.
pub struct Row {
    pub day: Date,
    pub spender: Spender,
    pub used: Used,
}

/// What is on record for so many days up to today, or else for all days. The oldest comes first.
pub fn read(home: &Home, days: Option<u16>) -> io::Result<Vec<Row>> {
    let before = days.and_then(|days| today().checked_sub(i32::from(days).days()).ok());
    let mut rows = Vec::new();
    for day in day::dates(home)?.into_iter().filter(|&day| Some(day) > before) {
        let entries = Day::read(home, day)?.into_entries();
        rows.extend(entries.map(|(spender, used)| Row { day, spender, used }));
    }
    Ok(rows)
}

/// Adds what agents have reported. It counts towards no limit, and waits for the disk.
pub fn add(home: &Home, reports: Vec<(Spender, Used)>) -> io::Result<()> {
    Day::change(home, today(), |day| reports.into_iter().for_each(|(by, used)| day.add(by, &used)))
}

/// A guest's part of the record, against which their limit is kept.
pub(crate) struct Account {
    pub(crate) home: Home,
    pub(crate) guest: Spender,
}

impl Account {
    pub(crate) fn tokens_today(&self) -> io::Result<u64> {
        Ok(Day::read(&self.home, today())?.tokens_of_guest(&self.guest.person))
    }

    pub(crate) fn add(&self, turns: u64, tokens: u64) -> io::Result<()> {
        let used = Used { turns, tokens, ..Used::default() };
        Day::change(&self.home, today(), |day| day.charge_guest(self.guest.clone(), &used))
    }
}

fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}
