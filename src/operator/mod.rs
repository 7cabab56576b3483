//! The commands that set the bot up, and talk to it while it runs.

pub(crate) mod approval;
pub(crate) mod branches;
pub(crate) mod chat;
pub(crate) mod completions;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod editor;
mod enrolment;
mod explain;
pub(crate) mod forward;
pub(crate) mod logs;
mod progress;
pub(crate) mod revoke;
pub(crate) mod running;
pub(crate) mod sandbox;
pub(crate) mod service;
pub(crate) mod sessions;
pub(crate) mod setup;
mod sheet;
pub(crate) mod status;
pub(crate) mod usage;

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use ringclaw::program::{self, Outcome, printable};
use ringclaw_bot::api::Client;
use ringclaw_proxy::Home;
use serde::Serialize;

pub(crate) fn bot() -> Outcome<Client> {
    Ok(Client::find(&Home::locate()?)?)
}

fn sibling(name: &str) -> Outcome<PathBuf> {
    let path = program::proxy()?.with_file_name(name);
    if !path.is_file() {
        let fix = "install RingClaw's three programs in one folder";
        return Err(format!("cannot find {}: {fix}", path.display()).into());
    }
    Ok(path)
}

fn nothing_runs(home: &Home) -> Box<dyn Error> {
    let home = home.path().display();
    format!(
        "no bot is running in {home}; start it with `ringclaw start`. No proxy runs there either"
    )
    .into()
}

/// Why the proxies that were started by hand cannot be found.
fn unlisted(home: &Home, error: &io::Error) -> String {
    format!("cannot list the proxies in {}: {error}", home.proxies().display())
}

pub(crate) fn print(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

fn print_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)
}

/// Prints rows in aligned columns. No cell can add a row.
fn print_table(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> io::Result<()> {
    let one_line = |cell: String| cell.replace(['\n', '\t'], " ");
    let rows =
        Vec::from_iter(rows.into_iter().map(|it| Vec::from_iter(it.into_iter().map(one_line))));
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        print(cells.collect::<String>().trim_end())
    })
}
