//! The paths and secrets in git's config. It is read without git, which an agent's config could mislead.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use super::files;
use crate::sensitive::holds_secret;

/// The most files of one config, counting those that it includes.
const MAX_FILES: usize = 100;
/// A user name of this length in a remote's address is taken for a token.
const MIN_TOKEN: usize = 32;
/// How the keys end whose values are secrets, such as `http.extraHeader` and `sendemail.smtpPass`.
const SECRET_KEYS: [&str; 5] = ["extraheader", "pass", "password", "secret", "token"];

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
            for (section, key, value) in entries(&files::read(&file).unwrap_or_default()) {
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

/// Whether the config in a git folder holds a secret.
pub(super) fn has_secret(folder: &Path) -> bool {
    let config = GitConfig::of(["config", "config.worktree"].map(|name| folder.join(name)));
    let own = config.files.iter().filter(|file| file.starts_with(folder));
    own.filter_map(|file| files::read(file)).any(|text| {
        let names_one = |key: &[u8]| SECRET_KEYS.iter().any(|end| key.ends_with(end.as_bytes()));
        holds_secret(&text)
            || String::from_utf8_lossy(&text).split("://").skip(1).any(has_login)
            || entries(&text).iter().any(|(_, key, value)| names_one(key) && !value.is_empty())
    })
}

/// `address` is what follows a `://`. Git expands no variable there, so every password is real.
fn has_login(address: &str) -> bool {
    let authority = address.split(|it: char| it == '/' || it.is_whitespace()).next();
    let login = authority.and_then(|it| it.rsplit_once('@'));
    login.is_some_and(|(login, _)| login.contains(':') || login.len() >= MIN_TOKEN)
}

fn expanded(path: PathBuf) -> PathBuf {
    let within = |rest: &Path| Some(env::home_dir()?.join(rest));
    path.strip_prefix("~").ok().and_then(within).unwrap_or(path)
}

/// Each setting's section and key, in lower case, and its value.
fn entries(text: &[u8]) -> Vec<(Vec<u8>, Vec<u8>, Vec<u8>)> {
    let (mut entries, mut section) = (Vec::new(), Vec::new());
    let mut bytes = text.iter().copied().filter(|&byte| byte != b'\r').peekable();
    let is_of_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    while let Some(first) = bytes.next() {
        let name = iter::from_fn(|| bytes.next_if(is_of_name));
        match first {
            b'#' | b';' => drop(bytes.find(|&byte| byte == b'\n')),
            b'[' => {
                section = name.collect::<Vec<_>>().to_ascii_lowercase();
                value(&mut bytes, b']');
            }
            _ if first.is_ascii_alphabetic() => {
                let key = iter::once(first).chain(name).collect::<Vec<_>>().to_ascii_lowercase();
                if bytes.find(|byte| b"=\n".contains(byte)) == Some(b'=') {
                    entries.push((section.clone(), key, value(&mut bytes, b'\n')));
                }
            }
            _ => {}
        }
    }
    entries
}

/// Reads up to an `end` that is neither quoted nor escaped.
fn value(bytes: &mut impl Iterator<Item = u8>, end: u8) -> Vec<u8> {
    let (mut value, mut length, mut is_quoted) = (Vec::new(), 0, false);
    while let Some(byte) = bytes.next().filter(|&byte| is_quoted || byte != end) {
        match byte {
            b'#' | b';' if !is_quoted => {
                bytes.find(|&byte| byte == b'\n');
                break;
            }
            b' ' | b'\t' if !is_quoted => {
                value.extend((length > 0).then_some(byte));
                continue;
            }
            b'"' => is_quoted = !is_quoted,
            b'\\' => value.extend(bytes.next().and_then(|escaped| match escaped {
                b'\n' => None,
                b'n' => Some(b'\n'),
                b't' => Some(b'\t'),
                b'b' => Some(8),
                other => Some(other),
            })),
            _ => value.push(byte),
        }
        length = value.len();
    }
    value.truncate(length);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_in_any_form_is_a_secret_and_a_plain_user_is_none() {
        let folder = tempfile::tempdir().unwrap();
        let token = "0123456789abcdef".repeat(2);
        std::fs::write(folder.path().join("more"), "[github]\ntoken = a").unwrap();
        for (text, expected) in [
            ("[remote \"a\"]\nurl = https://me:WORD@example.invalid/a", true),
            (&format!("[url \"https://{token}@example.invalid/\"]\ninsteadOf = a:"), true),
            ("[http \"https://example.invalid/\"]\nextraHeader = Authorization: basic YTpi", true),
            ("[include]\npath = more", true),
            ("[http]\nextraHeader =", false),
            ("[remote \"a\"]\nurl = ssh://git@example.invalid:22/a@b", false),
            ("[remote \"a\"]\nurl = https://example.invalid:8443\n[user]\nemail = a@b", false),
        ] {
            std::fs::write(folder.path().join("config"), text).unwrap();
            assert_eq!(has_secret(folder.path()), expected, "{text}");
        }
    }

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
