//! The step that runs in the sandbox, on a clone whose hooks, filters and config are the agent's.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use super::git::{Git, GitError, fields, or_nothing};
use super::quoted;

/// A larger file is committed only if the agent does that itself. GitHub refuses one too.
const MAX_FILE: u64 = 100 << 20;
/// The most files that a report names.
const MAX_NAMED: usize = 5;
const MESSAGE: &str = "Save what the agent left uncommitted";

/// Every path is as the sandbox sees it.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) checkout: PathBuf,
    /// What its `alternates` file must hold.
    pub(super) borrowed: PathBuf,
    /// The host has these two commits.
    pub(super) base: Option<String>,
    pub(super) tip: Option<String>,
    pub(super) task: Task,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    /// Clears the locks that a killed git has left.
    Recover,
    /// Moves `HEAD` and the index to the tip, and leaves the files.
    Rewind,
    /// Commits what is uncommitted, and writes what the host lacks to this pack.
    Pack(PathBuf),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) head: Option<String>,
    /// What was not committed, each with the reason.
    pub(super) left_out: Vec<String>,
    pub(super) error: Option<String>,
}

/// Runs as `ringclaw-proxy --clone-step ORDER`, and prints its report.
pub fn step(order: &str) -> io::Result<()> {
    let report = serde_json::from_str::<Order>(order)?.carry_out();
    let report = report
        .unwrap_or_else(|error| Report { error: Some(error.to_string()), ..Report::default() });
    writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)
}

impl Order {
    fn carry_out(&self) -> Result<Report, GitError> {
        let own = self.checkout.join(".git");
        let git =
            Git::at(&self.checkout).with("GIT_DIR", &own).with("GIT_WORK_TREE", &self.checkout);
        let (alternates, borrowed) =
            (own.join("objects/info/alternates"), self.borrowed.as_os_str().as_bytes());
        if fs::read(&alternates).is_ok_and(|listed| listed != borrowed) || !alternates.exists() {
            // If the agent has broken more than this, git says what.
            _ = fs::write(alternates, borrowed);
        }
        match (&self.task, &self.tip) {
            (Task::Pack(pack), _) => return self.pack(&git, pack),
            (Task::Recover, _) => {
                let head = fs::read_to_string(own.join("HEAD")).unwrap_or_default();
                let locked = ["index", "HEAD", head.trim().trim_start_matches("ref: ")];
                locked
                    .iter()
                    .for_each(|file| _ = fs::remove_file(own.join(format!("{file}.lock"))));
            }
            (Task::Rewind, Some(tip)) => drop(git.run(&["reset", "--quiet", "--mixed", tip])?),
            (Task::Rewind, None) => {
                git.run(&["update-ref", "-d", "HEAD"])?;
                git.run(&["read-tree", "--empty"])?;
            }
        }
        Ok(Report::default())
    }

    fn pack(&self, git: &Git, pack: &Path) -> Result<Report, GitError> {
        // It may refresh the index, which spares the next one from reading every file.
        let status = [
            "status",
            "--porcelain=v2",
            "--branch",
            "-z",
            "--untracked-files=normal",
            "--ignore-submodules=dirty",
        ];
        let status = git.clone().with("GIT_OPTIONAL_LOCKS", "1").run(&status)?;
        let head = fields(&status).find_map(|line| line.strip_prefix(b"# branch.oid "));
        let head = head
            .filter(|head| *head != b"(initial)")
            .map(|head| String::from_utf8_lossy(head).into());
        let mut report = Report { head, ..Report::default() };
        if fields(&status).any(|line| !line.starts_with(b"# ")) {
            self.commit(git, &mut report)?;
        }
        if let Some(head) = report.head.as_ref().filter(|_| report.head != self.tip) {
            let known: String =
                self.base.iter().chain(&self.tip).map(|commit| format!("^{commit}\n")).collect();
            let mut packer =
                git.command(&["pack-objects", "--quiet", "--revs", "--thin", "--stdout"]);
            packer.stdin(Stdio::piped()).stdout(File::create(pack)?).stderr(Stdio::piped());
            let mut packer = packer.spawn().map_err(GitError::Start)?;
            packer.stdin.take().map(|mut input| write!(input, "{head}\n{known}")).transpose()?;
            let packed = packer.wait_with_output()?;
            if !packed.status.success() {
                return Err(io::Error::other(format!(
                    "git pack-objects said {}",
                    quoted(&packed.stderr)
                ))
                .into());
            }
        }
        Ok(report)
    }

    fn commit(&self, git: &Git, report: &mut Report) -> Result<(), GitError> {
        let mut paths = b".\0".to_vec();
        for path in
            fields(&git.run(&["ls-files", "-z", "--modified", "--others", "--exclude-standard"])?)
        {
            let size = self
                .checkout
                .join(OsStr::from_bytes(path))
                .symlink_metadata()
                .map_or(0, |file| file.len());
            let why = match path.ends_with(b"/") {
                true => "a repository of its own".into(),
                false if size > MAX_FILE => format!("over {} MiB", MAX_FILE >> 20),
                false => continue,
            };
            paths.extend([b":(exclude,literal)", path, b"\0"].concat());
            report.left_out.push(format!("{} ({why})", quoted(path)));
            report.left_out.truncate(MAX_NAMED);
        }
        git.feed(&["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"], &paths[..])?;
        let is_unchanged = or_nothing(git.run(&["diff", "--cached", "--quiet"]).map(|_| true))?;
        if !is_unchanged {
            git.run(&["commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", MESSAGE])?;
            report.head = Some(git.line(&["rev-parse", "HEAD"])?);
        }
        Ok(())
    }
}
