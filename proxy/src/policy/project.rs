//! A project: one repository, the chats that it belongs to, and what their guests may read of it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;
use serde::{Deserialize, Serialize};

/// Names that usually hold a secret, in gitignore syntax.
pub(crate) const SECRETS: &str = ".env* *.env *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore \
    *.kdbx *.tfstate* *.tfvars id_rsa* id_dsa* id_ecdsa* id_ed25519* .ssh .aws .gnupg .kube .netrc \
    .npmrc .pypirc .pgpass .htpasswd .git-credentials credentials credentials.json credentials.toml \
    credentials.y*ml secrets.json secrets.toml secrets.y*ml service-account*.json";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    pub name: String,
    pub path: PathBuf,
    pub chats: Vec<String>,
    pub guests_read: bool,
    /// What guests see. It is set if they read.
    pub reference: Option<String>,
    pub hide: Vec<String>,
    pub show: Vec<String>,
}

/// A project's patterns, ready to judge many paths.
pub(crate) struct Screen {
    hide: Patterns,
    secrets: Patterns,
    show: Patterns,
}

struct Patterns(Vec<Pattern>);

impl Project {
    /// Whether `hide` matches a path from the project's folder, or it looks like a secret.
    pub fn hides(&self, path: impl AsRef<Path>) -> bool {
        self.screen().why_hidden(path.as_ref().as_os_str().as_bytes()).is_some()
    }

    pub(crate) fn screen(&self) -> Screen {
        Screen {
            hide: Patterns::of(&self.hide.join("\n")),
            secrets: Patterns::of(&SECRETS.replace(' ', "\n")),
            show: Patterns::of(&self.show.join("\n")),
        }
    }
}

impl Screen {
    pub(crate) fn why_hidden(&self, file: &[u8]) -> Option<&'static str> {
        match self.hide.cover(file) {
            true => Some("hide"),
            false => (self.secrets.cover(file) && !self.show.cover(file)).then_some("looks secret"),
        }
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
