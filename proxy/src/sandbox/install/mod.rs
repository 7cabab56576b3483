//! Finds what an agent needs in order to run, and not the folder around it.

mod handoff;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use self::handoff::Script;
use super::preset::{HOMEBREW, HOMEBREW_SIGN};
use super::view::{Access, Purpose, View};
use crate::fault::Fault;
use crate::home::follow;
use crate::launch::Launch;
use crate::policy::expand_tilde;
use crate::profile::Profile;

/// Interpreters and wrappers within each other that we follow.
const MAX_DEPTH: usize = 4;
/// The most commands of one wrapper that we follow.
const MAX_HANDOFFS: usize = 16;
const SHELLS: [&str; 4] = ["bash", "dash", "sh", "zsh"];

/// How to start an agent whose install is shown.
pub(super) struct Install {
    /// The agent's command, which works from any folder.
    pub(super) command: Vec<String>,
    /// `PATH`, with the folders that shims and wrappers lead to.
    pub(super) search_path: String,
    /// What a wrapper expects in the home folder, by its path there.
    pub(super) in_home: Vec<(PathBuf, PathBuf)>,
}

/// Decides which paths may be shown, and which scripts may be trusted.
#[derive(Clone, Copy)]
pub(super) struct Checks<'a> {
    pub(super) source: &'a dyn Fn(&Path) -> Result<(), Fault>,
    pub(super) trusts: &'a dyn Fn(&Path) -> bool,
}

/// How to start an agent that an image holds: by its name, unless `view` shows the host's own file.
pub(super) fn in_image(view: &View, launch: &Launch) -> Install {
    let (words, path) = (&launch.command, launch.var("PATH").unwrap_or_default());
    let agent = Profile::program_in(words).unwrap_or_default();
    let (before, after) = words.split_at(words.iter().take_while(|word| *word != agent).count());
    let is_shown = |file: &PathBuf| view.shows(file);
    let command = match (
        find(agent, &path).as_deref().and_then(follow).filter(is_shown),
        Profile::to_install(words),
    ) {
        (None, Some((name, _))) => {
            // Of a launcher such as `npx` or `env`, only the variables are left.
            let variables =
                before.iter().filter(|word| word.contains('=') && !word.starts_with('-'));
            let env = variables.clone().next().map(|_| "env".to_owned());
            env.into_iter()
                .chain(variables.cloned())
                .chain([name])
                .chain(after.iter().skip(1).cloned())
                .collect()
        }
        _ => words.clone(),
    };
    Install { command, search_path: path, in_home: Vec::new() }
}

/// Adds the agent's install to `view`.
pub(super) fn add(view: &mut View, launch: &Launch, checks: Checks<'_>) -> Result<Install, Fault> {
    let (path, home) = (launch.var("PATH").unwrap_or_default(), std::env::home_dir());
    let mut finder =
        Finder { view, checks, path, home: home.unwrap_or_default(), in_home: Vec::new() };
    let mut words = launch.command.iter().map(String::as_str).peekable();
    let mut command: Vec<String> = Vec::new();
    if words.next_if(|word| name(Path::new(word)) == "env").is_some() {
        command.push("/usr/bin/env".into());
        command.extend(std::iter::from_fn(|| {
            words.next_if(|word| word.contains('=')).map(Into::into)
        }));
    }
    let first = words.next().unwrap_or_default();
    let program = if name(Path::new(first)) == "npx" {
        let package = words.find(|word| !word.starts_with('-')).unwrap_or_default();
        let cached = || cached_by_npx(package, launch.var("npm_config_cache"));
        finder.locate(package).or_else(cached).ok_or_else(|| {
            let fix = format!("run `npx {package}` once outside it, or install that package");
            Fault::new("npx has no network in the sandbox", fix)
        })?
    } else {
        finder.locate(first).ok_or_else(|| {
            Fault::new(
                format!("cannot find the program {first:?}"),
                "install it, or give its whole path",
            )
        })?
    };
    command.extend(finder.command(&program, words, 0)?);
    Ok(Install { command, search_path: finder.path, in_home: finder.in_home })
}

struct Finder<'a> {
    view: &'a mut View,
    checks: Checks<'a>,
    path: String,
    home: PathBuf,
    in_home: Vec<(PathBuf, PathBuf)>,
}

impl Finder<'_> {
    /// Shows a program and its script, and gives the whole command.
    fn command<'a>(
        &mut self,
        program: &Path,
        arguments: impl Iterator<Item = &'a str>,
        depth: usize,
    ) -> Result<Vec<String>, Fault> {
        self.program(program, depth)?;
        let mut command = vec![program.to_string_lossy().into()];
        // An interpreter's first argument that is no option is the agent itself.
        let mut wants_script = is_interpreter(program);
        for word in arguments {
            let is_script = !word.starts_with('-') && std::mem::take(&mut wants_script);
            match fs::canonicalize(word).ok().filter(|path| is_script && path.is_file()) {
                Some(script) => {
                    let written = std::path::absolute(word).unwrap_or_default();
                    (self.checks.source)(&written)?;
                    self.file(&written);
                    if SHELLS.contains(&name(program)) {
                        self.follow_wrapper(&script, depth)?;
                    }
                    command.push(script.to_string_lossy().into());
                }
                None => command.push(word.into()),
            }
        }
        Ok(command)
    }

    /// The program itself, and not a version manager's shim for it.
    fn locate(&mut self, program: &str) -> Option<PathBuf> {
        let found = find(program, &self.path)?;
        let Some(real) = self.behind_shim(&found) else { return Some(found) };
        self.search_after(found.parent()?, real.parent()?);
        Some(real)
    }

    fn behind_shim(&self, shim: &Path) -> Option<PathBuf> {
        let real = follow(shim)?;
        let is_shim = shim.parent()?.ends_with("shims") || real.ends_with("volta-shim");
        (is_shim && (self.checks.trusts)(shim)).then_some(())?;
        let script = Script::read(shim, &self.home, &self.path);
        let manager = match (name(&real), script.as_ref().and_then(Script::manager)) {
            ("mise", _) => real.clone(),
            ("volta-shim", _) => real.with_file_name("volta"),
            (_, manager) => find(manager?, &self.path)?,
        };
        (self.checks.trusts)(&manager)
            .then(|| handoff::ask(&manager, name(shim), script.as_ref()))?
    }

    /// Puts `folder` on `PATH`: after `other` if that is there, and else first.
    fn search_after(&mut self, other: &Path, folder: &Path) {
        let folder = folder.to_string_lossy();
        let mut folders: Vec<&str> = self.path.split(':').collect();
        let place = folders.iter().position(|listed| Path::new(listed) == other);
        folders.insert(place.map_or(0, |place| place + 1), &folder);
        self.path = folders.join(":");
    }

    fn program(&mut self, path: &Path, depth: usize) -> Result<(), Fault> {
        // A virtual environment's programs are links, so it is known by the path as given.
        if let Some(venv) = path.ancestors().nth(2).filter(|venv| venv.join("pyvenv.cfg").is_file())
        {
            self.parts(venv, &["pyvenv.cfg", "bin", "lib", "lib64"]);
        }
        let Some(real) = self.file(path) else { return Ok(()) };
        let prefix = real.parent().filter(|bin| name(bin) == "bin").and_then(Path::parent);
        if let Some(prefix) = prefix.filter(|_| is_interpreter(&real)) {
            self.parts(prefix, &["lib", "ssl/openssl.cnf", "ssl/cacert.pem"]);
        }
        let cellar = real.ancestors().find(|folder| name(folder) == HOMEBREW_SIGN);
        if let Some(homebrew) = cellar.and_then(Path::parent).filter(|it| *it != self.home) {
            self.parts(homebrew, &Vec::from_iter(HOMEBREW.split_whitespace()));
        }
        let interpreter = shebang(&real).filter(|_| depth < MAX_DEPTH);
        let Some(interpreter) = interpreter.and_then(|name| self.locate(&name)) else {
            return Ok(());
        };
        if SHELLS.contains(&name(&interpreter)) {
            self.follow_wrapper(path, depth)?;
        }
        self.program(&interpreter, depth + 1)
    }

    /// Shows the programs that a shell script passes its arguments to.
    fn follow_wrapper(&mut self, path: &Path, depth: usize) -> Result<(), Fault> {
        // An agent that could write the script could have it name any file.
        let believed = depth < MAX_DEPTH && (self.checks.trusts)(path);
        let script = believed.then(|| Script::read(path, &self.home, &self.path)).flatten();
        let Some(script) = script else { return Ok(()) };
        let search_path = script.search_path().unwrap_or_default();
        if search_path.ends_with(&self.path) {
            self.path = search_path.into();
        }
        for words in script.commands.iter().take(MAX_HANDOFFS) {
            let Some(program) = words.first().and_then(|word| self.locate(word)) else { continue };
            let command =
                self.command(&program, words.iter().skip(1).map(String::as_str), depth + 1)?;
            for (word, real) in words.iter().zip(command).filter(|_| script.uses_home) {
                let is_shown = follow(Path::new(&real)).is_some_and(|real| self.view.shows(&real));
                if let Some(within) =
                    Path::new(word).strip_prefix(&self.home).ok().filter(|_| is_shown)
                {
                    self.in_home.push((within.into(), real.into()));
                }
            }
        }
        Ok(())
    }

    /// Shows a file. An npm package needs its neighbours, since dependencies lie beside it.
    fn file(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.view.reach(path)?;
        let modules = real.ancestors().filter(|folder| holds_packages(folder)).last();
        self.view.show(modules.unwrap_or(&real), Access::Read, Purpose::Agent);
        Some(real)
    }

    fn parts(&mut self, folder: &Path, parts: &[&str]) {
        // The folder may be in a workspace, where an agent can make a part lead anywhere.
        let stays = |part: &PathBuf| {
            follow(part).zip(follow(folder)).is_some_and(|(part, all)| part.starts_with(all))
        };
        let parts = parts.iter().map(|part| folder.join(part)).filter(stays);
        parts.for_each(|part| self.view.show(&part, Access::Read, Purpose::Agent));
    }
}

fn find(program: &str, search_path: &str) -> Option<PathBuf> {
    let found = crate::programs::find(program, Some(search_path)).ok()?;
    // The folders before a `..` are not shown, so the path must not keep one.
    let climbs = found.components().any(|part| part == Component::ParentDir);
    if climbs { Some(found.parent()?.canonicalize().ok()?.join(name(&found))) } else { Some(found) }
}

/// npm's folder, or one of the two in which pnpm links packages to each other.
fn holds_packages(folder: &Path) -> bool {
    let in_store = folder.ancestors().nth(2).is_some_and(|store| name(store) == "store");
    ["node_modules", ".pnpm"].contains(&name(folder)) || (name(folder) == "links" && in_store)
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_interpreter(program: &Path) -> bool {
    let name =
        name(program).trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    ["node", "nodejs", "bun", "deno", "python", "ruby", "perl"].contains(&name)
        || SHELLS.contains(&name)
}

/// The interpreter that a script's first line names, through `env` too.
fn shebang(script: &Path) -> Option<String> {
    let mut line = String::new();
    BufReader::new(File::open(script).ok()?.take(256)).read_line(&mut line).ok()?;
    let is_env =
        |word: &str| name(Path::new(word)) == "env" || word.starts_with('-') || word.contains('=');
    line.strip_prefix("#!")?.split_whitespace().find(|word| !is_env(word)).map(Into::into)
}

/// The program of the newest copy of `NAME[@VERSION]` in npx's cache.
pub(super) fn cached_by_npx(package: &str, cache: Option<String>) -> Option<PathBuf> {
    let (package, version) =
        package.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((package, ""));
    let is_exact = version
        .split('.')
        .filter(|part| part.starts_with(|letter: char| letter.is_ascii_digit()))
        .count()
        >= 3;
    let cache = cache.unwrap_or_else(|| expand_tilde("~/.npm".into()));
    let copies = fs::read_dir(Path::new(&cache).join("_npx")).ok()?.flatten().filter_map(|entry| {
        let folder = entry.path().join("node_modules").join(package);
        let manifest: Value =
            serde_json::from_slice(&fs::read(folder.join("package.json")).ok()?).ok()?;
        let program = match manifest.get("bin")? {
            Value::Object(programs) => programs.get(name(&folder)).or(programs.values().next())?,
            program => program,
        };
        let fits = !is_exact || manifest.get("version")? == version;
        fits.then_some((folder.metadata().ok()?.modified().ok()?, folder.join(program.as_str()?)))
    });
    copies.max().map(|(_, program)| program)
}
