//! How an agent is confined, as its proxy reports it.

use std::fmt;

use ringclaw_proxy::audit::Kind;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// The sandbox's backend, such as `bubblewrap` or `docker`. Without one, `shield` or `none`.
    pub by: String,
    /// Why the shield or a guest's sandbox is missing. It may hold paths of the host.
    pub warning: Option<String>,
}

impl Confinement {
    /// Updates `known`, which holds what earlier events said, from one of the proxy's events.
    pub(super) fn note(known: &mut Option<Self>, event: &Kind) {
        let unconfined = || Self { by: "none".into(), warning: None };
        match event {
            Kind::Confined { by } => known.get_or_insert_with(unconfined).by.clone_from(by),
            Kind::NotEnforced { key, reason }
                if key == "allow_unsandboxed_guests" || key.ends_with("sandbox.shield") =>
            {
                known.get_or_insert_with(unconfined).warning.get_or_insert_with(|| reason.clone());
            }
            _ => {}
        }
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.by.as_str() {
            "shield" => "none, but the shield hides RingClaw's home",
            by => by,
        })
    }
}
