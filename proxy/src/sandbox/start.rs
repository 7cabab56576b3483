//! Starts the agent's keeper in the confinement that its tenant is due.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::environment::Inside;
use super::view::{Access, Mount};
use super::{Backend, Tenant, bubblewrap, kernel, workspace};
use crate::audit::Kind;
use crate::gateway::Route;
use crate::keeper::Keeper;
use crate::launch::Launch;
use crate::profile::{Profile, Restraint, Site};
use crate::tools::Tools;
use crate::{Error, Home, Policy, Role};

/// In a network namespace of its own, any port is free.
const GATEWAY_PORT: u16 = 18012;
pub(super) const LANDLOCK_FIX: &str = "use Linux 6.7 or later with Landlock enabled";

/// What the warden of a Landlock sandbox is told, on its command line.
#[derive(Serialize, Deserialize)]
pub(super) struct Bounds {
    pub(super) mounts: Vec<Mount>,
    pub(super) gateway_port: u16,
    /// Where the agent may listen, and connect to itself.
    pub(super) own_port: Option<u16>,
    #[serde(default)]
    pub(super) reads_proc: bool,
}

pub(crate) struct Started {
    pub(crate) keeper: Keeper,
    /// `None` if there is no sandbox.
    pub(crate) sandbox: Option<Sandbox>,
    /// What confines the agent, and what was meant to and does not.
    pub(crate) events: Vec<Kind>,
}

pub(crate) struct Sandbox {
    pub(crate) backend: Backend,
    pub(crate) gateway: TcpListener,
    pub(crate) routes: Vec<Route>,
    /// Where sessions run, if not in the workspace.
    pub(crate) scratch: Option<PathBuf>,
}

enum Failure {
    /// The next backend may do.
    Backend(String),
    /// None will.
    Settings(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Backend(error.to_string())
    }
}

/// `run` is a folder for this run alone.
pub(crate) fn start(
    tenant: Tenant<'_>,
    profile: &Profile,
    mut launch: Launch,
    run: &Path,
) -> Result<Started, Error> {
    let Tenant { policy, role, session, home, .. } = tenant;
    let mut events = Vec::new();
    if policy.is_sandboxed(role, session) {
        let stop = |why: String| {
            if role == Role::Guest { Error::TurnedAway(why) } else { Error::NoSandbox(why) }
        };
        let mut causes = Vec::new();
        for backend in policy.sandbox.backends() {
            let fix = if backend == Backend::Landlock { LANDLOCK_FIX } else { bubblewrap::FIX };
            match sandboxed(tenant, backend, profile, launch.clone(), run) {
                Ok((keeper, sandbox)) => {
                    return Ok(Started {
                        keeper,
                        sandbox: Some(sandbox),
                        events: vec![confined(backend)],
                    });
                }
                Err(Failure::Backend(cause)) => {
                    causes.push(format!("{backend} failed ({cause}): {fix}"))
                }
                Err(Failure::Settings(why)) => return Err(stop(why)),
            }
        }
        let reason = format!("no sandbox backend works. {}", causes.join("; or "));
        if role == Role::Owner || !policy.allow_unsandboxed_guests {
            return Err(stop(reason));
        }
        let reason = format!("this guest's agent is NOT sandboxed, since {reason}");
        events.push(Kind::NotEnforced { key: "allow_unsandboxed_guests".into(), reason });
    }

    set_switches(tenant, profile, false, &mut launch, run)?;
    let (keeper, mut all) = on_host(policy, home, &launch)?;
    all.extend(events);
    Ok(Started { keeper, sandbox: None, events: all })
}

/// Starts a keeper with no sandbox: behind the shield, if that is due and works.
pub(crate) fn on_host(
    policy: &Policy,
    home: &Home,
    launch: &Launch,
) -> io::Result<(Keeper, Vec<Kind>)> {
    let mut events = Vec::from_iter(policy.under_bot.then(|| confined("none")));
    if policy.under_bot && !policy.sandbox.no_shield {
        match bubblewrap::shield(home).and_then(|shield| Keeper::start(Some(shield), launch)) {
            Ok((keeper, _)) => return Ok((keeper, vec![confined("shield")])),
            Err(cause) => {
                let reason =
                    format!("the agent can read RingClaw's home ({cause}): {}", bubblewrap::FIX);
                events.push(Kind::NotEnforced { key: policy.key("sandbox.shield"), reason });
            }
        }
    }
    Ok((Keeper::start(None, launch)?.0, events))
}

fn set_switches(
    tenant: Tenant<'_>,
    profile: &Profile,
    sandboxed: bool,
    launch: &mut Launch,
    folder: &Path,
) -> io::Result<()> {
    profile.switches.at_launch(Restraint::of(tenant.role, tenant.policy), launch, folder)?;
    match tenant.role {
        Role::Guest => Ok(()),
        Role::Owner => profile.switches.withhold_at_launch(
            &Tools::of(tenant.policy, sandboxed),
            launch,
            folder,
        ),
    }
}

fn confined(by: impl ToString) -> Kind {
    Kind::Confined { by: by.to_string() }
}

fn sandboxed(
    tenant: Tenant<'_>,
    backend: Backend,
    profile: &Profile,
    mut launch: Launch,
    run: &Path,
) -> Result<(Keeper, Sandbox), Failure> {
    let role = tenant.role;
    let keys = tenant.keys(&launch, profile).map_err(Failure::Settings)?;
    if backend == Backend::Bubblewrap && tenant.workspace_access() == Some(Access::Write) {
        workspace::reserve(tenant.workspace);
    }
    let plan = tenant.plan(backend, &launch, run).map_err(Failure::Settings)?;
    for own in plan.view.mounts.iter().take(plan.own_folders()) {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&own.source);
        // An agent that shut its own folder would make the backend look broken.
        let made =
            made.and_then(|()| fs::set_permissions(&own.source, Permissions::from_mode(0o700)));
        made.map_err(|error| {
            Failure::Settings(format!("cannot make the {}: {error}", own.purpose))
        })?;
    }

    // Landlock leaves the host's network in place, so there the ports must be free on the host.
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let gateway = (backend == Backend::Landlock).then(listen).transpose()?;
    let gateway_port = gateway
        .as_ref()
        .map_or(Ok(GATEWAY_PORT), |bound| bound.local_addr().map(|at| at.port()))?;
    let own_port = (profile.listens && gateway.is_some())
        .then(|| listen()?.local_addr())
        .transpose()?
        .map(|at| at.port());

    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce).map_err(|error| Failure::Settings(error.to_string()))?;
    launch.command = plan.command;
    let inside = Inside {
        role,
        profile,
        view: &plan.view,
        home: &plan.home,
        temporary: &plan.temporary,
        gateway_port,
    };
    let routes = inside.furnish(&mut launch, keys, u128::from_ne_bytes(nonce));
    launch.sandboxed = true;
    let files = tenant.home_files().map_err(Failure::Settings)?;
    launch.files.extend(files.into_iter().map(|(name, bytes)| (plan.home.join(name), bytes)));
    (profile.settle_in)(
        &mut launch,
        &Site { role, backend, home: &plan.home, routes: &routes, own_port },
    );
    set_switches(tenant, profile, true, &mut launch, &plan.temporary)?;
    launch.gateway_port = gateway.is_none().then_some(gateway_port);

    let cwd = plan.scratch.as_deref().unwrap_or(tenant.workspace);
    let wrapper = match backend {
        Backend::Bubblewrap => bubblewrap::sandbox(&plan.view, cwd)?,
        Backend::Landlock => {
            let bounds = Bounds {
                mounts: plan.view.mounts,
                gateway_port,
                own_port,
                reads_proc: profile.reads_proc,
            };
            let mut warden = Command::new(std::env::current_exe()?);
            warden.env_clear().current_dir(cwd).arg("--warden");
            warden.arg(serde_json::to_string(&bounds).map_err(io::Error::from)?).arg("--");
            warden
        }
    };
    kernel::close_on_exec();
    let (keeper, inner) = Keeper::start(Some(wrapper), &launch)?;
    let gateway =
        gateway.or(inner).ok_or_else(|| io::Error::other("the keeper opened no gateway"))?;
    Ok((keeper, Sandbox { backend, gateway, routes, scratch: plan.scratch }))
}
