//! The files that a shell, an editor, an agent, git or CI runs without being asked.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::disk::names;

/// Files and folders, at any depth. Each agent's profile adds its own.
const NAMES: &[&str] = &[
    ".envrc",
    ".autoenv",
    ".mise.toml",
    "mise.toml",
    "mise.local.toml",
    ".vscode",
    ".zed",
    ".devcontainer",
    ".devcontainer.json",
    ".dir-locals.el",
    ".exrc",
    ".nvim.lua",
    ".git",
    ".githooks",
    ".husky",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    "lefthook-local.yml",
    ".buildkite",
    ".circleci",
    ".gitlab-ci.yml",
    ".travis.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "Jenkinsfile",
];
/// Folders, each within another.
const PAIRS: &[(&str, &str)] = &[
    (".github", "workflows"),
    (".github", "actions"),
    (".forgejo", "workflows"),
    (".gitea", "workflows"),
];
/// Agents keep whole trees under these names in their settings folders.
const BULK: [&[u8]; 2] = [b"node_modules", b"worktrees"];

static ALL_NAMES: LazyLock<HashSet<&[u8]>> = LazyLock::new(|| {
    let agents = ringclaw_proxy::config::settings_names();
    NAMES.iter().copied().chain(agents).map(str::as_bytes).collect()
});

pub(super) fn runs_unasked(path: &[u8]) -> bool {
    let (mut runs, mut outer) = (false, &b""[..]);
    for name in names(path) {
        let is_pair = PAIRS.iter().any(|(a, b)| (a.as_bytes(), b.as_bytes()) == (outer, name));
        runs = is_pair || ALL_NAMES.contains(name) || (runs && !BULK.contains(&name));
        outer = name;
    }
    runs
}

/// Whether a folder of this name has to be entered to find such files.
pub(super) fn leads_to_some(name: &[u8]) -> bool {
    PAIRS.iter().any(|(outer, _)| outer.as_bytes() == name)
}

/// Whether a path is git's own bookkeeping, which leaves out its config and its hooks.
pub(super) fn is_bookkeeping(path: &[u8]) -> bool {
    match names(path).skip_while(|name| name != b".git").nth(1) {
        None | Some(b"config" | b"config.worktree") => false,
        Some(b"hooks") => path.ends_with(b".sample"),
        Some(_) => true,
    }
}
