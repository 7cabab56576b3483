//! Finds the files among a toolchain's that are the user's own, and must stay out of a sandbox.
//!
//! A package's files are never classified, since many hold sample keys or certificates.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::files::{folders_in, head, paths_in};
use crate::secret_settings::sets_secret;
use crate::sensitive::holds_secret;

/// The largest script or settings file that is searched, in bytes. A larger one counts as a secret.
const MAX_SEARCHED: u64 = 1 << 20;
/// How much of a Python package's sorted list of files is read. Its programs come first.
const RECORD_HEAD: u64 = 8 << 10;

/// Where a user keeps settings and variables within an environment or an installed version.
const SETTINGS: &str = ".condarc condarc pip.conf uv.toml pipx_metadata.json uv-receipt.toml \
    etc/npmrc conda-meta/history conda-meta/state bin/activate bin/activate.csh bin/activate.fish \
    bin/postactivate bin/preactivate";
const HOOK_FOLDERS: &str = "etc/conda/activate.d etc/conda/deactivate.d etc/conda/env_vars.d";

/// The settings with a secret in an environment.
pub(super) fn in_environment(root: &Path) -> Vec<PathBuf> {
    let hooks = HOOK_FOLDERS.split(' ').flat_map(|it| paths_in(&root.join(it)));
    let files = hooks.chain(SETTINGS.split_whitespace().map(|it| root.join(it)));
    files.filter(|file| has_secret(file)).collect()
}

/// The same for a manager's folder, which holds environments as `NAME` or `NAME/VERSION`.
pub(super) fn in_store(folder: &Path) -> Vec<PathBuf> {
    let named = Vec::from_iter(folders_in(folder));
    let versions = named.iter().filter(|it| !it.join("bin").is_dir()).flat_map(|it| folders_in(it));
    versions.chain(named.iter().cloned()).flat_map(|root| in_environment(&root)).collect()
}

/// The files in the `bin` of `base` that are neither a Python package's nor a known tool without a
/// secret.
pub(super) fn in_user_base(base: &Path, is_tool: impl Fn(&str) -> bool) -> BTreeSet<PathBuf> {
    let installed = installed_programs(base);
    let is_own = |path: &PathBuf| {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        !installed.contains(name)
            && !path.is_symlink()
            && (!is_tool(name) || is_secret_script(path))
    };
    paths_in(&base.join("bin")).filter(is_own).collect()
}

/// Whether a program is a script of the user's with a secret in it.
pub(super) fn is_secret_script(program: &Path) -> bool {
    let is_packaged = program.iter().any(|part| part == "node_modules" || part == "site-packages");
    !is_packaged && !is_compiled(program) && has_secret(program)
}

fn has_secret(file: &Path) -> bool {
    let Some(bytes) = head(file, MAX_SEARCHED + 1) else { return false };
    bytes.len() as u64 > MAX_SEARCHED
        || holds_secret(&bytes)
        || sets_secret(&String::from_utf8_lossy(&bytes))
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
