//! The variables inside a sandbox. Where the agent had a key, it gets a stand-in.

use std::collections::BTreeMap;
use std::io;

use super::plan::Plan;
use super::{activated, proxying};
use crate::Permits;
use crate::fault::Fault;
use crate::gateway::Route;
use crate::launch::Launch;
use crate::policy::Network;
use crate::profile::{Cloud, Login, Profile, Provider};
use crate::registries::Authority;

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
    let is_configured = |name: &&str| filled(launch.env.get(*name).cloned()).is_some();
    let has_own = profile.providers.iter().flat_map(|it| it.key_variables()).any(is_configured);
    // A switch of the host's does not overrule a key in the config.
    let is_chosen =
        |cloud: &&Cloud| is_on(cloud, launch) && (is_configured(&cloud.switch) || !has_own);
    for provider in profile.clouds.iter().filter(is_chosen).filter_map(|cloud| cloud.provider) {
        if let Some(key) = find_key(provider, launch)? {
            return Ok(vec![key]);
        }
    }
    profile.providers.iter().filter_map(|&it| find_key(it, launch).transpose()).collect()
}

fn filled(value: Option<String>) -> Option<String> {
    value.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn is_on(cloud: &Cloud, launch: &Launch) -> bool {
    launch.var(cloud.switch).is_some_and(|value| Cloud::is_on(&value))
}

fn find_key(provider: Provider, launch: &Launch) -> Result<Option<Key>, Fault> {
    let wrong = |name, what| Fault::new(format!("{name} is no {what}"), "correct that variable");
    let region = Provider::REGIONS.iter().find_map(|&name| Some((name, filled(launch.var(name))?)));
    let (named_by, region) = region.filter(|_| provider == Provider::Bedrock).unzip();
    let url = filled(launch.var(provider.base_variable()));
    let url = url.unwrap_or_else(|| provider.default_base(region.as_deref()));
    let url =
        reqwest::Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));

    let is_routed = url.as_ref().is_some_and(|url| url.domain() == Some(Provider::OPENROUTER_HOST));
    let routers = Provider::OpenRouter.key_variables().iter().filter(|_| is_routed);
    let names = || provider.key_variables().iter().chain(routers.clone());
    let configured = names().find_map(|&name| Some((name, filled(launch.env.get(name).cloned())?)));
    let inherited = || names().find_map(|&name| Some((name, filled(launch.var(name))?)));
    let Some((variable, value)) = configured.or_else(inherited) else { return Ok(None) };
    // It becomes part of the host that is sent the key.
    if !region.iter().flat_map(|it| it.chars()).all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(wrong(named_by.unwrap_or_default(), "region, such as us-east-1"));
    }
    let base = url.ok_or_else(|| wrong(provider.base_variable(), "http or https address"))?;
    Ok(Some(Key { provider, variable, base, value }))
}

/// Says so, if the agent is set to use a cloud whose calls the gateway cannot sign.
pub(crate) fn unsigned_cloud(
    permits: &Permits,
    profile: &Profile,
    launch: &Launch,
) -> Option<Fault> {
    let keys = find_keys(profile, launch).ok()?;
    let is_unsigned = |cloud: &&Cloud| {
        let enters = permits.confinement.has_credentials && launch.env.contains_key(cloud.switch);
        let is_signed = keys.iter().any(|key| Some(key.provider) == cloud.provider);
        is_on(cloud, launch) && !is_signed && (enters || keys.is_empty())
    };
    let Cloud { switch, provider, unsigned } = profile.clouds.iter().find(is_unsigned)?;
    let (env, destinations) = (permits.key("env"), permits.key("sandbox.network.allow"));
    let mut fix = match provider.and_then(|it| it.key_variables().first()) {
        Some(variable) => format!("put an API key in {variable}, in {env}"),
        None => format!("unset {switch}, and put {} in {env}", profile.key_hint?),
    };
    if permits.confinement.has_credentials {
        fix +=
            &format!("; or let the cloud's credentials in, and list its hosts in {destinations}");
    }
    Some(Fault::new(
        format!("{switch} is set, and the gateway cannot sign calls to {unsigned}"),
        fix,
    ))
}

/// Whether a variable of the config is left out of a sandbox, or holds a stand-in there.
pub(crate) fn is_withheld(
    permits: &Permits,
    profile: &Profile,
    keys: &[Key],
    (name, value): (&str, &str),
) -> bool {
    is_unused_key(permits, profile, name)
        || keys.iter().any(|key| {
            [key.variable, key.provider.base_variable()].contains(&name)
                || (key.value.len() >= MIN_KEY && key.value == value.trim())
        })
}

/// Whether a variable holds the key of a provider that the agent cannot call by itself. It can only
/// if it has a choice of providers, and the config lists that one's destination.
fn is_unused_key(permits: &Permits, profile: &Profile, name: &str) -> bool {
    let is_listed = |domain| permits.network.destinations().iter().any(|it| it.is_within(domain));
    Provider::domains_for(name).is_some_and(|domains| {
        profile.provider().is_some() || !domains.split_whitespace().any(is_listed)
    })
}

/// As [`find_keys`], but a guest must have one.
pub(super) fn keys(
    permits: &Permits,
    profile: &Profile,
    launch: &Launch,
) -> Result<Vec<Key>, Fault> {
    let keys = find_keys(profile, launch)?;
    match profile.key_hint.filter(|_| keys.is_empty() && !permits.confinement.has_credentials) {
        None => Ok(keys),
        Some(how) => Err(unsigned_cloud(permits, profile, launch).unwrap_or_else(|| {
            Fault::new(
                format!("a guest's {} needs a key for the gateway", profile.name),
                format!("put {how} in {}", permits.key("env")),
            )
        })),
    }
}

/// What a sandbox's variables are made from.
pub(super) struct Environment<'a> {
    pub(super) permits: &'a Permits,
    pub(super) profile: &'a Profile,
    pub(super) plan: &'a Plan,
    /// What signs for the registries, if there are any.
    pub(super) authority: Option<&'a Authority>,
    pub(super) gateway_port: u16,
}

impl Environment<'_> {
    /// Replaces the environment of `launch`, and gives the routes that its stand-ins stand for.
    pub(super) fn furnish(&self, launch: &mut Launch, keys: Vec<Key>) -> io::Result<Vec<Route>> {
        let listed = ["LANG", "TZ"].iter().chain(self.profile.variables);
        let mut env: BTreeMap<String, String> =
            listed.filter_map(|&name| Some((name.into(), launch.var(name)?))).collect();
        let path = launch.var("PATH").unwrap_or_default();
        let path = activated::search_path(self.plan, self.permits, &path);
        env.extend(activated::variables(self.plan, launch));
        let has_network = matches!(self.permits.network, Network::Listed { .. });
        let roots =
            has_network.then(|| proxying::roots(launch, &self.plan.temporary, self.authority));
        env.extend(self.cloud_settings(launch, &keys));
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

        env.retain(|name, _| {
            !is_unused_key(self.permits, self.profile, name)
                && keys.iter().all(|key| key.variable != name)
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
            let named = base.domain().filter(|_| self.profile.goes_by_host);
            if named.is_some() {
                // The gateway takes that name, at its own port, for itself.
                env.append(&mut proxying::variables(&self.permits.network, self.gateway_port));
            }
            let (host, port) = (named.unwrap_or("localhost"), self.gateway_port);
            let gateway = format!("http://{host}:{port}/{}", provider.name());
            env.insert(provider.base_variable().into(), gateway);
            routes.push(Route { provider, base, key: value.into(), stand_in });
        }
        (launch.env, launch.sandboxed) = (env, true);
        Ok(routes)
    }

    /// What tells the agent, a guest's too, to call the cloud that the gateway has a key for.
    fn cloud_settings(&self, launch: &Launch, keys: &[Key]) -> Vec<(String, String)> {
        let has_key = |cloud: &&Cloud| keys.iter().any(|key| Some(key.provider) == cloud.provider);
        let clouds = self.profile.clouds.iter().filter(has_key);
        let names = clouds.flat_map(|cloud| Provider::REGIONS.into_iter().chain([cloud.switch]));
        names.filter_map(|name| Some((name.into(), launch.var(name)?))).collect()
    }
}

/// Warns if the operator's subscription could serve this session, and it is someone else's.
pub(crate) fn lent_subscription(
    permits: &Permits,
    profile: &Profile,
    launch: &Launch,
    sandboxed: bool,
) -> Option<Fault> {
    if permits.confinement.is_operators {
        return None;
    }
    let keys = find_keys(profile, launch).ok()?;
    let token = keys.iter().find(|key| key.variable == Provider::SUBSCRIPTION_TOKEN);
    let is_copied = |login: &Login| {
        let real_home = std::env::home_dir().unwrap_or_default();
        let mut copied = permits.files.home_files.iter();
        copied.any(|name| real_home.join(login.file).starts_with(real_home.join(name)))
    };
    let source = match (token, &profile.login) {
        (Some(token), _) => token.variable,
        (None, Some(_)) if keys.is_empty() && !sandboxed => "the host's login",
        (None, Some(login)) if keys.is_empty() && is_copied(login) => "the login in homeFiles",
        _ => return None,
    };
    let who = if permits.confinement.has_credentials { "another owner" } else { "a guest" };
    Some(Fault::new(
        format!("{source} would serve {who}, and a subscription is for its subscriber alone"),
        format!("put {} in {}", profile.key_hint?, permits.key("env")),
    ))
}
