//! Keeps secrets out of posts and logs.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::AgentPolicy;

/// A shorter value would match ordinary words.
const MIN_LENGTH: usize = 8;
/// A variable is secret if a word of its name has one of these endings, apart from a plural's S or a number.
const ENDINGS: [&str; 7] =
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];
/// These are too short to look for within a word, so they count only as whole words.
const WORDS: [&str; 7] = ["AUTH", "COOKIE", "DSN", "HEADER", "JWT", "PASS", "PAT"];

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

    /// Adds secrets. None is ever forgotten.
    pub fn learn(&self, values: impl IntoIterator<Item = String>) {
        let mut known = self.known();
        known.extend(values.into_iter().filter(|value| value.len() >= MIN_LENGTH));
        // The longest is replaced first, since one secret may hold another.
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
pub fn in_variables<'a>(agents: impl IntoIterator<Item = &'a AgentPolicy>) -> Vec<String> {
    let inherited = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let given = agents
        .into_iter()
        .flat_map(|it| [&it.env, &it.sandbox.container.env].map(Clone::clone))
        .flatten();
    let secrets = inherited.chain(given).filter(|(name, value)| is_secret(name, value));
    secrets
        .flat_map(|(_, value)| password_in(&value).into_iter().chain([value.trim().into()]))
        .collect()
}

/// `N` random bytes, in hexadecimal.
pub fn random<const N: usize>() -> io::Result<String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Whether an environment variable looks like a secret.
pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let (name, value) = (name.to_uppercase(), value.trim());
    let says_so = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|it| word.ends_with(it));
    let mut words = name.split('_').map(|word| word.trim_end_matches(char::is_numeric));
    let is_named = words.any(|word| says_so(word) || word.strip_suffix('S').is_some_and(says_so));
    // These are no secrets: a switch, a count of tokens, or where the SSH agent listens.
    let is_setting = ["", "0", "1", "true", "false"].contains(&value)
        || (name.contains("TOKENS") && value.parse::<u32>().is_ok())
        || name.ends_with("_SOCK");
    (is_named && !is_setting) || password_in(value).is_some()
}

fn password_in(url: &str) -> Option<String> {
    url::Url::parse(url).ok()?.password().map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variable_that_explain_warns_of_is_also_kept_out_of_posts() {
        let secrets = [
            "RC_JWT",
            "gpg_passphrase",
            "GH_PAT",
            "DB_PASS",
            "APIKEYS",
            "API_KEY2",
            "X_CUSTOM_HEADERS",
        ];
        let settings = ["SSH_AUTH_SOCK", "KEYCLOAK_REALM", "GIT_AUTHOR_NAME", "COMPAT"];
        let value = |name: &str| format!("the value of {name}");
        let mut policy = AgentPolicy::default();
        policy.env.extend(secrets.iter().chain(&settings).map(|&name| (name.into(), value(name))));
        policy.env.insert("DATABASE".into(), "postgres://me:long-word@db/x".into());
        policy.env.insert("PASTED_TOKEN".into(), " with-a-line-end\n".into());

        let known = Secrets::new(in_variables([&policy]));
        for name in secrets {
            assert_eq!(known.remove(&value(name)), "[secret]");
        }
        assert_eq!(known.remove("with-a-line-end"), "[secret]");
        for name in settings {
            assert_eq!(known.remove(&value(name)), value(name));
        }
        assert_eq!(known.remove("postgres://me:long-word@db/x, long-word"), "[secret], [secret]");
    }
}
