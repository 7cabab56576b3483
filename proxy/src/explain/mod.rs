//! What a session may do and why, from the same values that the proxy enforces.

mod modes;
mod sandbox;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

pub use self::modes::Modes;
pub use self::sandbox::{Broken, Mount, Sandbox, backends};
pub use self::tools::Tool;
use crate::profile::Profile;
use crate::sandbox::Backend;
use crate::tools::Elevation;
use crate::{Home, Policy, Role};

const VERSION: u32 = 1;

/// A session that could be started.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub policy: &'a Policy,
    /// The agent's program and arguments.
    pub command: &'a [String],
    pub role: Role,
    /// The session key. `None` is the main session.
    pub session: Option<&'a str>,
    pub home: &'a Home,
    /// With no link in it.
    pub workspace: &'a Path,
    /// `ringclaw-proxy`.
    pub proxy: &'a Path,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    version: u32,
    pub agent_id: Option<String>,
    pub session_key: String,
    pub main_session_key: String,
    pub role: Role,
    pub sandbox: Sandbox,
    pub modes: Modes,
    pub tools: BTreeMap<&'static str, Tool>,
    pub elevated: Elevation,
    pub caveats: Vec<Caveat>,
    /// The keys that stand in this session's way.
    pub fix_it: BTreeSet<String>,
}

/// Something that is left open, and what would shut it.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Caveat {
    pub text: String,
    pub fix: String,
}

impl Caveat {
    fn new(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { text: text.into(), fix: fix.into() }
    }
}

impl Explanation {
    /// It runs `true` in a backend to see that it works, and changes nothing on the host.
    pub fn of(case: &Case<'_>) -> Self {
        let Case { policy, role, session, .. } = *case;
        let mut caveats = Vec::new();
        let (sandbox, backend) = Sandbox::of(case, &mut caveats);
        let sandboxed = sandbox.session_is_sandboxed;
        let profile = Profile::of(case.command);
        let adapted = profile.under_landlock.filter(|_| backend == Some(Backend::Landlock));
        let tools = tools::decide(case, sandboxed);
        if role == Role::Owner {
            caveats.extend(tools::caveats(policy, &tools, sandboxed));
        }

        // The main session's key names no channel and no sender, so any channel that admits counts.
        let (channel, sender) = match session.unwrap_or_default().split(':').collect::<Vec<_>>()[..]
        {
            ["agent", _, channel, _, _, sender] => (channel, Some(sender)),
            _ if policy.elevation("local", Some("operator")).failures.is_empty() => {
                ("local", Some("operator"))
            }
            _ => ("ringcentral", None),
        };
        let elevated = policy.elevation(channel, sender);
        let mut fix_it = BTreeSet::from_iter(tools.values().filter_map(|tool| tool.key.clone()));
        if sandboxed && role == Role::Owner {
            fix_it.insert(policy.key("sandbox.mode"));
            fix_it.extend(elevated.failures.iter().map(|failure| failure.key.clone()));
        }
        Self {
            version: VERSION,
            agent_id: policy.agent.clone(),
            session_key: session.map_or_else(|| policy.main_session(), Into::into),
            main_session_key: policy.main_session(),
            role,
            sandbox,
            modes: Modes::named(policy, adapted.unwrap_or(profile)),
            tools,
            elevated,
            caveats,
            fix_it,
        }
    }
}
