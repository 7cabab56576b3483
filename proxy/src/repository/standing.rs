//! How a session's work stands: how large it is, whether it is merged, and how far it is behind.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::branch::Branch;
use super::diff::Span;
use super::git::{Git, GitError};
use super::mirror::{self, Mirror};
use super::objects;
use super::work::{ChangeSize, Work};
use crate::policy::StartPoint;

#[derive(Clone, Copy, Default)]
pub struct Standing {
    /// What [`Branch::size`] gives.
    pub size: Option<ChangeSize>,
    /// Whether the branch has commits, all of which a base has now.
    pub is_merged: bool,
}

impl Branch {
    /// The size of `/diff all` when the branch last moved. It runs git only if the record lacks that.
    pub fn size(&self) -> Option<ChangeSize> {
        self.last_work()?.size().or_else(|| self.new_size())
    }

    fn new_size(&self) -> Option<ChangeSize> {
        // A proxy that is saving holds the lock for long, and then keeps the size itself.
        let turn = self.try_lock_work();
        let mut work = self.work().ok()?;
        self.measure(&mut work);
        _ = turn.map(|_turn| self.write_work(&work));
        work.size()
    }

    /// Puts the size into the record. If git fails, the next reader tries again.
    pub(super) fn measure(&self, work: &mut Work) {
        if work.size().is_none() {
            let size = self.changes(work, Span::All).ok().map(|change| change.size());
            work.measured = work.now.tip.clone().zip(size);
        }
    }

    /// How many commits of its base the branch lacks, if any, and the name of that base. It blocks.
    pub fn behind(&self) -> Option<(u64, String)> {
        let work = self.work().ok()?;
        let (tip, base) = (work.now.tip.as_ref()?, work.base_ref.as_ref()?);
        let newest = Vec::from_iter(with_origins(base).into_iter().chain(work.base.clone()));
        let ask = ["rev-list", "--count", "--ignore-missing", "--stdin"];
        let git = borrowing(&self.repository, &self.store());
        let count = git.feed(&ask, objects::range(&newest, [tip]).as_bytes()).ok()?;
        let count = String::from_utf8_lossy(&count).trim().parse().ok()?;
        (count > 0).then(|| (count, StartPoint::short(base).into()))
    }

    fn last_work(&self) -> Option<Work> {
        self.work().ok().or_else(|| self.pruned_work())
    }
}

/// How each branch stands, by its [`Branch::id`]. It blocks, and runs git once for each repository, or
/// twice if it finds any branch merged.
pub fn standings<'a>(branches: impl IntoIterator<Item = &'a Branch>) -> HashMap<String, Standing> {
    let (mut standings, mut by_repository) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (branch, work) in branches.into_iter().filter_map(|it| Some((it, it.last_work()?))) {
        let size = work.size().or_else(|| branch.new_size());
        standings.insert(branch.id.clone(), Standing { size, is_merged: false });
        if work.has_commits() {
            by_repository.entry(&branch.repository).or_default().push((branch, work));
        }
    }
    for id in by_repository.into_iter().flat_map(|(top, all)| merged_in(top, &all)).flatten() {
        standings.entry(id).or_default().is_merged = true;
    }
    standings
}

fn merged_in(repository: &Path, all: &[(&Branch, Work)]) -> Result<Vec<String>, GitError> {
    let mut bases = BTreeSet::new();
    for (_, work) in all {
        // Work that only another session's branch has is still waiting.
        let own = Vec::from_iter(work.base_refs().filter(|name| !is_a_sessions(name)));
        bases.extend(own.is_empty().then(|| "HEAD".into()).into_iter().chain(own));
    }
    // Only the mirror may know yet of a pull request that was merged on the server.
    let mut git = Git::at(repository);
    if let Some(mirror) = all.iter().find_map(|(branch, _)| Mirror::lending_to(&branch.store())) {
        let fetched = mirror.contents()?.fetched;
        bases.extend(Vec::from_iter(bases.iter().filter_map(|name| fetched.get(name).cloned())));
        git = borrowing(repository, &mirror.repository());
    }
    let tips =
        || all.iter().filter_map(|(branch, work)| Some((&branch.id, work.now.tip.as_ref()?)));
    let waiting = objects::commits(&git, &objects::range(tips().map(|it| it.1), &bases))?;
    let waiting: HashSet<_> = waiting.iter().collect();
    let rest = Vec::from_iter(tips().filter(|(_, tip)| !waiting.contains(tip)));
    if rest.is_empty() {
        return Ok(Vec::new());
    }
    // Git also passes over the commit of a branch that was deleted and collected.
    let present: HashSet<_> =
        mirror::present(&git, rest.iter().map(|it| it.1))?.into_iter().collect();
    Ok(rest.into_iter().filter(|(_, tip)| present.contains(*tip)).map(|it| it.0.clone()).collect())
}

/// The user's git, which also reads the objects of a bare repository of ours.
pub(super) fn borrowing(repository: &Path, lender: &Path) -> Git {
    let objects = lender.join("objects").display().to_string();
    // In quotes, a colon does not end the path.
    let quoted = format!("\"{}\"", super::clone::escaped(&objects));
    Git::at(repository).with("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted)
}

fn with_origins(name: &str) -> [String; 2] {
    [name.into(), super::base::at_origin(name)]
}

fn is_a_sessions(reference: &str) -> bool {
    let name = StartPoint::short(reference);
    let name = name.strip_prefix("origin/").unwrap_or(name);
    let id = name.strip_prefix("ringclaw/").or(name.strip_prefix("ringclaw-"));
    id.and_then(|id| id.get(..8)).is_some_and(|id| id.bytes().all(|it| it.is_ascii_hexdigit()))
}

impl Work {
    /// The refs that the branch may be merged into.
    pub(super) fn base_refs(&self) -> impl Iterator<Item = String> {
        self.base_ref.iter().chain(&self.next_base_ref).flat_map(|name| with_origins(name))
    }

    fn size(&self) -> Option<ChangeSize> {
        match &self.measured {
            Some((tip, size)) if Some(tip) == self.now.tip.as_ref() => Some(*size),
            _ => (self.now.tip == self.base && !self.has_commits()).then(ChangeSize::default),
        }
    }
}
