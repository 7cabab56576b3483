//! The ways to confine an agent. Each is one module, and no other code asks which one it has.

mod apparmor;
mod bubblewrap;
mod container;
mod landlock;

use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

pub(super) use self::bubblewrap::{Inlays, bwrap, mount_all, nests_in};
pub use self::container::{Image, NoImage};
pub use self::landlock::ward;
use super::plan::{Abilities, Plan};
use crate::Permits;
use crate::fault::Fault;
use crate::gateway::Entrance;
use crate::keeper::Keeper;
use crate::launch::Launch;
use crate::policy::Container;
use crate::policy::sandbox::BackendName;
use crate::profile::Profile;

/// What to do where bubblewrap works and a second one inside it does not.
pub(crate) const ALLOW_NESTING: &str =
    "under AppArmor, use RingClaw's profile for bubblewrap, as docs/install.md shows";
/// How often [`despite_passing_mounts`] starts again.
const MAX_RETRIES: usize = 4;
/// The gateway's port in a sandbox with a network of its own, where any port is free.
const OWN_NETWORKS_GATEWAY: u16 = 18012;

pub(crate) trait Backend {
    fn name(&self) -> BackendName;

    fn abilities(&self) -> Abilities;

    /// Whether `auto` should try it at all.
    fn is_installed(&self) -> bool {
        true
    }

    /// Runs a command in it that does nothing. `proxy` is `ringclaw-proxy`.
    fn trial(&self, proxy: &Path, container: &Container) -> io::Result<()>;

    /// Whether a sandbox of the agent's own can start inside it, on this machine.
    fn can_nest(&self) -> bool {
        false
    }

    /// What would make it work on this machine, after a failure of this kind.
    fn fix(&self, failure: io::ErrorKind) -> String;

    /// Refuses a plan that it cannot carry out.
    fn accepts(&self, _plan: &Plan) -> Result<(), Fault> {
        Ok(())
    }

    /// What it leaves open of these permits.
    fn gaps(&self, _permits: &Permits) -> Vec<Fault> {
        Vec::new()
    }

    /// Chooses the sandbox's ports, which the agent's settings must name before it starts.
    fn ports(&self, _profile: &Profile) -> io::Result<Ports> {
        Ok(Ports { gateway: OWN_NETWORKS_GATEWAY, own: None, bound: None })
    }

    /// Starts a keeper in the planned sandbox, and returns it with the gateway's entrance.
    fn spawn(&self, plan: &Plan, ports: Ports, launch: Launch) -> io::Result<(Keeper, Entrance)>;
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
            BackendName::Docker => &container::Engine(BackendName::Docker),
            BackendName::Podman => &container::Engine(BackendName::Podman),
        }
    }

    /// Returns the profile that describes the agent under this backend.
    pub(crate) fn adapt(&self, profile: &'static Profile) -> &'static Profile {
        profile.without_nesting.filter(|_| !self.can_nest()).unwrap_or(profile)
    }
}

/// Has a wrapper run `true`.
pub(super) fn run_true(mut wrapper: Command) -> io::Result<()> {
    wrapper.arg("true");
    despite_passing_mounts(|| {
        let ran = wrapper.output()?;
        let failed = || io::Error::other(String::from_utf8_lossy(&ran.stderr).trim());
        ran.status.success().then_some(()).ok_or_else(failed)
    })
}

/// Retries `start`, since bubblewrap fails if a mount vanishes while it binds the folder above, as a
/// container's does at its end.
pub(super) fn despite_passing_mounts<T>(mut start: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let is_passing = |error: &io::Error| error.to_string().contains("Unable to apply mount flags");
    (0..MAX_RETRIES).fold(start(), |result, _| match result {
        Err(error) if is_passing(&error) => start(),
        settled => settled,
    })
}
