//! `/usage`.

use std::cmp::Reverse;

use ringclaw_proxy::Role;
use ringclaw_proxy::usage::{Column, Label, Row, Used, totals};

use super::invocation::Invocation;
use crate::channels::Post;
use crate::usage::UsageRecorder;
use crate::words::code;

const DAYS: u16 = 30;
const MAX_LINES: usize = 15;

/// Reads the tidied words after `/usage`.
pub(super) fn read_column(words: &str) -> Option<Column> {
    let word = words.strip_prefix("by ").unwrap_or(words).trim();
    let is_named = |column: &Column| column.name() == word.strip_suffix('s').unwrap_or(word);
    if word.is_empty() { Some(Column::Day) } else { Column::ALL.into_iter().find(is_named) }
}

pub(crate) async fn show(by: Column, from: &Invocation, recorder: &UsageRecorder) -> Post {
    let mut rows = match recorder.read(DAYS).await {
        Ok(rows) => rows,
        Err(error) => {
            tracing::warn!(%error, "cannot read the record of usage");
            return Post::failure("The record cannot be read. `ringclaw usage` says why.");
        }
    };
    let (sender, is_group) = (from.sender(), from.sender().reader() == Role::Guest);
    let (person, sees_all) = (sender.person(), sender.is_sole_operator && !is_group);
    rows.retain(|row| sees_all || row.spender.person == person);
    if is_group {
        // A group learns no path of the host, and the name of no project but its own.
        let own = from.agent.project.as_ref().map(|project| &project.name);
        rows.iter_mut().for_each(|row| _ = row.spender.project.take_if(|it| Some(&*it) != own));
    }
    let whose = if sees_all { "Everyone's" } else { "Your" };
    let Some(sum) = totals(&rows, &[]).into_values().next() else {
        return Post::plain(format!("No turn is on record for the last {DAYS} days."));
    };
    let head = format!("{whose} usage in the last {DAYS} days: {}.", figures(&sum));
    Post::plain(format!("{head}\n{}", lines(&rows, by, sees_all).join("\n")))
}

/// Lists the latest days or sessions, or the people or projects with the most tokens.
fn lines(rows: &[Row], by: Column, sees_all: bool) -> Vec<String> {
    let whose = (sees_all && by == Column::Session).then_some(Column::Person);
    let columns = Vec::from_iter([by].into_iter().chain(whose));
    let mut totals = Vec::from_iter(totals(rows, &columns).into_iter().rev());
    if matches!(by, Column::Person | Column::Project) {
        totals.sort_by_key(|(_, used)| Reverse(used.tokens));
    }
    let line = |(labels, used): &(Vec<Label>, Used)| {
        let names = columns.iter().zip(labels).map(|(column, label)| match (column, label) {
            (_, Label::None) => "Other".into(),
            (Column::Day, day) => day.to_string(),
            (Column::Session, number) => format!("Session {number}"),
            (Column::Person | Column::Project, name) => code::span(&name.to_string()),
        });
        format!("{}: {}", Vec::from_iter(names).join(" of "), figures(used))
    };
    let more = Some(totals.len().saturating_sub(MAX_LINES)).filter(|&more| more > 0);
    let more = more.map(|more| format!("And {more} more, which `ringclaw usage` lists."));
    totals.iter().take(MAX_LINES).map(line).chain(more).collect()
}

fn figures(Used { turns, tokens, cost }: &Used) -> String {
    let turns = format!("{turns} {}", if *turns == 1 { "turn" } else { "turns" });
    let tokens = (*tokens > 0).then(|| format!("{tokens} tokens"));
    let cost = (!cost.is_empty()).then(|| cost.to_string());
    Vec::from_iter([turns].into_iter().chain(tokens).chain(cost)).join(", ")
}
