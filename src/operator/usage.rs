//! `ringclaw usage`.

use ringclaw::program::Outcome;
use ringclaw_proxy::{Home, usage};

use super::{print, print_json, print_table};

pub(crate) fn run(json: bool) -> Outcome<()> {
    let rows = usage::read(&Home::locate()?)?;
    if json {
        return Ok(print_json(&rows)?);
    } else if rows.is_empty() {
        return Ok(print("No guest has taken a turn.")?);
    }
    let head = ["DAY (UTC)", "PERSON", "TURNS", "TOKENS"].map(String::from);
    let cells = |it: usage::Row| [it.day, it.person, it.turns.to_string(), it.tokens.to_string()];
    Ok(print_table([head].into_iter().chain(rows.into_iter().map(cells)))?)
}
