//! Adds rows up by day, person, project or session.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{Row, Used};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Column {
    Day,
    Person,
    Project,
    Session,
}

/// What a row has in one column.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Label {
    None,
    Number(u64),
    Text(String),
}

/// Gives one sum for all the rows that agree in these columns.
pub fn totals(rows: &[Row], by: &[Column]) -> BTreeMap<Vec<Label>, Used> {
    let mut totals = BTreeMap::<_, Used>::new();
    for row in rows {
        totals.entry(by.iter().map(|column| column.of(row)).collect()).or_default().add(&row.used);
    }
    totals
}

impl Column {
    pub const ALL: [Self; 4] = [Self::Day, Self::Person, Self::Project, Self::Session];

    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Person => "person",
            Self::Project => "project",
            Self::Session => "session",
        }
    }

    fn of(self, Row { day, spender, .. }: &Row) -> Label {
        match self {
            Self::Day => Label::Text(day.to_string()),
            Self::Person => Label::Text(spender.person.clone()),
            Self::Project => spender.project.clone().map_or(Label::None, Label::Text),
            Self::Session => spender.session.map_or(Label::None, |id| Label::Number(id.0)),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("-"),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
