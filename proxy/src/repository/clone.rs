//! Makes a branch's clone. No agent has had it yet, and it has no config but ours, so nothing runs.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, thread};

use super::branch::Branch;
use super::carry;
use super::git::{Git, GitError, fields, or_nothing};
use super::host::HostRepository;
use crate::policy::sandbox::Carry;

/// In the branch's folder: a link to the host's objects, and in a sandbox the place of their mount.
pub(super) const BORROWED: &str = "objects";

/// Gives notices of what the clone lacks.
pub(super) fn make(
    branch: &Branch,
    host: &HostRepository,
    carry: &Carry,
) -> Result<Vec<String>, GitError> {
    if let Some(base) = &branch.base {
        host.git().run(&["update-ref", &branch.pin("base"), base])?;
    }
    let (checkout, mut notices) = (branch.checkout(), Vec::new());
    let changes = thread::scope(|scope| {
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=normal",
            "--ignore-submodules",
        ];
        let changes =
            scope.spawn(move || host.git().run(&status).map(|changes| fields(&changes).count()));
        check_out(branch, host).map(|()| changes.join().ok().and_then(Result::ok).unwrap_or(0))
    })?;
    if changes > 0 {
        let name = &branch.name;
        notices.push(format!(
            "{name} starts from your last commit, without your uncommitted changes ({changes})."
        ));
    }
    let attributes = Some(checkout.join(".gitattributes")).filter(|file| !file.is_symlink());
    if attributes
        .and_then(|file| fs::read_to_string(file).ok())
        .is_some_and(|text| text.contains("filter=lfs"))
    {
        notices.push("Files that Git LFS keeps are only pointers in the agent's clone.".into());
    }
    if checkout.join(".gitmodules").exists() {
        notices.push("Submodules are empty folders in the agent's clone.".into());
    }
    let within = branch.workspace.strip_prefix(&host.root).unwrap_or(Path::new(""));
    carry::make_folder(&checkout, within)?;
    let folders = match carry {
        Carry::Named(folders) => folders.iter().map(|folder| within.join(folder)).collect(),
        Carry::Usual => carry::usual(host)?,
    };
    let left = folders.iter().filter_map(|folder| carry::bring(host, &checkout, folder).err());
    notices.extend(left.map(|why| why.to_string()));
    Ok(notices)
}

fn check_out(branch: &Branch, host: &HostRepository) -> Result<(), GitError> {
    let (checkout, borrowed) = (branch.checkout(), branch.folder().join(BORROWED));
    fs::create_dir(&checkout)?;
    let git =
        Git::at(&checkout).with("GIT_CONFIG_GLOBAL", "/dev/null").with("GIT_CONFIG_NOSYSTEM", "1");
    let format = format!("--object-format={}", host.object_format);
    git.run(&["init", "--quiet", "--template=", &format, "--initial-branch", &branch.name])?;

    let own = checkout.join(".git");
    symlink(host.objects(), &borrowed)?;
    fs::write(own.join("objects/info/alternates"), borrowed.as_os_str().as_bytes())?;
    fs::create_dir(own.join("info"))?;
    fs::write(own.join("info/exclude"), host.private_ignore_rules())?;
    if host.common.join("shallow").exists() {
        fs::copy(host.common.join("shallow"), own.join("shallow"))?;
    }
    for (key, otherwise) in [("user.name", "RingClaw"), ("user.email", "ringclaw@localhost")] {
        git.run(&["config", "--", key, host.setting(key).as_deref().unwrap_or(otherwise)])?;
    }
    let Some(base) = &branch.base else { return Ok(()) };
    // So that `git diff main` means to the agent what it does to the user.
    let theirs = or_nothing(host.git().line(&["symbolic-ref", "--quiet", "HEAD"]))?;
    if !theirs.is_empty() {
        git.run(&["update-ref", &theirs, base])?;
    }
    git.run(&["-c", "checkout.workers=0", "reset", "--quiet", "--hard", base]).map(drop)
}
