//! The Landlock backend, which needs nothing installed. It has no mounts, and no network of its own.

#[cfg(target_os = "linux")]
mod detours;
#[cfg(target_os = "linux")]
mod sockets;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(target_os = "linux")]
mod warden;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub use self::warden::ward;
use super::{Abilities, Backend, Ports, run_true};
use crate::Permits;
use crate::fault::Fault;
use crate::gateway::Entrance;
use crate::home::follow;
use crate::keeper::Keeper;
use crate::launch::Launch;
use crate::policy::Container;
use crate::policy::sandbox::BackendName;
use crate::profile::Profile;
use crate::sandbox::plan::Plan;
use crate::sandbox::view::{Mount, View};
use crate::services::Services;

pub(super) struct Landlock;

/// What the warden is told, on its command line.
#[derive(Default, Serialize, Deserialize)]
struct Bounds {
    mounts: Vec<Mount>,
    #[serde(default)]
    listed: Vec<std::path::PathBuf>,
    gateway_port: u16,
    /// Where the agent may listen, and connect to itself.
    own_port: Option<u16>,
    #[serde(default)]
    reads_proc: bool,
    #[serde(default)]
    services: Services,
}

impl Backend for Landlock {
    fn name(&self) -> BackendName {
        BackendName::Landlock
    }

    fn abilities(&self) -> Abilities {
        // It offers no terminals, since they would be the host's.
        Abilities { mounts: false, terminals: false, image: false }
    }

    fn trial(&self, proxy: &Path, _: &Container) -> io::Result<()> {
        let mounts = View::of_system().mounts;
        run_true(Bounds { mounts, gateway_port: 1, ..Bounds::default() }.warden(proxy)?)
    }

    fn fix(&self, _: io::ErrorKind) -> String {
        "use Linux 6.7 or later, with Landlock enabled and kernel.yama.ptrace_scope below 2".into()
    }

    fn accepts(&self, plan: &Plan) -> Result<(), Fault> {
        if let Some(secret) = plan.view.git_secrets.first() {
            return Err(secret.fault("which Landlock cannot hide as bubblewrap would"));
        }
        for mount @ Mount { source, target, .. } in &plan.view.mounts {
            if mount.is_cover() {
                let cause = format!(
                    "Landlock cannot hide RingClaw's own files in {}, within a folder that it shows",
                    source.display()
                );
                return Err(Fault::new(cause, "move one of them, or use bubblewrap"));
            } else if source != target && follow(target).as_ref() != Some(source) {
                let cause = format!("Landlock cannot bind {} to another path", source.display());
                return Err(Fault::new(cause, "give the same path twice, or use bubblewrap"));
            }
        }
        Ok(())
    }

    fn gaps(&self, permits: &Permits) -> Vec<Fault> {
        let fix = format!("use bubblewrap ({})", permits.key("sandbox.backend"));
        let mut gaps = Vec::new();
        if permits.may_ask_client() {
            let cause = "under Landlock, a test cannot start a server of its own and call it";
            gaps.push(Fault::new(cause, &fix));
        }
        if permits.files.writes_in_place() {
            let cause = "Landlock cannot keep editors' and agents' settings read-only, so they are put back after a turn";
            let key = permits.key("sandbox.workspaceAccess");
            gaps.push(Fault::new(cause, format!("set {key} to \"branch\", or {fix}")));
        }
        gaps
    }

    fn ports(&self, profile: &Profile) -> io::Result<Ports> {
        let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let gateway = listen()?;
        let own = profile.listens.then(|| listen()?.local_addr()).transpose()?;
        let own = own.map(|address| address.port());
        Ok(Ports { gateway: gateway.local_addr()?.port(), own, bound: Some(gateway) })
    }

    fn spawn(
        &self,
        plan: &Plan,
        ports: Ports,
        mut launch: Launch,
    ) -> io::Result<(Keeper, Entrance)> {
        let Ports { gateway: gateway_port, own: own_port, bound } = ports;
        let gateway = bound.ok_or_else(|| io::Error::other("no gateway was opened"))?;
        let (mounts, reads_proc) = (plan.view.mounts.clone(), plan.reads_proc);
        let services = std::mem::take(&mut launch.services);
        if !services.names.is_empty() {
            // The C library then asks for names over TCP, which the warden answers.
            launch.suggest("RES_OPTIONS", "use-vc");
        }
        let listed = plan.view.listed.clone();
        let bounds = Bounds { mounts, listed, gateway_port, own_port, reads_proc, services };
        let mut warden = bounds.warden(&std::env::current_exe()?)?;
        warden.current_dir(&plan.folder);
        Ok((Keeper::start(Some(warden), &launch)?.0, Entrance::on_socket(gateway)?))
    }
}

impl Bounds {
    /// A command that runs its further arguments within these bounds.
    fn warden(&self, proxy: &Path) -> io::Result<Command> {
        let mut warden = Command::new(proxy);
        warden.env_clear().args(["--warden", &serde_json::to_string(self)?, "--"]);
        Ok(warden)
    }
}

#[cfg(not(target_os = "linux"))]
pub async fn ward(_: &str, _: &[String]) -> io::Result<u8> {
    Err(io::Error::other("Landlock needs Linux"))
}
