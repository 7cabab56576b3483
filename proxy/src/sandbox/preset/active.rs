//! Finds which of a manager's versions are in use. It reads their files, and runs nothing.
//!
//! An agent may have written a project's files. So their words only choose among a folder's
//! entries, and never make a path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::User;
use super::files::{folders_in, head, name_of, paths_in};
use crate::home::follow;

/// How many of a project's folders are searched, nearest first, and how deep.
const MAX_FOLDERS: usize = 300;
const MAX_DEPTH: usize = 3;
/// The most that is read of a file, in bytes, and the most versions that are taken from it.
const MAX_FILE: u64 = 64 << 10;
const MAX_CHOICES: usize = 200;

const TOOL_VERSIONS: &str = ".tool-versions";
/// The files that choose one tool's versions.
const VERSION_FILES: [(&str, &str); 7] = [
    (".bun-version", "bun"),
    (".go-version", "go"),
    (".java-version", "java"),
    (".node-version", "node"),
    (".nvmrc", "node"),
    (".python-version", "python"),
    (".ruby-version", "ruby"),
];
const MISE_CONFIG: &str = ".config/mise/config.toml";
const MISE_FILES: &str = "mise.toml .mise.toml mise.local.toml .mise.local.toml mise.lock \
    mise/config.toml .mise/config.toml .config/mise.toml .config/mise/config.toml";
/// These hold no version file of the project's own.
const NOT_SOURCE: [&str; 6] = ["build", "dist", "node_modules", "target", "vendor", "venv"];

#[derive(Default)]
pub(super) struct Active {
    /// Each tool, as [`plain`] spells it, with a version that is asked for.
    chosen: BTreeSet<(String, String)>,
    /// Folders in use, with no link in them: those of `PATH`, and each environment's Python.
    used: Vec<PathBuf>,
    /// The version files above the project, which a manager must find inside too.
    pub(super) files_above: Vec<PathBuf>,
}

impl Active {
    pub(super) fn find(user: &User<'_>, on_path: &[PathBuf]) -> Self {
        let mut active = Self::default();
        for folder in on_path {
            active.used.extend(follow(folder));
            active.add_python_of(&folder.join(".."));
        }
        for folder in user.project.iter().flat_map(|it| it.ancestors().skip(1)).chain([user.home]) {
            active.read_folder(folder);
            let names = VERSION_FILES.iter().map(|(name, _)| *name).chain([TOOL_VERSIONS]);
            let is_above = user.project.is_some_and(|project| project.starts_with(folder));
            let files = names.map(|name| folder.join(name)).filter(|it| is_above && it.is_file());
            active.files_above.extend(files);
        }
        active.read_mise(&user.usual(MISE_CONFIG));
        for folder in user.project.map(source_folders).unwrap_or_default() {
            active.read_folder(&folder);
            [".venv", "venv"].iter().for_each(|name| active.add_python_of(&folder.join(name)));
        }
        active
    }

    /// Adds the versions that `text` names, on its lines or between colons.
    pub(super) fn choose(&mut self, tool: &str, text: &str) {
        let words = text.lines().filter_map(|line| line.split('#').next());
        let words = words.flat_map(|line| line.split([' ', '\t', ':'])).filter(|it| !it.is_empty());
        self.chosen.extend(words.take(MAX_CHOICES).map(|word| (plain(tool), word.into())));
    }

    pub(super) fn read_versions(&mut self, tool: &str, file: &Path) {
        self.choose(tool, &read(file));
    }

    /// A virtual environment runs on the Python that made it, whichever is chosen now.
    pub(super) fn add_python_of(&mut self, environment: &Path) {
        let settings = read(&environment.join("pyvenv.cfg"));
        let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
        let home = pairs.find(|(key, _)| key.trim() == "home").map(|(_, it)| Path::new(it.trim()));
        self.used.extend(home.and_then(follow));
    }

    /// The entries of a tool's `folder` that are in use. Some are links, such as `22` or `latest`.
    pub(super) fn among(&mut self, tool: &str, folder: &Path) -> BTreeSet<PathBuf> {
        let environments = folders_in(folder).flat_map(|version| folders_in(&version.join("envs")));
        let (tool, installed) = (plain(tool), Vec::from_iter(paths_in(folder).chain(environments)));
        let asked = self.chosen.iter().filter(|(name, _)| *name == tool);
        let mut found =
            BTreeSet::from_iter(asked.flat_map(|(_, it)| matching(it, &tool, folder, &installed)));
        found.iter().for_each(|version| self.add_python_of(version));
        let is_used = |version: &PathBuf| {
            // A folder in `envs` is an environment of its own.
            let is_in =
                |it: &PathBuf| it.starts_with(version) && !it.starts_with(version.join("envs"));
            self.used.iter().any(is_in)
        };
        found.extend(installed.into_iter().filter(is_used));
        found
    }

    fn read_folder(&mut self, folder: &Path) {
        for (name, tool) in VERSION_FILES {
            self.read_versions(tool, &folder.join(name));
        }
        for line in read(&folder.join(TOOL_VERSIONS)).lines().take(MAX_CHOICES) {
            if let Some((tool, versions)) = line.trim().split_once([' ', '\t']) {
                self.choose(tool, versions);
            }
        }
        MISE_FILES.split_whitespace().for_each(|name| self.read_mise(&folder.join(name)));
    }

    fn read_mise(&mut self, file: &Path) {
        let config = read(file).parse::<Table>().unwrap_or_default();
        let tools = config.get("tools").and_then(Value::as_table).into_iter().flatten();
        for (tool, asked) in tools.take(MAX_CHOICES) {
            let all = asked.as_array().map_or(std::slice::from_ref(asked), Vec::as_slice);
            let versions = all.iter().filter_map(|it| it.get("version").unwrap_or(it).as_str());
            versions.take(MAX_CHOICES).for_each(|version| self.choose(tool, version));
        }
    }
}

/// The version of that very name, or else each release that a manager could take it to mean.
fn matching(asked: &str, tool: &str, folder: &Path, installed: &[PathBuf]) -> Vec<PathBuf> {
    let short = asked.trim_start_matches(tool).trim_start_matches(['-', 'v']);
    let with = |is_it: &dyn Fn(&str) -> bool| {
        let is_named =
            |it: &&PathBuf| it.strip_prefix(folder).ok().and_then(Path::to_str).is_some_and(is_it);
        Vec::from_iter(installed.iter().filter(is_named).cloned())
    };
    let exact = with(&|name| name == asked || name == short);
    let is_vague = asked.starts_with(['<', '>', '^', '~'])
        || ["latest", "lts", "stable"].iter().any(|word| asked.starts_with(word));
    // An environment has a name, and not a number.
    let is_release =
        |name: &str| name.contains('.') && name.contains(char::is_numeric) && !name.contains('/');
    match () {
        () if !exact.is_empty() => exact,
        () if is_vague => with(&is_release),
        () => with(&|name| {
            let mut rests = [asked, short].into_iter().filter_map(|it| name.strip_prefix(it));
            is_release(name) && rests.any(|rest| rest.starts_with(['.', '-', '+']))
        }),
    }
}

/// A tool's name as all managers agree on it: mise keeps `npm:@a/b` in `npm-a-b`.
fn plain(tool: &str) -> String {
    let letters = tool.trim_start_matches("core:").chars().filter(char::is_ascii_alphanumeric);
    match letters.collect::<String>().to_lowercase().as_str() {
        "nodejs" => "node".into(),
        "golang" => "go".into(),
        name => name.into(),
    }
}

fn source_folders(project: &Path) -> Vec<PathBuf> {
    let is_source =
        |it: &PathBuf| !name_of(it).starts_with('.') && !NOT_SOURCE.contains(&name_of(it));
    let (mut all, mut start) = (vec![project.to_owned()], 0);
    for _ in 0..MAX_DEPTH {
        let inner = all.iter().skip(start).flat_map(|it| folders_in(it)).filter(is_source);
        let inner = Vec::from_iter(inner.take(MAX_FOLDERS - all.len()));
        start = all.len();
        all.extend(inner);
    }
    all
}

fn read(file: &Path) -> String {
    let bytes = head(file, MAX_FILE).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()
}
