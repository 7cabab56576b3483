//! How the agent is started.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A command line and its environment. It has no `Debug`, because `env` holds keys.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) command: Vec<String>,
    /// Added to what the agent inherits.
    pub(crate) env: BTreeMap<String, String>,
}

impl Launch {
    /// The value that the agent would see.
    pub(crate) fn var(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().or_else(|| std::env::var(name).ok())
    }
}
