//! What of the config's `env` enters a sandbox.

use std::collections::BTreeSet;

use crate::Permits;
use crate::fault::Fault;
use crate::launch::Launch;
use crate::profile::Profile;
use crate::sandbox::{Key, is_withheld};
use crate::secrets::is_secret;

/// Returns the names of the variables that enter unchanged, and of those among them that look like secrets.
pub(super) fn entering(permits: &Permits, launch: &Launch, keys: &[Key]) -> [Vec<String>; 2] {
    let given = launch.env.iter().filter(|_| permits.confinement.has_credentials);
    let profile = Profile::of(&launch.command);
    let all = given.filter(|(name, value)| !is_withheld(permits, profile, keys, (name, value)));
    let secrets = all.clone().filter(|(name, value)| is_secret(name, value));
    [all.map(|(name, _)| name.clone()).collect(), secrets.map(|(name, _)| name.clone()).collect()]
}

pub(super) fn gap(permits: &Permits, secrets: &[String]) -> Option<Fault> {
    let in_container = &permits.confinement.container.env;
    let key = |name: &String| match in_container.contains_key(name) {
        true => permits.key("sandbox.docker.env"),
        false => permits.key_of_variable(name),
    };
    let keys: BTreeSet<_> = secrets.iter().map(key).collect();
    (!secrets.is_empty()).then(|| {
        Fault::new(
            format!("the agent and its commands can read {}", secrets.join(", ")),
            format!("take what it can do without out of {}", Vec::from_iter(keys).join(" and ")),
        )
    })
}
