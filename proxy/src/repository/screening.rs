//! Keeps secrets out of the ignored settings and scripts that a clone gets.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstNode, CstRootNode};

use super::tree::Tree;
use crate::git_secret::{GitSecret, has_address_with_login};
use crate::secret_settings::{has_token_in_path, is_secret_value, sets_secret, spells_out_secret};
use crate::sensitive::{self, holds_secret};
use crate::store::remove_tree;

/// Files with these extensions give values to names.
const ASSIGNING: [&str; 4] = ["cfg", "conf", "ini", "toml"];
/// Within a carried folder, these hold its scripts and its settings. The rest is installed packages.
const SCRIPTS: [&str; 3] = ["bin", ".bin", "Scripts"];
const SETTINGS: [&str; 4] = ["etc", "conf", ".config", ".bundle"];
/// Python runs these at each start. Each may be a file or a folder.
const START_UP: [&str; 2] = ["sitecustomize", "usercustomize"];
/// Where pip records the address that it installed a package from.
const ORIGIN: &str = "direct_url.json";
/// How much of a file is searched for a secret, in bytes.
const MAX_READ: u64 = 4 << 20;

/// Screens a carried folder's copy, which no agent has had yet. Gives the files that it has removed.
pub(super) fn remove_secrets(tree: &Tree, copy: &Path) -> io::Result<Vec<String>> {
    let mut removed = remove_git_logins(tree, copy)?;
    for path in own_files(tree, copy)? {
        let file = copy.join(&path);
        if path.extension().is_some_and(|it| it == "pyc") {
            // Any compiled script hides its secrets from the search, and Python compiles it again.
            fs::remove_file(file)?;
        } else if is_secret_file(&file, &path, is_in(&path, &SCRIPTS))? {
            let rest = activation_without_secrets(&file);
            fs::remove_file(&file)?;
            rest.map_or(Ok(()), |rest| fs::write(file, rest))?;
            removed.push(path.to_string_lossy().into_owned());
        }
    }
    removed.sort();
    Ok(removed)
}

fn is_in(path: &Path, folders: &[&str]) -> bool {
    folders.iter().any(|name| path.starts_with(name))
}

/// The files that the user or an installer may have written, as paths within the copy.
fn own_files(tree: &Tree, copy: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let paths = tree.entries.iter().map(|entry| &entry.path).filter(|it| is_pythons_setting(it));
    let is_file = |path: &&PathBuf| copy.join(path).symlink_metadata().is_ok_and(|it| it.is_file());
    let mut files = BTreeSet::from_iter(paths.filter(is_file).cloned());
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(copy.join(&folder))? {
            let entry = entry?;
            let (kind, path) = (entry.file_type()?, folder.join(entry.file_name()));
            if kind.is_dir() {
                // A Node package may have any name.
                let is_own = (is_in(&path, &SCRIPTS) || is_in(&path, &SETTINGS))
                    && !entry.path().join("package.json").exists();
                folders.extend(is_own.then_some(path));
            } else if kind.is_file() {
                files.insert(path);
            }
        }
    }
    Ok(files)
}

/// A Python environment keeps some of its settings among the packages.
fn is_pythons_setting(path: &Path) -> bool {
    let is_start_up =
        |step: &Path| step.file_prefix().is_some_and(|name| START_UP.iter().any(|it| name == *it));
    // Elsewhere, a file with this ending holds a model's weights.
    let is_path_file = path.extension().is_some_and(|it| it == "pth")
        && path.parent().is_some_and(|it| it.ends_with("site-packages"));
    is_path_file || path.ends_with(ORIGIN) || path.ancestors().any(is_start_up)
}

/// Whether a package was fetched with a token, wherever the address has it.
fn is_private_origin(record: &[u8]) -> bool {
    let record: serde_json::Value = serde_json::from_slice(record).unwrap_or_default();
    let address =
        record.get("url").and_then(|it| it.as_str()).filter(|it| !it.starts_with("file:"));
    // Pip leaves a variable's name in the place of its value.
    let has_login = |it: &str| !it.contains("}@") && has_address_with_login(it);
    address.is_some_and(|it| it.contains('?') || has_login(it) || has_token_in_path(it))
}

/// A package that was installed from git may have its git folder, with the login that fetched it.
fn remove_git_logins(tree: &Tree, copy: &Path) -> io::Result<Vec<String>> {
    let heads = tree.entries.iter().filter(|it| it.path.ends_with("HEAD"));
    let mut removed = Vec::new();
    for folder in heads.filter_map(|it| it.path.parent()).filter(|it| it.parent().is_some()) {
        let path = copy.join(folder);
        if path.join("objects").is_dir() && GitSecret::find(&path).is_some() {
            remove_tree(&path)?;
            removed.push(folder.to_string_lossy().into_owned());
        }
    }
    Ok(removed)
}

/// People add variables to an environment's `activate`, which is of use without them.
fn activation_without_secrets(file: &Path) -> Option<String> {
    let text = fs::read_to_string(file).ok().filter(|_| file.ends_with("bin/activate"))?;
    let (secrets, rest): (Vec<_>, Vec<_>) = text
        .split_inclusive('\n')
        .partition(|line| is_secret("activate".as_ref(), line.as_bytes()));
    let is_whole = |line: &&str| {
        line.starts_with("export ")
            && shlex::split(line).is_some()
            && !line.trim_end().ends_with('\\')
    };
    Some(rest.concat()).filter(|rest| {
        secrets.iter().all(is_whole) && !is_secret("activate".as_ref(), rest.as_bytes())
    })
}

fn is_secret_file(file: &Path, within: &Path, is_among_scripts: bool) -> io::Result<bool> {
    let (mut file, mut content) = (fs::File::open(file)?.take(1024), Vec::new());
    file.read_to_end(&mut content)?;
    // A package has installed each program, and may have called it `get-token`.
    let is_program =
        is_among_scripts && file.get_ref().metadata()?.permissions().mode() & 0o111 != 0;
    if is_program && content.contains(&0) {
        return Ok(false);
    }
    file.set_limit(MAX_READ);
    file.read_to_end(&mut content)?;
    Ok(match is_program && content.starts_with(b"#!") {
        true => holds_secret(&content) || spells_out_secret(&String::from_utf8_lossy(&content)),
        false => {
            is_secret(within, &content) || (within.ends_with(ORIGIN) && is_private_origin(&content))
        }
    })
}

/// `path` starts at the folder that is copied.
pub(super) fn is_secret(path: &Path, content: &[u8]) -> bool {
    let bytes = path.as_os_str().as_bytes();
    let assigns = path.extension().is_some_and(|end| ASSIGNING.iter().any(|it| end == *it))
        || String::from_utf8_lossy(bytes).to_lowercase().contains("activate");
    let text = String::from_utf8_lossy(content);
    sensitive::is_secret(bytes, content)
        || spells_out_secret(&text)
        || (assigns && sets_secret(&text))
}

/// JSON without the values that are secret, if it has any. The rules beside them must still hold.
pub(super) fn json_without_secrets(content: &[u8]) -> Option<Vec<u8>> {
    let root = CstRootNode::parse(str::from_utf8(content).ok()?, &ParseOptions::default()).ok()?;
    let text = |node: &CstNode| node.as_string_lit()?.decoded_value().ok();
    let (mut nodes, mut has_removed) = (Vec::from_iter(root.value()), false);
    while let Some(node) = nodes.pop() {
        for entry in node.as_object().map(|it| it.properties()).unwrap_or_default() {
            let (name, value) = (entry.decoded_name().unwrap_or_default(), entry.value());
            if value.as_ref().and_then(text).is_some_and(|it| is_secret_value(&name, &it)) {
                entry.remove();
                has_removed = true;
            } else {
                nodes.extend(value);
            }
        }
        let mut flag = String::new();
        for item in node.as_array().map(|it| it.elements()).unwrap_or_default() {
            let own = text(&item).unwrap_or_default();
            let is_argument = flag.starts_with("--") && !own.starts_with('-');
            let is_secret = holds_secret(own.as_bytes())
                || spells_out_secret(&own)
                || (is_argument && is_secret_value(&flag, &own))
                || own.split_once('=').is_some_and(|(name, value)| {
                    name.starts_with("--") && is_secret_value(name, value)
                });
            flag = own;
            if is_secret {
                item.remove();
                has_removed = true;
            } else {
                nodes.push(item);
            }
        }
    }
    has_removed.then(|| root.to_string().into())
}

#[test]
fn scripts_and_arguments_lose_their_secrets() {
    let folder = tempfile::tempdir().unwrap();
    let (bin, key) = (folder.path().join("bin"), "export DB_PASSWORD=hunter2222\n");
    fs::create_dir(&bin).unwrap();
    let files = [("activate", ""), ("run", "#!/bin/sh\n"), ("env.sh", "")];
    files
        .iter()
        .for_each(|(name, top)| fs::write(bin.join(name), format!("{top}A=b\n{key}")).unwrap());
    fs::set_permissions(bin.join("run"), fs::Permissions::from_mode(0o755)).unwrap();
    remove_secrets(&Tree::list(folder.path()).unwrap(), folder.path()).unwrap();
    let left = files.map(|(name, _)| fs::read_to_string(bin.join(name)).ok());
    assert_eq!(left, [Some("A=b\n".into()), None, None]);

    let json = br#"["--api-key","abcdef","--token=abcdef","--port","80","Bash(PGPASSWORD=hunter2222 psql:*)"]"#;
    let left: Vec<String> = serde_json::from_slice(&json_without_secrets(json).unwrap()).unwrap();
    assert_eq!(left, ["--api-key", "--port", "80"]);
}

#[test]
fn an_environment_loses_each_setting_with_a_secret_and_keeps_the_rest() {
    let origin = |address: &str| format!(r#"{{"url": "{address}"}}"#);
    let script = || "import os; os.putenv('API_KEY', 'hunter2222')".to_owned();
    for (name, text, stays) in [
        ("sitecustomize.py", script(), false),
        ("sitecustomize.py", "import coverage".into(), true),
        ("sitecustomize.pyc", "compiled".into(), false),
        ("usercustomize/__init__.py", script(), false),
        ("keys.pth", script(), false),
        ("package/weights.pth", script(), true),
        ("package/__pycache__/a.pyc", "compiled".into(), true),
        ("a/direct_url.json", origin("https://example.invalid/a.whl?private_token=a"), false),
        (
            "a/direct_url.json",
            origin(&format!("https://{}@example.invalid", "a1".repeat(20))),
            false,
        ),
        ("a/direct_url.json", origin("https://example.invalid/x7Kq2mZ9pLa4Bc/a.whl"), false),
        ("a/direct_url.json", origin("https://${USER}:${TOKEN}@example.invalid/a.git"), true),
        ("a/direct_url.json", origin("ssh://git@example.invalid/a.git"), true),
        ("a/direct_url.json", origin("file:///code/x7Kq2mZ9pLa4Bc"), true),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("lib/python3/site-packages").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, &text).unwrap();
        remove_secrets(&Tree::list(folder.path()).unwrap(), folder.path()).unwrap();
        assert_eq!(file.exists(), stays, "{name}: {text}");
    }
}
