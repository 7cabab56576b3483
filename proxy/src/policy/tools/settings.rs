//! The `tools` keys of the config. A typo here could leave something open, so it is an error.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::names::Entry;

/// One agent's tool policy.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) global: Written,
    /// The blocks under `agents` that apply, each with its key, the most specific last.
    pub(crate) agent: Vec<(String, Written)>,
    /// The keys of `byProvider` that apply, the most specific first.
    pub(crate) providers: Vec<String>,
    pub(crate) model: Option<String>,
    /// The chat services that the bot has a channel for.
    pub(crate) services: Vec<String>,
}

/// One `tools` block.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Written {
    pub(crate) profile: Option<ToolProfile>,
    pub(crate) allow: Option<Vec<Entry>>,
    pub(crate) also_allow: Option<Vec<Entry>>,
    pub(crate) deny: Option<Vec<Entry>>,
    pub(crate) by_provider: BTreeMap<String, Written>,
    pub(crate) sandbox: Sandbox,
    pub(crate) elevated: Elevated,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sandbox {
    pub(crate) tools: Lists,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Lists {
    pub(crate) allow: Option<Vec<Entry>>,
    pub(crate) also_allow: Option<Vec<Entry>>,
    pub(crate) deny: Option<Vec<Entry>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Elevated {
    pub(crate) enabled: Option<bool>,
    /// Senders' ids, by channel.
    pub(crate) allow_from: Option<BTreeMap<String, Vec<String>>>,
}

/// The list that the other layers narrow.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ToolProfile {
    Minimal,
    Messaging,
    Coding,
    Full,
}

impl ToolProfile {
    pub(crate) fn tools(self) -> Vec<Entry> {
        Entry::list(match self {
            Self::Minimal => "session_status",
            Self::Messaging => {
                "message sessions_list sessions_history sessions_send session_status bundle-mcp"
            }
            Self::Coding => {
                "group:fs group:runtime group:web group:sessions group:memory cron get_goal \
                 create_goal update_goal update_plan skill_workshop image image_generate \
                 music_generate video_generate bundle-mcp"
            }
            Self::Full => "*",
        })
    }
}

impl Settings {
    /// Every block with its key, the global one first.
    pub(crate) fn blocks(&self) -> impl DoubleEndedIterator<Item = (&str, &Written)> {
        let own = self.agent.iter().map(|(key, block)| (key.as_str(), block));
        [("tools", &self.global)].into_iter().chain(own)
    }

    /// The one entry of a block's `byProvider` that applies, with its key.
    pub(crate) fn for_provider<'a>(
        &self,
        key: &str,
        block: &'a Written,
    ) -> Option<(String, &'a Written)> {
        let (name, block) = self.providers.iter().find_map(|wanted| {
            block.by_provider.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))
        })?;
        Some((format!("{key}.byProvider.{name}"), block))
    }

    /// Whether `model`, or with none every model, has the same entries of `byProvider` as ours.
    pub(crate) fn is_same_with(&self, provider: Option<&str>, model: Option<&str>) -> bool {
        let Some(model) = model else {
            let is_ours =
                |name: &String| provider.is_some_and(|ours| name.eq_ignore_ascii_case(ours));
            return self.blocks().all(|(_, block)| block.by_provider.keys().all(is_ours));
        };
        let entries = |settings: Self| -> Vec<_> {
            let blocks =
                settings.blocks().filter_map(|(key, block)| settings.for_provider(key, block));
            blocks.map(|(key, _)| key).collect()
        };
        let other = Self { model: Some(model.into()), ..self.clone() };
        entries(self.speaking_to(provider)) == entries(other.speaking_to(provider))
    }

    /// These settings for an agent that speaks only to `provider`. A prefix of the model names
    /// another. With no provider, what was known before still holds.
    pub(crate) fn speaking_to(&self, provider: Option<&str>) -> Self {
        // A policy file may name the model in `providers` alone.
        let listed = self.providers.first().filter(|first| first.contains('/'));
        let model = self.model.as_ref().or(listed).map(String::as_str);
        let providers = match (model.and_then(|model| model.split_once('/')), provider, model) {
            (Some((provider, model)), ..) | (None, Some(provider), Some(model)) => {
                vec![format!("{provider}/{model}"), provider.into()]
            }
            (None, Some(provider), None) => vec![provider.into()],
            (None, None, _) => self.providers.clone(),
        };
        Self { providers, ..self.clone() }
    }
}
