//! Bare repositories of ours, and the copying of objects between repositories.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::git::{Git, GitError};
use crate::store;

/// A whole history can take this long.
const COPY_LIMIT: Duration = Duration::from_secs(60 * 60);
/// The default of git's `transfer.unpackLimit`.
const MIN_PACKED: u32 = 100;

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
    from.stream(&pack_command(format), range.as_bytes(), |pack| keep_pack(to, pack, format))
}

/// Copies the objects in a [`range`] into the user's repository, and stores a few as loose files, as
/// a fetch does. With a pack for each turn, their git would repack everything after 50 turns.
pub(super) fn deliver(from: &Git, to: &Git, range: &str, format: &Format) -> Result<(), GitError> {
    from.stream(&pack_command(format), range.as_bytes(), |mut rest| {
        // A pack begins with its signature, its version and its number of objects.
        let mut header = [0; 12];
        rest.read_exact(&mut header)?;
        let ([.., a, b, c, d], pack) = (header, header.chain(rest));
        // Only a pack can say that a partial clone's remote has what it lacks.
        if format.is_partial || u32::from_be_bytes([a, b, c, d]) >= MIN_PACKED {
            return keep_pack(to, pack, format).map(drop);
        }
        // By default git waits for the disk only for a pack.
        let synced = "'core.fsync'='loose-object' 'core.fsyncMethod'='batch'";
        let to = to.clone().with("GIT_CONFIG_PARAMETERS", synced);
        to.feed(&["unpack-objects", "-q"], pack).map(drop)
    })
}

fn pack_command(format: &Format) -> Vec<&'static str> {
    let command = ["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"];
    command.into_iter().chain(format.is_partial.then_some("--missing=allow-any")).collect()
}

fn keep_pack(git: &Git, pack: impl Read + Send, format: &Format) -> Result<String, GitError> {
    let command = ["index-pack", "--stdin"].into_iter();
    let command = Vec::from_iter(command.chain(format.is_partial.then_some("--promisor")));
    let name = git.clone().within(COPY_LIMIT).feed(&command, pack)?;
    Ok(String::from_utf8_lossy(&name).split_whitespace().last().unwrap_or_default().into())
}

pub(super) fn is_ancestor(git: &Git, older: &str, newer: &str) -> bool {
    older == newer || git.run(&["merge-base", "--is-ancestor", older, newer]).is_ok()
}
