//! Starts the agent's keeper in the confinement that its permits call for.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;

use super::backend::{ALLOW_NESTING, Backend};
use super::environment::{self, Environment, Key};
use super::imported_settings::ImportedSettings;
use super::install::Install;
use super::plan::{Abilities, Plan, SandboxRequest};
use super::view::Mount;
use super::workspace::{Guard, ReadOnlyGuard, first_repository, git_identity};
use super::{homes, hosts, logins, proxying, shield};
use crate::audit::Kind;
use crate::fault::Fault;
use crate::gateway::{Downloads, Entrance, Route};
use crate::home::follow;
use crate::keeper::{Keeper, Loopback};
use crate::launch::{FirstFile, Launch, Occupant};
use crate::policy::{DestinationRule, Network, Workspace};
use crate::profile::{Login, Site};
use crate::registries::UserSettings;
use crate::repository::can_branch;
use crate::services::Services;
use crate::turn_hooks::TurnHooks;
use crate::{Permits, kernel, programs};

pub(crate) struct Started {
    pub(crate) keeper: Keeper,
    /// `None` if there is no sandbox.
    pub(crate) sandbox: Option<Sandbox>,
    /// What confines the agent, and what was meant to and does not.
    pub(crate) events: Vec<Kind>,
}

pub(crate) struct Sandbox {
    pub(crate) backend: &'static dyn Backend,
    /// What starts the agent in there, before its switches are added.
    pub(crate) command: Vec<String>,
    pub(crate) gateway: Entrance,
    pub(crate) loopback: Option<Loopback>,
    pub(crate) routes: Vec<Route>,
    /// What the permits allow, and the hosts of the agent's login.
    pub(crate) network: Network,
    pub(crate) downloads: Option<Downloads>,
    /// The user's MCP servers, as `mcpServers` lists them.
    pub(crate) servers: Vec<Value>,
    /// Where sessions run, if not in the workspace.
    pub(crate) scratch: Option<PathBuf>,
    /// Its top folder and its temporary folder, as the agent sees them.
    pub(crate) folder: PathBuf,
    pub(crate) temporary: PathBuf,
    /// `ringclaw-proxy`, as the agent sees it.
    pub(crate) keeper: PathBuf,
    /// Its private home, temporary folder and scratch folder, on the host.
    pub(crate) own_folders: Vec<PathBuf>,
    /// What it shows of the host besides.
    pub(crate) mounts: Vec<Mount>,
    /// The turn hooks, if the agent has the workspace in place.
    pub(crate) guard: Option<Box<dyn TurnHooks>>,
}

/// The step of a sandbox's set-up that failed. They come in this order.
pub(crate) enum Step {
    /// The backend would be a lesser boundary here, and the user has not chosen it.
    Unfit(Fault),
    Keys(Fault),
    Plan(Fault),
    HomeFiles(Fault),
    Folders(io::Error),
    Ports(io::Error),
    Environment(io::Error),
    Spawn(io::Error),
    Covers(Fault),
}

/// Where a session runs.
pub(crate) enum Choice<T> {
    Sandbox(T),
    Host,
    /// It should be in a sandbox, and the config lets it do without.
    HostInstead(Fault),
}

/// The first steps of a set-up, which change nothing, so that explain can take them too.
pub(crate) struct Prepared {
    pub(crate) keys: Vec<Key>,
    pub(crate) plan: Plan,
    pub(crate) network: Network,
    pub(crate) imported_settings: ImportedSettings,
    login: Option<&'static Login>,
    home_files: BTreeMap<PathBuf, FirstFile>,
}

/// Makes an `attempt` with each backend in turn, until one works or none could.
pub(crate) fn choose<T>(
    permits: &Permits,
    mut attempt: impl FnMut(&'static dyn Backend) -> Result<T, Step>,
) -> Result<Choice<T>, Fault> {
    if !permits.is_sandboxed() {
        return Ok(Choice::Host);
    }
    let (mut causes, mut fixes) = (Vec::new(), Vec::new());
    let listed = || permits.confinement.backends.iter().copied().map(<dyn Backend>::named);
    // With none of them installed, each says so.
    let has_any = listed().any(Backend::is_installed);
    for backend in listed().filter(|backend| backend.is_installed() || !has_any) {
        match attempt(backend) {
            Ok(sandbox) => return Ok(Choice::Sandbox(sandbox)),
            Err(
                Step::Keys(fault)
                | Step::Plan(fault)
                | Step::HomeFiles(fault)
                | Step::Covers(fault),
            ) => {
                return Err(fault);
            }
            Err(Step::Folders(error)) => {
                let cause = format!("cannot make the sandbox's folders ({error})");
                return Err(Fault::new(cause, "check the disk, and sandboxes/ in RingClaw's home"));
            }
            Err(Step::Environment(error)) => {
                let cause = format!("cannot set the agent's variables ({error})");
                return Err(Fault::new(cause, format!("correct {}", permits.key("env"))));
            }
            // Only these three depend on the backend, so the next one may do.
            Err(Step::Unfit(Fault { cause, fix })) => {
                causes.push(cause);
                fixes.push(fix);
            }
            Err(Step::Ports(error) | Step::Spawn(error)) => {
                causes.push(format!("{} failed ({error})", backend.name()));
                fixes.push(backend.fix(error.kind()));
            }
        }
    }
    fixes.dedup();
    let cause = format!("no sandbox backend works, since {}", causes.join(" and "));
    let fault = Fault::new(cause, fixes.join("; or "));
    if permits.confinement.optional { Ok(Choice::HostInstead(fault)) } else { Err(fault) }
}

/// Someone who never asked for the sandbox also has to hear how to do without it.
pub(crate) fn with_way_out(permits: &Permits, mut fault: Fault) -> Fault {
    if let Some(key) = permits.default_sandbox_key() {
        fault.fix +=
            &format!("; or set {key} to \"off\", which gives the agent a shell on this machine");
    }
    fault
}

/// The inner error says why the session cannot have the sandbox that it must.
pub(crate) fn start(
    request: SandboxRequest<'_>,
    mut launch: Launch,
) -> io::Result<Result<Started, Fault>> {
    let SandboxRequest { permits, profile, .. } = request;
    if let Some(lent) =
        environment::lent_subscription(permits, profile, &launch, permits.is_sandboxed())
    {
        tracing::warn!("{lent}");
    }
    if permits.is_sandboxed() {
        // A folder that holds our own program is refused later, with its true reason.
        programs::avoid(request.written().filter(|folder| !request.proxy.starts_with(folder)));
    }
    let warning = match choose(request.permits, |backend| request.set_up(backend, launch.clone())) {
        Err(fault) => return Ok(Err(fault)),
        Ok(Choice::Sandbox(started)) => return Ok(Ok(started)),
        Ok(Choice::Host) => None,
        Ok(Choice::HostInstead(fault)) => Some(Kind::NotEnforced {
            key: "allow_unsandboxed_guests".into(),
            reason: format!("this guest's agent is NOT sandboxed: {fault}"),
        }),
    };
    (request.profile.at_launch)(request.permits, &mut launch, request.run)?;
    let (keeper, mut events) = shield::on_host(request.permits, request.home, None, &launch)?;
    events.extend(warning);
    Ok(Ok(Started { keeper, sandbox: None, events }))
}

impl SandboxRequest<'_> {
    pub(crate) fn prepare(
        &self,
        backend: &dyn Backend,
        launch: &mut Launch,
    ) -> Result<Prepared, Step> {
        self.check_fit(backend)?;
        let abilities = backend.abilities();
        if abilities.image {
            launch.env.extend(self.permits.confinement.container.env.clone());
        }
        let login = logins::find(self.permits, self.profile, self.home).map(|(login, _)| login);
        let keys = match login {
            Some(_) => Vec::new(),
            None => environment::keys(self.permits, self.profile, launch).map_err(Step::Keys)?,
        };
        self.check_provider(launch, &keys, login.is_some()).map_err(Step::Keys)?;
        let mut network = self.permits.network.clone();
        if let (Network::Listed { destinations, .. }, Some(login)) = (&mut network, login) {
            destinations.extend(
                login.destinations.iter().filter_map(|host| host.parse::<DestinationRule>().ok()),
            );
        }
        let mut plan = self.plan(launch, abilities).map_err(Step::Plan)?;
        let imported_settings = self.imported_settings(launch);
        if !abilities.image {
            self.show_servers(&imported_settings.servers, &mut plan.view);
        }
        self.check_own_program().map_err(Step::Plan)?;
        backend.accepts(&plan).map_err(Step::Plan)?;
        self.check_reading(backend).map_err(Step::Plan)?;
        let home_files = homes::first_files(self.permits, self.home, self.writable())
            .map_err(Step::HomeFiles)?;
        Ok(Prepared { keys, plan, network, imported_settings, login, home_files })
    }

    /// Without mounts, nothing keeps the agent from a repository's hooks, config and history.
    fn check_fit(&self, backend: &dyn Backend) -> Result<(), Step> {
        let Self { permits, home, workspace, .. } = *self;
        let is_chosen = permits.confinement.backends == [backend.name()];
        // With a layout of git folders, this start has already been checked.
        let is_exposed = permits.files.writes_in_place() && self.git.is_none();
        if backend.abilities().mounts || is_chosen || !is_exposed {
            return Ok(());
        }
        let Some(found) = first_repository(workspace, home).map_err(Step::Plan)? else {
            return Ok(());
        };
        let [access, choice] =
            ["sandbox.workspaceAccess", "sandbox.backend"].map(|it| permits.key(it));
        let there = if can_branch(home, workspace) { "" } else { "work in that repository, and " };
        let (name, found) = (backend.name(), found.display());
        Err(Step::Unfit(Fault::new(
            format!(
                "{name} cannot protect the repository in {found} from an agent that writes in place"
            ),
            format!(
                "{there}set {access} to \"branch\"; or set {choice} to \"{name}\", which lets the agent change git's hooks and history"
            ),
        )))
    }

    /// The folders of the host that this sandbox can write, apart from its own.
    fn written(&self) -> impl Iterator<Item = PathBuf> {
        let files = &self.permits.files;
        let binds = files.binds.iter().filter(|bind| bind.writable).map(|bind| &*bind.source);
        binds.chain(files.writes_in_place().then_some(self.workspace)).filter_map(follow)
    }

    /// The host runs our own program at each start.
    fn check_own_program(&self) -> Result<(), Fault> {
        let holds = |folder: &PathBuf| programs::passes(self.proxy, |it| it.starts_with(folder));
        self.written().find(holds).map_or(Ok(()), |folder| {
            let cause =
                format!("the agent could replace RingClaw's programs in {}", folder.display());
            Err(Fault::new(cause, "install them in another folder"))
        })
    }

    /// Refuses a project that the agent may not read, or could not in its restricted mode.
    fn check_reading(&self, backend: &dyn Backend) -> Result<(), Fault> {
        let Some(project) = self.permits.project() else { return Ok(()) };
        if let Err(denial) = self.permits.tool("read") {
            let fix = format!("or set projects.{}.guests to \"none\"", project.name);
            return Err(Fault::new(denial.to_string(), fix));
        } else if self.profile.without_nesting.is_some() && !backend.can_nest() {
            let (agent, backend) = (self.profile.name, backend.name());
            return Err(Fault::new(
                format!(
                    "{agent} reads a project only through a sandbox of its own, which cannot start under {backend} here"
                ),
                format!("use another agent, or bubblewrap; {ALLOW_NESTING}"),
            ));
        }
        Ok(())
    }

    fn set_up(&self, backend: &'static dyn Backend, mut launch: Launch) -> Result<Started, Step> {
        let Self { permits, profile, .. } = *self;
        let Abilities { mounts: can_mount, terminals, image } = backend.abilities();
        self.check_fit(backend)?;
        if let Some(layers) =
            self.clone.and_then(|it| it.layers.as_ref()).filter(|_| !can_mount || image)
        {
            layers.flatten().map_err(Step::Folders)?;
        }
        let guard = || Guard::begin(self.workspace, self.home, can_mount).map_err(Step::Plan);
        let needs_guard = permits.files.writes_in_place() && self.git.is_none();
        let mut guard = needs_guard.then(guard).transpose()?;
        let reads_in_place = permits.files.workspace == Workspace::ReadOnly && self.clone.is_none();
        launch.awaits_covers = can_mount && !image && (guard.is_some() || reads_in_place);
        if let Occupant::Visitor { terminal } = &mut launch.occupant {
            *terminal &= terminals && !image;
        }
        let Prepared { keys, mut plan, network, imported_settings, login, home_files } =
            SandboxRequest { git: guard.as_ref().map(Guard::layout).or(self.git), ..*self }
                .prepare(backend, &mut launch)?;
        imported_settings.missing.iter().for_each(|fault| tracing::warn!("{fault}"));
        if login.is_some() {
            // That address goes with the key, and must not be sent the login.
            profile.providers.iter().for_each(|it| _ = launch.env.remove(it.base_variable()));
        } else if let Some(unsigned) = environment::unsigned_cloud(permits, profile, &launch) {
            tracing::warn!("{unsigned}");
        } else if keys.is_empty() && logins::needs_ours(permits, profile, &launch.env) {
            tracing::warn!("{}", logins::lack(permits, profile));
        }
        self.make_folders(&plan).map_err(Step::Folders)?;
        let ports = backend.ports(profile).map_err(Step::Ports)?;
        launch.services = Services::of(&network, ports.gateway);
        if can_mount {
            hosts::add(&mut plan, &launch.services, image).map_err(Step::Folders)?;
        }

        let Install { command, search_path, in_home } = &plan.install;
        launch.command.clone_from(command);
        launch.env.insert("PATH".into(), search_path.clone());
        launch.links.extend(in_home.iter().map(|(link, to)| (plan.home.join(link), to.clone())));
        let downloads =
            Downloads::new(permits, UserSettings::new(&launch.env), self.workspace.into())
                .map_err(Step::Environment)?;
        let authority = downloads.as_ref().map(|it| &it.authority);
        let environment =
            Environment { permits, profile, plan: &plan, authority, gateway_port: ports.gateway };
        let routes = environment.furnish(&mut launch, keys).map_err(Step::Environment)?;
        let files = imported_settings.files.into_iter().chain(home_files);
        launch.files.extend(files.map(|(name, file)| (plan.home.join(name), file)));
        if permits.files.workspace == Workspace::Writable {
            launch.slow_file = Some((plan.home.join(".config/git/config"), git_identity));
        }
        if plan.view.is_in_subfolder {
            // Git would stop looking for the repository at the edge of the workspace's mount.
            launch.suggest("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
        }
        if let Some(preset) = &plan.preset {
            preset.settle_in(&mut launch, &plan.home, ports.gateway);
            authority.inspect(|it| proxying::java_roots(&mut launch, &plan.temporary, it));
        }
        launch.list_of_files = homes::list_of_files(permits, &plan.home);
        // Some agents hand a server none of their variables, and it must find the gateway.
        let mut way_out = launch.env.clone();
        way_out.retain(|name, _| name.to_uppercase().ends_with("_PROXY"));
        let servers =
            imported_settings.servers.iter().map(|server| server.to_acp(&way_out)).collect();
        let site = Site {
            permits,
            home: &plan.home,
            has_terminals: terminals,
            stand_ins: routes.iter().map(|route| (route.provider, &*route.stand_in)).collect(),
            has_login: login.is_some(),
            settings: &imported_settings.settings,
            own_port: ports.own,
        };
        (profile.settle_in)(&mut launch, &site);
        (profile.at_launch)(permits, &mut launch, &plan.temporary).map_err(Step::Environment)?;

        guard.iter_mut().filter(|_| image).for_each(|guard| guard.rely_on(&plan.view));
        kernel::close_on_exec().map_err(Step::Spawn)?;
        let (mut keeper, gateway) = backend.spawn(&plan, ports, launch).map_err(Step::Spawn)?;
        let mounts = keeper.mounts.take();
        let is_held = mounts.is_some();
        let guard: Option<Box<dyn TurnHooks>> = match guard {
            Some(mut guard) => {
                mounts.map_or(Ok(()), |mounts| guard.take_over(mounts)).map_err(Step::Covers)?;
                Some(Box::new(guard))
            }
            None if reads_in_place => {
                Some(Box::new(ReadOnlyGuard::new(self.workspace, self.home, &plan.view, mounts)))
            }
            None => None,
        };
        if is_held {
            keeper.release().map_err(Step::Spawn)?;
        }
        let loopback =
            keeper.loopback.take().map(Loopback::new).transpose().map_err(Step::Spawn)?;
        let scratch = plan.scratch().map(|mount| mount.target.clone());
        let (own, mounts): (Vec<_>, _) =
            plan.view.mounts.into_iter().partition(|mount| mount.purpose.is_sandboxes_own());
        let own_folders = own.into_iter().map(|mount| mount.source).collect();
        Ok(Started {
            keeper,
            sandbox: Some(Sandbox {
                backend,
                command: plan.install.command,
                gateway,
                loopback,
                routes,
                network,
                downloads,
                servers,
                scratch,
                folder: plan.folder,
                temporary: plan.temporary,
                keeper: plan.keeper,
                own_folders,
                mounts,
                guard,
            }),
            events: vec![Kind::Confined { by: backend.name().to_string() }],
        })
    }

    fn make_folders(&self, plan: &Plan) -> io::Result<()> {
        self.written().try_for_each(|folder| programs::record(self.home, &folder))?;
        for own in plan.view.mounts.iter().filter(|mount| mount.purpose.is_sandboxes_own()) {
            crate::store::create_private(&own.source)?;
            // An agent that shut its own folder would make the backend look broken.
            fs::set_permissions(&own.source, Permissions::from_mode(0o700))?;
        }
        Ok(())
    }
}
