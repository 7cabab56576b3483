//! The files that a shell, an editor, an agent, git or CI runs without being asked.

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

static ALL_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let agents = ringclaw_proxy::config::settings_names();
    NAMES.iter().copied().chain(agents).collect()
});

/// A Mac's disk ignores case, so an editor there reads `.VSCode` too.
fn is(name: &[u8], known: &str) -> bool {
    name.eq_ignore_ascii_case(known.as_bytes())
}

pub(super) fn runs_unasked(path: &[u8]) -> bool {
    let (mut runs, mut outer) = (false, &b""[..]);
    for name in names(path) {
        let is_pair = PAIRS.iter().any(|(a, b)| is(outer, a) && is(name, b));
        let is_known = ALL_NAMES.iter().any(|known| is(name, known));
        runs = is_pair || is_known || (runs && !BULK.contains(&name));
        outer = name;
    }
    runs
}

/// Whether a folder of this name has to be entered to find such files.
pub(super) fn leads_to_some(name: &[u8]) -> bool {
    PAIRS.iter().any(|(outer, _)| is(name, outer))
}

/// Whether a path is git's own bookkeeping, which leaves out its config and its hooks.
pub(super) fn is_bookkeeping(path: &[u8]) -> bool {
    match names(path).skip_while(|name| name != b".git").nth(1) {
        None => false,
        Some(name) if is(name, "config") || is(name, "config.worktree") => false,
        Some(name) if is(name, "hooks") => path.ends_with(b".sample"),
        Some(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_another_case_runs_unasked_too() {
        for path in [".VSCode/tasks.json", ".GitHub/Workflows/ci.yml", ".git/HOOKS/pre-push"] {
            assert!(runs_unasked(path.as_bytes()) && !is_bookkeeping(path.as_bytes()), "{path}");
        }
        assert!(!runs_unasked(b"VSCode/tasks.json") && is_bookkeeping(b".git/HEAD"));
    }
}
