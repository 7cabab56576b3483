//! Makes a branch's store, record and clone.

use std::fs::File;
use std::path::Path;
use std::thread;

use crate::policy::BranchRules;
use crate::repository::base::Source;
use crate::repository::branch::{Branch, Mark};
use crate::repository::git::{GitError, fields};
use crate::repository::host::{HostRepository, UserRefs};
use crate::repository::mirror::{self, Contents};
use crate::repository::start::Base;
use crate::repository::state::State;
use crate::repository::work::{GIVEN, Given, Point, Turn, Work};
use crate::repository::{clone, objects};
use crate::{Home, store};

/// With `pruned`, the new branch has the folder and the lock of the session's last one.
pub(super) fn begin(
    rules: &BranchRules,
    source: &mut Source,
    workspace: &Path,
    pruned: Option<(Branch, File)>,
) -> Result<(Branch, File), GitError> {
    let host = source.host.clone();
    thread::scope(|scope| {
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=normal",
            "--ignore-submodules",
        ];
        let git = host.git();
        let changes =
            scope.spawn(move || git.run(&status).map_or(0, |changes| fields(&changes).count()));
        let user = source.refresh(None, false)?;
        let (branch, lock) = match pruned {
            Some((branch, lock)) => (begin_again(branch, &user)?, lock),
            None => Branch::begin(&source.home, |new| {
                (new.repository, new.workspace) = (host.root.clone(), workspace.into());
                (new.session, new.sender) = (rules.id, rules.sender.clone());
                new.conversation = rules.session.as_ref().map(ToString::to_string);
                new.name = user.branch_name(&new.id);
            })?,
        };
        let mut is_at_head = false;
        let made = (branch.mark(Mark::Unused, rules.is_ahead).map_err(GitError::from))
            .and_then(|()| first_work(&branch, rules, source, &user))
            .inspect(|work| is_at_head = work.base_ref == user.current)
            .and_then(|work| clone::make(&branch, &work, source, rules))
            .and_then(|made| Ok(branch.mark(Mark::Ready, true).map(|()| made)?));
        let made = made.inspect_err(|_| _ = branch.remove())?;
        if let Ok(changes @ 1..) = changes.join()
            && is_at_head
        {
            let name = &branch.name;
            source.notices.push(format!(
                "{name} starts from your last commit, without your uncommitted changes ({changes})."
            ));
        }
        source.notices.extend(clone::lacks(&branch.checkout()).into_iter().chain(made));
        Ok((branch, lock))
    })
}

/// A name that has had commits is not used again, since it may have been pushed and merged.
fn begin_again(mut branch: Branch, user: &UserRefs) -> Result<Branch, GitError> {
    branch.remove()?;
    let used = branch.pruned_work().is_some_and(|work| work.has_commits());
    branch.name = user.free_name(&branch.id, used.then_some(&branch.name))?;
    Ok(branch.save().map(|()| branch)?)
}

/// A session that has had a branch stays with that one's base. Any other starts where it was told to.
fn choose_base(
    branch: &Branch,
    rules: &BranchRules,
    source: &mut Source,
    user: &UserRefs,
    contents: &Contents,
) -> Result<Base, GitError> {
    let last = branch.pruned_work().unwrap_or_default();
    let next =
        last.next_base_ref.as_ref().filter(|_| last.base_ref.is_some() || last.has_commits());
    let bases = last.base_ref.iter().chain(next).map(|name| source.at_branch(name, user, contents));
    if let Some(base) = { bases }.find(|base| base.commit.is_some()) {
        return Ok(base);
    }
    if let Some(start) = &rules.start_from {
        match source.at(start, user, contents)? {
            Some(base) => return Ok(base),
            None => source.notices.push(format!(
                "Your repository no longer has {start}, so {} starts from your last commit.",
                branch.name
            )),
        }
    }
    source.at_head(user, contents)
}

/// A session that starts from another's work takes on that one's base, and may push its commits.
fn inherit(
    branch: &Branch,
    work: &mut Work,
    source: &Source,
    user: &UserRefs,
) -> Result<(), GitError> {
    let beside = branch.beside(&source.home);
    let first =
        beside.iter().find(|it| Some(it.head()) == work.base_ref).and_then(|it| it.work().ok());
    let theirs = first.and_then(|first| first.next_base_ref.or(first.base_ref));
    work.next_base_ref =
        theirs.or(user.current.clone()).filter(|it| Some(it) != work.base_ref.as_ref());
    // The other session's own list goes when it is pruned.
    let known = work.next_base_ref.iter().filter_map(|name| user.all.get(name));
    let mut commits = objects::commits(&branch.store_git(), &objects::range(&work.base, known))?;
    let made = Branch::made_on(&beside);
    commits.retain(|commit| made.contains(commit));
    Ok(branch.note_made(&commits)?)
}

fn first_work(
    branch: &Branch,
    rules: &BranchRules,
    source: &mut Source,
    user: &UserRefs,
) -> Result<Work, GitError> {
    let (_borrowed, contents) = (source.mirror.borrow()?, source.mirror.contents()?);
    let Base { branch: base_ref, commit: base, is_mirrored } =
        choose_base(branch, rules, source, user, &contents)?;
    let (Source { host, mirror, .. }, store) = (&*source, branch.store_git());
    branch.create_store(mirror, &host.format)?;
    let now = Point::clean(&branch.name, base.clone());
    let mut work =
        Work { seen: now.state.clone(), now, base: base.clone(), base_ref, ..Work::default() };
    // A long history is not waited for. A partial clone may have fetched files since it was mirrored.
    if let Some(base) = base.as_ref().filter(|_| !is_mirrored || host.format.is_partial) {
        let only_one = format!("--shallow {base}\n{base}\n");
        let known = mirror::present(&host.git(), contents.user.values())?;
        let whole = objects::range([base], &known);
        if !contents.is_made || host.format.is_partial {
            objects::copy(&host.git(), &store, &only_one, &host.format)?;
        }
        branch.mark(Mark::Seeded, !contents.is_made && !host.format.is_partial)?;
        match contents.is_made {
            true => drop(objects::copy(&host.git(), &store, &whole, &host.format)?),
            false => work.stops_at = Some(base.clone()),
        }
    }
    give(branch, &work, &contents)?;
    if rules.start_from.is_some() {
        inherit(branch, &mut work, source, user)?;
    }
    branch.write_work(&work)?;
    Ok(work)
}

/// Records the refs that the clone is to have, and says whether they are new.
pub(super) fn give(branch: &Branch, work: &Work, contents: &Contents) -> Result<bool, GitError> {
    let mut refs = contents.refs();
    let own = ["/", "-"].map(|separator| format!("refs/heads/ringclaw{separator}{}", branch.id));
    refs.retain(|name, _| !own.iter().any(|own| name.starts_with(own)));
    if !contents.is_made {
        refs.extend(work.base_ref.clone().zip(work.stops_at.clone()));
    }
    let stop = work.stops_at.iter().flat_map(|commit| [commit, "\n"]);
    objects::write_shallow(
        &branch.store(),
        &String::from_iter([&*contents.shallow].into_iter().chain(stop)),
    )?;
    let file = branch.store().join(GIVEN);
    let is_new = !file.exists() || branch.given()? != refs;
    if is_new {
        store::write(&file, &Given { refs })?;
    }
    Ok(is_new)
}

/// Makes the clone again from the store. Its first turn brings back the rest of the saved state.
pub(super) fn rebuild(
    branch: &Branch,
    rules: &BranchRules,
    source: &mut Source,
) -> Result<(), GitError> {
    let _held = (source.mirror.borrow()?, branch.lock_work()?);
    let mut work = branch.work()?;
    give(branch, &work, &source.mirror.contents()?)?;
    work.seen = State::at(&work.now.followed, work.now.tip.as_ref());
    work.is_rebuilt |= !work.must_restore;
    work.must_restore |= work.seen != work.now.state;
    work.only_in_clone.clear();
    branch.write_work(&work)?;
    [Mark::Open, Mark::Unsaved, Mark::Broken]
        .into_iter()
        .try_for_each(|mark| branch.mark(mark, false))?;
    let made = clone::make(branch, &work, source, rules)?;
    source.notices.extend(made);
    Ok(())
}

impl Branch {
    /// Gives a store and a record to a branch whose commits are only in the user's repository.
    /// `tips` are its commit before and after each turn, and the first `done` turns are not undone.
    pub fn import(
        &self,
        home: &Home,
        [base, tip]: [Option<String>; 2],
        tips: &[[Option<String>; 2]],
        done: usize,
        must_restore: bool,
    ) -> Result<(), GitError> {
        let mut source = Source::new(home, HostRepository::around(&self.repository)?, false);
        source.mirror.create(&source.host)?;
        source.mirror.level(&source.host)?;
        let (user, _borrowed) = (source.refresh(None, false)?, source.mirror.borrow()?);
        let (Source { host, mirror, .. }, git) = (&source, source.host.git());
        self.create_store(mirror, &host.format)?;
        let (contents, named) =
            (mirror.contents()?, tips.iter().flatten().chain([&base, &tip]).flatten());
        let (wanted, known) =
            (mirror::present(&git, named)?, mirror::present(&git, contents.user.values())?);
        objects::copy(&git, &self.store_git(), &objects::range(&wanted, &known), &host.format)?;
        self.note_made(&objects::commits(&git, &objects::range(&wanted, &base))?)?;

        let point = |tip: &Option<String>| Point::clean(&self.name, tip.clone());
        let is_whole = |tips: &&[Option<String>; 2]| {
            tips[0] != tips[1] && tips.iter().flatten().all(|id| wanted.contains(id))
        };
        let turns = |tips: &[[Option<String>; 2]]| {
            Vec::from_iter(tips.iter().filter(is_whole).map(|[before, after]| Turn {
                before: point(before),
                after: point(after),
                forks: None,
            }))
        };
        let (done, undone) = tips.split_at_checked(done).unwrap_or((tips, &[]));
        let whole = [[base.clone(), tip.clone()]];
        let (done, undone) = (turns(if tips.is_empty() { &whole } else { done }), turns(undone));
        let (now, base_ref) = (point(&tip), user.current);
        let work = Work {
            seen: now.state.clone(),
            now,
            done,
            undone,
            base,
            base_ref,
            must_restore,
            is_incomplete: true,
            ..Work::default()
        };
        give(self, &work, &contents)?;
        self.mark(Mark::Touched, true)?;
        // Nothing has looked for ignored files or other branches in it yet.
        self.mark(Mark::Open, true)?;
        clone::reconfigure(self, &work, &source)?;
        Ok(self.write_work(&work)?)
    }
}
