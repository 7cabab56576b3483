//! The settings with which a user points an agent at another provider than its usual one.

use serde_json::Value;

use super::provider::{Cloud, Provider};

/// A setting that sends the calls for `provider` elsewhere.
pub(crate) struct Endpoint {
    pub(crate) setting: String,
    pub(crate) provider: Provider,
}

impl Endpoint {
    /// `None` if `base` is the provider's usual address after all.
    pub(super) fn unless_usual(setting: &str, provider: Provider, base: &Value) -> Option<Self> {
        let is_usual = base.as_str().is_some_and(|base| provider.is_usual_base(base));
        (!is_usual).then(|| Self { setting: setting.into(), provider })
    }

    /// Reads a setting that holds a base URL, by its dotted name.
    pub(super) fn at(all: &Value, setting: &str, provider: Provider) -> Option<Self> {
        let base = setting.split('.').try_fold(all, Value::get)?;
        base.as_str().filter(|base| !base.trim().is_empty())?;
        Self::unless_usual(setting, provider, base)
    }

    /// Reads the variables that an agent's settings set in `env`.
    pub(super) fn in_env(all: &Value, usual: Provider, clouds: &[Cloud]) -> Vec<Self> {
        let providers = [usual].into_iter().chain(clouds.iter().filter_map(|cloud| cloud.provider));
        let bases =
            providers.filter_map(|it| Self::at(all, &format!("env.{}", it.base_variable()), it));
        let is_on = |cloud: &&Cloud| {
            let value = all.get("env").and_then(|env| env.get(cloud.switch));
            value.is_some_and(|it| Cloud::is_on(it.to_string().trim_matches('"')))
        };
        let switches = clouds.iter().filter(is_on);
        let switches =
            switches.map(|it| Self { setting: format!("env.{}", it.switch), provider: usual });
        bases.chain(switches).collect()
    }

    /// Whether text that cannot be parsed could hold such a setting.
    pub(crate) fn may_be_in(text: &str) -> bool {
        let text = text.to_lowercase().replace('_', "");
        ["baseurl", "modelprovider", "claudecodeuse", "vertex"].iter().any(|it| text.contains(it))
    }
}
