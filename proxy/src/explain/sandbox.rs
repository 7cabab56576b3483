//! Where a session runs, from the plan that would start it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Case, Caveat};
use crate::Role;
use crate::launch::Launch;
use crate::profile::Profile;
use crate::sandbox::{self, Access, Backend, Tenant};
use crate::tools::SandboxLists;

/// Stands for the folder that each run makes for itself.
const RUN: &str = "(new for each run)";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sandbox {
    pub mode: String,
    pub scope: String,
    /// The one that would be used, found by trying.
    pub backend: Option<String>,
    pub workspace_access: String,
    pub workspace_root: PathBuf,
    pub effective_host_workspace_root: PathBuf,
    pub runtime_workdir: PathBuf,
    pub workspace_source: &'static str,
    pub workspace_mounts: Vec<Mount>,
    pub session_is_sandboxed: bool,
    pub reason: String,
    /// Why the agent would not start at all.
    pub refusal: Option<String>,
    pub shield: bool,
    /// The model hosts that the gateway signs for, then `network.allow`.
    pub network: Vec<String>,
    /// The sandbox's own layer of tool policy.
    pub tools: SandboxLists,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Mount {
    pub host_root: PathBuf,
    pub container_root: PathBuf,
    pub writable: bool,
    pub hidden: bool,
    pub source: &'static str,
}

/// A backend that does not work here.
#[non_exhaustive]
pub struct Broken {
    pub cause: String,
    pub fix: &'static str,
}

/// Tries each backend. `proxy` is `ringclaw-proxy`.
pub fn backends(proxy: &Path) -> [(String, Result<(), Broken>); 2] {
    [Backend::Bubblewrap, Backend::Landlock].map(|backend| {
        let broken =
            |cause: std::io::Error| Broken { cause: cause.to_string(), fix: backend.fix() };
        (backend.to_string(), backend.try_out(proxy).map_err(broken))
    })
}

impl Sandbox {
    /// Also gives the backend, if the session gets one.
    pub(super) fn of(case: &Case<'_>, caveats: &mut Vec<Caveat>) -> (Self, Option<Backend>) {
        let Case { policy, role, session, home, workspace, proxy, .. } = *case;
        let settings = &policy.sandbox;
        let due = policy.is_sandboxed(role, session);
        let (mode, key) = (word(settings.mode), policy.key("sandbox.mode"));
        let reason = match (role, settings.mode, due) {
            (Role::Guest, ..) => "a guest always is".into(),
            (_, sandbox::Mode::NonMain, true) => {
                format!("{key} is {mode}, and the main session is {}", policy.main_session())
            }
            (_, sandbox::Mode::NonMain, false) => {
                format!("{key} is {mode}, and this is the main session")
            }
            _ => format!("{key} is {mode}"),
        };
        let mut told = Self {
            mode,
            scope: word(settings.scope),
            workspace_access: word(settings.workspace_access),
            workspace_root: home.path().join("sandboxes"),
            effective_host_workspace_root: workspace.into(),
            runtime_workdir: workspace.into(),
            workspace_source: "direct",
            session_is_sandboxed: due,
            reason,
            backend: None,
            workspace_mounts: Vec::new(),
            refusal: None,
            shield: false,
            network: Vec::new(),
            tools: policy.sandbox_tools(),
        };
        let mut tried = settings.backends().into_iter().filter(|_| due);
        let backend = tried.find(|backend| backend.try_out(proxy).is_ok());
        match backend {
            Some(backend) => told.refusal = told.fill(case, backend, caveats).err(),
            None if due && (role == Role::Owner || !policy.allow_unsandboxed_guests) => {
                let fixes: Vec<_> = settings.backends().into_iter().map(Backend::fix).collect();
                told.refusal = Some(format!("no sandbox backend works: {}", fixes.join("; or ")));
            }
            None => told.leave_on_host(case, caveats),
        }
        (told, backend)
    }

    /// Whether the agent's own system calls reach a path of the host, and if so, can write it.
    pub fn reach(&self, path: &Path) -> Option<bool> {
        if !self.session_is_sandboxed {
            return Some(true);
        }
        let around =
            self.workspace_mounts.iter().filter(|mount| path.starts_with(&mount.host_root));
        let innermost = around.max_by_key(|mount| mount.host_root.components().count())?;
        (!innermost.hidden).then_some(innermost.writable)
    }

    fn leave_on_host(&mut self, case: &Case<'_>, caveats: &mut Vec<Caveat>) {
        let policy = case.policy;
        if std::mem::take(&mut self.session_is_sandboxed) {
            self.reason = "no backend works, and allow_unsandboxed_guests is set".into();
            caveats.push(Caveat::new(
                "a guest's agent can do by itself whatever you can",
                "unset allow_unsandboxed_guests; `ringclaw doctor` says how to mend a backend",
            ));
        }
        let unshielded = "the agent can read RingClaw's tokens, and approve its own challenges";
        if policy.sandbox.no_shield {
            caveats
                .push(Caveat::new(unshielded, format!("unset {}", policy.key("sandbox.shield"))));
        } else if sandbox::try_shield(case.home).is_err() {
            caveats.push(Caveat::new(unshielded, Backend::Bubblewrap.fix()));
        } else {
            self.shield = policy.under_bot;
        }
    }

    fn fill(
        &mut self,
        case: &Case<'_>,
        backend: Backend,
        caveats: &mut Vec<Caveat>,
    ) -> Result<(), String> {
        let Case { policy, role, session, home, workspace, command, proxy } = *case;
        let tenant = Tenant { policy, role, session, home, workspace };
        let launch =
            Launch { command: command.into(), env: policy.env.clone(), ..Launch::default() };
        self.backend = Some(backend.to_string());
        let keys = tenant.keys(&launch, Profile::of(command))?;
        let plan = tenant.plan(backend, &launch, Path::new(RUN))?;
        tenant.home_files()?;

        self.network.extend(keys.iter().map(|key| key.base.origin().ascii_serialization()));
        let allowed = policy.sandbox.network_allow.iter().filter(|_| role == Role::Owner);
        self.network.extend(allowed.map(ToString::to_string));
        self.workspace_source = "agent";
        if let Some(scratch) =
            plan.view.mounts.iter().find(|m| Some(&m.target) == plan.scratch.as_ref())
        {
            self.workspace_source = "sandbox";
            self.effective_host_workspace_root.clone_from(&scratch.source);
            self.runtime_workdir.clone_from(&scratch.target);
        }
        let landlock = backend == Backend::Landlock;
        self.workspace_mounts.extend(plan.view.mounts.into_iter().map(|mount| {
            // The plan names the program that makes it, which at a start is the proxy.
            let path = |path| if mount.purpose == "keeper" { proxy.into() } else { path };
            Mount {
                host_root: path(mount.source),
                container_root: path(mount.target),
                writable: mount.access == Access::Write
                    || (landlock && mount.access == Access::Island),
                hidden: mount.access == Access::Hidden,
                source: mount.purpose,
            }
        }));

        if landlock {
            let fix = format!("use bubblewrap ({})", policy.key("sandbox.backend"));
            caveats.push(Caveat::new("Landlock limits TCP by port, not by host", &fix));
            if tenant.workspace_access() == Some(Access::Write) {
                let text = "Landlock cannot keep .git/hooks and the agents' settings read-only";
                caveats.push(Caveat::new(text, fix));
            }
        }
        for file in policy.sandbox.home_files.iter().filter(|_| role == Role::Owner) {
            let fix =
                format!("give it a key in env, and unset {}", policy.key("sandbox.homeFiles"));
            caveats.push(Caveat::new(format!("the agent can read {}", file.display()), fix));
        }
        Ok(())
    }
}

/// A choice as the config spells it.
fn word(choice: impl Serialize) -> String {
    serde_json::to_value(choice).unwrap_or_default().as_str().unwrap_or_default().into()
}
