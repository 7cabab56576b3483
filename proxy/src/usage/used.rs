//! Turns, tokens and money, and how they add up.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The currencies that one sum tells apart. An agent could otherwise name thousands.
const MAX_CURRENCIES: usize = 8;
const MILLION: f64 = 1e6;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Used {
    pub turns: u64,
    pub tokens: u64,
    #[serde(default, rename = "cost_in_millionths", skip_serializing_if = "Cost::is_empty")]
    pub cost: Cost,
}

/// Millionths of each currency. They are whole numbers, so that a sum is exact and stays a number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost(BTreeMap<String, u64>);

impl Used {
    pub fn add(&mut self, more: &Self) {
        self.turns = self.turns.saturating_add(more.turns);
        self.tokens = self.tokens.saturating_add(more.tokens);
        for (currency, &amount) in &more.cost.0 {
            if self.cost.0.len() < MAX_CURRENCIES || self.cost.0.contains_key(currency) {
                let sum = self.cost.0.entry(currency.clone()).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
    }
}

impl Cost {
    /// It is empty unless the currency is three capital letters, as in ISO 4217.
    pub fn new(millionths: u64, currency: &str) -> Self {
        let is_code = currency.len() == 3 && currency.bytes().all(|it| it.is_ascii_uppercase());
        Self(is_code.then(|| (currency.into(), millionths)).into_iter().collect())
    }

    /// A negative amount counts as nothing.
    pub fn millionths(amount: f64) -> u64 {
        (amount * MILLION).round() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The amount in each currency.
    pub fn amounts(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(currency, &amount)| (&**currency, amount as f64 / MILLION))
    }
}

/// Writes `1.25 USD`, or `<0.01 USD` for what would round to nothing.
impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.amounts().map(|(currency, amount)| match amount > 0.0 && amount < 0.005 {
            true => format!("<0.01 {currency}"),
            false => format!("{amount:.2} {currency}"),
        });
        f.write_str(&Vec::from_iter(parts).join(" + "))
    }
}

#[test]
fn no_figure_from_an_agent_makes_a_sum_that_cannot_be_stored() {
    let mut sum = Used::default();
    let costs = [(1e308, "XXX"), (1e308, "XXX"), (-5.0, "EUR"), (0.001, "USD"), (1.0, "[a](b)")];
    for (amount, currency) in costs {
        let cost = Cost::new(Cost::millionths(amount), currency);
        sum.add(&Used { turns: 1, tokens: u64::MAX, cost });
    }
    assert_eq!(sum.cost.to_string(), "0.00 EUR + <0.01 USD + 18446744073709.55 XXX");
    assert_eq!(serde_json::from_str::<Used>(&serde_json::to_string(&sum).unwrap()).unwrap(), sum);
}
