//! Each guest's turns and tokens, in a file for each day, which all proxies of a home share.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::Home;
use crate::store::{self, Versioned};

/// What one person used on one day.
#[derive(Debug, Serialize)]
pub struct Row {
    /// In UTC, as `2026-01-31`.
    pub day: String,
    /// `CHANNEL:ID`.
    pub person: String,
    pub turns: u64,
    pub tokens: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Day {
    #[serde(default)]
    people: BTreeMap<String, Used>,
}

#[derive(Default, Serialize, Deserialize)]
struct Used {
    turns: u64,
    tokens: u64,
}

/// Everything on record, oldest first.
pub fn read(home: &Home) -> io::Result<Vec<Row>> {
    let entries = match fs::read_dir(home.usage()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let date =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
    let mut dates: Vec<Date> = entries.flatten().filter_map(date).collect();
    dates.sort();
    let mut rows = Vec::new();
    for date in dates {
        for (person, Used { turns, tokens }) in Day::open(home, date)?.0.people {
            rows.push(Row { day: date.to_string(), person, turns, tokens });
        }
    }
    Ok(rows)
}

/// One person's part of the record.
pub(crate) struct Account {
    pub(crate) home: Home,
    pub(crate) person: String,
}

impl Account {
    pub(crate) fn tokens_today(&self) -> io::Result<u64> {
        let (day, _) = Day::open(&self.home, today())?;
        Ok(day.people.get(&self.person).map_or(0, |used| used.tokens))
    }

    pub(crate) fn add(&self, turns: u64, tokens: u64) -> io::Result<()> {
        let date = today();
        let (mut day, _lock) = Day::open(&self.home, date)?;
        let used = day.people.entry(self.person.clone()).or_default();
        used.turns = used.turns.saturating_add(turns);
        used.tokens = used.tokens.saturating_add(tokens);
        store::write(&file(&self.home, date), &day)
    }
}

impl Versioned for Day {
    const VERSION: u32 = 1;
}

impl Day {
    /// A reader takes the lock too, or it could set aside a file that a writer has just made anew.
    fn open(home: &Home, date: Date) -> io::Result<(Self, File)> {
        store::create_private(home.usage())?;
        let lock = File::open(home.usage())?;
        lock.lock()?;
        Ok((store::read(&file(home, date))?.unwrap_or_default(), lock))
    }
}

fn file(home: &Home, date: Date) -> PathBuf {
    home.usage().join(format!("{date}.json"))
}

fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}
