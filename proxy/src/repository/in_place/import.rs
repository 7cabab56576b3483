//! Shows the agent's commits, stashes and changes of branch in the user's repository.
//!
//! The files are never touched. What cannot be shown as the agent has it is kept on `ringclaw/ID`.

use std::io;

use super::PrivateGit;
use super::index::{IndexLock, SpareIndex};
use crate::repository::git::GitError;
use crate::repository::host::{UserRefs, filtered};
use crate::repository::inside::DELETED;
use crate::repository::objects::{self, Refs};
use crate::repository::place_record::Given;
use crate::repository::state::{Operation, State};
use crate::repository::{mirror, quoted, review};

/// The most refs that one turn's notices name.
const MAX_NAMED: usize = 8;
const WHY: &str = "ringclaw: the agent's work";

/// What the agent has done since its folder was made level.
struct Changes {
    /// Its branches and tags that are new or moved, and the names of those that it has deleted.
    refs: Refs,
    deleted: Vec<String>,
    head: Option<String>,
    commit: Option<String>,
    moves_head: bool,
    /// The index as a tree before and after, and a commit of the latter.
    index: Option<[String; 3]>,
    /// Its new stashes, oldest first, and the ids of those that it has dropped.
    stashes: Vec<(String, String)>,
    dropped: Vec<String>,
}

impl Changes {
    fn touches_checkout(&self) -> bool {
        self.moves_head || self.index.is_some()
    }

    fn ids(&self) -> impl Iterator<Item = &String> {
        let index = self.index.iter().map(|[.., commit]| commit);
        let stashes = self.stashes.iter().map(|(id, _)| id);
        let commit = self.commit.iter().filter(|_| self.moves_head);
        self.refs.values().chain(commit).chain(index).chain(stashes)
    }
}

impl PrivateGit {
    /// Gives notices for the sender, and whether the folder must be made level again.
    pub(super) fn import(&mut self, mut state: State) -> Result<(Vec<String>, bool), GitError> {
        if !state.worktrees.is_empty() {
            let astray = state.worktrees.drain(..).map(|id| (format!("refs/astray/{id}"), id));
            self.record.kept.extend(astray);
            objects::write_refs(&self.store(), &self.record.kept)?;
            self.write_record()?;
        }
        let has_conflict = state.index.is_none() && self.record.given.index.is_some();
        if let Some(operation) = state.operation.or(has_conflict.then_some(Operation::Conflict)) {
            self.record.operation = Some(operation);
            self.record.unfinished = state.ids().cloned().collect();
            self.write_record()?;
            let notice = format!(
                "The agent has {}. Your files show it. Your git will show it, and any changes that \
                 the agent has stashed, once the agent has finished or aborted it.",
                operation.name()
            );
            return Ok((vec![notice], false));
        } else if state == self.record.state() && self.record.operation.is_none() {
            return Ok((Vec::new(), false));
        }
        let (changes, host, store) = (self.changes(&state)?, &self.source.host, self.store_git());
        let given = &self.record.given;
        let stashed = self.record.stashes.iter().map(|(id, _)| id);
        let known = given.refs.values().chain(&given.commit).chain(stashed);
        let commits = objects::commits(&store, &objects::range(changes.ids(), known))?;
        let mut notices = Vec::new();
        match review::check(host, &host.settings()?, &store, &commits, given.commit.as_ref())? {
            Err(objection) => notices.push(self.keep(&changes, &objection.to_string(), false)?),
            Ok(()) => {
                let user = host.refs()?;
                let known = mirror::present(&store, user.all.values())?;
                if changes.ids().next().is_some() {
                    let range = objects::range(changes.ids(), &known);
                    objects::deliver(&store, &host.git(), &range, &host.format)?;
                }
                self.show_stashes(&changes)?;
                match self.show(&changes, &user) {
                    Ok(said) => notices = said,
                    Err(why) => notices.push(self.keep(&changes, &why.to_string(), true)?),
                }
            }
        }
        let is_other = |name: &String| !is_imported(name) && !name.starts_with(DELETED);
        let record = &mut self.record;
        record.other_refs = state.refs.into_iter().filter(|(name, _)| is_other(name)).collect();
        record.other_refs.retain(|name, _| !record.given.refs.contains_key(name));
        (record.stashes, record.operation, record.unfinished) = (state.stashes, None, Vec::new());
        Ok((notices, true))
    }

    fn changes(&self, state: &State) -> Result<Changes, GitError> {
        let (given, before) = (&self.record.given, &self.record.stashes);
        let mut refs = state.refs.clone();
        refs.retain(|name, id| is_imported(name) && given.refs.get(name) != Some(id));
        let deleted = state.refs.keys().filter_map(|name| name.strip_prefix(DELETED));
        let deleted = deleted.filter(|name| is_imported(name) && !refs.contains_key(*name));
        let deleted: Vec<String> = deleted.map(Into::into).collect();
        let commit = match &state.head {
            Some(head) if head.starts_with("refs/heads/") && !deleted.contains(head) => {
                refs.get(head).or(given.refs.get(head)).cloned()
            }
            None if state.commit.is_some() => state.commit.clone(),
            _ => return Err(io::Error::other("the agent's HEAD names no branch or commit").into()),
        };
        let trees = given.index.clone().zip(state.index.clone()).filter(|(old, new)| old != new);
        let with_commit = |(old, new): (String, String)| {
            let start = ["-c", "user.name=RingClaw", "-c", "user.email=ringclaw@localhost"];
            let args = start.into_iter().chain(["commit-tree", "-m", "The agent's index", &new]);
            let args = Vec::from_iter(args.chain(commit.iter().flat_map(|id| ["-p", id])));
            self.store_git().line(&args).map(|commit| [old, new.clone(), commit])
        };
        let index = trees.map(with_commit).transpose()?;
        let lacks = |all: &[(String, String)], id: &String| all.iter().all(|it| it.0 != *id);
        let stashes =
            state.stashes.iter().rev().filter(|it| lacks(before, &it.0)).cloned().collect();
        let dropped = before.iter().map(|it| it.0.clone()).filter(|id| lacks(&state.stashes, id));
        let moves_head = (&state.head, &commit) != (&given.head, &given.commit);
        let (head, dropped) = (state.head.clone(), dropped.collect());
        Ok(Changes { refs, deleted, head, commit, moves_head, index, stashes, dropped })
    }

    /// Moves the user's refs, `HEAD` and index, unless the user has moved what the agent built on.
    fn show(&self, changes: &Changes, user: &UserRefs) -> Result<Vec<String>, GitError> {
        let (host, given, store) = (&self.source.host, &self.record.given, self.store_git());

        // While this is held, the user's git can neither commit nor change branch.
        let lock = changes.touches_checkout().then(|| IndexLock::take(host)).transpose()?;
        let now = self.look(user.all.clone())?;
        if let Some(why) = self.obstacle(changes, &now, user) {
            return Err(io::Error::other(why).into());
        }
        let (mut orders, mut notices) = (String::new(), Vec::new());
        let mut tips = user.all.clone();
        for (name, new) in changes.refs.iter().filter(|it| user.all.get(it.0) != Some(it.1)) {
            match user.all.get(name) {
                Some(_) if name.starts_with("refs/tags/") => {
                    notices.push(format!(
                        "The agent moved the tag {} to {new:.8}, and yours stays.",
                        short(name)
                    ));
                    continue;
                }
                Some(old) => {
                    orders += &format!("update {name} {new} {old}\n");
                    notices.extend((!objects::is_ancestor(&store, old, new)).then(|| {
                        format!(
                            "The agent rewrote {}. It was at {old:.8}, which your reflog keeps.",
                            short(name)
                        )
                    }));
                }
                None => orders += &format!("create {name} {new}\n"),
            }
            tips.insert(name.clone(), new.clone());
        }
        changes.deleted.iter().for_each(|name| _ = tips.remove(name));
        for (name, old) in changes.deleted.iter().filter_map(|it| user.all.get_key_value(it)) {
            // A branch's reflog goes with it, so it may go only if another ref has all its commits.
            let is_spare = name.starts_with("refs/heads/")
                && given.refs.get(name) == Some(old)
                && (!user.checked_out.contains(name) || now.head.as_ref() == Some(name))
                && objects::commits(&store, &objects::range([old], tips.values()))?.is_empty();
            match is_spare {
                true => orders += &format!("delete {name} {old}\n"),
                false => {
                    notices.push(format!("The agent deleted {}, and yours stays.", short(name)))
                }
            }
        }
        if let Some(([old, new, _], (_, file))) = changes.index.as_ref().zip(lock.as_ref()) {
            if now.index_stamp != given.index_stamp
                && let Some(path) =
                    SpareIndex::of(host, self.slot.path())?.clash(&store, old, new)?
            {
                return Err(
                    io::Error::other(format!("you staged {} meanwhile", quoted(&path))).into()
                );
            }
            let spare = SpareIndex::of(host, self.slot.path())?;
            let paths = spare.apply(&store, old, new)?;
            spare.write_to(file)?;
            let paths = Vec::from_iter(paths.iter().map(Vec::as_slice));
            let filtered = filtered(&host.git(), &host.settings()?.filters(), &paths)?;
            notices.extend(filtered.into_iter().map(|path| format!("The agent's git lacks your filter for {}. Run `git restore` on it before you commit.", quoted(path))));
        }
        let (git, update) =
            (host.git(), ["update-ref", "--no-deref", "--create-reflog", "-m", WHY]);
        if !orders.is_empty() {
            git.feed(&[&update[..], &["--stdin"]].concat(), orders.as_bytes())?;
        }
        match (&changes.head, &changes.commit) {
            _ if !changes.moves_head => {}
            (Some(head), _) if now.head.as_ref() == Some(head) => {}
            (Some(head), _) => drop(git.run(&["symbolic-ref", "-m", WHY, "HEAD", head])?),
            (None, Some(commit)) => drop(git.run(&[&update[..], &["HEAD", commit]].concat())?),
            (None, None) => {}
        }
        lock.filter(|_| changes.index.is_some()).map(|(lock, _)| lock.commit()).transpose()?;
        if notices.len() > MAX_NAMED {
            let more = notices.split_off(MAX_NAMED).len();
            notices.push(format!("The like holds for {more} more branches, tags or files."));
        }
        Ok(notices)
    }

    /// Says why the changes do not fit the user's repository as it is `now`.
    fn obstacle(&self, changes: &Changes, now: &Given, user: &UserRefs) -> Option<String> {
        let given = &self.record.given;
        let is_at = |head, commit| (&now.head, &now.commit) == (head, commit);
        // After a crash, a part of the changes may be there already.
        let has_moved =
            !is_at(&given.head, &given.commit) && !is_at(&changes.head, &changes.commit);
        if has_moved && changes.touches_checkout() {
            return Some("you committed or changed branch meanwhile".into());
        } else if let Some(operation) =
            self.users_operation().filter(|_| changes.touches_checkout())
        {
            return Some(format!("you have {}", operation.name()));
        }
        let head = changes.head.iter().filter(|_| changes.moves_head);
        changes.refs.keys().chain(head).find_map(|name| {
            let (yours, was) = (now.refs.get(name), given.refs.get(name));
            let is_current = now.head.as_ref() == Some(name);
            if yours != was && yours != changes.refs.get(name).or(was) {
                Some(format!("you moved {} meanwhile", short(name)))
            } else if user.checked_out.contains(name)
                && !(is_current && (changes.moves_head || !has_moved))
            {
                Some(format!("you have {} checked out", short(name)))
            } else {
                None
            }
        })
    }

    pub(super) fn users_stashes(&self) -> Result<Vec<String>, GitError> {
        let listing = self.source.host.git().line(&[
            "stash",
            "list",
            "--no-show-signature",
            "--format=%H",
        ])?;
        Ok(listing.lines().map(Into::into).collect())
    }

    /// Only a stash that the agent made is ever dropped.
    fn show_stashes(&self, changes: &Changes) -> Result<(), GitError> {
        let git = self.source.host.git();
        for id in &changes.dropped {
            if let Some(number) = self.users_stashes()?.iter().position(|it| it == id) {
                git.run(&["stash", "drop", "--quiet", &format!("stash@{{{number}}}")])?;
            }
        }
        for (id, title) in &changes.stashes {
            if !self.users_stashes()?.contains(id) {
                let title = title.replace(char::is_control, " ");
                git.run(&[
                    "update-ref",
                    "--create-reflog",
                    "-m",
                    &format!("{title:.200} "),
                    "refs/stash",
                    id,
                ])?;
            }
        }
        Ok(())
    }

    /// Keeps the changes in the store, and their commits in the user's repository too if they have
    /// `passed` the review. Gives the notice.
    fn keep(&mut self, changes: &Changes, why: &str, passed: bool) -> Result<String, GitError> {
        let (host, id) = (&self.source.host, crate::secrets::random::<4>()?);
        let first = host.refs()?.branch_name(&id);
        let staged = changes.index.iter().map(|[.., commit]| commit).filter(|_| !passed);
        let stashes = changes.stashes.iter().map(|(id, _)| id).filter(|_| !passed);
        let branches = changes.refs.iter().filter(|it| it.0.starts_with("refs/heads/"));
        let head = changes.commit.iter().filter(|_| changes.moves_head);
        let mut tips = Vec::new();
        for tip in head.chain(branches.map(|it| it.1)).chain(stashes).chain(staged) {
            tips.extend((!tips.contains(&tip)).then_some(tip));
        }
        let name =
            |number| if number == 0 { first.clone() } else { format!("{first}-{}", number + 1) };
        let named = tips
            .iter()
            .enumerate()
            .map(|(n, &tip)| (format!("refs/heads/{}", name(n)), tip.clone()));
        let named: Refs = named.collect();
        let orders: String =
            named.iter().map(|(name, id)| format!("create {name} {id}\n")).collect();
        let update = ["update-ref", "-m", WHY, "--stdin"];
        let is_with_user = passed && host.git().feed(&update, orders.as_bytes()).is_ok();
        if !is_with_user {
            self.record.kept.extend(named);
        }
        let tags = changes.refs.iter().filter(|it| it.0.starts_with("refs/tags/"));
        self.record.kept.extend(
            tags.map(|(tag, to)| (tag.replacen("tags", &format!("tags/{id}"), 1), to.clone())),
        );
        objects::write_refs(&self.store(), &self.record.kept)?;
        self.write_record()?;

        let place =
            if is_with_user { String::new() } else { format!(" in {}", self.store().display()) };
        let kept = match tips.len() {
            0 => String::new(),
            1 => format!(" It is kept on {first}{place}."),
            count => format!(" It is kept on {first} to {}{place}.", name(count - 1)),
        };
        let files = changes.commit.as_ref().map(|commit| {
            format!(" The files match {commit:.8}, but for what is not committed there.")
        });
        let files = files.unwrap_or_default();
        let stash = if passed || changes.stashes.is_empty() {
            ""
        } else {
            " To get back what it stashed, have it run `git stash pop`."
        };
        Ok(format!(
            "Your branches and index do not show the agent's work, because {why}.{kept}{files}{stash}"
        ))
    }
}

/// Any other ref could change what the user's git shows or pushes.
fn is_imported(name: &str) -> bool {
    name.starts_with("refs/heads/") || name.starts_with("refs/tags/")
}

fn short(name: &str) -> String {
    quoted(name.splitn(3, '/').last().unwrap_or(name).as_bytes())
}
