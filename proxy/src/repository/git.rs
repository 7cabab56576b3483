//! Running the `git` program so that it runs nothing else unasked.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};

use crate::process::pid_of;

/// A few objects can stand for billions of paths, so both of these are limited.
const MAX_OUTPUT: u64 = 256 << 20;
const RUN_WITHIN: Duration = Duration::from_secs(4 * 60);
/// The most that is kept of git's stderr, in bytes, and the most of it that an error quotes.
const MAX_REMARKS: u64 = 16 << 10;
const MAX_COMPLAINT: usize = 600;

const QUIET: [&str; 4] =
    ["core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false", "submodule.recurse=false"];
/// Whoever started us may have pointed these at another repository.
const REDIRECTS: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_LITERAL_PATHSPECS",
];

/// Git in one folder, with hooks, the file monitor, maintenance and submodules turned off.
#[derive(Clone)]
pub struct Git {
    folder: OsString,
    variables: Vec<(&'static str, OsString)>,
    sees_hooks: bool,
    time_limit: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git ({0})")]
    Start(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Unreadable(#[from] crate::store::Unreadable),
    #[error("git {command} said {complaint:?}")]
    Failed { command: String, code: Option<i32>, complaint: String },
    #[error("git {command} took too long, or gave over {} MiB", MAX_OUTPUT >> 20)]
    TooMuch { command: String },
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), variables: Vec::new(), sees_hooks: false, time_limit: None }
    }

    pub fn with(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((variable, value.as_ref().into()));
        self
    }

    /// Git with no config but its repository's, for a repository of ours.
    pub(super) fn ours(folder: &Path) -> Self {
        Self::at(folder).with("GIT_CONFIG_GLOBAL", "/dev/null").with("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// A bare repository of ours.
    pub(super) fn bare(folder: &Path) -> Self {
        Self::ours(folder).with("GIT_DIR", folder)
    }

    /// At the limit git is ended, along with all that it has started, such as `ssh` or a hook.
    pub(super) fn within(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Nobody is at the host's terminal to type a password or a passphrase.
    pub fn unattended(self, limit: Duration) -> Self {
        let git = self.with("SSH_ASKPASS_REQUIRE", "force").with("SSH_ASKPASS", "false");
        git.with("GIT_ASKPASS", "").with("GCM_INTERACTIVE", "never").within(limit)
    }

    /// On the host, this is only for asking where the hooks are.
    pub(super) fn seeing_hooks(self) -> Self {
        Self { sees_hooks: true, ..self }
    }

    pub fn command(&self, args: &[&str]) -> Result<Command, GitError> {
        let mut git = crate::programs::command("git").map_err(GitError::Start)?;
        git.arg("-C").arg(&self.folder);
        let settings =
            QUIET.into_iter().chain((!self.sees_hooks).then_some("core.hooksPath=/dev/null"));
        git.args(settings.flat_map(|setting| ["-c", setting])).args(args);
        REDIRECTS.iter().for_each(|variable| _ = git.env_remove(variable));
        // Without the first, `git status` would write the user's index.
        git.env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_TERMINAL_PROMPT", "0");
        git.envs(self.variables.iter().cloned());
        Ok(git)
    }

    pub fn run(&self, args: &[&str]) -> Result<Vec<u8>, GitError> {
        self.feed(args, io::empty())
    }

    /// For a command whose output is one line.
    pub fn line(&self, args: &[&str]) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.run(args)?).trim_end_matches('\n').into())
    }

    pub fn feed(&self, args: &[&str], input: impl Read + Send) -> Result<Vec<u8>, GitError> {
        self.converse(args, input).map(|(output, _)| output)
    }

    /// Runs git with `input`, and gives its output to `take` as it comes. This has no limits.
    pub(super) fn stream<T>(
        &self,
        args: &[&str],
        input: &[u8],
        take: impl FnOnce(ChildStdout) -> Result<T, GitError>,
    ) -> Result<T, GitError> {
        let mut git = self.command(args)?;
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = git.spawn().map_err(GitError::Start)?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut stdin, stdout) = pipes.ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
        let (taken, ended) = thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            let ended = scope.spawn(|| child.wait_with_output());
            (take(stdout), ended.join())
        });
        let ended = ended.map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))??;
        // If `take` failed first, git has only died of its closed pipe.
        match ended.status.code() {
            Some(code @ 1..) if !ended.stderr.is_empty() => {
                Err(failed(args, Some(code), &ended.stderr))
            }
            code if code != Some(0) && taken.is_ok() => Err(failed(args, code, &ended.stderr)),
            _ => taken,
        }
    }

    /// Gives both stdout and stderr.
    pub(super) fn converse(
        &self,
        args: &[&str],
        mut input: impl Read + Send,
    ) -> Result<(Vec<u8>, String), GitError> {
        let mut git = self.command(args)?;
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if self.time_limit.is_some() {
            git.process_group(0);
        }
        let mut child = git.spawn().map_err(GitError::Start)?;
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(GitError::Start(io::ErrorKind::BrokenPipe.into()));
        };
        let (pid, (done, waited)) = (pid_of(&child), mpsc::channel::<()>());
        let (mut output, mut remarks, mut is_late) = (Vec::new(), Vec::new(), false);
        thread::scope(|scope| {
            scope.spawn(move || io::copy(&mut input, &mut stdin));
            let (also_done, remarks) = (done.clone(), &mut remarks);
            scope.spawn(move || {
                let _done = also_done;
                (&mut stderr).take(MAX_REMARKS).read_to_end(remarks)?;
                io::copy(&mut stderr, &mut io::sink())
            });
            let is_late = &mut is_late;
            scope.spawn(move || {
                *is_late = waited.recv_timeout(self.time_limit.unwrap_or(RUN_WITHIN))
                    == Err(RecvTimeoutError::Timeout);
                if *is_late {
                    _ = killpg(pid, Signal::SIGKILL).or_else(|_| kill(pid, Signal::SIGTERM));
                }
            });
            // Past the limit its output is closed, which ends it.
            let _done = done;
            stdout.take(MAX_OUTPUT).read_to_end(&mut output)
        })?;
        let (status, command) = (child.wait()?, args.first().copied().unwrap_or_default().into());
        let remarks = String::from_utf8_lossy(&remarks);
        match status.code() {
            _ if output.len() as u64 == MAX_OUTPUT => Err(GitError::TooMuch { command }),
            Some(0) => Ok((output, remarks.into())),
            _ if is_late => Err(GitError::TooMuch { command }),
            code => Err(failed(args, code, remarks.as_bytes())),
        }
    }
}

fn failed(args: &[&str], code: Option<i32>, remarks: &[u8]) -> GitError {
    let complaint = String::from_utf8_lossy(remarks).trim().chars().take(MAX_COMPLAINT).collect();
    GitError::Failed { command: args.first().copied().unwrap_or_default().into(), code, complaint }
}

/// For the commands that exit with 1 when they find nothing.
pub(super) fn or_nothing<T: Default>(outcome: Result<T, GitError>) -> Result<T, GitError> {
    match outcome {
        Err(GitError::Failed { code: Some(1), .. }) => Ok(T::default()),
        outcome => outcome,
    }
}

/// The fields of what git prints with `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

#[test]
fn a_limit_also_ends_what_git_has_started() {
    let git = Git::at("/".as_ref()).within(Duration::from_millis(1));
    let stalled = git.run(&["-c", "alias.stall=!tail -f /dev/null", "stall"]);
    assert!(matches!(stalled, Err(GitError::TooMuch { .. })), "{stalled:?}");
}
