//! Makes secrets, and keeps them out of posts and logs.

use std::io;
use std::sync::Mutex;

use serde_json::Value;

use crate::lock;

/// A shorter value would match ordinary words.
const MIN_LENGTH: usize = 8;
const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"];

pub(crate) struct Secrets(Mutex<Vec<String>>);

impl Secrets {
    pub(crate) fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self(Mutex::default());
        secrets.learn(values);
        secrets
    }

    /// None is ever forgotten.
    pub(crate) fn learn(&self, values: impl IntoIterator<Item = String>) {
        let mut known = lock(&self.0);
        known.extend(values.into_iter().filter(|value| value.len() >= MIN_LENGTH));
        // Longest first, since one may hold another.
        known.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        known.dedup();
    }

    pub(crate) fn remove(&self, text: &str) -> String {
        lock(&self.0).iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    pub(crate) fn remove_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.remove(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.remove_within(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.remove_within(item)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// Whether an environment variable's name says that its value is a secret.
pub(crate) fn is_secret(name: &str) -> bool {
    name.to_uppercase().split('_').any(|part| SECRET_WORDS.iter().any(|word| part.ends_with(word)))
}

/// `N` random bytes, in hexadecimal.
pub(crate) fn random<const N: usize>() -> io::Result<String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
