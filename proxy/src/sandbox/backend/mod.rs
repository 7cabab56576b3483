//! The ways to confine an agent. Each is one file, and no other code asks which one it has.

mod bubblewrap;
mod landlock;

use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

pub(super) use self::bubblewrap::{bwrap, mount_all, nests_in};
pub use self::landlock::ward;
use super::plan::Plan;
use crate::Permits;
use crate::fault::Fault;
use crate::keeper::Keeper;
use crate::launch::Launch;
use crate::policy::sandbox::BackendName;
use crate::profile::Profile;

pub(crate) trait Backend {
    fn name(&self) -> BackendName;

    fn abilities(&self) -> Abilities;

    /// Runs `true` in it. `proxy` is `ringclaw-proxy`.
    fn trial(&self, proxy: &Path) -> io::Result<()>;

    /// Whether a sandbox of the agent's own can start inside it, on this machine.
    fn can_nest(&self) -> bool {
        false
    }

    /// What would make it work on this machine.
    fn fix(&self) -> &'static str;

    /// Refuses a plan that it cannot carry out.
    fn accepts(&self, _plan: &Plan) -> Result<(), Fault> {
        Ok(())
    }

    /// What it leaves open of these permits.
    fn gaps(&self, _permits: &Permits) -> Vec<Fault> {
        Vec::new()
    }

    /// Chooses the sandbox's ports, which the agent's settings must name before it starts.
    fn ports(&self, profile: &Profile) -> io::Result<Ports>;

    /// Starts a keeper in the planned sandbox, and gives it with the gateway's socket.
    fn spawn(&self, plan: &Plan, ports: Ports, launch: Launch)
    -> io::Result<(Keeper, TcpListener)>;
}

#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    /// It can show a folder at another path, and make a part of one read-only or hidden.
    pub(crate) mounts: bool,
    /// The agent can open terminals.
    pub(crate) terminals: bool,
}

pub(crate) struct Ports {
    pub(super) gateway: u16,
    /// The one port that the agent may listen on, if it cannot choose.
    pub(super) own: Option<u16>,
    /// The gateway's socket, if it is in the host's network.
    bound: Option<TcpListener>,
}

impl dyn Backend {
    pub(crate) fn named(name: BackendName) -> &'static Self {
        match name {
            BackendName::Bubblewrap => &bubblewrap::Bubblewrap,
            BackendName::Landlock => &landlock::Landlock,
        }
    }

    /// How an agent behaves in it.
    pub(crate) fn adapt(&self, profile: &'static Profile) -> &'static Profile {
        profile.without_nesting.filter(|_| !self.can_nest()).unwrap_or(profile)
    }
}

/// Has a wrapper run `true`.
pub(super) fn run_true(mut wrapper: Command) -> io::Result<()> {
    let ran = wrapper.arg("true").output()?;
    let failed = || io::Error::other(String::from_utf8_lossy(&ran.stderr).trim());
    ran.status.success().then_some(()).ok_or_else(failed)
}
