//! Finds toolchains by their layout, and shows the parts that hold programs and libraries.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::active::Active;
use super::files::{folders_in, name_of, paths_in};
use super::layouts::{
    ENVIRONMENTS, IN_ETC, PREFIX, PROGRAMS, RUNTIMES, STORES, SYSTEM_FILES, Store, Versions,
    is_tool,
};
use super::{Preset, User, withheld};
use crate::fault::Fault;
use crate::home::follow;
use crate::sandbox::view::{Access, Purpose, View};

/// The most folders of `PATH` that are searched.
const MAX_FOLDERS: usize = 200;
/// The most files and folders that are shown one by one, around those that stay out.
const MAX_SINGLES: usize = 400;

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

    let stores = Vec::from_iter(STORES.iter().filter_map(|it| Some((it, search.root_of(it)?))));
    for (store, root) in &stores {
        if search.show_parts(root, store.parts, withheld::in_store) && store.is_told {
            preset.variables.insert(store.variable, root.display().to_string());
        }
    }
    search.add_versions(&stores, preset);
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

    /// Shows the versions that the user, the project or an environment chooses.
    fn add_versions(&mut self, stores: &[(&Store, PathBuf)], preset: &mut Preset) {
        if stores.iter().all(|(store, _)| matches!(store.versions, Versions::None)) {
            return;
        }
        let mut active = Active::find(self.user, &self.folders);
        for (_, root) in stores {
            let tools = folders_in(root).chain(folders_in(&root.join("venvs")));
            tools.for_each(|tool| active.add_python_of(&tool));
        }
        for file in active.files_above.iter().filter(|file| (self.user.trusts)(file)) {
            self.view.reach(file).into_iter().for_each(|real| self.show_program(real));
        }
        for (store, root) in stores {
            match store.versions {
                Versions::None => {}
                Versions::Of { tool, variable } => {
                    if let Some(chosen) = self.user.launch.var(variable) {
                        active.choose(tool, &chosen);
                        preset.variables.insert(variable, chosen);
                    }
                    active.read_versions(tool, &root.join("version"));
                    let Some(folder) = self.part(root, "versions") else { continue };
                    active
                        .among(tool, &folder)
                        .iter()
                        .for_each(|it| self.show_version(it, &folder));
                    self.view.listed.push(folder);
                }
                Versions::OfAnyTool => {
                    let Some(folder) = self.part(root, "installs") else { continue };
                    self.show_notes(&folder);
                    for tool in folders_in(&folder) {
                        let versions = active.among(name_of(&tool), &tool);
                        versions.iter().for_each(|it| self.show_version(it, &folder));
                        versions.first().into_iter().for_each(|_| self.show_notes(&tool));
                    }
                    self.view.listed.push(folder);
                }
            }
        }
    }

    /// Shows a version without the other environments that it holds.
    fn show_version(&mut self, version: &Path, all: &Path) {
        let Some(real) = (self.user.trusts)(version).then(|| self.view.reach(version)).flatten()
        else {
            return;
        };
        if !real.starts_with(all) || real == all {
            // The user has linked an install of their own, which other things may lie beside.
            return self.add_programs_in(&version.join("bin"));
        }
        let secrets =
            Vec::from_iter(withheld::in_environment(&real).iter().filter_map(|it| follow(it)));
        let others = Some(real.join("envs")).filter(|it| it.is_dir());
        self.show_without(&real, &Vec::from_iter(secrets.iter().cloned().chain(others)));
        self.secrets.extend(secrets);
    }

    /// Mise notes in hidden files where each tool is from.
    fn show_notes(&mut self, folder: &Path) {
        let notes = paths_in(folder).filter(|it| name_of(it).starts_with(".mise"));
        notes.filter(|it| it.is_file() && !it.is_symlink()).for_each(|it| self.show_program(it));
    }

    /// What `pip install --user` fills, and where pipx, uv and many installers put programs.
    fn add_user_base(&mut self, preset: &mut Preset) {
        let base = self.user.folder("PYTHONUSERBASE").unwrap_or(self.user.home.join(".local"));
        if self.folders.contains(&base.join("bin")) {
            self.show_parts(&base, "lib/node_modules", |_| Vec::new());
            if let Some(bin) = self.part(&base, "bin") {
                let own = withheld::in_user_base(&base, is_tool);
                let own = own.iter().filter_map(|file| Some(bin.join(file.file_name()?)));
                // Even with nothing to leave out now, the user may save a script there later.
                self.show_pieces(&bin, &Vec::from_iter(own));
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
            self.add_npm_prefix(root, folder);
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
                    // Homebrew has each program in `Cellar/NAME/VERSION`.
                    prefix.ancestors().nth(3).into_iter().for_each(|it| self.add_homebrew(it));
                }
                _ => self.show_program(real),
            }
        }
        for name in PROGRAMS.split_whitespace() {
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

    fn add_homebrew(&mut self, root: &Path) {
        if root.join(super::HOMEBREW_SIGN).is_dir() {
            self.add_environment(root);
        }
    }

    /// Shows what `npm install --global` has put in a prefix of the user's choice.
    fn add_npm_prefix(&mut self, root: &Path, bin: &Path) {
        let is_new = follow(bin).is_some_and(|real| !self.view.shows(&real));
        if is_new && self.show_parts(root, "lib/node_modules", |_| Vec::new()) {
            let links = paths_in(bin).filter(|it| it.is_symlink() && (self.user.trusts)(it));
            links.for_each(|link| _ = self.view.reach(&link));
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
            // A Node program needs its package, and the packages that were installed beside it.
            let packages = real.ancestors().filter(|it| it.ends_with("node_modules")).last();
            self.view.show(packages.unwrap_or(&real), Access::Read, Purpose::Toolchain);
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
        self.show_pieces(real, left_out);
    }

    fn show_pieces(&mut self, real: &Path, left_out: &[PathBuf]) {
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

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    paths_in(folder).filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
}
