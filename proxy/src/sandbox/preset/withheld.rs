//! Finds the files among a toolchain's that are the user's own, and must stay out of a sandbox.
//!
//! A package's files are never classified, since many hold sample keys or certificates.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::secrets::is_secret;
use crate::sensitive::holds_secret;

/// The largest script or settings file that is searched, in bytes. A larger one counts as a secret.
const MAX_SEARCHED: u64 = 1 << 20;
/// How much of a Python package's sorted list of files is read. Its programs come first.
const RECORD_HEAD: u64 = 8 << 10;
/// A shorter value is taken for a setting, whatever its name.
const MIN_SECRET: usize = 8;

/// Where a user keeps settings and variables within an environment or an installed version.
const SETTINGS: &str = ".condarc condarc pip.conf uv.toml pipx_metadata.json uv-receipt.toml \
    etc/npmrc conda-meta/history conda-meta/state bin/activate bin/activate.csh bin/activate.fish \
    bin/postactivate bin/preactivate";
const HOOK_FOLDERS: &str = "etc/conda/activate.d etc/conda/deactivate.d etc/conda/env_vars.d";

/// The settings with a secret in `root`, and in the environments that it holds in `envs`.
pub(super) fn in_environment(root: &Path) -> Vec<PathBuf> {
    let roots = folders_in(&root.join("envs")).chain([root.to_owned()]);
    let files = roots.flat_map(|root| {
        let hooks = HOOK_FOLDERS.split(' ').flat_map(|it| paths_in(&root.join(it)));
        Vec::from_iter(hooks.chain(SETTINGS.split_whitespace().map(|it| root.join(it))))
    });
    files.filter(|file| has_secret(file)).collect()
}

/// The same for a manager's folder, which holds environments as `NAME` or `NAME/VERSION`.
pub(super) fn in_store(folder: &Path) -> Vec<PathBuf> {
    let named = Vec::from_iter(folders_in(folder));
    let versions = named.iter().filter(|it| !it.join("bin").is_dir()).flat_map(|it| folders_in(it));
    versions.chain(named.iter().cloned()).flat_map(|root| in_environment(&root)).collect()
}

/// The files in the `bin` of `base` that are neither compiled, nor a Python package's, nor a known
/// tool's script without a secret.
pub(super) fn in_user_base(base: &Path, is_tool: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let own = paths_in(&base.join("bin")).filter(|it| !it.is_symlink() && !is_compiled(it));
    let mut own = Vec::from_iter(own);
    let installed = if own.is_empty() { BTreeSet::new() } else { installed_programs(base) };
    own.retain(|path| {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        !installed.contains(name) && (!is_tool(name) || has_secret(path))
    });
    own
}

/// Whether a program is a script of the user's with a secret in it.
pub(super) fn is_secret_script(program: &Path) -> bool {
    let is_packaged = program.iter().any(|part| part == "node_modules" || part == "site-packages");
    !is_packaged && !is_compiled(program) && has_secret(program)
}

/// Whether an address has a token as a step of its path, as some registries' have.
pub(super) fn has_token_in_path(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let address = rest.split([' ', '"', '\'', '\n', ',', '|']).next().unwrap_or_default();
        let steps = address.split('/');
        steps.clone().zip(steps.skip(1)).any(|(before, step)| {
            let is_announced = ["t", "auth", "priv", "token"].contains(&before);
            // A package's file has a jumbled name too, with dots in it.
            let is_word = step.len() >= 12 && !step.contains(['.', ':']);
            is_word && (is_announced || is_jumbled(step))
        })
    })
}

/// A name changes between digits, small letters and capitals far less often than a token does.
fn is_jumbled(step: &str) -> bool {
    let changes = |[a, b]: &&[u8; 2]| {
        let are_both = a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric();
        (are_both && a.is_ascii_digit() != b.is_ascii_digit())
            || (a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    step.as_bytes().array_windows().filter(changes).count() >= 4
}

fn has_secret(file: &Path) -> bool {
    let Some(bytes) = head(file, MAX_SEARCHED + 1) else { return false };
    let text = String::from_utf8_lossy(&bytes);
    bytes.len() as u64 > MAX_SEARCHED
        || holds_secret(&bytes)
        || has_token_in_path(&text)
        || sets_secret(&text)
}

/// Whether a script or a settings file gives a literal value to a name that says it is a secret.
fn sets_secret(text: &str) -> bool {
    text.lines().any(|line| {
        let is_gap = |it: char| it.is_whitespace() || "=:\"',;".contains(it);
        let words = line.split(is_gap).filter(|word| !word.is_empty());
        let is_set = |name: &str| {
            // Fish and csh set a variable with no sign between its name and its value.
            line.trim_start().starts_with("set") || line.contains(['=', ':']) && !name.contains('$')
        };
        words.clone().zip(words.skip(1)).any(|(name, value)| {
            let is_literal =
                !value.contains(['$', '`', '(']) && !value.starts_with(['/', '~', '-']);
            let is_value = is_literal && value.len() >= MIN_SECRET;
            is_value
                && !line.trim_start().starts_with("# ")
                && is_set(name)
                && is_secret(name, value)
        })
    })
}

fn installed_programs(base: &Path) -> BTreeSet<String> {
    let packages = paths_in(&base.join("lib")).flat_map(|it| paths_in(&it.join("site-packages")));
    let records = packages.filter(|it| it.extension().is_some_and(|it| it == "dist-info"));
    let mut names = BTreeSet::new();
    for record in records.filter_map(|it| head(&it.join("RECORD"), RECORD_HEAD)) {
        let record = String::from_utf8_lossy(&record);
        let programs =
            record.lines().filter_map(|it| it.strip_prefix("../../../bin/")?.split_once(','));
        names.extend(programs.map(|(name, _)| name.to_owned()));
    }
    names
}

fn is_compiled(file: &Path) -> bool {
    head(file, 4).is_some_and(|start| start == b"\x7fELF")
}

fn head(file: &Path, most: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.is_file().then(|| File::open(file))?.ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub(super) fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    paths_in(folder).filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_dir()))
}
