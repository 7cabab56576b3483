//! Makes secrets, and keeps them out of posts and logs.

use std::sync::Mutex;
use std::{env, io};

use serde_json::Value;

use crate::lock;
use crate::roster::Roster;

/// A shorter value would match ordinary words.
const MIN_LENGTH: usize = 8;
const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"];

pub(crate) struct Secrets(Mutex<Vec<String>>);

impl Secrets {
    pub(crate) fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self(Mutex::default());
        secrets.add(values);
        secrets
    }

    /// Adds the config's credentials, and the keys that its agents get. None is ever forgotten.
    pub(crate) fn learn(&self, roster: &Roster) {
        let inherited = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let usable = roster.usable().map(|(_, recipe)| &recipe.agent);
        let agents = roster.config.agents.iter().chain(usable);
        let variables = inherited.chain(agents.flat_map(|agent| agent.policy.env.clone()));
        let keys = variables.filter(|(name, _)| is_secret(name)).map(|(_, value)| value);
        self.add(keys.chain(roster.config.secrets().map(String::from)));
    }

    fn add(&self, values: impl IntoIterator<Item = String>) {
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
