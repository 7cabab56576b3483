//! The variables inside a sandbox. Where the agent had a key, it gets a stand-in.

use std::collections::BTreeMap;
use std::path::Path;

use super::view::View;
use crate::Role;
use crate::gateway::{Provider, Route};
use crate::launch::Launch;
use crate::profile::Profile;

/// A shorter key is no secret, and replacing it would mangle other text.
const MIN_KEY: usize = 8;

/// The variables that hold a provider's key, and the one for its base URL.
fn variables(provider: Provider) -> (&'static [&'static str], &'static str) {
    match provider {
        Provider::Anthropic => (
            &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
            "ANTHROPIC_BASE_URL",
        ),
        Provider::OpenAi => (&["OPENAI_API_KEY", "CODEX_API_KEY"], "OPENAI_BASE_URL"),
        Provider::Google => (
            &["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
            "GOOGLE_GEMINI_BASE_URL",
        ),
    }
}

/// A key that the gateway will add, and the variable that it came from.
pub(crate) struct Key {
    pub(crate) provider: Provider,
    pub(crate) variable: &'static str,
    pub(crate) base: reqwest::Url,
    value: String,
}

/// The keys for this agent's providers: from its `env`, else from our own environment.
pub(crate) fn keys(launch: &Launch, profile: &Profile) -> Result<Vec<Key>, String> {
    let set = |value: Option<String>| {
        value.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    let mut keys = Vec::new();
    for &provider in profile.providers {
        let (names, base) = variables(provider);
        let configured =
            names.iter().find_map(|&name| Some((name, set(launch.env.get(name).cloned())?)));
        let inherited = || names.iter().find_map(|&name| Some((name, set(launch.var(name))?)));
        let Some((variable, value)) = configured.or_else(inherited) else { continue };
        let url = set(launch.var(base)).unwrap_or_else(|| provider.default_base().into());
        let url =
            reqwest::Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let base = url.ok_or_else(|| format!("{base} is no http or https address"))?;
        keys.push(Key { provider, variable, base, value });
    }
    Ok(keys)
}

/// What the environment is made from.
pub(super) struct Inside<'a> {
    pub(super) role: Role,
    pub(super) profile: &'a Profile,
    pub(super) view: &'a View,
    pub(super) home: &'a Path,
    pub(super) temporary: &'a Path,
    pub(super) gateway_port: u16,
}

impl Inside<'_> {
    /// Replaces the environment of `launch`, and gives the routes that its stand-ins stand for.
    pub(super) fn furnish(&self, launch: &mut Launch, keys: Vec<Key>, nonce: u128) -> Vec<Route> {
        let listed = ["LANG", "TZ"].iter().chain(self.profile.variables);
        let mut env: BTreeMap<String, String> =
            listed.filter_map(|&name| Some((name.into(), launch.var(name)?))).collect();
        let path = launch.var("PATH").unwrap_or_default();
        let folders = path.split(':').filter(|folder| self.view.has_programs_in(Path::new(folder)));
        let path =
            folders.chain(["/usr/local/bin", "/usr/bin", "/bin"]).collect::<Vec<_>>().join(":");
        let gateway = format!("http://localhost:{}", self.gateway_port);
        if self.role == Role::Owner {
            env.append(&mut launch.env);
            for name in ["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"] {
                env.insert(name.into(), format!("http://127.0.0.1:{}", self.gateway_port));
            }
            env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost".into())));
        }
        let (home, temporary) = (self.home.to_string_lossy(), self.temporary.to_string_lossy());
        let fixed = [
            ("PATH", &*path),
            ("HOME", &home),
            ("TMPDIR", &temporary),
            ("SHELL", "/bin/bash"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
        ];
        env.extend(fixed.map(|(name, value)| (name.into(), value.into())));

        // Also those of a provider that this agent does not use.
        let providers = [Provider::Anthropic, Provider::OpenAi, Provider::Google];
        env.retain(|name, _| {
            !providers.iter().any(|&provider| variables(provider).0.contains(&name.as_str()))
        });
        let mut routes = Vec::new();
        for Key { provider, variable, base, value } in keys {
            let stand_in = format!("ringclaw-{}-{nonce:032x}", provider.name());
            for text in
                env.values_mut().chain(&mut launch.command).filter(|_| value.len() >= MIN_KEY)
            {
                *text = text.replace(&value, &stand_in);
            }
            let (names, base_name) = variables(provider);
            // Each of Anthropic's is sent in its own way. The others are one key by several names.
            let name =
                names.first().filter(|_| provider != Provider::Anthropic).unwrap_or(&variable);
            env.insert((*name).into(), stand_in.clone());
            env.insert(base_name.into(), format!("{gateway}/{}", provider.name()));
            routes.push(Route { provider, base, key: value.into(), stand_in });
        }
        launch.env = env;
        routes
    }
}
