//! Finds a secret in a git folder, such as a token in a remote's address.

use std::fs;
use std::path::{Path, PathBuf};

use crate::fault::Fault;
use crate::git_syntax::entries;
use crate::sensitive::holds_secret;
use crate::wary;

/// The most folders of submodules, worktrees and reflogs in one git folder.
const MAX_FOLDERS: usize = 10_000;
/// A config may include a file of any name, and a helper may store a login in one. So each file is
/// searched, but for git's lists and its drafts of messages and patches.
const NO_SETTINGS: [&str; 6] = ["index", "packed-refs", "FETCH_HEAD", "MSG", ".diff", ".patch"];
/// A user name of this length, with a digit, in an address is taken for a token.
const MIN_TOKEN: usize = 32;
/// A key that ends in one of these has a secret as its value.
const SECRET_KEYS: [&str; 4] = ["password", "secret", "smtppass", "token"];
/// So does a header with one of these in its name.
const SECRET_HEADERS: [&str; 6] = ["auth", "cookie", "key", "pass", "secret", "token"];

#[derive(Clone)]
pub(crate) struct GitSecret {
    pub(crate) folder: PathBuf,
    /// Where in the folder it is, such as `remote.url in "config"`.
    pub(crate) place: String,
}

impl GitSecret {
    /// Looks through the folders of its submodules and worktrees too, whether or not they are in use.
    pub(crate) fn find(folder: &Path) -> Option<Self> {
        let found = |place| Some(Self { folder: folder.into(), place });
        let mut waiting = vec![(PathBuf::new(), false)];
        for _ in 0..MAX_FOLDERS {
            let (inner, is_reflog) = waiting.pop()?;
            // A submodule's name may have slashes, so not each folder on the way is a git folder.
            let is_git = !is_reflog && folder.join(&inner).join("HEAD").is_file();
            for entry in fs::read_dir(folder.join(&inner)).into_iter().flatten().flatten() {
                let path = inner.join(entry.file_name());
                if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    let holds_reflogs = is_reflog || (is_git && path.ends_with("logs"));
                    waiting.extend(is_searched(&path, is_git).then_some((path, holds_reflogs)));
                } else if let Some(what) = in_file(&entry.path(), is_reflog) {
                    return found(format!("{what} in {path:?}"));
                }
            }
        }
        found(format!("perhaps in one of its more than {MAX_FOLDERS} folders"))
    }

    /// Says what follows from it. `so` goes on from the words that name the secret.
    pub(crate) fn fault(&self, so: &str) -> Fault {
        let (folder, place) = (&self.folder, &self.place);
        let fix = "take the secret out, and start a new session";
        Fault::new(format!("{folder:?} holds a secret ({place}), {so}"), fix)
    }
}

/// `is_in_git` says whether the folder lies directly in a git folder.
fn is_searched(folder: &Path, is_in_git: bool) -> bool {
    match is_in_git {
        true => ["logs", "modules", "worktrees"].iter().any(|name| folder.ends_with(name)),
        // There may be thousands of remote branches, and a pull notes nothing there.
        false => !folder.ends_with("logs/refs/remotes"),
    }
}

fn in_file(file: &Path, is_reflog: bool) -> Option<String> {
    let name = file.file_name()?.to_string_lossy();
    if !is_reflog && NO_SETTINGS.iter().any(|part| name.contains(part)) {
        return None;
    }
    let bytes = wary::read(file)?;
    let text = String::from_utf8_lossy(&bytes);
    if is_reflog { in_reflog(&text) } else { in_settings(&text) }
}

/// `git pull ADDRESS` notes its arguments as they were typed.
fn in_reflog(text: &str) -> Option<String> {
    let mut notes = text.lines().filter_map(|line| Some(line.split_once('\t')?.1));
    let is_fetch = |note: &str| note.starts_with("pull ") || note.starts_with("clone: ");
    notes.any(|note| is_fetch(note) && has_address_with_login(note)).then(|| "an address".into())
}

fn in_settings(text: &str) -> Option<String> {
    let settings = entries(text.as_bytes()).into_iter().map(|(section, key, value)| {
        [section, key, value].map(|it| String::from_utf8_lossy(&it).into_owned())
    });
    let mut secret = settings.filter(|[_, key, value]| is_secret_setting(key, value));
    let named = secret.next().map(|[section, key, _]| format!("{section}.{key}"));
    named
        .or_else(|| has_address_with_login(text).then(|| "an address".into()))
        .or_else(|| holds_secret(text.as_bytes()).then(|| "a key or token".into()))
}

fn is_secret_setting(key: &str, value: &str) -> bool {
    match key {
        _ if ["", "true", "false", "yes", "no", "on", "off", "0", "1"].contains(&value) => false,
        "pass" => true,
        "proxy" if !value.contains("://") => has_login(value),
        "extraheader" => {
            let name = value.split(':').next().unwrap_or_default().to_lowercase();
            SECRET_HEADERS.iter().any(|word| name.contains(word))
        }
        // A helper that is a script may spell the password out, or take it from elsewhere.
        "helper" => value.split("password=").skip(1).any(|rest| {
            !rest.trim_start_matches(['"', '\'']).starts_with(['$', '`', '%', ';', ' '])
        }),
        _ => SECRET_KEYS.iter().any(|end| key.ends_with(end)) || has_address_with_login(value),
    }
}

pub(crate) fn has_address_with_login(text: &str) -> bool {
    text.split("://").skip(1).any(has_login)
}

/// `address` has no scheme. Git expands no variable in one, so every password is real.
fn has_login(address: &str) -> bool {
    let authority = address.split(|it: char| it == '/' || it.is_whitespace()).next();
    let login = authority.and_then(|it| it.rsplit_once('@'));
    let is_token = |it: &str| it.len() >= MIN_TOKEN && it.contains(|it: char| it.is_ascii_digit());
    login.is_some_and(|(login, _)| login.contains(':') || is_token(login))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: &str = "https://me:WORD@example.invalid/a";

    fn place(file: &str, text: &str) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(folder.path().join("HEAD"), "").unwrap();
        fs::write(file, text).unwrap();
        GitSecret::find(folder.path()).map(|it| it.place)
    }

    #[test]
    fn a_login_in_any_form_is_a_secret_and_is_named_by_its_key() {
        let token = "0123456789abcdef".repeat(2);
        for (text, expected) in [
            (&*format!("[remote \"a\"]\nurl = {ADDRESS}"), "remote.url"),
            (&format!("[url \"https://{token}@example.invalid/\"]\ninsteadOf = a:"), "an address"),
            ("[http]\nextraHeader = Authorization: basic YTpi", "http.extraheader"),
            ("[http]\nextraHeader = X-Vault-Pass: word", "http.extraheader"),
            ("[http]\nproxy = me:word@example.invalid:8080", "http.proxy"),
            ("[credential]\nhelper = \"!f() { echo password=word; }; f\"", "credential.helper"),
            ("[github]\noauthToken = a", "github.oauthtoken"),
        ] {
            assert_eq!(place("config", text), Some(format!("{expected} in \"config\"")));
        }
    }

    #[test]
    fn a_setting_that_only_looks_like_one_is_no_secret() {
        for text in [
            "[http]\nextraHeader =\nextraHeader = X-Trace: 1\nproxy = example.invalid:8080",
            "[hooks]\nbypass = yes\ncheckSecret = false",
            "[credential]\nhelper = \"!f() { printf 'password='; pass show git; }; f\"",
            "[remote \"a\"]\nurl = https://a-rather-long-name-of-an-organisation@example.invalid/a",
            "[credential]\nhelper = \"!f() { echo password=\\\"$TOKEN\\\"; }; f\"",
            "[remote \"a\"]\nurl = ssh://git@example.invalid:22/a@b",
            "[remote \"a\"]\nurl = https://example.invalid:8443\n[user]\nemail = a@b",
        ] {
            assert_eq!(place("config", text), None, "{text}");
        }
    }

    #[test]
    fn each_file_in_which_git_keeps_a_login_is_searched() {
        let files =
            ["creds", "private.inc", "modules/libs/a/config", "worktrees/w/config.worktree"];
        files.into_iter().for_each(|file| assert!(place(file, ADDRESS).is_some(), "{file}"));
        let pull = format!("0 1 A\tpull {ADDRESS} main: Fast-forward");
        for file in ["logs/HEAD", "logs/refs/heads/a/b"] {
            assert_eq!(place(file, &pull), Some(format!("an address in {file:?}")));
        }
        assert_eq!(place("COMMIT_EDITMSG", ADDRESS), None);
        assert_eq!(place("logs/HEAD", &format!("0 1 A\tcommit: Parse {ADDRESS}")), None);
        assert_eq!(place("refs/heads/config", ADDRESS), None);
    }
}
