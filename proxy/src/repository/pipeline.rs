//! Which files of a commit decide what CI does.
//!
//! Each forge has its own ways to include a file, so any YAML file that a pipeline names counts.

use std::path::Path;

use super::git::{Git, GitError, fields, or_nothing};
use crate::sensitive::Runs;
use crate::unasked;

/// How many files one run of git is asked to read.
const AT_ONCE: usize = 500;

#[derive(Default)]
pub(super) struct Pipeline {
    /// All that its files say.
    text: String,
    /// What comes before the first star of each pattern in them.
    stems: Vec<String>,
    /// The folders of the repository's own actions that it uses, each with its slash.
    actions: Vec<String>,
}

impl Pipeline {
    pub(super) fn at(git: &Git, commit: &str) -> Result<Self, GitError> {
        let listing = git.run(&["ls-tree", "-r", "-z", "--name-only", "--full-tree", commit])?;
        let mut unread = Vec::from_iter(fields(&listing).map(String::from_utf8_lossy));
        unread.retain(|path| is_yaml(path) || is_listed(path) && !path.contains("node_modules/"));
        let mut pipeline = Self::default();
        loop {
            let next = Vec::from_iter(unread.extract_if(.., |path| pipeline.owns(path)));
            if next.is_empty() {
                return Ok(pipeline);
            }
            pipeline.actions.extend(next.iter().filter_map(|path| folder_of_action(path)));
            for paths in next.chunks(AT_ONCE) {
                let ask = ["--literal-pathspecs", "grep", "-h", "--text", "--no-color", "-e", ""];
                let ask = ask.into_iter().chain([commit, "--"]).chain(paths.iter().map(|it| &**it));
                pipeline.read(&or_nothing(git.line(&Vec::from_iter(ask)))?);
            }
        }
    }

    fn read(&mut self, text: &str) {
        let words = text.split(|it: char| it.is_whitespace() || "\"'[],".contains(it));
        let patterns =
            words.filter(|word| is_yaml(word) || word.ends_with("/*") || word.ends_with("/**"));
        let stems = patterns.filter_map(|word| Some(word.split_once('*')?.0));
        self.stems
            .extend(stems.map(|it| it.trim_start_matches("./").trim_start_matches('/').into()));
        self.text += text;
        self.text += "\n";
    }

    /// Whether the file is a part of the pipeline itself.
    pub(super) fn owns(&self, path: &str) -> bool {
        let is_under = |starts: &[String]| starts.iter().any(|start| path.starts_with(start));
        let is_used = || {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            name.starts_with("action.") && self.names(&format!("./{folder}"))
        };
        is_listed(path)
            || is_under(&self.actions)
            || is_yaml(path) && (is_under(&self.stems) || is_used() || self.names(path))
    }

    pub(super) fn names(&self, path: &str) -> bool {
        self.text.contains(path)
    }
}

/// A link in place of such a folder as `.github` counts too.
fn is_listed(path: &str) -> bool {
    let is_folder = |known: std::path::PathBuf| known.parent() == Some(Path::new(path));
    unasked().runs(path.as_bytes()) == Some(Runs::InCi)
        || unasked().leads_to_some(path.as_bytes()) && unasked().paths(&[Runs::InCi]).any(is_folder)
}

fn is_yaml(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|end| end == "yml" || end == "yaml")
}

/// An action at the top has no folder of its own.
fn folder_of_action(path: &str) -> Option<String> {
    let (folder, name) = path.rsplit_once('/')?;
    name.starts_with("action.").then(|| format!("{folder}/"))
}
