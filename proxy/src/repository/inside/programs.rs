//! Keeps git from running the programs that a clone's config names.

use crate::repository::git::{Git, GitError, or_nothing};

/// Returns git with each filter and each hook of the config turned off. An agent can set these with
/// an edit, so they would run commands that nobody was asked about.
pub(super) fn without_programs(git: Git) -> Result<Git, GitError> {
    let keys =
        or_nothing(git.run(&["config", "-z", "--name-only", "--get-regexp", r"^(filter|hook)\."]))?;
    let keys = String::from_utf8(keys).map_err(std::io::Error::other)?;
    let mut settings = Vec::new();
    for (section, _) in keys.split('\0').filter_map(|key| key.rsplit_once('.')) {
        let off: &[_] = match section.starts_with("filter") {
            true => &[("clean", ""), ("smudge", ""), ("process", ""), ("required", "false")],
            false => &[("enabled", "false")],
        };
        let section = section.replace('\'', r"'\''");
        settings.extend(off.iter().map(|(key, value)| format!("'{section}.{key}'='{value}'")));
    }
    Ok(git.with("GIT_CONFIG_PARAMETERS", settings.join(" ")))
}
