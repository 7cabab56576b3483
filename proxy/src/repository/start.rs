//! Finds where a session starts. Only what the user's branches, tags and remote branches reach can be named.

use std::path::Path;

use super::base::{Source, marker_around};
use super::exposure::Exposure;
use super::git::GitError;
use super::host::{HostRepository, UserRefs};
use super::mirror::Contents;
use super::objects;
use crate::Home;
use crate::policy::StartPoint;

/// Where a typed name is looked for, in order. A session's bare ID stands for its branch.
const PREFIXES: [&str; 6] = [
    "refs/heads/",
    "refs/tags/",
    "refs/remotes/",
    "refs/remotes/origin/",
    "",
    "refs/heads/ringclaw/",
];

/// No message repeats what was typed, or names a folder, so a group may read it.
#[derive(Debug, thiserror::Error)]
pub enum NoStart {
    #[error(
        "The repository has no such branch, tag or commit. Check the name, or fetch it on the host first."
    )]
    Unknown,
    #[error("Several names differ from that one only in their capitals. Type it exactly.")]
    Ambiguous,
    #[error("The repository has no commit yet.")]
    Empty,
    #[error("This folder is not in a git repository, so it has no branch to start from.")]
    NoRepository,
    #[error("An agent that works in place can write this repository. End its session first.")]
    Exposed,
    #[error("Git could not read the repository. Run `git status` there on the host to see why.")]
    Git(#[from] GitError),
}

/// A start point as the repository has it now.
#[derive(Default)]
pub(super) struct Base {
    /// The branch that the session follows.
    pub(super) branch: Option<String>,
    pub(super) commit: Option<String>,
    pub(super) is_mirrored: bool,
}

impl StartPoint {
    /// Finds a branch, a remote branch, a tag or a commit. It blocks.
    pub fn find(home: &Home, workspace: &Path, typed: &str) -> Result<Self, NoStart> {
        let typed = typed.trim().trim_matches(['`', '"', '“', '”']);
        if typed == "HEAD" {
            return Self::usual(home, workspace);
        }
        let (source, user, contents) = look(home, workspace)?;
        let fetched = contents.refs().into_keys().filter(|name| !contents.user.contains_key(name));
        let names = Vec::from_iter(user.all.keys().cloned().chain(fetched));
        let reference = named(&names, typed)?;
        let is_id =
            (4..=64).contains(&typed.len()) && typed.bytes().all(|it| it.is_ascii_hexdigit());
        // Git sees only a name that it has listed itself, or hex digits.
        let commit = match &reference {
            Some(name) if is_branch(name) => source.at_branch(name, &user, &contents).commit,
            Some(tag) => source.host.commit(tag)?,
            None if is_id => source.reachable(&typed.to_ascii_lowercase(), &user)?,
            None => None,
        };
        Ok(Self { reference, commit: commit.ok_or(NoStart::Unknown)? })
    }

    /// Where a session starts if nobody names a place. It blocks.
    pub fn usual(home: &Home, workspace: &Path) -> Result<Self, NoStart> {
        let (source, user, contents) = look(home, workspace)?;
        let Base { branch, commit, .. } = source.at_head(&user, &contents)?;
        Ok(Self { reference: branch, commit: commit.ok_or(NoStart::Empty)? })
    }
}

fn look(home: &Home, workspace: &Path) -> Result<(Source, UserRefs, Contents), NoStart> {
    let marker = marker_around(workspace).ok_or(NoStart::NoRepository)?;
    if Exposure::of(home, &marker) == Exposure::Now {
        return Err(NoStart::Exposed);
    }
    let source = Source::new(home, HostRepository::around(workspace)?, false);
    let (user, contents) = (source.host.refs()?, source.mirror.contents()?);
    Ok((source, user, contents))
}

/// A phone may have changed the capitals, so those count only if they tell two names apart.
fn named(names: &[String], typed: &str) -> Result<Option<String>, NoStart> {
    let wanted = PREFIXES.map(|prefix| format!("{prefix}{typed}"));
    if let Some(exact) = wanted.iter().find(|name| names.contains(name)) {
        return Ok(Some(exact.clone()));
    }
    for wanted in wanted.map(|name| name.to_lowercase()) {
        match Vec::from_iter(names.iter().filter(|name| name.to_lowercase() == wanted))[..] {
            [] => {}
            [only] => return Ok(Some(only.clone())),
            _ => return Err(NoStart::Ambiguous),
        }
    }
    Ok(None)
}

fn is_branch(reference: &str) -> bool {
    !reference.starts_with("refs/tags/")
}

impl Source {
    /// `None` if the user has dropped that branch or commit since it was chosen.
    pub(super) fn at(
        &self,
        start: &StartPoint,
        user: &UserRefs,
        contents: &Contents,
    ) -> Result<Option<Base>, GitError> {
        let base = match start.reference.as_ref().filter(|name| is_branch(name)) {
            Some(name) => self.at_branch(name, user, contents),
            None => Base { commit: self.reachable(&start.commit, user)?, ..Base::default() },
        };
        Ok(base.commit.is_some().then_some(base))
    }

    pub(super) fn at_head(&self, user: &UserRefs, contents: &Contents) -> Result<Base, GitError> {
        Ok(match &user.current {
            Some(current) => self.at_branch(current, user, contents),
            None => Base { commit: self.host.commit("HEAD")?, ..Base::default() },
        })
    }

    pub(super) fn at_branch(&self, name: &str, user: &UserRefs, contents: &Contents) -> Base {
        let own = user.all.get(name);
        let is_level = contents.user.get(name) == own;
        let newest = is_level.then(|| self.newest(name, user, contents)).flatten();
        Base {
            branch: Some(name.into()),
            is_mirrored: newest.is_some(),
            commit: newest.or(own.cloned()),
        }
    }

    /// The commit with this id, unless only a stash, a reflog or nothing at all leads to it.
    fn reachable(&self, id: &str, user: &UserRefs) -> Result<Option<String>, GitError> {
        let Some(commit) = self.host.commit(id)? else { return Ok(None) };
        let head = self.host.commit("HEAD")?;
        let beyond = objects::range([&commit], user.all.values().chain(&head));
        Ok(objects::commits(&self.host.git(), &beyond)?.is_empty().then_some(commit))
    }
}
