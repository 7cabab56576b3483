//! What a shim or a wrapper script goes on to run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The most that is read of a script, in bytes, and the longest value that is made from it.
const MAX_SCRIPT: u64 = 64 << 10;
/// This made-up variable stands for the script's folder.
const HERE: &str = "RINGCLAW_SCRIPT_FOLDER";

/// As much of a shell script as can be known without running it.
pub(super) struct Script {
    variables: BTreeMap<String, String>,
    /// Each command to which it passes its own arguments.
    pub(super) commands: Vec<Vec<String>>,
    /// Whether the script uses the home folder, which is a different folder in a sandbox.
    pub(super) uses_home: bool,
}

impl Script {
    pub(super) fn read(path: &Path, home: &Path, search_path: &str) -> Option<Self> {
        let mut text = String::new();
        File::open(path).ok()?.take(MAX_SCRIPT).read_to_string(&mut text).ok()?;
        let known = [("HOME", home), (HERE, path.parent()?), ("PATH", Path::new(search_path))];
        let mut script = Self {
            variables: known.map(|(name, path)| (name.into(), path.display().to_string())).into(),
            commands: Vec::new(),
            uses_home: text.contains("HOME") || text.contains("~/"),
        };
        text.replace("\\\n", " ").lines().for_each(|line| script.take(line.trim()));
        Some(script)
    }

    pub(super) fn search_path(&self) -> Option<&str> {
        self.variables.get("PATH").map(String::as_str)
    }

    fn take(&mut self, line: &str) {
        let line = line.replace("$(dirname \"$0\")", &format!("${{{HERE}}}"));
        if let Some((name, value)) = assignment(&line)
            && value.contains("dirname")
        {
            let here = self.expand(&format!("${HERE}"));
            return drop(self.variables.insert(name.into(), here));
        }
        let is_padding =
            |word: &String| ["else", "env", "exec", "export", "then"].contains(&&**word);
        let mut words = shlex::split(&line).unwrap_or_default().into_iter().peekable();
        while let Some(word) = words.next_if(|word| is_padding(word) || assignment(word).is_some())
        {
            if let Some((name, value)) = assignment(&word).filter(|_| !word.contains(['(', '`'])) {
                self.variables.insert(name.into(), self.expand(value));
            }
        }
        if line.contains("$@") || line.contains("${@}") {
            self.commands.push(words.map(|word| self.expand(&word)).collect());
        }
    }

    /// Fills in `~`, and the variables that are known.
    fn expand(&self, word: &str) -> String {
        let word = word.strip_prefix("~/").map_or(word.into(), |rest| format!("$HOME/{rest}"));
        let mut pieces = word.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = match piece.strip_prefix('{') {
                Some(braced) => braced.split_once('}').unwrap_or_default(),
                None => piece.split_at(piece.find(|c| !is_name(c)).unwrap_or(piece.len())),
            };
            // npm's and pnpm's shims find their own folder in ways that only a shell could follow.
            let name = if name.starts_with("basedir") { HERE } else { name };
            match self.variables.get(name).filter(|_| (text.len() as u64) < MAX_SCRIPT) {
                Some(value) => text.extend([value, rest]),
                None => text.extend(["$", piece]),
            }
        }
        text
    }

    /// The version manager that it is a shim of, if it runs `MANAGER exec`.
    pub(super) fn manager(&self) -> Option<&str> {
        self.commands.iter().find_map(|words| match &words[..] {
            [manager, verb, ..] if verb == "exec" => Some(manager.as_str()),
            _ => None,
        })
    }
}

/// Asks a version manager which program its shim runs by default.
pub(super) fn ask(manager: &Path, program: &str, script: Option<&Script>) -> Option<PathBuf> {
    let mut which = Command::new(manager);
    // It runs in `/`, since in a workspace it would obey files that an agent can write.
    which.args(["which", program]).current_dir("/").env("PWD", "/").stdin(Stdio::null());
    which.envs(script.iter().flat_map(|script| &script.variables));
    let path = crate::programs::safe_path(script.and_then(Script::search_path));
    let answer = which.env("PATH", path).output().ok()?;
    let real = PathBuf::from(String::from_utf8_lossy(&answer.stdout).trim());
    (real.is_absolute() && real.is_file()).then_some(real)
}

fn assignment(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_name))
}

fn is_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}
