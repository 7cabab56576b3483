//! The container backends, through the `docker` or `podman` program.
//!
//! The engine may run in a virtual machine, so a container gets only folders and its standard streams.

mod image;
mod mounts;
mod nature;

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use nix::unistd::geteuid;

pub use self::image::{Image, NoImage};
use self::nature::{Ids, Nature};
use super::{Abilities, Backend, Ports};
use crate::bridge::{self, OTHER_VERSION};
use crate::fault::Fault;
use crate::gateway::Entrance;
use crate::home::follow;
use crate::keeper::Keeper;
use crate::launch::Launch;
use crate::policy::sandbox::BackendName;
use crate::policy::{Container, expand_tilde};
use crate::programs;
use crate::sandbox::plan::{PROXY_IN_IMAGE, Plan};
use crate::sandbox::view::Access;
use crate::{Permits, process};

/// How long an engine has for a question that starts nothing.
const ANSWER_WITHIN: Duration = Duration::from_secs(15);

// The kinds of error that have a fix of their own.
const NOT_INSTALLED: ErrorKind = ErrorKind::NotFound;
const STOPPED: ErrorKind = ErrorKind::ConnectionRefused;
const NO_IMAGE: ErrorKind = ErrorKind::AddrNotAvailable;
const NO_LIMITS: ErrorKind = ErrorKind::Unsupported;
const NOT_SHARED: ErrorKind = ErrorKind::CrossesDevices;

/// Where a trial has its folder, and what it does there before it greets.
const TRIAL_FOLDER: &str = "/tmp";
const TRIAL: &str =
    r#"cd "$1" && test -e shared && git init -q && git status >/dev/null; exec "$0" --bridge"#;

/// Each engine would fill these in from the host, where they can hold a password.
const PROXIES: [&str; 5] = ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];
/// Where the usual engines keep a socket, or the key to one.
const ENGINES_OWN: [&str; 12] = [
    "/var/run/docker.sock",
    "/run/podman",
    "/run/containerd",
    "/run/user",
    "~/.docker",
    "~/.colima",
    "~/.lima",
    "~/.orbstack",
    "~/.rd",
    "~/.config/containers",
    "~/.local/share/containers",
    "~/Library/Containers/com.docker.docker",
];

pub(super) struct Engine(pub(super) BackendName);

impl Engine {
    fn command(&self) -> io::Result<Command> {
        let lacking = |why| io::Error::new(NOT_INSTALLED, why);
        let mut command = programs::command(&self.0.to_string()).map_err(lacking)?;
        command.current_dir("/").stdin(Stdio::null());
        Ok(command)
    }

    fn is_rootless_podman(&self) -> bool {
        self.0 == BackendName::Podman && !geteuid().is_root()
    }

    /// `info` takes as long as a start, so it runs only where the answer is not known.
    fn nature(&self, container: &Container) -> io::Result<Nature> {
        if geteuid().is_root() {
            return Ok(Nature { ids: Ids::Same, has_limits: true });
        } else if cfg!(target_os = "linux")
            && self.is_rootless_podman()
            && container.memory.is_none()
        {
            return Ok(Nature { ids: Ids::Kept, has_limits: false });
        }
        let told = self.ask(&["info", "--format", "{{json .}}"])?;
        told.status.success().then_some(()).ok_or_else(stopped)?;
        Nature::told(&told.stdout).map_err(io::Error::other)
    }

    fn ask(&self, args: &[&str]) -> io::Result<Output> {
        let told = process::output_within(self.command()?.args(args), ANSWER_WITHIN);
        told.map_err(|error| if error.kind() == ErrorKind::TimedOut { stopped() } else { error })
    }

    fn succeeds(&self, args: &[&str]) -> io::Result<bool> {
        Ok(self.ask(args)?.status.success())
    }

    fn check_running(&self) -> io::Result<()> {
        self.succeeds(&["version"])?.then_some(()).ok_or_else(stopped)
    }

    /// Each engine words these two failures differently, so after a failed start we ask again.
    fn diagnose(&self, container: &Container, failure: io::Error) -> io::Error {
        let (image, is_plain) = (container.image(), failure.kind() == ErrorKind::Other);
        let check = || {
            self.check_running()?;
            let lacking = || io::Error::new(NO_IMAGE, format!("it has no image {image:?}"));
            self.succeeds(&["image", "inspect", image])?.then_some(()).ok_or_else(lacking)
        };
        is_plain.then(check).and_then(Result::err).unwrap_or(failure)
    }

    /// Builds the engine's `run` command, with every option but the mounts.
    fn run(&self, container: &Container) -> io::Result<Command> {
        let mut run = self.command()?;
        run.args(["run", "--rm", "--interactive", "--pull=never", "--label=ringclaw"]);
        run.args(["--network=none", "--hostname=sandbox", "--read-only", "--cap-drop=ALL"]);
        run.arg("--security-opt=no-new-privileges");
        // Only as the first process is the bridge safe from the agent's SIGSTOP.
        run.arg("--init=false");
        // Under SELinux, the alternative is to relabel the user's files.
        run.arg("--security-opt=label=disable");
        // The streams must not be logged, since they hold prompts and files, and no bytes in them may
        // detach the client.
        run.args(["--log-driver=none", "--detach-keys="]);
        let names = PROXIES.iter().flat_map(|name| [name.to_string(), name.to_uppercase()]);
        run.args(names.map(|name| format!("--env={name}=")));

        let nature = self.nature(container)?;
        run.args(nature.ids.options(container.user.as_ref().map(|it| &*it.0)));

        if container.memory.is_some() && !nature.has_limits {
            return Err(io::Error::new(
                NO_LIMITS,
                "its engine would ignore the limits on memory and processes",
            ));
        }
        run.arg(format!("--pids-limit={}", container.pids()));
        run.args(container.cpus.map(|cpus| format!("--cpus={}", cpus.0)));
        if let Some(bytes) = container.memory {
            run.args(["memory", "memory-swap"].map(|option| format!("--{option}={}", bytes.0)));
        }
        run.arg(format!("--entrypoint={PROXY_IN_IMAGE}"));
        Ok(run)
    }
}

fn stopped() -> io::Error {
    io::Error::new(STOPPED, "its engine does not answer")
}

impl Backend for Engine {
    fn name(&self) -> BackendName {
        self.0
    }

    fn abilities(&self) -> Abilities {
        Abilities { mounts: true, terminals: true, image: true }
    }

    fn is_installed(&self) -> bool {
        self.command().is_ok()
    }

    fn trial(&self, _: &Path, container: &Container) -> io::Result<()> {
        self.check_running()?;
        let folder = tempfile::tempdir_in(crate::store::temporary_folder())?;
        std::fs::File::create(folder.path().join("shared"))?;
        let mut run = self.run(container)?;
        run.arg(mounts::volume(
            &folder.path().canonicalize()?,
            Path::new(TRIAL_FOLDER),
            Access::Write,
        )?);
        run.args([
            "--entrypoint=/bin/sh",
            container.image(),
            "-c",
            TRIAL,
            PROXY_IN_IMAGE,
            TRIAL_FOLDER,
        ]);
        bridge::greet(run).map_err(|failure| self.diagnose(container, failure))?;
        let is_ours = |about: std::fs::Metadata| about.uid() == geteuid().as_raw();
        if folder.path().join(".git/HEAD").metadata().is_ok_and(is_ours) {
            return Ok(());
        }
        let cause = format!("git in a container cannot write to {:?} as you", folder.path());
        Err(io::Error::new(NOT_SHARED, cause))
    }

    fn fix(&self, failure: ErrorKind) -> String {
        match failure {
            NOT_INSTALLED => "install it, or choose another sandbox.backend",
            STOPPED if self.0 == BackendName::Podman => {
                "start it, as with `podman machine start`; `podman version` says more"
            }
            STOPPED => "start Docker, and see that `docker version` works for you",
            ErrorKind::TimedOut => "see whether the engine is short of memory or disk, and try again",
            NO_IMAGE => "build it with `ringclaw sandbox image`",
            NO_LIMITS => "give a rootless engine cgroup v2 with its memory and pids controllers, or choose another sandbox.backend",
            NOT_SHARED => "share that folder for writing with the engine's virtual machine, unset sandbox.docker.user, use the backend \"podman\" for a rootless podman, and see that the image has git",
            OTHER_VERSION => "build the image again with `ringclaw sandbox image`",
            _ if self.is_rootless_podman() => {
                "check sandbox.docker, your ranges in /etc/subuid and /etc/subgid, and the image from `ringclaw sandbox image`"
            }
            _ => "check sandbox.docker, or build the image again with `ringclaw sandbox image`",
        }
        .into()
    }

    fn accepts(&self, plan: &Plan) -> Result<(), Fault> {
        let named = ["DOCKER_HOST", "CONTAINER_HOST"].into_iter().filter_map(|variable| {
            Some(std::env::var(variable).ok()?.strip_prefix("unix://")?.to_owned())
        });
        let usual = ENGINES_OWN.into_iter().map(|path| expand_tilde(path.into()));
        let paths = usual.chain(named).filter_map(|path| follow(Path::new(&path)));
        let paths: Vec<PathBuf> = paths.collect();
        let shown =
            plan.view.mounts.iter().filter(|it| !it.is_cover() && !it.purpose.is_sandboxes_own());
        for source in shown.map(|mount| &mount.source) {
            if let Some(path) =
                paths.iter().find(|it| it.starts_with(source) || source.starts_with(it))
            {
                let cause =
                    format!("{source:?} would give the container {path:?}, and so the engine");
                return Err(Fault::new(cause, "name a narrower folder"));
            }
        }
        Ok(())
    }

    fn gaps(&self, permits: &Permits) -> Vec<Fault> {
        let mut causes = vec![
            "in a container, only the git and editor settings that are there at its start are read-only",
        ];
        if cfg!(target_os = "macos") {
            causes
                .push("on a disk that ignores case, the agent may write those by another spelling");
        }
        let fix = format!("set {} to \"branch\"", permits.key("sandbox.workspaceAccess"));
        let gaps = causes.into_iter().map(|cause| Fault::new(cause, &fix));
        gaps.filter(|_| permits.files.writes_in_place()).collect()
    }

    fn spawn(
        &self,
        plan: &Plan,
        ports: Ports,
        mut launch: Launch,
    ) -> io::Result<(Keeper, Entrance)> {
        launch.gateway_port = Some(ports.gateway);
        launch.landmark = mounts::landmark(plan);
        let mut run = self.run(&plan.container)?;
        // Docker allows this by itself, and podman does not.
        let has_low_port = launch.services.targets.keys().any(|it| it.port() < 1024);
        run.args(has_low_port.then_some("--sysctl=net.ipv4.ip_unprivileged_port_start=0"));
        run.args(mounts::options(plan)?).arg("--workdir").arg(&plan.folder);
        run.args([plan.container.image(), "--bridge"]);
        // Podman may leave a file where it runs, when a container runs out of memory.
        run.current_dir(&plan.run);
        // Podman leaves a monitor behind, which removes the container. It must outlive us.
        process::let_orphans_go()?;
        let (keeper, callers) = bridge::connect(run, &launch).or_else(|failure| {
            process::adopt_orphans()?;
            Err(self.diagnose(&plan.container, failure))
        })?;
        Ok((keeper, Entrance::over_bridge(ports.gateway, callers)))
    }
}
