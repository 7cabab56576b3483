//! Takes a pack into the host's repository. Until it has passed, its objects are kept apart.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;

use super::branch::Branch;
use super::git::GitError;
use super::host::HostRepository;
use super::review::{self, Objection};

/// The largest pack, in bytes.
const MAX_PACK: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub(super) enum NotImported {
    #[error("one turn's commits may take {} GiB at most", MAX_PACK >> 30)]
    TooLarge,
    #[error("the clone's HEAD is no commit")]
    NoCommit,
    #[error(transparent)]
    Objection(#[from] Objection),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Both `pack` and `head` are the agent's to forge. Gives a notice if the branch's name had to change.
pub(super) fn import(
    branch: &mut Branch,
    host: &HostRepository,
    pack: File,
    head: &str,
) -> Result<Option<String>, NotImported> {
    if ![40, 64].contains(&head.len()) || !head.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(NotImported::NoCommit);
    } else if pack.metadata()?.len() > MAX_PACK {
        return Err(NotImported::TooLarge);
    }
    // `git gc` clears a folder with such a name, should we be killed.
    let apart =
        tempfile::Builder::new().prefix("tmp_objdir-ringclaw-").tempdir_in(host.objects())?;
    ["info", "pack"].iter().try_for_each(|name| fs::create_dir(apart.path().join(name)))?;
    fs::write(apart.path().join("info/alternates"), host.objects().as_os_str().as_bytes())?;
    let git = host.git().with("GIT_OBJECT_DIRECTORY", apart.path());

    let limit = format!("--max-input-size={MAX_PACK}");
    git.feed(&["index-pack", "--stdin", "--strict", "--fix-thin", &limit], pack)?;
    if git.line(&["cat-file", "-t", head])? != "commit" {
        return Err(NotImported::NoCommit);
    }
    let known: Vec<&str> = branch.base.iter().chain(&branch.tip).map(String::as_str).collect();
    git.run(&[&["rev-list", "--quiet", "--objects", head, "--not"], &known[..]].concat())?;
    let commits = git.line(&[&["rev-list", head, "--not"], &known[..]].concat())?;
    // The whole step counts too, since the commits may start from an old one.
    let whole = branch.tip.as_ref().map(|tip| format!("{head} {tip}"));
    review::check(host, &git, commits.lines().chain(whole.as_deref()))??;

    let mut files: Vec<_> =
        fs::read_dir(apart.path().join("pack"))?.flatten().map(|file| file.file_name()).collect();
    // Git sees a pack once its index is there.
    files.sort_by_key(|name| name.as_bytes().ends_with(b".idx"));
    for name in files {
        fs::rename(apart.path().join("pack").join(&name), host.objects().join("pack").join(&name))?;
    }
    Ok(branch.advance(Some(head))?)
}
