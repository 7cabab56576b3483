//! Each guest's turns and tokens, in a file for each day, which all proxies of a home share.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::Home;

const VERSION: u32 = 1;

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

#[derive(Serialize, Deserialize)]
struct Day {
    version: u32,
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
    let entries = match fs::read_dir(folder(home)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let date =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
    let mut dates: Vec<Date> = entries.flatten().filter_map(date).collect();
    dates.sort();
    let mut rows = Vec::new();
    for date in dates {
        for (person, Used { turns, tokens }) in Day::read(&file(home, date))?.people {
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
        let day = Day::read(&file(&self.home, today()))?;
        Ok(day.people.get(&self.person).map_or(0, |used| used.tokens))
    }

    pub(crate) fn add(&self, turns: u64, tokens: u64) -> io::Result<()> {
        let (folder, path) = (folder(&self.home), file(&self.home, today()));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        let mut day = Day::read(&path)?;
        let used = day.people.entry(self.person.clone()).or_default();
        used.turns = used.turns.saturating_add(turns);
        used.tokens = used.tokens.saturating_add(tokens);
        let mut next = tempfile::NamedTempFile::new_in(&folder)?;
        next.write_all(&serde_json::to_vec(&day)?)?;
        Ok(next.persist(path).map(drop)?)
    }
}

impl Day {
    fn read(path: &Path) -> io::Result<Self> {
        let bad = |why: String| {
            io::Error::other(format!("cannot read {} ({why}): move it away", path.display()))
        };
        let day: Self = match fs::read(path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| bad(error.to_string()))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self { version: VERSION, people: BTreeMap::new() }
            }
            Err(error) => return Err(bad(error.to_string())),
        };
        match day.version {
            VERSION => Ok(day),
            other => Err(bad(format!("it has version {other}, and this program reads {VERSION}"))),
        }
    }
}

fn folder(home: &Home) -> PathBuf {
    home.path().join("usage")
}

fn file(home: &Home, date: Date) -> PathBuf {
    folder(home).join(format!("{date}.json"))
}

fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}
