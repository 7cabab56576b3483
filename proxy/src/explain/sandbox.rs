//! Where a session runs, from the plan that would start it.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Case, Caveat, ImportedSettings, Project, project, variables};
use crate::fault::Fault;
use crate::launch::Launch;
use crate::policy::sandbox::BackendName;
use crate::profile::Profile;
use crate::repository::{Layout, Snapshot, can_branch, foresee_carry};
use crate::sandbox::{self, Access, Backend, Choice, Prepared, SandboxRequest, Step};
use crate::tools::SandboxLists;
use crate::{AgentPolicy, Permits};

/// Stands for the folder that each run makes for itself.
const RUN: &str = "(new for each run)";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sandbox {
    pub mode: String,
    pub scope: String,
    /// The backend that would be used, which is found by trying each.
    pub backend: Option<String>,
    /// What a container backend runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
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
    /// The same refusal, with its cause and its fix as separate fields.
    #[serde(skip)]
    pub obstacle: Option<Caveat>,
    pub shield: bool,
    /// The model providers' destinations, followed by `network.allow`.
    pub network: Vec<String>,
    /// The registries that only serve downloads. An empty list is learned when it is first needed.
    pub registries: Option<Vec<crate::Registry>>,
    /// The variables of `env` that enter as they are, and those of them that look like secrets.
    pub env: Vec<String>,
    pub env_secrets: Vec<String>,
    /// What the preset sets up for the toolchains: variables, and files of the private home.
    pub toolchain_variables: Vec<&'static str>,
    pub toolchain_files: Vec<PathBuf>,
    /// The ignored folders that a new clone gets. `**/` stands for any depth.
    pub carry: Vec<PathBuf>,
    /// Whether someone is asked about a destination that is not listed.
    pub network_ask: bool,
    /// What a reading guest is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
    /// The projects whose settings hold, and the key of the setup command that runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settings_of: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// What the preset brings of the user's way of working.
    pub imported_settings: ImportedSettings,
    /// The sandbox's own layer of tool policy.
    pub tools: SandboxLists,
    /// The gaps that come with the backend or the folder, and with no choice in the config.
    #[serde(skip)]
    pub(super) limits: Vec<Fault>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    pub host_root: PathBuf,
    pub container_root: PathBuf,
    pub writable: bool,
    pub hidden: bool,
    pub source: &'static str,
}

/// A backend that does not work here.
pub struct Broken {
    pub cause: String,
    pub fix: String,
}

/// Tries this system's own backends, and then each container engine that is installed, with the
/// image that `policy` names. Each is tried only once the iterator gets to it.
pub fn every_backend(
    proxy: &Path,
    policy: &AgentPolicy,
) -> impl Iterator<Item = (String, Result<(), Broken>)> {
    BackendName::of_this_system().into_iter().filter_map(|name| {
        let backend = <dyn Backend>::named(name);
        let broken =
            |cause: io::Error| Broken { cause: cause.to_string(), fix: backend.fix(cause.kind()) };
        let trial = || backend.trial(proxy, &policy.sandbox.container).map_err(broken);
        (!name.is_container() || backend.is_installed()).then(|| (name.to_string(), trial()))
    })
}

impl Sandbox {
    /// Describes the sandbox, and also returns the agent's profile within the backend, if the session
    /// gets one.
    pub(super) fn of(
        case: &Case<'_>,
        permits: &Permits,
        gaps: &mut Vec<Fault>,
    ) -> (Self, Option<&'static Profile>) {
        let Case { policy, home, workspace, proxy, command, .. } = *case;
        let mut told = Self {
            mode: word(permits.confinement.mode),
            scope: word(policy.sandbox.scope),
            workspace_access: word(permits.files.access),
            workspace_root: home.path().join("sandboxes"),
            effective_host_workspace_root: workspace.into(),
            runtime_workdir: workspace.into(),
            workspace_source: "direct",
            session_is_sandboxed: permits.is_sandboxed(),
            reason: permits.confinement.reason.clone(),
            backend: None,
            image: None,
            workspace_mounts: Vec::new(),
            refusal: None,
            obstacle: None,
            shield: false,
            network: Vec::new(),
            registries: permits.registries().map(Into::into),
            env: Vec::new(),
            env_secrets: Vec::new(),
            carry: Vec::new(),
            network_ask: permits.asks_about_destinations(),
            toolchain_variables: Vec::new(),
            toolchain_files: Vec::new(),
            limits: Vec::new(),
            imported_settings: ImportedSettings::default(),
            project: None,
            settings_of: permits.project_names(),
            setup: project::setup(permits, gaps),
            tools: policy.sandbox_tools(permits.files.has_preset),
        };
        let profile = Profile::of(command);
        let clone = match Layout::foreseen(permits, home, workspace) {
            Ok(clone) => clone,
            Err(fault) => return (told.refused(sandbox::with_way_out(permits, fault)), None),
        };
        told.carry = foresee_carry(permits, workspace, gaps);
        let snapshot = match permits.project().map(|it| Snapshot::foresee(home, it)).transpose() {
            Ok(snapshot) => snapshot,
            Err(why) => return (told.refused(why.into()), None),
        };
        told.project = permits.project().zip(snapshot.as_ref()).map(Project::of);
        let request = SandboxRequest {
            permits,
            profile,
            home,
            workspace,
            clone: clone.as_ref(),
            git: None,
            snapshot: snapshot.as_ref().map(|snapshot| &*snapshot.folder),
            proxy,
            run: Path::new(RUN),
        };
        let launch = Launch { command: command.into(), env: permits.env(), ..Launch::default() };
        // This follows the steps of a real start, but runs a trial instead of spawning the agent.
        let choice = sandbox::choose(permits, |backend| {
            let mut launch = launch.clone();
            let prepared = request.prepare(backend, &mut launch);
            let trial = backend.trial(proxy, &permits.confinement.container);
            told.backend = trial.is_ok().then(|| backend.name().to_string());
            Ok((prepared?, launch, trial.map(|()| backend).map_err(Step::Spawn)?))
        });
        match choice {
            Ok(Choice::Sandbox((prepared, launch, backend))) => {
                gaps.extend(prepared.plan.view.cover_costs());
                let (can_mount, has_image) =
                    (backend.abilities().mounts, backend.abilities().image);
                told.image = has_image.then(|| permits.confinement.container.image().into());
                let has_choice = permits.files.writes_in_place() && can_branch(home, workspace);
                let list = if has_choice { &mut *gaps } else { &mut told.limits };
                list.extend(backend.gaps(permits));
                list.extend(sandbox::workspace_gaps(
                    permits, workspace, home, can_mount, has_image,
                ));
                told.limits.extend(nesting(backend, permits, profile));
                gaps.extend(permits.files.home_files.iter().map(|file| {
                    let fix = format!(
                        "give it a key in env, and unset {}",
                        permits.key("sandbox.homeFiles")
                    );
                    Fault::new(format!("the agent can read {}", file.display()), fix)
                }));
                [told.env, told.env_secrets] =
                    variables::entering(permits, &launch, &prepared.keys);
                gaps.extend(variables::gap(permits, &told.env_secrets));
                if let Some(preset) = &prepared.plan.preset {
                    told.toolchain_variables.extend(preset.variables());
                    told.toolchain_files.extend(preset.files().cloned());
                    gaps.extend(preset.gaps.iter().cloned());
                }
                gaps.extend(prepared.imported_settings.missing.iter().cloned());
                if snapshot.is_some() {
                    gaps.extend(
                        project::missing_search(profile, &prepared.plan).filter(|_| !has_image),
                    );
                    told.limits.extend(project::own_shell(profile));
                }
                told.fill(permits, backend, prepared);
                if let Some(clone) = &clone {
                    told.workspace_source = "branch";
                    told.effective_host_workspace_root = clone.in_clone(workspace);
                    told.runtime_workdir =
                        if can_mount { workspace.into() } else { clone.in_clone(workspace) };
                }
                return (told, Some(backend.adapt(profile.for_preset(permits))));
            }
            Ok(Choice::Host) => told.leave_on_host(case, permits, gaps),
            Ok(Choice::HostInstead(_)) => {
                told.reason = "no backend works, and allow_unsandboxed_guests is set".into();
                gaps.push(Fault::new(
                    "a guest's agent can do by itself whatever you can",
                    "unset allow_unsandboxed_guests; `ringclaw doctor` says how to mend a backend",
                ));
                told.leave_on_host(case, permits, gaps);
            }
            Err(fault) => told = told.refused(sandbox::with_way_out(permits, fault)),
        }
        (told, None)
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

    fn refused(self, fault: Fault) -> Self {
        Self { refusal: Some(fault.to_string()), obstacle: Some(fault.into()), ..self }
    }

    fn leave_on_host(&mut self, case: &Case<'_>, permits: &Permits, gaps: &mut Vec<Fault>) {
        self.session_is_sandboxed = false;
        match sandbox::try_shield(permits, case.home) {
            Ok(costs) if permits.confinement.under_bot => {
                self.shield = true;
                gaps.extend(costs);
                let needs_it = Profile::of(case.command).without_nesting.is_some();
                let list = if needs_it { gaps } else { &mut self.limits };
                list.extend(sandbox::try_nesting(permits).err());
            }
            Ok(_) => {}
            Err(gap) => gaps.push(gap),
        }
    }

    fn fill(
        &mut self,
        permits: &Permits,
        backend: &dyn Backend,
        Prepared { keys, plan, network, imported_settings, .. }: Prepared,
    ) {
        self.network.extend(keys.iter().map(|key| key.base.origin().ascii_serialization()));
        self.imported_settings = ImportedSettings::of(&imported_settings, permits);
        self.network.extend(network.destinations().iter().map(ToString::to_string));
        self.workspace_source = "agent";
        self.runtime_workdir.clone_from(&plan.folder);
        if let Some(scratch) = plan.scratch() {
            self.workspace_source = "sandbox";
            self.effective_host_workspace_root.clone_from(&scratch.source);
        }
        let keeps_islands = backend.abilities().mounts;
        self.workspace_mounts.extend(plan.view.mounts.into_iter().map(|mount| Mount {
            writable: mount.access == Access::Write
                || (mount.access == Access::Island && !keeps_islands),
            hidden: mount.is_cover(),
            source: mount.purpose.label(),
            host_root: mount.source,
            container_root: mount.target,
        }));
    }
}

/// Says what happens to the agent's own sandbox inside ours.
fn nesting(backend: &dyn Backend, permits: &Permits, profile: &Profile) -> Option<Fault> {
    let effect = match profile.without_nesting {
        Some(_) => "is turned off, and RingClaw's alone holds it",
        None => "must be off in its settings",
    };
    let (name, fix) =
        (backend.name(), format!("use bubblewrap, on Linux; {}", sandbox::ALLOW_NESTING));
    let cause = format!("{name} allows no nesting here, so a sandbox of the agent's own {effect}");
    (permits.may_ask_client() && !backend.can_nest()).then(|| Fault::new(cause, fix))
}

/// A choice as the config spells it.
fn word(choice: impl Serialize) -> String {
    serde_json::to_value(choice).unwrap_or_default().as_str().unwrap_or_default().into()
}
