//! What of the config's `env` enters a sandbox.

use crate::Permits;
use crate::fault::Fault;
use crate::launch::Launch;
use crate::sandbox::{Key, is_withheld};

/// Parts of the names of secrets.
const SECRET_PARTS: [&str; 7] =
    ["KEY", "TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "CUSTOM_HEADERS"];
/// These are too short to look for within a word.
const SECRET_WORDS: [&str; 6] = ["AUTH", "COOKIE", "DSN", "JWT", "PASS", "PAT"];

/// The names of all that enter as they are, and of those among them that look like secrets.
pub(super) fn entering(permits: &Permits, launch: &Launch, keys: &[Key]) -> [Vec<String>; 2] {
    let given = launch.env.iter().filter(|_| permits.confinement.has_credentials);
    let all = given.filter(|(name, value)| !is_withheld(name, value, keys));
    let secrets = all.clone().filter(|(name, value)| is_secret(name, value));
    [all.map(|(name, _)| name.clone()).collect(), secrets.map(|(name, _)| name.clone()).collect()]
}

pub(super) fn gap(permits: &Permits, secrets: &[String]) -> Option<Fault> {
    (!secrets.is_empty()).then(|| {
        Fault::new(
            format!("the agent and its commands can read {}", secrets.join(", ")),
            format!("take what it can do without out of {}", permits.key("env")),
        )
    })
}

fn is_secret(name: &str, value: &str) -> bool {
    let (name, value) = (name.to_uppercase(), value.trim());
    let is_named = SECRET_PARTS.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| SECRET_WORDS.contains(&word));
    // A switch, or a count of tokens.
    let is_setting = value.is_empty()
        || (name.contains("TOKENS") && value.parse::<u32>().is_ok())
        || ["0", "1", "true", "false"].contains(&value);
    (is_named && !is_setting) || url::Url::parse(value).is_ok_and(|url| url.password().is_some())
}
