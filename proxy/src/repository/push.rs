//! Publishes a branch to the repository's own remote, from the host and with the host's credentials.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};

use super::branch::Branch;
use super::git::{Git, GitError};
use super::host::HostRepository;

/// In the branch's folder: each ref and commit that we set out to push, one pair to a line.
const RECORD: &str = "pushed";

#[derive(Debug)]
pub struct Pushed {
    pub remote: String,
    pub commit: String,
    /// What the server offers, such as the page that opens a pull request.
    pub link: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotPushed {
    #[error("the branch has no work on it yet")]
    NoWork,
    #[error("it is being pushed already")]
    Busy,
    #[error("the repository has no remote to push to; add one, or set git's remote.pushDefault")]
    NoRemote,
    #[error(
        "{0} lacks the commit that it starts from, so this would publish commits of your own; \
         push those yourself first, or run `git fetch` if they are there"
    )]
    BaseUnpublished(String),
    #[error("someone else has changed it on {0}; merge it on the host, or send /new")]
    Changed(String),
    #[error("{}", without_credentials(&.0.to_string()))]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Branch {
    /// Pushes the last imported commit under the branch's name, and nothing else.
    pub fn push(&self) -> Result<Pushed, NotPushed> {
        let commit = self.tip.clone().filter(|_| self.tip != self.base).ok_or(NotPushed::NoWork)?;
        let (mut record, ours) = self.open_record()?;
        let host = HostRepository::around(&self.repository)?;
        let remote = remote_of(&host)?;
        // Nobody is at the host's terminal to type a passphrase.
        let git = host.git().with("SSH_ASKPASS_REQUIRE", "force").with("SSH_ASKPASS", "false");
        let (head, mut replaced) = (format!("refs/heads/{}", self.name), None);
        for url in git.line(&["remote", "get-url", "--push", "--all", "--", &remote])?.lines() {
            let listing = git.line(&["ls-remote", "--heads", "--tags", "--", url])?;
            let tips: Vec<_> = listing.lines().filter_map(|line| line.split_once('\t')).collect();
            if let Some(base) = &self.base
                && !is_published(base, &git, &remote, url, &tips)?
            {
                return Err(NotPushed::BaseUnpublished(remote));
            }
            let Some((theirs, _)) = tips.iter().find(|(_, name)| *name == head) else { continue };
            if ours.lines().any(|line| line == format!("{head} {theirs}")) {
                replaced = Some(theirs.to_string());
            } else if git.run(&["merge-base", "--is-ancestor", theirs, &commit]).is_err() {
                return Err(NotPushed::Changed(remote));
            }
        }
        // Before the push, so that after a crash we still know the commit for ours.
        writeln!(record, "\n{head} {commit}")?;
        let lease = replaced.map(|old| format!("--force-with-lease={head}:{old}"));
        let mut push = vec!["push", "--no-follow-tags", "--no-verify", "--recurse-submodules=no"];
        let refspec = format!("{commit}:{head}");
        push.extend(lease.as_deref().into_iter().chain(["--", &remote, &refspec]));
        let (_, remarks) = git.converse(&push, io::empty())?;
        Ok(Pushed { link: link_in(&remarks).map(without_credentials), remote, commit })
    }

    /// The record, locked, and what it holds.
    fn open_record(&self) -> Result<(File, String), NotPushed> {
        let path = self.folder().join(RECORD);
        let mut record = File::options().read(true).append(true).create(true).open(path)?;
        record.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => NotPushed::Busy,
            TryLockError::Error(error) => error.into(),
        })?;
        let mut lines = String::new();
        record.read_to_string(&mut lines)?;
        Ok((record, lines))
    }
}

/// The remote that a plain `git push` on the host would choose.
fn remote_of(host: &HostRepository) -> Result<String, NotPushed> {
    let all = host.git().line(&["remote"])?;
    let current = host.git().line(&["branch", "--show-current"])?;
    let keys = [
        format!("branch.{current}.pushRemote"),
        "remote.pushDefault".into(),
        format!("branch.{current}.remote"),
    ];
    let named = keys.iter().filter_map(|key| host.setting(key));
    // `all` is a remote's name if there is just one.
    let mut choices = named.chain(["origin".into(), all.clone()]);
    choices.find(|choice| all.lines().any(|name| name == choice)).ok_or(NotPushed::NoRemote)
}

/// Whether one of a remote's `tips`, each a commit and a ref, descends from `base`.
fn is_published(
    base: &str,
    git: &Git,
    remote: &str,
    url: &str,
    tips: &[(&str, &str)],
) -> Result<bool, GitError> {
    let mut known: String = tips.iter().map(|(commit, _)| format!("^{commit}\n")).collect();
    // A branch there may have moved on to commits that we lack. The last fetch tells what it held.
    if git.line(&["remote", "get-url", "--", remote])? == url {
        let branches = tips.iter().filter_map(|(_, name)| name.strip_prefix("refs/heads/"));
        known.extend(branches.map(|name| format!("^refs/remotes/{remote}/{name}\n")));
    }
    let ask = ["rev-list", "--max-count=1", "--ignore-missing", "--stdin", base];
    Ok(git.feed(&ask, known.as_bytes())?.is_empty())
}

fn link_in(remarks: &str) -> Option<&str> {
    let from_server = remarks.lines().filter_map(|line| line.strip_prefix("remote:"));
    let is_link = |word: &&str| {
        (word.starts_with("https://") || word.starts_with("http://"))
            && word.bytes().all(|byte| byte.is_ascii_graphic())
    };
    from_server.flat_map(str::split_whitespace).find(is_link)
}

/// A remote's address may hold a token, before an `@`.
fn without_credentials(text: &str) -> String {
    let strip = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        let authority = rest.split('/').next()?;
        Some(format!("{scheme}://{}", rest.get(authority.rfind('@')? + 1..)?))
    };
    text.split(' ').map(|word| strip(word).unwrap_or(word.into())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn a_token_in_an_address_is_not_repeated() {
        let said = "cannot reach 'https://me:t@ken@host/a@b' or git@host:a";
        assert_eq!(without_credentials(said), "cannot reach 'https://host/a@b' or git@host:a");
    }
}
