//! The `tools` keys of the config. A typo here could leave something open, so it is an error.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::names::Entry;
use crate::config::{Document, Problem};

/// The most entries in one list.
const MAX_ENTRIES: usize = 1024;

/// One agent's tool policy.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) global: Written,
    /// The blocks under `agents` that apply, each with its key, the most specific last.
    pub(crate) agent: Vec<(String, Written)>,
    /// The keys of `byProvider` that apply, the most specific first.
    pub(crate) providers: Vec<String>,
}

/// One `tools` block.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Written {
    pub(super) profile: Option<Preset>,
    pub(super) allow: Option<Vec<Entry>>,
    pub(super) also_allow: Option<Vec<Entry>>,
    pub(super) deny: Option<Vec<Entry>>,
    pub(super) by_provider: BTreeMap<String, Written>,
    pub(super) sandbox: Sandbox,
    pub(super) elevated: Elevated,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Sandbox {
    pub(super) tools: Lists,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Lists {
    pub(super) allow: Option<Vec<Entry>>,
    pub(super) also_allow: Option<Vec<Entry>>,
    pub(super) deny: Option<Vec<Entry>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Elevated {
    pub(super) enabled: Option<bool>,
    pub(super) allow_from: Option<Channels>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Channels {
    pub(super) ringcentral: Vec<String>,
    pub(super) local: Vec<String>,
}

/// A tool profile: the list that the other layers narrow.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Preset {
    Minimal,
    Messaging,
    Coding,
    Full,
}

impl Preset {
    pub(super) fn tools(self) -> Vec<Entry> {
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

impl Written {
    /// Checks what types cannot. `path` leads to this block.
    pub(crate) fn check(&self, document: &Document, path: &[&str]) -> Result<(), Problem> {
        let at = |steps: &[&'static str]| [path, steps].concat();
        let has_entries =
            |list: &Option<Vec<Entry>>| list.iter().flatten().any(|entry| !entry.globs.is_empty());
        let inside = &self.sandbox.tools;
        for (list, path) in [
            (&self.allow, at(&["allow"])),
            (&self.also_allow, at(&["alsoAllow"])),
            (&self.deny, at(&["deny"])),
            (&inside.allow, at(&["sandbox", "tools", "allow"])),
            (&inside.also_allow, at(&["sandbox", "tools", "alsoAllow"])),
            (&inside.deny, at(&["sandbox", "tools", "deny"])),
        ] {
            if list.iter().flatten().count() > MAX_ENTRIES {
                return Err(document.problem(&path, format!("more than {MAX_ENTRIES} entries")));
            } else if path.ends_with(&["allow"]) && list.is_some() && !has_entries(list) {
                let message = "an empty list restricts nothing; to block every tool, deny \"*\"";
                document.warn(&path, message);
            }
        }
        if has_entries(&self.allow) && has_entries(&self.also_allow) {
            let message = "cannot go with allow: move these entries into allow, or use a profile";
            return Err(document.problem(&at(&["alsoAllow"]), message));
        }
        for (provider, block) in &self.by_provider {
            let path = [path, &["byProvider", provider]].concat();
            let twins =
                self.by_provider.keys().filter(|other| other.eq_ignore_ascii_case(provider));
            if twins.count() > 1 {
                return Err(document.problem(&path, "set twice; keep one"));
            } else if !block.by_provider.is_empty()
                || block.sandbox != Sandbox::default()
                || block.elevated != Elevated::default()
            {
                let message = "the keys here are profile, allow, alsoAllow, deny";
                return Err(document.problem(&path, message));
            }
            block.check(document, &path)?;
        }
        Ok(())
    }
}

impl Settings {
    /// Every block with its key, the global one first.
    pub(super) fn blocks(&self) -> impl DoubleEndedIterator<Item = (&str, &Written)> {
        let own = self.agent.iter().map(|(key, block)| (key.as_str(), block));
        [("tools", &self.global)].into_iter().chain(own)
    }

    /// The one entry of a block's `byProvider` that applies, with its key.
    pub(super) fn for_provider<'a>(
        &self,
        key: &str,
        block: &'a Written,
    ) -> Option<(String, &'a Written)> {
        let (name, block) = self.providers.iter().find_map(|wanted| {
            block.by_provider.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))
        })?;
        Some((format!("{key}.byProvider.{name}"), block))
    }

    /// The provider is the prefix of the model, else the only one that the agent speaks to.
    pub(crate) fn choose_provider(&mut self, agents_own: Option<&str>, model: Option<&str>) {
        self.providers = match (model.and_then(|model| model.split_once('/')), agents_own, model) {
            (Some((provider, model)), ..) | (None, Some(provider), Some(model)) => {
                vec![format!("{provider}/{model}"), provider.into()]
            }
            (None, provider, _) => provider.into_iter().map(Into::into).collect(),
        };
    }
}
