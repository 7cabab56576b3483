//! Running the `git` program so that it runs nothing else unasked.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};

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
}

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git ({0})")]
    Start(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("git {command} said {complaint:?}")]
    Failed { command: String, code: Option<i32>, complaint: String },
    #[error("git {command} took too long, or gave over {} MiB", MAX_OUTPUT >> 20)]
    TooMuch { command: String },
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), variables: Vec::new(), sees_hooks: false }
    }

    pub fn with(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((variable, value.as_ref().into()));
        self
    }

    /// Only for asking where the hooks are.
    pub(super) fn seeing_hooks(self) -> Self {
        Self { sees_hooks: true, ..self }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.arg("-C").arg(&self.folder);
        let settings =
            QUIET.into_iter().chain((!self.sees_hooks).then_some("core.hooksPath=/dev/null"));
        git.args(settings.flat_map(|setting| ["-c", setting])).args(args);
        REDIRECTS.iter().for_each(|variable| _ = git.env_remove(variable));
        // Without the first, `git status` would write the user's index.
        git.env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_TERMINAL_PROMPT", "0");
        git.envs(self.variables.iter().cloned());
        git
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

    /// Gives both stdout and stderr.
    pub(super) fn converse(
        &self,
        args: &[&str],
        mut input: impl Read + Send,
    ) -> Result<(Vec<u8>, String), GitError> {
        let mut git = self.command(args);
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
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
            scope.spawn(|| {
                (&mut stderr).take(MAX_REMARKS).read_to_end(&mut remarks)?;
                io::copy(&mut stderr, &mut io::sink())
            });
            let is_late = &mut is_late;
            scope.spawn(move || {
                *is_late = waited.recv_timeout(RUN_WITHIN) == Err(RecvTimeoutError::Timeout);
                if *is_late {
                    _ = kill(pid, Signal::SIGTERM);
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
            code => {
                let complaint = remarks.trim().chars().take(MAX_COMPLAINT).collect();
                Err(GitError::Failed { command, code, complaint })
            }
        }
    }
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
