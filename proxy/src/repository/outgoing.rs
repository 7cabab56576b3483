//! What a push would publish, for whoever has to approve it.

use std::collections::BTreeSet;

use super::branch::Branch;
use super::git::{Git, GitError, fields, or_nothing};
use super::mirror::present;
use super::objects::{self, Refs};
use super::pipeline::Pipeline;
use super::remote::Remote;
use super::standing::borrowing;
use super::work::ChangeSize;

/// The files by which a build or a test run decides what it runs.
const BUILD_FILES: &str = ".npmrc .yarnrc.yml CMakeLists.txt Cargo.toml Dockerfile Gemfile Makefile \
    Rakefile Taskfile.yml build.gradle build.gradle.kts build.rs conftest.py go.mod gradlew justfile \
    mvnw noxfile.py package.json pom.xml pyproject.toml requirements.txt setup.cfg setup.py tox.ini";
/// Where the forges look for a pull request's template, in small letters.
const TEMPLATES: [&str; 6] = [
    ".github/pull_request_template.md",
    ".forgejo/pull_request_template.md",
    ".gitea/pull_request_template.md",
    ".gitlab/merge_request_templates/default.md",
    "pull_request_template.md",
    "docs/pull_request_template.md",
];
/// The most of CI's files whose changes are shown.
const MAX_SHOWN: usize = 200;

#[derive(Clone)]
pub struct Outgoing {
    pub remote: Remote,
    pub commit: String,
    /// Whether the remote's branch has it already.
    pub is_there: bool,
    /// The remote's branch that it would be merged into.
    pub base: Option<String>,
    /// The published commit against which the change counts.
    fork: String,
    /// Against that base.
    pub size: ChangeSize,
    /// CI's own files that are neither as in the base nor as the remote's branch has them, and their patch.
    pub ci_files: Vec<String>,
    pub ci_patch: String,
    /// The other such files that CI names, or that steer a build.
    pub build_files: Vec<String>,
    /// The base's template for a pull request.
    pub template: Option<String>,
}

impl Branch {
    /// Whether the change still has the commits up to `merged`, which a squash or a rebase has put into
    /// the base as other commits.
    pub fn repeats(&self, merged: &str, Outgoing { fork, commit, .. }: &Outgoing) -> bool {
        let git = borrowing(&self.repository, &self.store());
        fork != merged
            && objects::is_ancestor(&git, fork, merged)
            && objects::is_ancestor(&git, merged, commit)
    }

    /// `tips` are the remote's refs.
    pub(super) fn describe(
        &self,
        remote: Remote,
        commit: String,
        tips: &Refs,
    ) -> Result<Outgoing, GitError> {
        let git = borrowing(&self.repository, &self.store());
        let base = self.base_on(&remote, tips)?;
        let fork = self.fork(&git, &commit, &remote, base.as_deref(), tips)?;
        let (size, mut changed) = changes(&git, &fork, &commit)?;
        let theirs = present(&git, tips.get(&self.head()).into_iter())?.pop();
        if let Some(theirs) = &theirs {
            let (_, since) = changes(&git, theirs, &commit)?;
            changed.retain(|path| since.contains(path));
        }
        let ci = Pipeline::at(&git, &commit)?;
        let (ci_files, mut build_files): (Vec<_>, Vec<_>) =
            changed.into_iter().partition(|path| ci.owns(path));
        build_files.retain(|path| {
            let name = path.rsplit('/').next().unwrap_or_default();
            ci.names(path) || BUILD_FILES.split_whitespace().any(|known| known == name)
        });
        let mut ask = vec![
            "--literal-pathspecs",
            "diff-tree",
            "-r",
            "-p",
            "--text",
            "--no-renames",
            &fork,
            &commit,
            "--",
        ];
        ask.extend(ci_files.iter().take(MAX_SHOWN).map(String::as_str));
        let ci_patch = if ci_files.is_empty() { String::new() } else { git.line(&ask)? };
        let (is_there, template) = (theirs.as_ref() == Some(&commit), template(&git, &fork));
        Ok(Outgoing {
            remote,
            commit,
            is_there,
            base,
            fork,
            size,
            ci_files,
            ci_patch,
            build_files,
            template,
        })
    }

    /// The session's own base if the remote has it, or else the remote's default branch.
    fn base_on(&self, remote: &Remote, tips: &Refs) -> Result<Option<String>, GitError> {
        let (work, tracking) = (self.work()?, format!("refs/remotes/{}/", remote.name));
        let own = work.base_ref.iter().chain(&work.next_base_ref);
        let mut own =
            own.filter_map(|it| it.strip_prefix("refs/heads/").or(it.strip_prefix(&tracking)));
        if let Some(name) = own.find(|name| tips.contains_key(&format!("refs/heads/{name}"))) {
            return Ok(Some(name.into()));
        }
        let git = Git::at(&self.repository).unattended(super::remote::EXCHANGE_LIMIT);
        let listing = git.line(&["ls-remote", "--symref", "--", &remote.name, "HEAD"])?;
        Ok(listing
            .strip_prefix("ref: refs/heads/")
            .and_then(|it| it.split('\t').next())
            .map(Into::into))
    }

    /// The published commit against which the change counts, or else the empty tree.
    fn fork(
        &self,
        git: &Git,
        commit: &str,
        remote: &Remote,
        base: Option<&str>,
        tips: &Refs,
    ) -> Result<String, GitError> {
        let (given, tracking) =
            (self.given()?, base.map(|it| format!("refs/remotes/{}/{it}", remote.name)));
        let tip = base.and_then(|base| tips.get(&format!("refs/heads/{base}")));
        let last = tracking.as_ref().and_then(|name| given.get(name));
        let bases = present(git, tip.into_iter().chain(last).chain(&tracking))?;
        let last_published = |of: &str| {
            let ask = ["merge-base", of].into_iter().chain(bases.iter().map(String::as_str));
            if bases.is_empty() {
                Ok(None)
            } else {
                or_nothing(git.line(&Vec::from_iter(ask)).map(Some))
            }
        };
        let Some(fork) = last_published(commit)? else {
            return git.line(&["hash-object", "-t", "tree", "--stdin"]);
        };
        // An agent that goes back in history brings back older files, which is a change too.
        let start = self.work()?.start().map(|it| last_published(it)).transpose()?.flatten();
        Ok(start.filter(|start| !objects::is_ancestor(git, start, &fork)).unwrap_or(fork))
    }
}

fn changes(git: &Git, old: &str, new: &str) -> Result<(ChangeSize, BTreeSet<String>), GitError> {
    let ask = [
        "diff-tree",
        "-r",
        "-z",
        "--no-renames",
        "--ignore-submodules=none",
        "--numstat",
        old,
        new,
    ];
    let (listing, mut size, mut paths) = (git.run(&ask)?, ChangeSize::default(), BTreeSet::new());
    for line in fields(&listing).map(String::from_utf8_lossy) {
        let [added, removed, path] = Vec::from_iter(line.splitn(3, '\t'))[..] else { continue };
        size.files += 1;
        size.added += added.parse().unwrap_or(0);
        size.removed += removed.parse().unwrap_or(0);
        paths.insert(path.into());
    }
    Ok((size, paths))
}

fn template(git: &Git, commit: &str) -> Option<String> {
    let folders =
        [".", ".github/", ".forgejo/", ".gitea/", ".gitlab/merge_request_templates/", "docs/"];
    let listing =
        git.line(&[&["ls-tree", "--name-only", commit, "--"], &folders[..]].concat()).ok()?;
    let path = TEMPLATES
        .iter()
        .find_map(|it| listing.lines().find(|name| name.eq_ignore_ascii_case(it)))?;
    git.line(&["cat-file", "blob", &format!("{commit}:{path}")]).ok()
}
