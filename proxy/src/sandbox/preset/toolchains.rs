//! Finds toolchains by their layout, and shows the parts that hold programs and libraries.
//!
//! Each layout names its parts, because credentials lie beside them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::withheld::{self, paths_in};
use super::{Preset, User};
use crate::fault::Fault;
use crate::home::follow;
use crate::sandbox::view::{Access, Purpose, View};

/// The most folders of `PATH` that are searched.
const MAX_FOLDERS: usize = 200;
/// The most files and folders that are shown one by one, around those that stay out.
const MAX_SINGLES: usize = 1000;

/// A folder that a version or package manager fills.
struct Store {
    /// It is in use if this program, or a folder within the store, is on `PATH`.
    program: &'static str,
    variable: &'static str,
    /// Whether the variable must be set inside too. If not, the sandbox has a store of its own.
    is_told: bool,
    in_home: &'static str,
    parts: &'static str,
}

const fn store(
    program: &'static str,
    variable: &'static str,
    in_home: &'static str,
    parts: &'static str,
) -> Store {
    Store { program, variable, is_told: false, in_home, parts }
}

const fn told(store: Store) -> Store {
    Store { is_told: true, ..store }
}

const STORES: &[Store] = &[
    told(store("rustup", "RUSTUP_HOME", ".rustup", "toolchains settings.toml update-hashes")),
    store("cargo", "CARGO_HOME", ".cargo", "bin"),
    told(store(
        "pyenv",
        "PYENV_ROOT",
        ".pyenv",
        "bin libexec pyenv.d plugins shims versions version",
    )),
    told(store("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ".")),
    store("uv", "UV_TOOL_DIR", ".local/share/uv/tools", "."),
    store("pipx", "PIPX_HOME", ".local/share/pipx", "venvs shared"),
    store("pipx", "PIPX_HOME", ".local/pipx", "venvs shared"),
    store("pnpm", "PNPM_HOME", ".local/share/pnpm", "."),
    told(store("mise", "MISE_DATA_DIR", ".local/share/mise", "installs shims plugins")),
    told(store("asdf", "ASDF_DATA_DIR", ".asdf", "bin lib libexec shims installs plugins")),
    store("go", "GOPATH", "go", "bin"),
];

/// Programs that need the folders beside their `bin`: those of [`PREFIX`], and these.
const RUNTIMES: &[(&str, &str)] = &[
    ("node", ""),
    ("python3", ""),
    ("ruby", ""),
    ("rustc", ""),
    ("go", "api go.env misc pkg src VERSION"),
    ("java", "conf jmods release"),
    ("mvn", "boot conf/logging"),
    ("gradle", ""),
];
const PREFIX: &str = "bin include lib lib64 libexec share";
/// Environments, each known by one file, with their further parts.
const ENVIRONMENTS: [(&str, &str); 2] = [
    ("pyvenv.cfg", "pyvenv.cfg"),
    ("conda-meta", "conda-meta condabin ssl x86_64-conda-linux-gnu aarch64-conda-linux-gnu"),
];
/// Programs that are one file, wherever they lie.
const PROGRAMS: &str = "asdf bun deno just micromamba mise pnpm rustup uv uvx";

/// The starts of names in `/etc` that the system's toolchains need. None holds a secret.
const IN_ETC: &str =
    "crypto-policies debian_version fonts inputrc java ld.so.conf perl python terminfo timezone";
const SYSTEM_FILES: &str = "/etc/m2.conf /etc/maven/logging /etc/maven/m2.conf /etc/pki/java";

struct Search<'a> {
    user: &'a User<'a>,
    view: &'a mut View,
    folders: Vec<PathBuf>,
    /// The files with a secret that would otherwise be shown. They have no link on their way.
    secrets: BTreeSet<PathBuf>,
    singles: usize,
}

pub(super) fn add(user: &User<'_>, view: &mut View, preset: &mut Preset) {
    let (path, java) = (user.launch.var("PATH").unwrap_or_default(), user.folder("JAVA_HOME"));
    let folders = std::env::split_paths(&path).take(MAX_FOLDERS);
    let folders = folders.chain(java.iter().map(|home| home.join("bin")));
    let folders = folders.filter(|folder| (user.trusts)(folder) && folder.is_dir()).collect();
    let mut search = Search { user, view, folders, secrets: BTreeSet::new(), singles: 0 };

    for store in STORES {
        if let Some(root) = search.root_of(store)
            && search.show_parts(&root, store.parts, withheld::in_store)
            && store.is_told
        {
            preset.variables.insert(store.variable, root.display().to_string());
        }
    }
    search.add_user_base(preset);
    for folder in search.folders.clone() {
        search.add_programs_in(&folder);
    }
    search.add_system_settings();
    if let Some(java) = java.filter(|home| search.view.has_programs_in(&home.join("bin"))) {
        preset.variables.insert("JAVA_HOME", java.display().to_string());
    }
    preset.gaps.extend(search.gaps());
}

impl Search<'_> {
    fn root_of(&self, store: &Store) -> Option<PathBuf> {
        // A service has the user's `PATH` and none of their other variables.
        let is_named = |root: &&Path| {
            root.file_name().is_some_and(|name| name.to_string_lossy().contains(store.program))
        };
        let shims = self.folders.iter().filter(|folder| folder.ends_with("shims"));
        let around_shims = shims.filter_map(|shims| shims.parent()).find(is_named);
        let root = self.user.folder(store.variable).or(around_shims.map(PathBuf::from));
        let root = root.unwrap_or_else(|| self.user.usual(store.in_home));
        let uses =
            |folder: &PathBuf| folder.starts_with(&root) || folder.join(store.program).exists();
        self.folders.iter().any(uses).then_some(root)
    }

    /// What `pip install --user` fills, and where pipx, uv and many installers put programs.
    fn add_user_base(&mut self, preset: &mut Preset) {
        let base = self.user.folder("PYTHONUSERBASE").unwrap_or(self.user.home.join(".local"));
        if self.folders.contains(&base.join("bin")) {
            self.show_parts(&base, "lib/node_modules", |_| Vec::new());
            if let Some(bin) = self.part(&base, "bin") {
                let own = withheld::in_user_base(&base, is_tool);
                let own = own.iter().filter_map(|file| Some(bin.join(file.file_name()?)));
                self.show_without(&bin, &Vec::from_iter(own));
            }
        }
        for version in names_in(&base.join("lib")).filter(|name| name.starts_with("python")) {
            let packages = format!("lib/{version}/site-packages");
            if self.show_parts(&base, &packages, |_| Vec::new()) {
                // A pointer file shows the user's packages, so that the sandbox can still install its own.
                let pointer = Path::new(".local").join(&packages).join("host.pth");
                preset.files.insert(pointer, format!("{}\n", base.join(packages).display()));
            }
        }
    }

    fn add_programs_in(&mut self, folder: &Path) {
        self.view.reach(folder);
        if let Some(root) = folder.parent() {
            self.add_environment(root);
        }
        for (name, parts) in RUNTIMES {
            let Some(real) = self.reach_program(&folder.join(name)) else { continue };
            // A shim is a link to its manager, which lies in another prefix.
            let is_itself = real
                .file_name()
                .is_some_and(|own| own.as_encoded_bytes().starts_with(name.as_bytes()));
            match real
                .parent()
                .filter(|bin| is_itself && bin.ends_with("bin"))
                .and_then(Path::parent)
            {
                Some(prefix) if self.holds_one_toolchain(prefix) => {
                    self.show_prefix(prefix, parts);
                    self.add_environment(prefix);
                }
                _ => self.show_program(real),
            }
        }
        for name in PROGRAMS.split(' ') {
            let Some(real) = self.reach_program(&folder.join(name)) else { continue };
            real.ancestors().nth(2).into_iter().for_each(|root| self.add_environment(root));
            self.show_program(real);
        }
    }

    fn add_environment(&mut self, root: &Path) {
        for (sign, parts) in ENVIRONMENTS {
            if root.join(sign).exists() && self.holds_one_toolchain(root) {
                self.show_prefix(root, parts);
            }
        }
    }

    fn add_system_settings(&mut self) {
        let etc = Path::new("/etc");
        let is_needed = |name: &String| IN_ETC.split(' ').any(|start| name.starts_with(start));
        let settings = names_in(etc).filter(is_needed).map(|name| etc.join(name));
        for path in settings.chain(SYSTEM_FILES.split(' ').map(PathBuf::from)) {
            self.view.show(&path, Access::Read, Purpose::Toolchain);
        }
    }

    /// Where a program really is, if it is one and its folder is not shown yet.
    fn reach_program(&mut self, path: &Path) -> Option<PathBuf> {
        let is_program =
            |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        (fs::metadata(path).is_ok_and(is_program) && (self.user.trusts)(path)).then_some(())?;
        self.view.reach(path).filter(|real| !real.parent().is_some_and(|bin| self.view.shows(bin)))
    }

    /// The `lib` and `share` of a home folder, or of its `.local`, hold much else.
    fn holds_one_toolchain(&self, prefix: &Path) -> bool {
        let shared = follow(&self.user.home.join(".local")).zip(follow(self.user.home));
        shared.zip(follow(prefix)).is_some_and(|((local, home), prefix)| {
            !local.starts_with(&prefix) && !home.starts_with(&prefix)
        })
    }

    fn show_program(&mut self, real: PathBuf) {
        if !self.view.shows(&real) && withheld::is_secret_script(&real) {
            self.secrets.insert(real);
        } else {
            self.view.show(&real, Access::Read, Purpose::Toolchain);
        }
    }

    fn show_prefix(&mut self, root: &Path, further: &str) {
        let secrets = follow(root).map(|root| withheld::in_environment(&root)).unwrap_or_default();
        self.show_parts(root, &format!("{PREFIX} {further}"), |_| secrets.clone());
    }

    /// Shows each of the space-separated `parts` without its secrets, and says whether there was any part.
    fn show_parts(
        &mut self,
        root: &Path,
        parts: &str,
        secrets_in: impl Fn(&Path) -> Vec<PathBuf>,
    ) -> bool {
        let mut found = false;
        for name in parts.split_whitespace() {
            let Some(part) = self.part(root, name) else { continue };
            let mut secrets = Vec::from_iter(secrets_in(&part).iter().filter_map(|it| follow(it)));
            secrets.retain(|file| file.starts_with(&part));
            self.show_without(&part, &secrets);
            self.secrets.extend(secrets);
            found = true;
        }
        found
    }

    /// Where a part really is, if it stays within `root`.
    fn part(&mut self, root: &Path, name: &str) -> Option<PathBuf> {
        let part = Some(root.join(name)).filter(|part| part.exists())?;
        let real = follow(&part)?;
        let stays = real.starts_with(follow(root)?) && !self.user.home.starts_with(&real);
        (stays && (self.user.trusts)(&part)).then(|| self.view.reach(&part))?
    }

    /// Landlock cannot hide a file, so all that lies around one is shown piece by piece.
    fn show_without(&mut self, real: &Path, left_out: &[PathBuf]) {
        if !left_out.iter().any(|file| file.starts_with(real)) {
            return self.view.show(real, Access::Read, Purpose::Toolchain);
        }
        for path in paths_in(real).filter(|path| !left_out.contains(path)) {
            if path.is_symlink() {
                // A link shows nothing by itself, so what it leads to is judged where that lies.
                (self.user.trusts)(&path).then(|| self.view.reach(&path));
            } else if !self.view.shows(&path) {
                self.singles += 1;
                if self.singles <= MAX_SINGLES {
                    self.show_without(&path, left_out);
                }
            }
        }
    }

    fn gaps(&self) -> Vec<Fault> {
        let secrets = self.secrets.iter().filter(|file| !self.view.shows(file)).map(|file| {
            let cause = format!("{file:?} stays out of the sandbox, since it looks like a secret");
            Fault::new(cause, "add it to sandbox.readPaths, if the agent needs it")
        });
        let rest = (self.singles > MAX_SINGLES).then(|| {
            Fault::new(
                format!("some programs stay out of the sandbox, since over {MAX_SINGLES} lie beside files that must"),
                "keep your own scripts and secrets apart from your toolchains",
            )
        });
        secrets.chain(rest).collect()
    }
}

fn is_tool(name: &str) -> bool {
    let stores = STORES.iter().map(|store| store.program);
    let runtimes = RUNTIMES.iter().map(|(name, _)| *name);
    stores.chain(runtimes).chain(PROGRAMS.split(' ')).any(|tool| tool == name)
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    paths_in(folder).filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
}
