//! The manual, held against the programs.
#![cfg(test)]

mod architecture;
mod configuration;
mod examples;
mod links;
mod references;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TextMergeStream};

use crate::support::{CHECKOUT, stdout};

fn read(name: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(name)).unwrap()
}

/// The files with this extension in a folder of the checkout, at any depth.
fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(CHECKOUT).join(folder)).unwrap();
    let within = |path: PathBuf| match path.is_dir() {
        true => files(path, extension),
        false => Vec::from_iter(path.extension().is_some_and(|it| it == extension).then_some(path)),
    };
    entries.flat_map(|entry| within(entry.unwrap().path())).collect()
}

fn pages() -> Vec<PathBuf> {
    [vec![Path::new(CHECKOUT).join("README.md")], files("docs", "md")].concat()
}

fn events(page: &str) -> Vec<Event<'_>> {
    TextMergeStream::new(Parser::new_ext(page, Options::ENABLE_TABLES)).collect()
}

/// The code blocks whose language starts like this.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let block = |pair: &[Event<'_>]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(named))), Event::Text(text)] => {
            named.starts_with(language).then(|| text.to_string())
        }
        _ => None,
    };
    events(page).windows(2).filter_map(block).collect()
}

/// What stands in backticks in one column of the text's tables.
fn column(text: &str, index: usize) -> impl Iterator<Item = &str> {
    let cells = text.lines().filter_map(move |row| row.strip_prefix('|')?.split('|').nth(index));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2))
}
