//! Fetches the user's remote into the mirror, with their settings, and moves none of their refs.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use super::{Contents, Mirror, changed_from, present};
use crate::repository::git::GitError;
use crate::repository::host::HostRepository;
use crate::repository::objects::{self, Refs};
use crate::repository::remote::EXCHANGE_LIMIT;

/// The least time between two fetches. It doubles with each failure, up to [`MAX_DOUBLINGS`] times.
const INTERVAL: u64 = 60;
const MAX_DOUBLINGS: u32 = 6;

impl Contents {
    pub(in crate::repository) fn is_fetch_due(&self) -> bool {
        // A time that is too far off means that the clock has been set back.
        !(1..=INTERVAL << MAX_DOUBLINGS).contains(&self.next_fetch.saturating_sub(now()))
    }
}

impl Mirror {
    /// Does nothing unless a fetch is due. Of the failures in a row, only the first is an error.
    pub(in crate::repository) fn fetch(
        &self,
        host: &HostRepository,
        remote: &str,
    ) -> Result<(), GitError> {
        let claim = |contents: &mut Contents| {
            let is_due = contents.is_fetch_due();
            contents.next_fetch = if is_due { now() + INTERVAL } else { contents.next_fetch };
            Ok(is_due)
        };
        if !self.change(claim)? {
            return Ok(());
        }
        let Err(error) = self.fetch_now(host, remote, None) else { return Ok(()) };
        let is_first = self.change(|contents| {
            contents.failed_fetches = contents.failed_fetches.saturating_add(1);
            contents.next_fetch = now() + (INTERVAL << contents.failed_fetches.min(MAX_DOUBLINGS));
            Ok(contents.failed_fetches == 1)
        })?;
        if is_first { Err(error) } else { Ok(()) }
    }

    /// `also` is a branch that is wanted even if the user fetches only others.
    pub(in crate::repository) fn fetch_now(
        &self,
        host: &HostRepository,
        remote: &str,
        also: Option<&str>,
    ) -> Result<(), GitError> {
        let git = host.git().unattended(EXCHANGE_LIMIT);
        let listing = git.line(&["ls-remote", "--heads", "--", remote])?;
        let heads = listing.lines().filter_map(|line| line.split_once('\t'));
        let heads: Vec<_> =
            heads.filter_map(|(id, name)| Some((name.strip_prefix("refs/heads/")?, id))).collect();
        let before = self.contents()?;
        // A clone of one branch, as a shallow one is, must not grow to all of them.
        let specs = git.line(&["config", "--get-all", &format!("remote.{remote}.fetch")])?;
        let is_wanted = |branch: &str| {
            also == Some(branch)
                || specs.contains("refs/heads/*")
                || specs.contains(&format!("refs/heads/{branch}:"))
        };
        let wanted = heads.into_iter().filter(|(branch, _)| is_wanted(branch));
        let tips: Refs = wanted
            .map(|(branch, id)| (format!("refs/remotes/{remote}/{branch}"), id.into()))
            .collect();
        let held = before.refs();
        let is_new = changed_from(&held);
        let prefix = format!("refs/remotes/{remote}/");
        let new =
            tips.iter().filter(|(_, id)| is_new(id)).filter_map(|it| it.0.strip_prefix(&prefix));
        let new: String = new.map(|branch| format!("refs/heads/{branch}\n")).collect();

        // The new objects wait here, where git also sees those of the user and of the mirror.
        let apart = tempfile::tempdir_in(&self.folder)?;
        ["info", "pack"].iter().try_for_each(|name| fs::create_dir(apart.path().join(name)))?;
        let lenders = [host.common.join("objects"), self.repository().join("objects")];
        let lenders = lenders.each_ref().map(|it| it.as_os_str().as_bytes()).join(&b'\n');
        fs::write(apart.path().join("info/alternates"), lenders)?;
        let git = git.with("GIT_OBJECT_DIRECTORY", apart.path());
        if !new.is_empty() {
            let fetch = "fetch --quiet --stdin --refmap= --no-tags --no-prune --no-write-fetch-head \
                         --no-write-commit-graph --no-recurse-submodules --no-auto-gc --";
            git.feed(&Vec::from_iter(fetch.split_whitespace().chain([remote])), new.as_bytes())?;
        }
        self.change(|contents| {
            let held = contents.refs();
            let wanted: Vec<_> = tips.values().filter(changed_from(&held)).collect();
            if !wanted.is_empty() {
                let known = present(&git, held.values())?;
                objects::copy(&git, &self.git(), &objects::range(wanted, &known), &host.format)?;
            }
            // What the user has fetched meanwhile is at least as new.
            let is_ours = |name: &String| contents.user.get(name) == before.user.get(name);
            contents.fetched = tips
                .iter()
                .filter(|it| is_ours(it.0))
                .map(|(name, id)| (name.clone(), id.clone()))
                .collect();
            contents.failed_fetches = 0;
            Ok(())
        })
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
