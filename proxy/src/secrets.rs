//! Keeps secrets out of posts and logs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::Policy;

/// A shorter value would match ordinary words.
const MIN_LENGTH: usize = 8;
const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"];

pub struct Secrets(Mutex<Vec<String>>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self(Mutex::default());
        secrets.learn(values);
        secrets
    }

    fn known(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// None is ever forgotten.
    pub fn learn(&self, values: impl IntoIterator<Item = String>) {
        let mut known = self.known();
        known.extend(values.into_iter().filter(|value| value.len() >= MIN_LENGTH));
        // Longest first, since one may hold another.
        known.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        known.dedup();
    }

    pub fn remove(&self, text: &str) -> String {
        self.known().iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    pub fn remove_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.remove(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.remove_within(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.remove_within(item)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// The secrets among our own variables, and among those that the config gives these agents.
pub fn in_variables<'a>(agents: impl IntoIterator<Item = &'a Policy>) -> Vec<String> {
    let inherited = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let given = agents
        .into_iter()
        .flat_map(|it| [&it.env, &it.sandbox.container.env].map(Clone::clone))
        .flatten();
    inherited.chain(given).filter(|(name, _)| is_secret(name)).map(|(_, value)| value).collect()
}

/// Whether an environment variable's name says that its value is a secret.
pub fn is_secret(name: &str) -> bool {
    name.to_uppercase().split('_').any(|part| SECRET_WORDS.iter().any(|word| part.ends_with(word)))
}
