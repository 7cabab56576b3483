//! `ringclaw usage`.

use ringclaw::program::Outcome;
use ringclaw_proxy::Home;
use ringclaw_proxy::usage::{self, Column, Label, Used};
use serde_json::{Map, Value, json};

use super::{print, print_json, print_table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What to add up by: one of these, or several with commas between
    #[arg(long, value_delimiter = ',', default_value = "day,person", value_name = "COLUMNS")]
    by: Vec<Column>,
    /// Count only so many days, up to today
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    days: Option<u16>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Arguments { by, days, json }: Arguments) -> Outcome<()> {
    let totals = usage::totals(&usage::read(&Home::locate()?, days)?, &by);
    if json {
        let rows = totals.iter().map(|(labels, used)| object(&by, labels, used));
        return Ok(print_json(&Vec::from_iter(rows))?);
    } else if totals.is_empty() {
        return Ok(print("No turn is on record.")?);
    }
    let has_cost = totals.values().any(|used| !used.cost.is_empty());
    let names = by.iter().map(|&it| if it == Column::Day { "day (UTC)" } else { it.name() });
    let names = names.chain(["turns", "tokens"]).chain(has_cost.then_some("cost"));
    let head = Vec::from_iter(names.map(str::to_uppercase));
    let rows = totals.iter().map(|(labels, Used { turns, tokens, cost })| {
        let figures = [turns.to_string(), tokens.to_string(), cost.to_string()];
        labels.iter().map(Label::to_string).chain(figures).collect()
    });
    Ok(print_table([head].into_iter().chain(rows))?)
}

fn object(by: &[Column], labels: &[Label], used: &Used) -> Map<String, Value> {
    let labels = by.iter().zip(labels).map(|(column, label)| (column.name(), json!(label)));
    let cost = (!used.cost.is_empty()).then(|| ("cost", used.cost.amounts().collect()));
    let figures = [("turns", json!(used.turns)), ("tokens", json!(used.tokens))];
    labels.chain(figures).chain(cost).map(|(name, value)| (name.into(), value)).collect()
}
