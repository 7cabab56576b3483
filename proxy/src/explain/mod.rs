//! What a session may do and why, from the same values that the proxy enforces.

mod credential;
mod imported_settings;
mod modes;
mod project;
mod sandbox;
mod tools;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

pub use self::credential::Credential;
pub use self::imported_settings::{ImportedSettings, McpServer};
pub use self::modes::Modes;
pub use self::project::{Hidden, Project};
pub use self::sandbox::{Broken, Mount, Sandbox, every_backend};
pub use self::tools::Tool;
use crate::fault::Fault;
use crate::profile::Profile;
use crate::{AgentPolicy, Ask, Elevation, Home, NoElevation, Permits, Role, SessionContext};

const VERSION: u32 = 1;

/// A session that could be started.
#[derive(Clone)]
pub struct Case<'a> {
    pub policy: &'a AgentPolicy,
    /// The agent's program and arguments.
    pub command: &'a [String],
    pub context: SessionContext,
    pub home: &'a Home,
    /// The workspace's path, with no link in it.
    pub workspace: &'a Path,
    /// The path of `ringclaw-proxy`.
    pub proxy: &'a Path,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    version: u32,
    pub agent_id: Option<String>,
    pub session_key: String,
    pub main_session_key: String,
    pub role: Role,
    pub sandbox: Sandbox,
    pub credential: Credential,
    pub modes: Modes,
    pub ask: Ask,
    pub tools: BTreeMap<&'static str, Tool>,
    pub elevated: Elevation,
    /// What bars elevation whoever the sender is.
    #[serde(skip)]
    pub no_elevation: Option<NoElevation>,
    pub caveats: Vec<Caveat>,
    /// The keys that stand in this session's way.
    pub fix_it: BTreeSet<String>,
}

/// Something that is left open, and what would shut it.
#[derive(Serialize)]
pub struct Caveat {
    pub text: String,
    pub fix: String,
    /// Whether it comes with the backend or the folder, and not from a choice in the config.
    #[serde(skip)]
    pub is_inherent: bool,
}

impl From<Fault> for Caveat {
    fn from(Fault { cause, fix }: Fault) -> Self {
        Self { text: cause, fix, is_inherent: false }
    }
}

impl Case<'_> {
    pub fn permits(&self) -> Permits {
        Permits::of(self.policy, self.command, &self.context)
    }
}

impl Explanation {
    /// It runs `true` in a backend to see that it works, and changes nothing on the host.
    pub fn of(case: &Case<'_>) -> Self {
        let (policy, permits, mut gaps) = (case.policy, case.permits(), Vec::new());
        let (mut sandbox, adapted) = Sandbox::of(case, &permits, &mut gaps);
        let (profile, sandboxed) = (Profile::of(case.command), sandbox.session_is_sandboxed);
        let tools = tools::decide(&permits, profile, sandboxed);
        gaps.extend(tools::gaps(&permits, &tools, &mut sandbox));

        let key = case.context.key.clone().unwrap_or_else(|| policy.main_session());
        let elevated = policy.elevation_in(&key);
        let mut fix_it = BTreeSet::from_iter(tools.values().filter_map(|tool| tool.key.clone()));
        if permits.could_be_elevated().is_ok() {
            fix_it.insert(policy.key("sandbox.mode"));
            fix_it.extend(elevated.failures.iter().map(|failure| failure.key.clone()));
        }
        let no_elevation =
            permits.could_be_elevated().and(permits.tool("host_exec").map_err(NoElevation::Tool));
        let inherent = |limit| Caveat { is_inherent: true, ..Caveat::from(limit) };
        let fix = "rely on the sandbox for what it does unasked";
        let unasked = policy.ask_gap(case.command, permits.ask());
        sandbox.limits.extend(unasked.map(|cause| Fault { cause, fix: fix.into() }));
        let limits = std::mem::take(&mut sandbox.limits).into_iter().map(inherent);
        Self {
            version: VERSION,
            agent_id: policy.agent.clone(),
            session_key: key.to_string(),
            main_session_key: policy.main_session().to_string(),
            role: permits.role(),
            sandbox,
            credential: case.credential(),
            modes: Modes::named(&permits, adapted.unwrap_or(profile)),
            ask: permits.ask(),
            tools,
            elevated,
            no_elevation: no_elevation.err(),
            caveats: gaps
                .into_iter()
                .map(Caveat::from)
                .chain(case.lent_subscription())
                .chain(case.unsigned_cloud())
                .chain(limits)
                .collect(),
            fix_it,
        }
    }
}
