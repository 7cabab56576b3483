//! Keeps secrets out of posts and logs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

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

/// Whether an environment variable's name says that its value is a secret.
pub fn is_secret(name: &str) -> bool {
    name.to_uppercase().split('_').any(|part| SECRET_WORDS.iter().any(|word| part.ends_with(word)))
}
