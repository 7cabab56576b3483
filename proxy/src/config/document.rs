//! A config file from which each part of the program takes its own keys.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{cell::RefCell, fmt, fs::File};

use serde::de::DeserializeOwned;

use super::node::{Flaw, Node, Reader, Value};

/// The largest config, in bytes.
const MAX_SIZE: u64 = 4 << 20;

/// An error or a warning about a config file: `FILE:LINE: KEY: MESSAGE`.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Problem {
    file: PathBuf,
    flaw: Flaw,
}

impl Problem {
    /// The setting that it is about, with dots between its keys.
    pub fn key(&self) -> &str {
        &self.flaw.key
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.flaw.line {
            write!(f, ":{line}")?;
        }
        if !self.flaw.key.is_empty() {
            write!(f, ": {}", self.flaw.key.escape_debug())?;
        }
        write!(f, ": {}", self.flaw.message)
    }
}

/// A parsed config file.
///
/// Values are read as people write them: keys and choices in any letter case, a number or a
/// boolean for a string and the reverse, one value for a list, `null` for a key left out.
pub struct Document {
    file: PathBuf,
    root: Node,
    taken: Vec<String>,
    warnings: RefCell<Vec<Flaw>>,
}

/// What a search does at one value.
pub(super) enum Search {
    Found,
    Within,
    Past,
}

impl Document {
    /// Reads `file`. One that does not exist is an empty config.
    pub fn open(file: &Path) -> Result<Self, Problem> {
        let problem = |message| Problem { file: file.into(), flaw: Flaw::new(message) };
        let mut text = String::new();
        match File::open(file)
            .and_then(|opened| opened.take(MAX_SIZE + 1).read_to_string(&mut text))
        {
            Ok(size) if size as u64 > MAX_SIZE => {
                Err(problem(format!("larger than {} MiB, the limit", MAX_SIZE >> 20)))
            }
            // A dangling link is a lost config, not an empty one.
            Err(error) if error.kind() != io::ErrorKind::NotFound || file.is_symlink() => {
                Err(problem(format!("cannot read it as UTF-8 text: {error}")))
            }
            _ => Self::parse(file, &text),
        }
    }

    /// Parses `text`, and names `file` in messages.
    pub fn parse(file: &Path, text: &str) -> Result<Self, Problem> {
        let root = Node::parse(text).map_err(|flaw| Problem { file: file.into(), flaw })?;
        Ok(Self { file: file.into(), root, taken: Vec::new(), warnings: RefCell::default() })
    }

    /// Reads a top-level key. An unknown key within it is a warning, or an error where the type
    /// has `#[serde(deny_unknown_fields)]`.
    pub fn take<T: DeserializeOwned + Default>(&mut self, key: &str) -> Result<T, Problem> {
        self.claim(key);
        self.read(&[key])
    }

    /// An error about the value at `path`, with its line. A list's entries are named by index.
    pub fn problem(&self, path: &[&str], message: impl fmt::Display) -> Problem {
        let (node, _) = self.root.descend(path);
        let flaw = Flaw { key: path.join("."), line: node.line, message: message.to_string() };
        Problem { file: self.file.clone(), flaw }
    }

    /// Notes a warning about the value at `path`.
    pub fn warn(&self, path: &[&str], message: impl fmt::Display) {
        self.warnings.borrow_mut().push(self.problem(path, message).flaw);
    }

    /// Returns the warnings, and adds one for each top-level key that nobody took.
    pub fn finish(self) -> Vec<Problem> {
        for key in self.keys(&[]).unwrap_or_default() {
            if !self.taken.iter().any(|taken| taken.eq_ignore_ascii_case(key.trim())) {
                self.warn(&[&key], Flaw::UNKNOWN_KEY);
            }
        }
        let mut flaws = self.warnings.into_inner();
        flaws.sort_by_key(|flaw| flaw.line);
        flaws.into_iter().map(|flaw| Problem { file: self.file.clone(), flaw }).collect()
    }

    pub(super) fn claim(&mut self, key: &str) {
        self.taken.push(key.into());
    }

    pub(super) fn read<T: DeserializeOwned + Default>(&self, path: &[&str]) -> Result<T, Problem> {
        let Some(node) = self.find(path) else { return Ok(T::default()) };
        let reader = Reader { node, key: path.join("."), warnings: &self.warnings };
        reader
            .read(std::marker::PhantomData)
            .map_err(|flaw| Problem { file: self.file.clone(), flaw })
    }

    /// The keys of the object at `path`, or the indices of the list there.
    pub(super) fn keys(&self, path: &[&str]) -> Result<Vec<String>, Problem> {
        match self.find(path).map(|node| &node.value) {
            None => Ok(Vec::new()),
            Some(Value::Object(entries)) => {
                Ok(entries.iter().map(|(key, _)| key.clone()).collect())
            }
            Some(Value::List(items)) => Ok((0..items.len()).map(|i| i.to_string()).collect()),
            Some(_) => Err(self.problem(path, "expected { … } or [ … ]")),
        }
    }

    /// The path of the first value that `judge` finds.
    pub(super) fn search(
        &self,
        judge: &mut dyn FnMut(&[&str], &Value) -> Search,
    ) -> Option<Vec<String>> {
        search(&self.root, &[], judge)
    }

    fn find(&self, path: &[&str]) -> Option<&Node> {
        let (node, exact) = self.root.descend(path);
        (exact && !matches!(node.value, Value::Null)).then_some(node)
    }
}

fn search(
    node: &Node,
    path: &[&str],
    judge: &mut dyn FnMut(&[&str], &Value) -> Search,
) -> Option<Vec<String>> {
    let verdict = judge(path, &node.value);
    let mut within = |step: &str, node| search(node, &[path, &[step]].concat(), judge);
    match (verdict, &node.value) {
        (Search::Found, _) => Some(path.iter().map(|&step| step.into()).collect()),
        (Search::Within, Value::Object(entries)) => {
            entries.iter().find_map(|(key, node)| within(key, node))
        }
        (Search::Within, Value::List(items)) => {
            items.iter().enumerate().find_map(|(index, node)| within(&index.to_string(), node))
        }
        _ => None,
    }
}
