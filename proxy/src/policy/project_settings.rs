//! What a project gives each owner's session in its folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{DestinationRule, Registries, sandbox};

/// It has no `Debug`, because `env` holds keys.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProjectSettings {
    pub(crate) name: String,
    /// It has no link in it.
    pub(crate) path: PathBuf,
    pub(crate) carry: Vec<PathBuf>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) network: ProjectNetwork,
    pub(crate) setup: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProjectNetwork {
    allow: Vec<DestinationRule>,
    ask: Option<bool>,
    registries: Option<Registries>,
}

impl From<sandbox::Network> for ProjectNetwork {
    fn from(sandbox::Network { allow, ask, registries }: sandbox::Network) -> Self {
        Self { allow: allow.unwrap_or_default(), ask, registries }
    }
}

impl ProjectNetwork {
    /// Its lists add to the agent's, and its switches win.
    pub(super) fn add_to(&self, settings: &mut sandbox::Settings) {
        add_new(&mut settings.network_allow, &self.allow);
        settings.network_ask = self.ask.or(settings.network_ask);
        match &self.registries {
            Some(ours) if ours.is_off() => settings.registries = Registries::default(),
            Some(Registries { listed, learns }) => {
                add_new(&mut settings.registries.listed, listed);
                settings.registries.learns |= learns;
            }
            None => {}
        }
    }
}

fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

impl ProjectSettings {
    /// Whether it adds nothing to any session.
    pub(crate) fn is_bare(&self) -> bool {
        let Self { name: _, path: _, carry, env, network, setup } = self;
        carry.is_empty()
            && env.is_empty()
            && *network == ProjectNetwork::default()
            && setup.is_none()
    }

    /// The config key of one of its settings, for messages.
    pub(crate) fn key(&self, setting: &str) -> String {
        format!("projects.{}.{setting}", self.name)
    }
}
