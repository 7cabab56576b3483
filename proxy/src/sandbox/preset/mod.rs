//! The toolchains of the `dev` preset: what is shown of them, and how they are set up inside.

mod active;
mod downloads;
mod files;
mod layouts;
mod settings;
mod toolchains;
mod withheld;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(super) use self::layouts::{HOMEBREW, HOMEBREW_SIGN};
use super::view::View;
use crate::fault::Fault;
use crate::launch::Launch;

/// Where `pip`, `cargo` and `go` install programs, within the private home.
const OWN_PROGRAMS: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];

/// Holds a copy of `PATH`, which the private home's `.profile` puts back.
const KEPT_PATH: &str = "RINGCLAW_PATH";

#[derive(Default)]
pub(crate) struct Preset {
    variables: BTreeMap<&'static str, String>,
    /// The files to write, by their paths within the private home.
    files: BTreeMap<PathBuf, String>,
    /// The links to make, by their paths within the private home.
    links: BTreeMap<PathBuf, PathBuf>,
    /// What will not work, and how to mend it.
    pub(crate) gaps: Vec<Fault>,
}

/// The user's variables and folders, from which a preset is made.
pub(super) struct User<'a> {
    pub(super) home: &'a Path,
    /// The agent's folder on the host, if it has one.
    pub(super) project: Option<&'a Path>,
    /// This holds the user's variables.
    pub(super) launch: &'a Launch,
    /// Whether no agent could have written a path, or a link on the way to it.
    pub(super) trusts: &'a dyn Fn(&Path) -> bool,
    /// Whether `home` is above the agent's folder, so that a tool which searches upward finds its files
    /// and cannot read them.
    pub(super) has_home_above: bool,
}

/// The sandbox's folders, as the agent sees them.
pub(super) struct Folders<'a> {
    pub(super) home: &'a Path,
    pub(super) temporary: &'a Path,
    pub(super) work: &'a Path,
}

impl User<'_> {
    /// A variable that holds a whole path.
    fn folder(&self, variable: &str) -> Option<PathBuf> {
        self.launch.var(variable).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// Where a path that is usually `in_home` is, given the XDG variables.
    fn usual(&self, in_home: impl AsRef<Path>) -> PathBuf {
        let in_home = in_home.as_ref();
        let moved = |(usual, variable)| {
            Some(self.folder(variable)?.join(in_home.strip_prefix(usual).ok()?))
        };
        let bases = [
            (".local/share", "XDG_DATA_HOME"),
            (".config", "XDG_CONFIG_HOME"),
            (".cache", "XDG_CACHE_HOME"),
        ];
        bases.into_iter().find_map(moved).unwrap_or_else(|| self.home.join(in_home))
    }
}

impl Preset {
    /// Adds the user's toolchains to `view`. It runs nothing.
    pub(super) fn find(user: &User<'_>, view: &mut View) -> Self {
        let mut preset = Self::default();
        toolchains::add(user, view, &mut preset);
        downloads::add(user, view, &mut preset);
        settings::add(user, view, &mut preset);
        preset
    }

    /// Adds what depends on the sandbox's own folders.
    pub(super) fn place(&mut self, Folders { home, temporary, work }: Folders<'_>) {
        // Java takes neither folder from the usual variables.
        let java = format!(
            "\"-Duser.home={}\" \"-Djava.io.tmpdir={}\"",
            home.display(),
            temporary.display()
        );
        self.variables.insert("JAVA_TOOL_OPTIONS", java);
        if self.variables.contains_key("MISE_DATA_DIR") {
            self.variables.insert("MISE_TRUSTED_CONFIG_PATHS", work.display().to_string());
            // Mise stops at a config that it finds further up and cannot read.
            let above =
                [work, home, temporary].map(|it| it.parent().unwrap_or(it).to_string_lossy());
            self.variables.insert("MISE_CEILING_PATHS", above.join(":"));
        }
        if self.variables.contains_key("PYENV_ROOT") {
            // After an install, pyenv's pip would fail for not being able to write its shims.
            let hook = "pyenv-rehash() { :; }; export -f pyenv-rehash\n";
            self.files.insert(".config/pyenv/exec/no-rehash.bash".into(), hook.into());
            self.variables
                .insert("PYENV_HOOK_PATH", home.join(".config/pyenv").display().to_string());
        }
        // Agents run commands in a login shell, and Debian's /etc/profile starts `PATH` afresh.
        self.files.insert(".profile".into(), format!("export PATH=\"${KEPT_PATH}\"\n"));
        // Left to itself, pnpm puts its store in the workspace when the home is another mount.
        let store = home.join(".local/share/pnpm/store").display().to_string();
        self.files.insert(".config/pnpm/rc".into(), format!("store-dir={store}\n"));
        self.files.insert(".config/pnpm/config.yaml".into(), format!("storeDir: {store:?}\n"));
    }

    /// Adds the toolchains' variables and files to `launch`. The config's `env` and `homeFiles` win.
    pub(super) fn settle_in(&self, launch: &mut Launch, home: &Path, gateway_port: u16) {
        for (&name, value) in &self.variables {
            match name {
                // Java and Maven pay no heed to `HTTPS_PROXY`.
                "JAVA_TOOL_OPTIONS" => {
                    let proxy = |scheme| {
                        format!(
                            " -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={gateway_port}"
                        )
                    };
                    let maven = " -Daether.connector.http.useSystemProperties=true";
                    launch.suggest(name, &[value, &proxy("http"), &proxy("https"), maven].concat());
                }
                _ => launch.suggest(name, value),
            }
        }
        for (name, text) in &self.files {
            launch.suggest_file(home.join(name), text.clone());
        }
        launch.links.extend(self.links.iter().map(|(link, to)| (home.join(link), to.clone())));
        let mut path = launch.var("PATH").unwrap_or_default();
        path.extend(OWN_PROGRAMS.map(|folder| format!(":{}", home.join(folder).display())));
        launch.env.extend(["PATH", KEPT_PATH].map(|name| (name.into(), path.clone())));
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &'static str> {
        self.variables.keys().copied()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }
}
