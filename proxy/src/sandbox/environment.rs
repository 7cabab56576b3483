//! The variables inside a sandbox. Where the agent had a key, it gets a stand-in.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::plan::{Plan, SYSTEM_PATH};
use super::proxying;
use crate::Permits;
use crate::fault::Fault;
use crate::gateway::Route;
use crate::launch::Launch;
use crate::policy::Network;
use crate::profile::{Profile, Provider};

/// A shorter key is no secret, and replacing it would mangle other text.
const MIN_KEY: usize = 8;

/// A key that the gateway will add, and the variable that it came from.
pub(crate) struct Key {
    pub(crate) provider: Provider,
    pub(crate) variable: &'static str,
    pub(crate) base: reqwest::Url,
    value: String,
}

/// The keys for this agent's providers: from its `env`, else from our own environment.
pub(crate) fn find_keys(profile: &Profile, launch: &Launch) -> Result<Vec<Key>, Fault> {
    let set = |value: Option<String>| {
        value.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    let mut keys = Vec::new();
    for &provider in profile.providers {
        let (names, base) = (provider.key_variables(), provider.base_variable());
        let configured =
            names.iter().find_map(|&name| Some((name, set(launch.env.get(name).cloned())?)));
        let inherited = || names.iter().find_map(|&name| Some((name, set(launch.var(name))?)));
        let Some((variable, value)) = configured.or_else(inherited) else { continue };
        let url = set(launch.var(base)).unwrap_or_else(|| provider.default_base().into());
        let url =
            reqwest::Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let base = url.ok_or_else(|| {
            Fault::new(format!("{base} is no http or https address"), "correct that variable")
        })?;
        keys.push(Key { provider, variable, base, value });
    }
    Ok(keys)
}

/// The same, but a guest must have one.
pub(super) fn keys(
    permits: &Permits,
    profile: &Profile,
    launch: &Launch,
) -> Result<Vec<Key>, Fault> {
    let keys = find_keys(profile, launch)?;
    match profile.key_hint.filter(|_| keys.is_empty() && !permits.confinement.has_credentials) {
        None => Ok(keys),
        Some(how) => Err(Fault::new(
            format!("a guest's {} needs a key for the gateway", profile.name),
            format!("put {how} in {}", permits.key("env")),
        )),
    }
}

/// What the environment is made from.
pub(super) struct Inside<'a> {
    pub(super) permits: &'a Permits,
    pub(super) profile: &'a Profile,
    pub(super) plan: &'a Plan,
    pub(super) gateway_port: u16,
}

impl Inside<'_> {
    /// Replaces the environment of `launch`, and gives the routes that its stand-ins stand for.
    pub(super) fn furnish(&self, launch: &mut Launch, keys: Vec<Key>) -> io::Result<Vec<Route>> {
        let listed = ["LANG", "TZ"].iter().chain(self.profile.variables);
        let mut env: BTreeMap<String, String> =
            listed.filter_map(|&name| Some((name.into(), launch.var(name)?))).collect();
        let path = launch.var("PATH").unwrap_or_default();
        let folders =
            path.split(':').filter(|folder| self.plan.view.has_programs_in(Path::new(folder)));
        let path = folders.chain(SYSTEM_PATH).collect::<Vec<_>>().join(":");
        let has_network = matches!(self.permits.network, Network::Listed { .. });
        let roots = has_network.then(|| proxying::roots(launch, &self.plan.temporary));
        let gateway = format!("http://localhost:{}", self.gateway_port);
        if self.permits.confinement.has_credentials {
            env.append(&mut launch.env);
        }
        if let Some(roots) = roots {
            env.append(&mut proxying::variables(&self.permits.network, self.gateway_port));
            env.extend(roots);
        }
        let (home, temporary) =
            (self.plan.home.to_string_lossy(), self.plan.temporary.to_string_lossy());
        let fixed = [
            ("PATH", &*path),
            ("HOME", &home),
            ("TMPDIR", &temporary),
            ("SHELL", "/bin/bash"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
        ];
        env.extend(fixed.map(|(name, value)| (name.into(), value.into())));

        // Also those of a provider that this agent does not use.
        env.retain(|name, _| {
            !Provider::ALL.iter().any(|provider| provider.key_variables().contains(&name.as_str()))
        });
        let (mut routes, mut nonce) = (Vec::new(), [0; 16]);
        getrandom::fill(&mut nonce).map_err(|error| io::Error::other(error.to_string()))?;
        let nonce = u128::from_ne_bytes(nonce);
        for Key { provider, variable, base, value } in keys {
            let stand_in = format!("ringclaw-{}-{nonce:032x}", provider.name());
            for text in
                env.values_mut().chain(&mut launch.command).filter(|_| value.len() >= MIN_KEY)
            {
                *text = text.replace(&value, &stand_in);
            }
            env.insert(provider.stand_in_variable(variable).into(), stand_in.clone());
            env.insert(provider.base_variable().into(), format!("{gateway}/{}", provider.name()));
            routes.push(Route { provider, base, key: value.into(), stand_in });
        }
        (launch.env, launch.sandboxed) = (env, true);
        Ok(routes)
    }
}
