//! Decides what `ringclaw/ID` is to hold after a turn, and puts that in the user's repository.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};

use super::branch::Branch;
use super::git::GitError;
use super::host::{HostRepository, Settings, UserRefs};
use super::inside::Report;
use super::objects;
use super::review::{self, Objection};
use super::state::State;
use super::work::{Point, Work};
use super::{mirror, quoted};
use crate::Home;

/// The most new names for one branch.
const MAX_NAMES: u32 = 1000;
/// In the branch's folder: each commit that was made on it, one to a line.
const MADE: &str = "made";

#[derive(Debug, thiserror::Error)]
enum NotLanded {
    #[error("{0}. To go on, have the agent take that out of its commits, or send /undo")]
    Objection(#[from] Objection),
    #[error("{0}. Once that is put right, the next turn brings it over")]
    Git(#[from] GitError),
}

/// The user's repository as it is at the end of a turn.
pub(super) struct Landing<'a> {
    pub(super) host: &'a HostRepository,
    pub(super) settings: &'a Settings,
    pub(super) user: &'a UserRefs,
    /// What the clone was given, and what it could have fetched from the mirror since.
    pub(super) theirs: &'a BTreeSet<String>,
}

impl UserRefs {
    /// Git cannot have both a branch called `ringclaw` and one called `ringclaw/ID`.
    pub(super) fn branch_name(&self, id: &str) -> String {
        let separator = if self.all.contains_key("refs/heads/ringclaw") { '-' } else { '/' };
        format!("ringclaw{separator}{id}")
    }

    /// The first name for this branch that the user does not have, of those that come after `used`.
    pub(super) fn free_name(&self, id: &str, used: Option<&str>) -> io::Result<String> {
        let first = self.branch_name(id);
        let number = |name: &str| name.rsplit_once(&format!("{id}-"))?.1.parse().ok();
        let last = used.map_or(0, |name| number(name).unwrap_or(1));
        let mut names = (last..MAX_NAMES).map(|before| match before {
            0 => first.clone(),
            _ => format!("{first}-{}", before + 1),
        });
        let name = names.find(|name| !self.all.contains_key(&format!("refs/heads/{name}")));
        name.ok_or_else(|| io::Error::other("the branch has had too many names"))
    }
}

impl Landing<'_> {
    /// Gives the point that the report leads to. The objects of both are in the store.
    pub(super) fn land(
        &self,
        branch: &mut Branch,
        work: &Work,
        Report { state, uncommitted, has_committed, .. }: Report,
        notices: &mut Vec<String>,
    ) -> Result<Point, GitError> {
        let (git, before) = (branch.store_git(), &work.now);
        let theirs = || self.theirs.iter().chain(&work.base);
        let known: BTreeSet<_> = before.state.ids().chain(&before.tip).collect();
        let heads = state.refs.values().chain(&state.commit).filter(|id| !known.contains(id));
        let new = match Vec::from_iter(heads) {
            heads if heads.is_empty() => Vec::new(),
            heads => objects::commits(
                &git,
                &objects::range(heads, known.iter().copied().chain(theirs())),
            )?,
        };
        branch.note_made(&new)?;
        let followed = followed(before, &state, &new, &branch.id);
        let mut point = Point { followed, tip: before.tip.clone(), state, ..Point::default() };
        let target =
            point.state.refs.get(&point.followed).filter(|_| point.state.operation.is_none());
        if let Some(target) = target.filter(|&target| Some(target) != before.tip.as_ref()) {
            let landed = || -> Result<_, NotLanded> {
                let is_plain = known.len() <= 1 && point.state.ids().all(|id| id == target);
                let rest = || {
                    objects::commits(
                        &git,
                        &objects::range([target], before.tip.iter().chain(theirs())),
                    )
                };
                let commits = if is_plain { new.clone() } else { rest()? };
                review::check(self.host, self.settings, &git, &commits, work.base.as_ref())??;
                // The step has searched its own commit already.
                if !(has_committed && commits.len() == 1) {
                    review::check_markers(&git, target, work.base.as_ref())??;
                }
                Ok(branch.publish(self.host, self.user, &before.tip, Some(target), &commits)?)
            };
            match { landed }() {
                Ok(notice) => {
                    notices.extend(notice);
                    point.tip = Some(target.clone());
                }
                Err(why) => point.refusal = Some(why.to_string()),
            }
        }
        let known = point.tip.iter().chain(point.refusal.as_ref().and(target)).chain(theirs());
        point.off_branch = off_branch(branch, &point.state, known, uncommitted)?;
        Ok(point)
    }
}

/// The branch that the agent last committed on. `new` are the turn's commits, newest first.
fn followed(before: &Point, state: &State, new: &[String], id: &str) -> String {
    let was_detached_at = before.state.commit.as_ref().filter(|_| before.state.head.is_none());
    let heads = state.refs.iter().filter(|(name, _)| name.starts_with("refs/heads/"));
    let age = |(name, id): (&String, &String)| {
        let is_newly_named = Some(id) == was_detached_at && !before.state.refs.contains_key(name);
        new.iter()
            .position(|it| it == id)
            .or((is_newly_named && state.head.as_ref() == Some(name)).then_some(new.len()))
    };
    let moved = heads.clone().filter_map(|head| Some((head.0, age(head)?)));
    // Git's clock counts whole seconds, so the branch that is checked out is the best witness.
    let best = moved.min_by_key(|&(name, age)| {
        (state.head.as_ref() != Some(name), age, *name != before.followed)
    });
    // A branch that the agent has renamed has the same commit. One that it has dropped gives way.
    let renamed =
        || heads.clone().find(|(_, commit)| Some(*commit) == before.tip.as_ref()).map(|it| it.0);
    let checked_out = || state.head.as_ref().filter(|head| state.refs.contains_key(*head));
    let first = || {
        state.refs.keys().find(|name| name.starts_with("refs/heads/ringclaw") && name.contains(id))
    };
    let kept = state.refs.contains_key(&before.followed).then_some(&before.followed);
    best.map(|it| it.0)
        .or(kept)
        .or_else(renamed)
        .or_else(checked_out)
        .or_else(first)
        .unwrap_or(&before.followed)
        .clone()
}

/// Names the saved work that the commits in `known` do not reach.
fn off_branch<'a>(
    branch: &Branch,
    state: &'a State,
    known: impl Iterator<Item = &'a String>,
    mut uncommitted: Vec<String>,
) -> Result<Vec<String>, GitError> {
    let known: BTreeSet<_> = known.collect();
    let named = state.refs.iter().filter(|(name, _)| !name.starts_with("refs/remotes/"));
    let named = named.map(|(name, id)| {
        let (kind, name) =
            name.strip_prefix("refs/heads/").map_or(("ref", &**name), |it| ("branch", it));
        (format!("the {kind} {}", quoted(name.as_bytes())), id)
    });
    let detached =
        state.commit.iter().filter(|_| state.head.is_none() && state.operation.is_none());
    let detached = detached.map(|id| ("commits on no branch".into(), id));
    let worktrees = state.worktrees.iter().map(|id| ("another worktree".into(), id));
    let others: Vec<_> =
        named.chain(detached).chain(worktrees).filter(|(_, id)| !known.contains(id)).collect();
    let mut words = Vec::from_iter(state.operation.map(|operation| operation.name().to_owned()));
    if state.files.is_some() && state.operation.is_none() && uncommitted.is_empty() {
        uncommitted.push("uncommitted files".into());
    }
    words.extend(uncommitted);
    if !others.is_empty() {
        let lacking = objects::commits(
            &branch.store_git(),
            &objects::range(others.iter().map(|it| it.1), known),
        )?;
        words.extend(
            others.into_iter().filter(|(_, id)| lacking.contains(id)).map(|it| it.0).take(10),
        );
    }
    words.extend(match state.stashes.len() {
        0 => None,
        1 => Some("a stash".into()),
        count => Some(format!("{count} stashes")),
    });
    words.dedup();
    Ok(words)
}

impl Branch {
    pub(super) fn head(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    /// Each commit that was made on one of these branches.
    pub(super) fn made_on(branches: &[Self]) -> HashSet<String> {
        let lists = branches.iter().flat_map(|it| fs::read_to_string(it.folder().join(MADE)));
        lists.flat_map(|list| Vec::from_iter(list.lines().map(String::from))).collect()
    }

    /// The branches of the same repository, with this one.
    pub(super) fn beside(&self, home: &Home) -> Vec<Self> {
        Self::all(home).into_iter().filter(|branch| branch.repository == self.repository).collect()
    }

    pub(super) fn note_made(&self, commits: &[String]) -> io::Result<()> {
        self.add_to_list(MADE, commits)
    }

    /// `name` is a file in the branch's folder, with one commit to a line.
    pub(super) fn add_to_list(&self, name: &str, commits: &[String]) -> io::Result<()> {
        if commits.is_empty() {
            return Ok(());
        }
        let mut list = File::options().append(true).create(true).open(self.folder().join(name))?;
        list.write_all(format!("\n{}\n", commits.join("\n")).as_bytes())
    }

    /// Moves `ringclaw/ID` from `from` by compare-and-swap, or starts a new name if the user has
    /// taken it over, and then says so. After a crash it may already be at one of `on_the_way`.
    pub(super) fn publish(
        &mut self,
        host: &HostRepository,
        user: &UserRefs,
        from: &Option<String>,
        to: Option<&String>,
        on_the_way: &[String],
    ) -> Result<Option<String>, GitError> {
        let (mut old, mut notice) = (user.all.get(&self.head()), None);
        if old == to {
            return Ok(None);
        }
        let is_moved =
            old.is_some_and(|old| Some(old) != from.as_ref() && !on_the_way.contains(old));
        let is_blocked = self.name.contains('/') && user.all.contains_key("refs/heads/ringclaw");
        if is_moved || is_blocked || user.checked_out.contains(&self.head()) {
            let name = user.free_name(&self.id, None)?;
            let why = if is_moved { "moved" } else { "checked out" };
            notice = old
                .map(|_| format!("You have {why} {}, so the work goes on in {name}.", self.name));
            (self.name, old) = (name, None);
            self.save()?;
        }
        let (store, head) = (self.store_git(), self.head());
        if let Some(new) = to {
            // Most turns only add to the branch, and the user's other refs may be many.
            let known = match old.filter(|_| on_the_way.len() == 1) {
                Some(old) => vec![old.clone()],
                None => mirror::present(&store, user.all.values())?,
            };
            objects::deliver(&store, &host.git(), &objects::range([new], &known), &host.format)?;
        }
        let order = match (to, old) {
            (Some(new), Some(old)) => format!("update {head} {new} {old}\n"),
            (Some(new), None) => format!("create {head} {new}\n"),
            (None, Some(old)) => format!("delete {head} {old}\n"),
            (None, None) => String::new(),
        };
        host.git()
            .feed(&["update-ref", "--no-deref", "-m", "ringclaw", "--stdin"], order.as_bytes())?;
        Ok(notice)
    }
}
