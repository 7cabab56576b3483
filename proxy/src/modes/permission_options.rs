//! Config options that can end an agent's requests for permission, whatever its mode is.

use serde_json::Value;

use super::words::Words;
use super::{Advert, ConfigOption};

/// The most such options that are followed in one session.
const MAX_OPTIONS: usize = 64;
/// The values that turn off an option such as `allow_all`.
const OFF: [&str; 5] = ["off", "false", "no", "disabled", "never"];

#[derive(Default)]
pub(crate) struct PermissionOptions(Vec<PermissionOption>);

pub(crate) struct PermissionOption {
    pub(crate) id: String,
    /// The one value that needs no grant.
    pub(crate) guarded: Value,
    is_raised: bool,
}

impl PermissionOptions {
    /// Takes in the values that the agent reports.
    pub(crate) fn note(&mut self, advert: &Advert) {
        let mode = advert.mode_option().map(|option| &option.id);
        for option in advert.options().filter(|option| Some(&option.id) != mode) {
            if let Some(guarded) = option.guarded_value() {
                self.add(&option.id, guarded);
            }
            self.set(&option.id, &option.current_value);
        }
    }

    /// Whether this choice needs full access. An option that the agent has not listed goes by its id.
    pub(crate) fn raises(&self, id: &str, value: &Value) -> bool {
        match self.0.iter().find(|option| option.id.eq_ignore_ascii_case(id)) {
            Some(option) => option.guarded != *value,
            None => Words::of(id, "").say_full_access() && !is_off(value),
        }
    }

    /// Notes a choice that [`Self::raises`], before the agent has answered it.
    pub(crate) fn raise(&mut self, id: &str, value: &Value) {
        self.add(id, off_like(value));
        self.set(id, value);
    }

    pub(crate) fn set(&mut self, id: &str, value: &Value) {
        let mut named = self.0.iter_mut().filter(|option| option.id.eq_ignore_ascii_case(id));
        named.next().into_iter().for_each(|option| option.is_raised = option.guarded != *value);
    }

    pub(crate) fn raised(&self) -> Option<&PermissionOption> {
        self.0.iter().find(|option| option.is_raised)
    }

    fn add(&mut self, id: &str, guarded: Value) {
        if self.0.len() < MAX_OPTIONS && !self.0.iter().any(|it| it.id.eq_ignore_ascii_case(id)) {
            self.0.push(PermissionOption { id: id.into(), guarded, is_raised: false });
        }
    }
}

impl ConfigOption {
    /// `None` if the option is not about permissions.
    fn guarded_value(&self) -> Option<Value> {
        let values = || self.values().map(|value| (Value::from(&*value.id), value.words()));
        if Words::of(&self.id, &self.name).say_full_access() {
            let off = values().map(|(value, _)| value).find(is_off);
            return Some(off.unwrap_or_else(|| off_like(&self.current_value)));
        }
        self.category.as_deref().filter(|category| category.starts_with("permission"))?;
        // Nothing orders such values, so all but the one that the session starts with need a grant.
        let guarded = values().filter(|(_, words)| !words.say_full_access()).map(|it| it.0);
        let guarded = guarded.min_by_key(|value| *value != self.current_value);
        Some(guarded.unwrap_or_else(|| self.current_value.clone()))
    }
}

fn is_off(value: &Value) -> bool {
    *value == false || value.as_str().is_some_and(|text| OFF.contains(&text))
}

fn off_like(value: &Value) -> Value {
    if value.is_boolean() { false.into() } else { "off".into() }
}
