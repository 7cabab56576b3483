//! The paths that git's config names. It is read without git, which an agent's config could mislead.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::git_syntax::entries;
use crate::wary;

/// The most files of one config, counting those that it includes.
const MAX_FILES: usize = 100;

/// Every value counts, even one that a later one overrides or whose condition does not hold.
#[derive(Clone, Default)]
pub(super) struct GitConfig {
    /// The files that it is read from, which need not exist.
    pub(super) files: Vec<PathBuf>,
    pub(super) hooks: Vec<PathBuf>,
    pub(super) ignores: Vec<PathBuf>,
    pub(super) checkout: Option<PathBuf>,
}

impl GitConfig {
    /// The system's and the user's.
    pub(super) fn global() -> Self {
        let named = |name| env::var_os(name).map(PathBuf::from);
        let folder = named("XDG_CONFIG_HOME").filter(|folder| folder.is_absolute());
        let folder = folder.unwrap_or_else(|| expanded("~/.config".into())).join("git");
        let files = [
            named("GIT_CONFIG_SYSTEM"),
            named("GIT_CONFIG_GLOBAL"),
            Some("/etc/gitconfig".into()),
            Some(expanded("~/.gitconfig".into())),
            Some(folder.join("config")),
        ];
        let mut config = Self::of(files.into_iter().flatten().filter(|file| file.exists()));
        config.ignores.insert(0, folder.join("ignore"));
        config
    }

    pub(super) fn of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let (mut config, mut next) = (Self { files: Vec::from_iter(files), ..Self::default() }, 0);
        while let Some(file) = config.files.get(next).filter(|_| next < MAX_FILES).cloned() {
            next += 1;
            for (section, key, value) in entries(&wary::read(&file).unwrap_or_default()) {
                let path = PathBuf::from(OsString::from_vec(value));
                match (&section[..], &key[..]) {
                    _ if path.as_os_str().is_empty() => {}
                    (b"core", b"hookspath") => config.hooks.push(expanded(path)),
                    (b"core", b"excludesfile") => config.ignores.push(expanded(path)),
                    (b"core", b"worktree") => config.checkout = Some(path),
                    (b"include" | b"includeif", b"path") => {
                        config.files.extend(file.parent().map(|at| at.join(expanded(path))));
                    }
                    _ => {}
                }
            }
        }
        config.files.truncate(MAX_FILES);
        config.ignores.truncate(MAX_FILES);
        config
    }
}

fn expanded(path: PathBuf) -> PathBuf {
    let within = |rest: &Path| Some(env::home_dir()?.join(rest));
    path.strip_prefix("~").ok().and_then(within).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hooks_path_is_read_as_git_reads_it() {
        for text in [
            "[core]\n\thooksPath = a/b\n",
            "\u{feff}[CORE]\r\n  bare\r\n  HOOKSPATH=a b  ; c\r\n",
            "[core] hookspath = \" a#\\\"b\" # c",
            "[x \"]\\\"\"]\nhookspath = no\n# [y]\n[core]\n;hookspath = no\nhookspath = a\\\nb\\tc\n",
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            let mut git = std::process::Command::new("git");
            git.args(["config", "--file"]).arg(file.path()).arg("core.hooksPath");
            let Ok(output) = git.output() else { return };
            let expected = String::from_utf8(output.stdout).unwrap();
            let hooks = GitConfig::of([file.path().into()]).hooks;
            assert_eq!(hooks, [Path::new(expected.trim_end_matches('\n'))], "{text}");
        }
    }
}
