//! One day's file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Spender, Used};
use crate::store::{self, Versioned};
use crate::{Home, Role};

/// The files that are kept. They are counted, so that a wrong clock cannot remove them all.
const MAX_DAYS: usize = 400;
/// The sessions that one day tells apart. Further ones count only for their person and project.
const MAX_SESSIONS: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Day {
    /// What counts towards each guest's limit.
    #[serde(default)]
    people: BTreeMap<String, Used>,
    #[serde(default)]
    sessions: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    spender: Spender,
    used: Used,
}

impl Versioned for Day {
    const VERSION: u32 = 1;
}

impl Day {
    pub(super) fn read(home: &Home, date: Date) -> io::Result<Self> {
        Ok(Self::open(home, date)?.0.unwrap_or_default())
    }

    pub(super) fn change(home: &Home, date: Date, edit: impl FnOnce(&mut Self)) -> io::Result<()> {
        let (day, _lock) = Self::open(home, date)?;
        if day.is_none() {
            for old in dates(home)?.into_iter().rev().skip(MAX_DAYS - 1) {
                // A file that stays is tried again tomorrow.
                _ = fs::remove_file(file(home, old));
            }
        }
        let mut day = day.unwrap_or_default();
        edit(&mut day);
        store::write(&file(home, date), &day)
    }

    /// A reader takes the lock too, or it could set aside a file that a writer has just made anew.
    fn open(home: &Home, date: Date) -> io::Result<(Option<Self>, File)> {
        store::create_private(home.usage())?;
        let lock = File::open(home.usage())?;
        lock.lock()?;
        Ok((store::read(&file(home, date))?, lock))
    }

    pub(super) fn tokens_of_guest(&self, person: &str) -> u64 {
        self.people.get(person).map_or(0, |used| used.tokens)
    }

    pub(super) fn charge_guest(&mut self, guest: Spender, used: &Used) {
        self.people.entry(guest.person.clone()).or_default().add(used);
        self.add(guest, used);
    }

    pub(super) fn add(&mut self, mut spender: Spender, used: &Used) {
        let is_known = self.sessions.iter().any(|entry| entry.spender == spender);
        spender.session.take_if(|_| !is_known && self.sessions.len() >= MAX_SESSIONS);
        match self.sessions.iter_mut().find(|entry| entry.spender == spender) {
            Some(entry) => entry.used.add(used),
            None => self.sessions.push(Entry { spender, used: used.clone() }),
        }
    }

    /// Lists each entry, and then whatever a guest was charged that no entry accounts for.
    pub(super) fn into_entries(self) -> impl Iterator<Item = (Spender, Used)> {
        let Self { mut people, sessions } = self;
        for Entry { spender, used } in sessions.iter().filter(|it| it.spender.role == Role::Guest) {
            if let Some(rest) = people.get_mut(&spender.person) {
                rest.turns = rest.turns.saturating_sub(used.turns);
                rest.tokens = rest.tokens.saturating_sub(used.tokens);
            }
        }
        let guest = |person| Spender { person, role: Role::Guest, project: None, session: None };
        let rest = people.into_iter().filter(|(_, rest)| *rest != Used::default());
        let entries = sessions.into_iter().map(|entry| (entry.spender, entry.used));
        entries.chain(rest.map(move |(person, rest)| (guest(person), rest)))
    }
}

/// The days that have a file, oldest first.
pub(super) fn dates(home: &Home) -> io::Result<Vec<Date>> {
    let entries = match fs::read_dir(home.usage()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let date =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
    let mut dates: Vec<Date> = entries.flatten().filter_map(date).collect();
    dates.sort();
    Ok(dates)
}

fn file(home: &Home, date: Date) -> PathBuf {
    home.usage().join(format!("{date}.json"))
}

#[cfg(test)]
mod tests {
    use jiff::{ToSpan, civil::date};

    use super::*;
    use crate::SessionId;

    fn spender(role: Role, session: u64) -> Spender {
        Spender { person: "c:1".into(), role, project: None, session: Some(SessionId(session)) }
    }

    fn turn(tokens: u64) -> Used {
        Used { turns: 1, tokens, ..Used::default() }
    }

    #[test]
    fn a_guest_is_counted_once_and_an_owners_tokens_count_towards_no_limit() {
        let released = r#"{"people": {"c:1": {"turns": 1, "tokens": 7}}}"#;
        let mut day: Day = serde_json::from_str(released).unwrap();
        day.charge_guest(spender(Role::Guest, 1), &turn(20));
        day.add(spender(Role::Owner, 2), &turn(300));
        assert_eq!(day.tokens_of_guest("c:1"), 27);
        let entries = day.into_entries().map(|(by, used)| (by.session.map(|id| id.0), used));
        assert!(entries.eq([(Some(1), turn(20)), (Some(2), turn(300)), (None, turn(7))]));
    }

    #[test]
    fn sessions_past_the_limit_still_count_for_their_person() {
        let mut day = Day::default();
        let all = (0..MAX_SESSIONS as u64 + 50).chain([0]);
        all.for_each(|session| day.add(spender(Role::Owner, session), &turn(1)));
        let turns = Vec::from_iter(day.into_entries().map(|(_, used)| used.turns));
        assert_eq!((turns.len(), turns[0], turns[MAX_SESSIONS]), (MAX_SESSIONS + 1, 2, 50));
    }

    #[test]
    fn a_new_day_removes_only_the_files_past_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        store::create_private(home.usage()).unwrap();
        let days = Vec::from_iter(date(2020, 1, 1).series(1.day()).take(MAX_DAYS + 1));
        days[..MAX_DAYS].iter().for_each(|&day| fs::write(file(&home, day), "").unwrap());
        Day::change(&home, days[MAX_DAYS], |_| ()).unwrap();
        assert_eq!(dates(&home).unwrap(), days[1..]);
    }
}
