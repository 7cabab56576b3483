//! Which of an agent's modes means what.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Case;
use crate::Permits;
use crate::modes::{self, Advert};
use crate::policy::Ceiling;
use crate::profile::Profile;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Modes {
    pub restricted: Option<String>,
    pub default: Option<String>,
    pub full_access: Option<String>,
    /// An owner has full access without a grant.
    pub static_full_access: bool,
    #[serde(skip)]
    pub offered: Vec<String>,
}

impl Modes {
    /// Reads the modes from the agent's answer to `session/new`.
    pub fn offered(case: &Case<'_>, opened: &Value) -> Self {
        Self::new(opened, &case.permits(), Profile::of(case.command))
    }

    /// Names the modes as far as the config and the profile tell, without starting the agent.
    pub(super) fn named(permits: &Permits, profile: &Profile) -> Self {
        let configured = [
            &permits.modes.restricted_id,
            &permits.modes.default_id,
            &permits.modes.full_access_id,
        ];
        let known = [
            profile.modes.restricted,
            profile.modes.default,
            profile.modes.default_writing,
            profile.modes.full_access,
        ];
        let ids = configured.into_iter().map(Option::as_deref).chain(known).flatten();
        let modes: Vec<_> = ids.map(|id| json!({"id": id})).collect();
        Self::new(&json!({"modes": {"availableModes": modes}}), permits, profile)
    }

    fn new(opened: &Value, permits: &Permits, profile: &Profile) -> Self {
        let advert = Advert::deserialize(opened).unwrap_or_default();
        let modes = modes::Modes::new(&advert, permits, profile);
        let [restricted, default, full_access] =
            [Ceiling::Restricted, Ceiling::Default, Ceiling::FullAccess]
                .map(|ceiling| modes.mode_for(ceiling).map(Into::into));
        let static_full_access = permits.has_static_full_access();
        Self { restricted, default, full_access, static_full_access, offered: modes.offered }
    }
}

impl fmt::Display for Modes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [restricted, default, full_access] =
            [&self.restricted, &self.default, &self.full_access]
                .map(|mode| mode.as_deref().unwrap_or("none known"));
        let when = if self.static_full_access { "always on for owners" } else { "by grant" };
        write!(
            f,
            "restricted: {restricted}; default: {default}; full access ({when}): {full_access}"
        )
    }
}
