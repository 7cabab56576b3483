//! A project: one repository, the chats that it belongs to, and what their guests may read of it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;
use serde::{Deserialize, Serialize};

use super::sensitive::{has_secret_name, is_secret};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    pub name: String,
    pub path: PathBuf,
    pub chats: Vec<String>,
    pub guests_read: bool,
    /// The branch, tag or commit that guests see. It is set only if they may read.
    pub reference: Option<String>,
    pub hide: Vec<String>,
    pub show: Vec<String>,
}

/// A project's patterns, ready to judge many paths.
pub(crate) struct Screen {
    hide: Patterns,
    show: Patterns,
}

struct Patterns(Vec<Pattern>);

impl Project {
    /// Whether `hide` matches a path from the project's folder, or it looks like a secret.
    /// Without `content`, only the path is judged.
    pub fn hides(&self, path: impl AsRef<Path>, content: Option<&[u8]>) -> bool {
        self.screen().why_hidden(path.as_ref().as_os_str().as_bytes(), content).is_some()
    }

    pub(crate) fn screen(&self) -> Screen {
        Screen {
            hide: Patterns::of(&self.hide.join("\n")),
            show: Patterns::of(&self.show.join("\n")),
        }
    }
}

impl Screen {
    pub(crate) fn why_hidden(&self, file: &[u8], content: Option<&[u8]>) -> Option<&'static str> {
        let looks_secret =
            || content.map_or_else(|| has_secret_name(file), |it| is_secret(file, it));
        match self.hide.cover(file) {
            true => Some("hide"),
            false => (!self.shows(file) && looks_secret()).then_some("looks secret"),
        }
    }

    /// Whether `show` matches, so that the file need not be checked for secrets.
    pub(crate) fn shows(&self, file: &[u8]) -> bool {
        self.show.cover(file)
    }
}

impl Patterns {
    fn of(lines: &str) -> Self {
        Self(gix_ignore::parse(lines.as_bytes(), false).map(|(pattern, ..)| pattern).collect())
    }

    /// As in git, the last pattern that matches decides, and nothing comes back out of a matched folder.
    fn cover(&self, file: &[u8]) -> bool {
        let ends = memchr::memchr_iter(b'/', file).chain([file.len()]);
        ends.filter_map(|end| file.get(..end)).any(|path| {
            let (name, is_folder) =
                (memchr::memrchr(b'/', path).map(|at| at + 1), path.len() < file.len());
            // Letter case is ignored, so that a slip in it hides more and not less.
            let matches = |pattern: &&Pattern| {
                pattern.matches_repo_relative_path(
                    path.into(),
                    name,
                    Some(is_folder),
                    Case::Fold,
                    Mode::NO_MATCH_SLASH_LITERAL,
                )
            };
            self.0.iter().rev().find(matches).is_some_and(|pattern| !pattern.is_negative())
        })
    }
}
