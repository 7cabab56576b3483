//! Bare repositories of ours, and the copying of objects between repositories.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::git::{Git, GitError};
use crate::store;

/// Each ref's full name, and the id of its object.
pub(super) type Refs = BTreeMap<String, String>;

/// What every repository that shares the user's objects must agree on.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Format {
    pub(super) hash: String,
    /// A partial clone lacks objects that its remote has promised.
    pub(super) is_partial: bool,
}

impl Format {
    /// The start of a config for such a repository.
    pub(super) fn config(&self) -> String {
        let partial = if self.is_partial { "\tpartialClone = origin\n" } else { "" };
        format!(
            "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectFormat = {}\n{partial}",
            self.hash
        )
    }
}

/// Makes a bare repository, from which no `git gc` ever removes an object.
pub(super) fn create_bare(folder: &Path, format: &Format) -> io::Result<()> {
    let ours =
        "\tpreciousObjects = true\n[core]\n\tbare = true\n[uploadpack]\n\tallowFilter = true\n";
    let config = format.config() + ours;
    if fs::read_to_string(folder.join("config")).is_ok_and(|old| old == config) {
        return Ok(());
    }
    ["objects/info", "objects/pack", "refs"]
        .iter()
        .try_for_each(|it| store::create_private(folder.join(it)))?;
    fs::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
    store::replace(&folder.join("config"), config.as_bytes())
}

/// Replaces all of a repository's refs at once.
pub(super) fn write_refs(folder: &Path, refs: &Refs) -> io::Result<()> {
    let lines: String = refs.iter().flat_map(|(name, id)| [id, " ", name, "\n"]).collect();
    store::replace(&folder.join("packed-refs"), lines.as_bytes())
}

/// Sets the commits at which a repository's history stops.
pub(super) fn write_shallow(folder: &Path, commits: &str) -> io::Result<()> {
    match (folder.join("shallow"), commits) {
        (file, _) if fs::read_to_string(&file).unwrap_or_default() == commits => Ok(()),
        (file, "") => fs::remove_file(file),
        (file, _) => store::replace(&file, commits.as_bytes()),
    }
}

/// What `wanted` reach and `known` do not, as git reads that on its standard input.
pub(super) fn range<'a>(
    wanted: impl IntoIterator<Item = &'a String>,
    known: impl IntoIterator<Item = &'a String>,
) -> String {
    let wanted = wanted.into_iter().flat_map(|id| ["", id, "\n"]);
    wanted.chain(known.into_iter().flat_map(|id| ["^", id, "\n"])).collect()
}

/// The commits in a [`range`], newest first. Git passes over an id that it does not have.
pub(super) fn commits(git: &Git, range: &str) -> Result<Vec<String>, GitError> {
    let list =
        git.feed(&["rev-list", "--ignore-missing", "--date-order", "--stdin"], range.as_bytes())?;
    Ok(String::from_utf8_lossy(&list).lines().map(Into::into).collect())
}

/// Copies the objects in a [`range`] into one new pack, and gives the id in that pack's name.
pub(super) fn copy(from: &Git, to: &Git, range: &str, format: &Format) -> Result<String, GitError> {
    let mut pack = vec!["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"];
    let mut index = vec!["index-pack", "--stdin"];
    if format.is_partial {
        pack.push("--missing=allow-any");
        index.push("--promisor");
    }
    let name = from
        .stream(&pack, range.as_bytes(), |pack| to.clone().within(COPY_LIMIT).feed(&index, pack))?;
    Ok(String::from_utf8_lossy(&name).split_whitespace().last().unwrap_or_default().into())
}

/// A whole history can take this long.
const COPY_LIMIT: std::time::Duration = std::time::Duration::from_secs(60 * 60);

pub(super) fn is_ancestor(git: &Git, older: &str, newer: &str) -> bool {
    older == newer || git.run(&["merge-base", "--is-ancestor", older, newer]).is_ok()
}
