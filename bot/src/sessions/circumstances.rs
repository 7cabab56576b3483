//! What an agent's start reads from the disk, in a form that shows whether it has changed.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

use ringclaw_proxy::repository::{Git, can_branch};
use tokio::process::Command;
use tokio::time::timeout;

use crate::fleet::{Fleet, SessionSpec};

/// Past this, a new start is the quicker way.
const GIT_LIMIT: Duration = Duration::from_secs(5);
/// The most entries that are looked at in one folder, and in all.
const MAX_ENTRIES: usize = 4096;
/// How many folders down the user's settings are followed.
const SETTINGS_DEPTH: usize = 3;

const HEAD: [&str; 4] = ["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"];
const UNCOMMITTED: [&str; 5] =
    ["status", "--porcelain", "--no-renames", "--untracked-files=normal", "--ignore-submodules"];

#[derive(PartialEq, Eq)]
pub(super) struct Circumstances {
    /// The workspace's device and inode. A sandbox keeps the folder that had its name.
    folder: (u64, u64),
    head: Vec<u8>,
    /// Only for a new clone, which tells the sender what it lacks.
    uncommitted: Vec<u8>,
    files: Versions,
}

/// Each file's inode, size and time of change.
type Versions = BTreeMap<PathBuf, (u64, u64, i64, i64)>;

impl Circumstances {
    pub(super) async fn before_start(spec: &SessionSpec, fleet: &Fleet) -> io::Result<Self> {
        let workspace = &spec.agent.workspace;
        let folder = fs::metadata(workspace).map(|about| (about.dev(), about.ino()))?;
        let mut files = Versions::new();
        for path in [&fleet.home.config(), &fleet.program, &spec.agent.program] {
            note(path, 0, &mut files);
        }
        let in_repository =
            workspace.canonicalize()?.ancestors().any(|top| top.join(".git").exists());
        let has_new_clone = spec.permits().is_on_branch()
            && can_branch(&fleet.home, workspace)
            && spec.branch(&fleet.home).is_none_or(|branch| branch.is_unused());
        let ask = async |is_needed, args| match is_needed {
            true => git(workspace, args).await,
            false => Ok(Vec::new()),
        };
        let (head, uncommitted) =
            tokio::try_join!(ask(in_repository, &HEAD[..]), ask(has_new_clone, &UNCOMMITTED[..]))?;
        Ok(Self { folder, head, uncommitted, files })
    }

    /// Adds the agent's settings and instructions. A start writes some, so call it after that.
    pub(super) async fn and_settings(mut self, spec: &SessionSpec) -> io::Result<Self> {
        let (workspace, command) = (spec.agent.workspace.clone(), spec.agent.command());
        let look = move || {
            for path in ringclaw_proxy::settings_of(&command) {
                note(&path, SETTINGS_DEPTH, &mut self.files);
            }
            // A project's own are Markdown or hidden files at its top, or lie in a hidden folder.
            for path in entries(&workspace) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if (name.starts_with('.') && name != ".git") || name.ends_with(".md") {
                    note(&path, 1, &mut self.files);
                }
            }
            self
        };
        Ok(tokio::task::spawn_blocking(look).await?)
    }
}

/// What git prints, whether or not it succeeds: a repository may have no commit yet.
async fn git(folder: &Path, args: &[&str]) -> io::Result<Vec<u8>> {
    let mut git = Command::from(Git::at(folder).command(args).map_err(io::Error::other)?);
    Ok(timeout(GIT_LIMIT, git.stdin(Stdio::null()).kill_on_drop(true).output()).await??.stdout)
}

fn note(path: &Path, depth: usize, files: &mut Versions) {
    let Some(about) = fs::metadata(path).ok().filter(|_| files.len() < MAX_ENTRIES) else { return };
    let version = (about.ino(), about.len(), about.ctime(), about.ctime_nsec());
    files.insert(path.into(), if about.is_dir() { Default::default() } else { version });
    if about.is_dir() && depth > 0 {
        entries(path).iter().for_each(|entry| note(entry, depth - 1, files));
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    listed.take(MAX_ENTRIES).map(|entry| entry.path()).collect()
}
