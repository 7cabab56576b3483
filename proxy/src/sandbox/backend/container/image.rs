//! Builds the image that holds the keeper and the agents.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::unistd::{getegid, geteuid};
use serde_json::{Value, json};

use super::Engine;
use crate::AgentPolicy;
use crate::fault::Fault;
use crate::policy::{Container, ImageName};
use crate::profile::Profile;
use crate::sandbox::backend::Backend;
use crate::sandbox::install::cached_by_npx;
use crate::sandbox::plan::PROXY_IN_IMAGE;
use crate::sandbox::view::Access;

/// Both images have the same C library, so a keeper that is built in one runs in the other.
const DEFAULT_BASE: &str = "docker.io/library/node:24-bookworm";
const BUILDER: &str = "docker.io/library/rust:1-bookworm";
/// The status with which `run` says that the fault is not the command's.
const ENGINES_FAILURE: i32 = 125;
/// The keeper, and the probe agent for doctor's proof.
const PROGRAMS: [&str; 2] = ["ringclaw-proxy", "ringclaw"];
/// All that cargo reads of the source.
const SOURCE: [&str; 9] =
    ["Cargo.toml", "Cargo.lock", "src", "scan", "proxy", "bot", "fuzz", "scripts", "tests"];

const TOOLS: &str = "(command -v git && command -v rg && command -v bash) >/dev/null || \
    (apt-get update && apt-get install -y --no-install-recommends bash git ripgrep)";
/// Docker Desktop at times shows a mount as root's, and git would then refuse the repository.
const TRUST: &str = "git config --system --add safe.directory '*'";
/// Some programs fail for a user who has no name.
const USER: &str = r#"getent passwd "$0" >/dev/null || echo "sandbox:x:$0:$1::/sandbox/home:/bin/bash" >>/etc/passwd"#;
const FROM_NPM: &str = r#"command -v "$0" >/dev/null || npm install --global -- "$1""#;
const FROM_BASE: &str = r#"command -v "$0" >/dev/null || echo "WARNING: the image lacks $0: install it in a base image, and name that with --base""#;

pub struct Image {
    pub base: Option<String>,
    /// RingClaw's source, for an engine that cannot run this machine's programs.
    pub source: Option<PathBuf>,
    engine: Engine,
    container: Container,
    /// Each agent's program, and the npm package that installs it.
    agents: BTreeSet<(String, Option<String>)>,
}

/// Why no image was built, and what to do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoImage(String);

impl From<Fault> for NoImage {
    fn from(fault: Fault) -> Self {
        Self(fault.to_string())
    }
}

impl From<io::Error> for NoImage {
    fn from(error: io::Error) -> Self {
        Self(format!("cannot build the image: {error}"))
    }
}

impl Image {
    /// The image that `policy` names, for its engine or else the first that answers. It has no agent yet.
    pub fn of(policy: &AgentPolicy) -> Result<Self, NoImage> {
        let named = policy.sandbox.backend.filter(|name| name.is_container());
        let names = named.map_or(super::BackendName::CONTAINERS.into(), |name| vec![name]);
        let mut fault = Fault::new("neither docker nor podman is on PATH", "install one of them");
        for engine in
            names.into_iter().map(Engine).filter(|it| named.is_some() || it.is_installed())
        {
            let Err(error) = engine.check_running() else {
                let (container, agents) = (policy.sandbox.container.clone(), BTreeSet::new());
                return Ok(Self { base: None, source: None, engine, container, agents });
            };
            fault = Fault::new(format!("{} failed ({error})", engine.0), engine.fix(error.kind()));
        }
        Err(fault.into())
    }

    pub fn name(&self) -> &str {
        self.container.image()
    }

    /// Adds the agent that `command` starts, unless its policy names another image.
    pub fn add(&mut self, policy: &AgentPolicy, command: &[String]) {
        if policy.sandbox.container.image() == self.name() {
            let pin = |package: String| match hosts_version(command, &package) {
                Some(version) => format!("{package}@{version}"),
                None => package,
            };
            let agent = Profile::to_install(command);
            self.agents.extend(agent.map(|(program, package)| (program, package.map(pin))));
        }
    }

    /// The engine shows its progress on our standard error. `proxy` is `ringclaw-proxy`.
    pub fn build(&self, proxy: &Path) -> Result<(), NoImage> {
        let base = ImageName::try_from(json!(self.base.as_deref().unwrap_or(DEFAULT_BASE)));
        let base = base.map_err(|why| Fault::new("--base is no image's name", why))?.0;
        self.fetch(&base)?;
        let context = tempfile::tempdir()?;
        let is_from_host = self.source.is_none() && self.runs_in(&base, proxy)?;
        if is_from_host {
            for name in PROGRAMS {
                fs::copy(proxy.with_file_name(name), context.path().join(name))?;
            }
        } else {
            copy_source(self.source.as_deref(), context.path())?;
        }
        fs::write(context.path().join("Dockerfile"), self.recipe(&base, is_from_host))?;
        let mut build = self.engine.command()?;
        build.args(["build", "--force-rm", "--tag", self.name()]).arg(context.path());
        if build.stdout(io::stderr()).status()?.success() {
            // Rootless podman copies the whole image at its first start, for longer than a session waits.
            let mut first = self.engine.run(&Container::default())?;
            if first.args([self.name(), "--version"]).stdout(io::stderr()).status()?.success() {
                return Ok(());
            }
            let cause = format!("{} built the image, but cannot start it", self.engine.0);
            return Err(Fault::new(cause, "its last lines above say why").into());
        }
        let fix =
            "its last lines above say why. A base needs glibc 2.36 or later, and npm or the agent";
        Err(Fault::new(format!("{} could not build the image", self.engine.0), fix).into())
    }

    /// Pulls `base` if it must, and refuses one that would leave a writable place which no limit sees.
    fn fetch(&self, base: &str) -> Result<(), NoImage> {
        if !self.engine.succeeds(&["image", "inspect", base])?
            && !self.engine.command()?.args(["pull", base]).stdout(io::stderr()).status()?.success()
        {
            let cause = format!("{} cannot find or pull {base:?}", self.engine.0);
            return Err(Fault::new(cause, "check the network, or name another with --base").into());
        }
        let told = self.engine.ask(&["image", "inspect", base])?.stdout;
        let told: Value = serde_json::from_slice(&told).map_err(io::Error::from)?;
        match told
            .pointer("/0/Config/Volumes")
            .and_then(Value::as_object)
            .and_then(|it| it.keys().next())
        {
            Some(volume) => {
                let cause =
                    format!("{base:?} declares the volume {volume:?}, which a guest could fill");
                Err(Fault::new(cause, "name a base with no VOLUME").into())
            }
            None => Ok(()),
        }
    }

    /// Whether this machine's keeper starts in `base`.
    fn runs_in(&self, base: &str, proxy: &Path) -> Result<bool, NoImage> {
        if !cfg!(target_os = "linux") {
            return Ok(false);
        }
        let mut run = self.engine.run(&Container::default())?;
        run.arg(super::mounts::volume(proxy, Path::new(PROXY_IN_IMAGE), Access::Read)?);
        let ran = run.args([base, "--version"]).output()?;
        if ran.status.code() == Some(ENGINES_FAILURE) {
            let said = String::from_utf8_lossy(&ran.stderr);
            let cause = format!("{} cannot start a container ({:?})", self.engine.0, said.trim());
            return Err(Fault::new(cause, "mend the engine, and build again").into());
        }
        Ok(ran.status.success())
    }

    /// Writes the Containerfile. What changes least comes first, so that an upgrade of RingClaw repeats
    /// only the last steps.
    fn recipe(&self, base: &str, is_from_host: bool) -> String {
        // `RUN` takes a JSON list here, so that no shell interprets a name.
        let run = |script: &str, words: &[&str]| {
            format!("RUN {}", json!([&["/bin/sh", "-c", script], words].concat()))
        };
        let mut lines = Vec::new();
        if !is_from_host {
            lines.extend([format!("FROM {BUILDER} AS keeper"), "COPY . /source".into()]);
            let programs = PROGRAMS.map(|name| format!("--bin {name}")).join(" ");
            lines.push(format!(
                "RUN cargo install --locked --path /source --root /built {programs}"
            ));
        }
        lines.extend([format!("FROM {base}"), "USER 0:0".into(), run(TOOLS, &[]), run(TRUST, &[])]);
        lines.push(run(USER, &[&geteuid().to_string(), &getegid().to_string()]));
        lines.extend(self.agents.iter().filter(|(it, _)| !PROGRAMS.contains(&&**it)).map(
            |agent| match agent {
                (program, Some(package)) => run(FROM_NPM, &[program, package]),
                (program, None) => run(FROM_BASE, &[program]),
            },
        ));
        let from =
            if is_from_host { PROGRAMS.join(" ") } else { "--from=keeper /built/bin/".into() };
        lines.extend([
            format!("COPY {from} /usr/local/bin/"),
            format!("RUN {}", json!([PROXY_IN_IMAGE, "--version"])),
        ]);
        lines.join("\n") + "\n"
    }
}

fn copy_source(source: Option<&Path>, context: &Path) -> Result<(), NoImage> {
    // Cargo keeps the source of what it has installed from git.
    let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    let source = source.unwrap_or(&built_in);
    if !SOURCE.iter().all(|name| source.join(name).exists()) {
        let cause = format!(
            "the keeper must be built in the image, and {source:?} does not hold RingClaw's source"
        );
        return Err(
            Fault::new(cause, "clone this version of it, and name that with --source").into()
        );
    }
    let mut left: Vec<PathBuf> = SOURCE.map(PathBuf::from).into();
    while let Some(name) = left.pop() {
        let (from, to) = (source.join(&name), context.join(&name));
        let kind = from.symlink_metadata()?.file_type();
        if kind.is_file() {
            fs::copy(from, to)?;
        } else if kind.is_dir() && !name.ends_with("target") {
            fs::create_dir(to)?;
            for entry in fs::read_dir(from)? {
                left.push(name.join(entry?.file_name()));
            }
        }
    }
    Ok(())
}

/// The version of the npm package that holds the agent's program on this machine.
fn hosts_version(command: &[String], package: &str) -> Option<String> {
    let word = Profile::program_in(command)?;
    let cached = || cached_by_npx(word, std::env::var("npm_config_cache").ok());
    let program = crate::programs::find(word, None).ok().or_else(cached)?.canonicalize().ok()?;
    program.ancestors().find_map(|folder| {
        let manifest: Value =
            serde_json::from_slice(&fs::read(folder.join("package.json")).ok()?).ok()?;
        let version = manifest
            .get("version")?
            .as_str()
            .filter(|_| manifest.get("name") == Some(&json!(package)))?;
        // npm would also take an address or another package's name there.
        let is_plain = version.chars().all(|it| it.is_ascii_alphanumeric() || ".-+".contains(it));
        (is_plain && version.starts_with(|it: char| it.is_ascii_digit())).then(|| version.into())
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn cargo_finds_all_that_it_reads_in_the_builds_folder() {
        let context = tempfile::tempdir().unwrap();
        copy_source(None, context.path()).unwrap();
        let run = |program: &str, args: &[&str]| {
            let ran = Command::new(program).args(args).current_dir(&context).output().unwrap();
            assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
            String::from_utf8(ran.stdout).unwrap()
        };
        run(
            env!("CARGO"),
            &["tree", "--locked", "--offline", "--edges=no-dev", "--package=ringclaw"],
        );
        let included =
            run("grep", &["-rEo", "--include=*.rs", r#"include_(str|bytes)!\("[^"]+"#, "."]);
        for (file, named) in included.lines().filter_map(|line| line.split_once(':')) {
            let path = context.path().join(file).with_file_name(named.rsplit('"').next().unwrap());
            assert!(path.exists(), "{file} needs {path:?}");
        }
    }

    #[test]
    fn an_agent_has_the_hosts_version_if_that_is_a_plain_one() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("agent");
        fs::copy("/bin/sh", &program).unwrap();
        for (name, version, found) in [
            ("@a/b", "1.2.3-rc.1", true),
            ("other", "1.2.3", false),
            ("@a/b", "npm:other@1", false),
        ] {
            let manifest = json!({"name": name, "version": version}).to_string();
            fs::write(folder.path().join("package.json"), manifest).unwrap();
            let told = hosts_version(&[program.display().to_string()], "@a/b");
            assert_eq!(told.as_deref(), found.then_some(version));
        }
    }
}
