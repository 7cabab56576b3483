//! Finds what an agent needs in order to run, and not the folder around it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::view::{Access, Purpose, View};
use crate::fault::Fault;
use crate::home::follow;
use crate::launch::Launch;
use crate::policy::expand_tilde;

/// Interpreters of interpreters that we follow.
const MAX_DEPTH: usize = 4;

/// Adds the agent's install to `view`, and gives a command that runs it from any folder.
pub(super) fn add(
    view: &mut View,
    launch: &Launch,
    check: &dyn Fn(&Path) -> Result<(), Fault>,
) -> Result<Vec<String>, Fault> {
    let mut finder = Finder { view, path: launch.var("PATH") };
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
        finder.locate(package).or_else(|| cached_by_npx(package, launch)).ok_or_else(|| {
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
    finder.program(&program, 0);
    command.push(program.to_string_lossy().into());

    // An interpreter's first argument that is no option is the agent itself.
    let mut wants_script = is_interpreter(&program);
    for word in words {
        let is_script = !word.starts_with('-') && std::mem::take(&mut wants_script);
        match fs::canonicalize(word).ok().filter(|path| is_script && path.is_file()) {
            Some(script) => {
                check(&std::path::absolute(word).unwrap_or_default())?;
                finder.file(&script);
                command.push(script.to_string_lossy().into());
            }
            None => command.push(word.into()),
        }
    }
    Ok(command)
}

struct Finder<'a> {
    view: &'a mut View,
    path: Option<String>,
}

impl Finder<'_> {
    fn locate(&self, program: &str) -> Option<PathBuf> {
        let found = which::which_in(program, self.path.as_ref(), std::env::current_dir().ok()?);
        // The folders before a `..` are not shown, so it cannot be left in.
        let found = std::path::absolute(found.ok()?).ok()?;
        let climbs = found.components().any(|part| part == Component::ParentDir);
        if climbs {
            Some(found.parent()?.canonicalize().ok()?.join(name(&found)))
        } else {
            Some(found)
        }
    }

    fn program(&mut self, path: &Path, depth: usize) {
        // A virtual environment's programs are links, so it is known by the path as given.
        if let Some(venv) = path.ancestors().nth(2).filter(|venv| venv.join("pyvenv.cfg").is_file())
        {
            self.parts(venv, &["pyvenv.cfg", "bin", "lib", "lib64"]);
        }
        let Some(real) = self.file(path) else { return };
        let prefix = real.parent().filter(|bin| name(bin) == "bin").and_then(Path::parent);
        if let Some(prefix) = prefix.filter(|_| is_interpreter(&real)) {
            self.parts(prefix, &["lib", "ssl/openssl.cnf", "ssl/cacert.pem"]);
        }
        if let Some(interpreter) =
            shebang(&real).filter(|_| depth < MAX_DEPTH).and_then(|name| self.locate(&name))
        {
            self.program(&interpreter, depth + 1);
        }
    }

    /// Shows a file. An npm package needs its neighbours, since dependencies lie beside it.
    fn file(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.view.reach(path)?;
        let modules = real.ancestors().filter(|folder| name(folder) == "node_modules").last();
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

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_interpreter(program: &Path) -> bool {
    let name =
        name(program).trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    ["node", "nodejs", "bun", "deno", "python", "ruby", "perl", "bash", "dash", "sh"]
        .contains(&name)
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
fn cached_by_npx(package: &str, launch: &Launch) -> Option<PathBuf> {
    let (package, version) =
        package.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((package, ""));
    let is_exact = version
        .split('.')
        .filter(|part| part.starts_with(|letter: char| letter.is_ascii_digit()))
        .count()
        >= 3;
    let cache = launch.var("npm_config_cache").unwrap_or_else(|| expand_tilde("~/.npm".into()));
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
