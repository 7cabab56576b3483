//! The secrets that each session can read.
//!
//! A reply loses only these. If it lost any other, its sender could have the agent repeat guesses,
//! and see which one is right.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ringclaw_proxy::secrets::{Secrets, given_to};
use ringclaw_proxy::{Caller, secrets_of_servers};

use super::{Fleet, SessionSpec};
use crate::lock;

/// The secrets inside sandboxes, by who can read them.
#[derive(Default)]
pub(crate) struct Readable(Mutex<BTreeMap<Reader, Arc<Secrets>>>);

/// The agent's name, who calls, and the projects whose variables the session has.
type Reader = (String, Caller, Vec<String>);

impl Fleet {
    pub(crate) fn secrets_of(&self, spec: &SessionSpec) -> Arc<Secrets> {
        let (agent, caller) = (&spec.agent.agent, spec.context().caller);
        let permits = spec.permits();
        if permits.may_run_on_host() {
            return Arc::clone(&self.secrets);
        }
        let mut all = lock(&self.readable.0);
        let secrets = all.entry((agent.name.clone(), caller, permits.project_names()));
        let secrets = secrets.or_insert_with(|| Arc::new(Secrets::new([])));
        if caller > Caller::Guest {
            secrets.learn(given_to(&agent.policy));
        }
        Arc::clone(secrets)
    }

    /// Learns the secrets of the operator's MCP servers, if the session that now starts can read them.
    pub(super) async fn learn_secrets(&self, spec: &SessionSpec) -> std::io::Result<()> {
        let permits = spec.permits();
        let has_servers = permits.has_preset() && spec.context().caller == Caller::Operator;
        if has_servers || permits.may_run_on_host() {
            let (of, home) = (Arc::clone(&spec.agent), self.home.clone());
            let read =
                move || secrets_of_servers(&of.agent.policy, &of.command(), &home, &of.workspace);
            let found = tokio::task::spawn_blocking(read).await?;
            self.secrets.learn(found.clone());
            self.secrets_of(spec).learn(found);
        }
        Ok(())
    }
}
