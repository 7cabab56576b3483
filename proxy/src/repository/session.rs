//! A running proxy's branch: found or made at its start, and brought to the host after each turn.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::fcntl::OFlag;

use super::branch::{Branch, Mark};
use super::clone::{self, BORROWED};
use super::git::GitError;
use super::host::HostRepository;
use super::import::{NotImported, import};
use super::inside::{Order, Report, Task};
use crate::audit::clip;
use crate::fault::Fault;
use crate::home::follow;
use crate::policy::{BranchRules, Workspace};
use crate::turn_hooks::{Inside, TurnHooks};
use crate::{Home, Permits};

/// How long the session's last proxy may take to end.
const HANDOVER: Duration = Duration::from_secs(15);
const PACK: &str = "ringclaw-turn.pack";

/// What a sandbox needs to know of a branch.
#[derive(Clone)]
pub(crate) struct Layout {
    /// The top of the user's checkout, and of the clone.
    pub(crate) root: PathBuf,
    pub(crate) checkout: PathBuf,
    /// The host's objects, and the path at which the clone looks for them.
    pub(crate) objects: PathBuf,
    pub(crate) borrowed: PathBuf,
    /// The folders from which the host borrows in turn.
    pub(crate) further_objects: Vec<PathBuf>,
}

pub(crate) struct BranchSession {
    branch: Branch,
    host: HostRepository,
    lock: File,
    rules: BranchRules,
    is_writable: bool,
    /// Whether an earlier proxy had the clone, and may have been killed with it.
    needs_recovery: bool,
    /// Notices for the next turn.
    pending: Vec<String>,
    /// What the sender last heard had not been committed.
    left_out: Vec<String>,
    sandbox: SandboxPaths,
}

/// Paths as the sandbox sees them, but for the last.
#[derive(Default)]
pub(crate) struct SandboxPaths {
    pub(crate) program: PathBuf,
    pub(crate) checkout: PathBuf,
    pub(crate) temporary: PathBuf,
    pub(crate) temporary_on_host: PathBuf,
}

impl Layout {
    /// That of the branch which a start would use, with nothing made.
    pub(crate) fn foreseen(
        permits: &Permits,
        home: &Home,
        workspace: &Path,
    ) -> Result<Option<Self>, Fault> {
        if !permits.is_on_branch() {
            return Ok(None);
        }
        let host = locate(permits, home, workspace)?;
        let new = || Branch::folder_of_all(home).join("(new)");
        Ok(Some(Self::of(
            &host,
            &earlier(permits, home, workspace).map_or_else(new, |branch| branch.folder().into()),
        )))
    }

    fn of(host: &HostRepository, folder: &Path) -> Self {
        Self {
            root: host.root.clone(),
            checkout: folder.join("work"),
            objects: follow(&host.objects()).unwrap_or_else(|| host.objects()),
            borrowed: folder.join(BORROWED),
            further_objects: host.borrowed(),
        }
    }

    /// Where a path of the user's checkout is in the clone. Any other stays as it is.
    pub(crate) fn in_clone(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or_else(
            |_| path.into(),
            |rest| self.checkout.components().chain(rest.components()).collect(),
        )
    }
}

fn earlier(permits: &Permits, home: &Home, workspace: &Path) -> Option<Branch> {
    Branch::of(home, workspace, permits).filter(|branch| !branch.is_unused())
}

/// Whether a session in `workspace` could work on a branch.
pub fn can_branch(home: &Home, workspace: &Path) -> bool {
    HostRepository::around(workspace).is_ok_and(|host| !holds_home(&host, home))
}

fn holds_home(host: &HostRepository, home: &Home) -> bool {
    follow(home.path()).is_none_or(|home| home.starts_with(&host.root))
}

fn locate(permits: &Permits, home: &Home, workspace: &Path) -> Result<HostRepository, Fault> {
    let (key, shown) = (permits.key("sandbox.workspaceAccess"), workspace.display());
    let host = HostRepository::around(workspace).map_err(|error| match error {
        GitError::Start(_) => {
            Fault::new(format!("a branch needs git, and we {error}"), "install git")
        }
        error => Fault::new(
            format!("a branch needs a git repository, and {shown} is not in one ({error})"),
            format!("run `git init` there, or set {key} to \"rw\""),
        ),
    })?;
    if holds_home(&host, home) {
        let cause = format!("the repository around {shown} also holds RingClaw's home");
        return Err(Fault::new(
            cause,
            format!("work in a repository of its own, or set {key} to \"rw\""),
        ));
    }
    Ok(host)
}

impl BranchSession {
    /// `None` if the session works on no branch.
    pub(crate) fn open(
        permits: &Permits,
        home: &Home,
        workspace: &Path,
    ) -> Result<Option<Self>, Fault> {
        let Some(rules) = permits.files.branch.clone() else { return Ok(None) };
        let host = locate(permits, home, workspace)?;
        let failed = |error: GitError| {
            Fault::new(
                format!("cannot make the session's clone: {error}"),
                "check the disk and the repository, and try again",
            )
        };
        let (mut resumed, mut pending) = (None, Vec::new());
        if let Some(branch) = earlier(permits, home, workspace) {
            let lock = take_over(&branch)?;
            if branch.base.is_none() || host.commit(&branch.pin("base")).map_err(failed)?.is_some()
            {
                resumed = Some((branch, lock));
            } else {
                pending.push(format!(
                    "The repository no longer has the start of {}, so a new branch begins.",
                    branch.name
                ));
                branch.end().map_err(|error| failed(error.into()))?;
            }
        }
        let needs_recovery = resumed.is_some();
        let (branch, lock) = match resumed {
            Some(resumed) => resumed,
            None => begin(&rules, &host, home, workspace, &mut pending).map_err(failed)?,
        };
        let is_writable = permits.files.workspace == Workspace::Writable;
        let (left_out, sandbox) = Default::default();
        Ok(Some(Self {
            branch,
            host,
            lock,
            rules,
            is_writable,
            needs_recovery,
            pending,
            left_out,
            sandbox,
        }))
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout::of(&self.host, self.branch.folder())
    }

    pub(crate) fn into_turn_hooks(mut self, sandbox: SandboxPaths) -> Box<dyn TurnHooks> {
        self.sandbox = sandbox;
        Box::new(self)
    }

    fn saves(&self) -> bool {
        self.is_writable && !self.rules.is_trial
    }

    fn run(&self, inside: &dyn Inside, task: Task) -> Result<Report, Fault> {
        let Branch { base, tip, .. } = self.branch.clone();
        let (checkout, borrowed) =
            (self.sandbox.checkout.clone(), self.branch.folder().join(BORROWED));
        let order = serde_json::to_string(&Order { checkout, borrowed, base, tip, task });
        let failed = |cause: &str| {
            Fault::new(
                clip(&cause.replace(char::is_control, " ")),
                "have the agent mend its clone, or send /new",
            )
        };
        let order = order.map_err(|error| failed(&error.to_string()))?;
        let output =
            inside.run(&self.sandbox.program.to_string_lossy(), &["--clone-step", &order])?;
        match serde_json::from_str(&output) {
            Ok(Report { error: Some(error), .. }) => Err(failed(&error)),
            Ok(report) => Ok(report),
            Err(_) => {
                Err(failed(&format!("the sandbox answered {}", super::quoted(output.as_bytes()))))
            }
        }
    }

    fn save(&mut self, inside: &dyn Inside) -> Result<Vec<String>, Fault> {
        let Report { head, left_out, .. } =
            self.run(inside, Task::Pack(self.sandbox.temporary.join(PACK)))?;
        let mut notices = Vec::new();
        if let Some(head) = head.filter(|head| Some(head) != self.branch.tip.as_ref()) {
            let imported = self.take_pack().map_err(NotImported::from);
            let imported =
                imported.and_then(|pack| import(&mut self.branch, &self.host, pack, &head));
            notices.extend(imported.map_err(|why| {
                let fix = match why {
                    NotImported::Objection(_) | NotImported::TooLarge => {
                        "have the agent take that out of its commits, or send /undo"
                    }
                    _ => "once that is put right, the next turn brings it over",
                };
                Fault::new(why.to_string(), fix)
            })?);
        }
        if left_out.is_empty() {
            // If this fails, the clone is only kept for longer.
            _ = self.branch.mark(Mark::Unsaved, false);
        } else if left_out != self.left_out {
            let named = clip(&left_out.join(", ").replace(char::is_control, " "));
            notices.push(format!("Not committed, and so only in the agent's clone: {named}."));
        }
        self.left_out = left_out;
        Ok(notices)
    }

    /// The agent may have put a link or a pipe in its place.
    fn take_pack(&self) -> io::Result<File> {
        let path = self.sandbox.temporary_on_host.join(PACK);
        let pack = File::options()
            .read(true)
            .custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits())
            .open(&path)?;
        fs::remove_file(path)?;
        pack.metadata()?
            .is_file()
            .then_some(pack)
            .ok_or_else(|| io::Error::other("the pack is not a file"))
    }
}

fn take_over(branch: &Branch) -> Result<File, Fault> {
    let start = Instant::now();
    loop {
        match branch.lock() {
            Ok(lock) => return Ok(lock),
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && start.elapsed() < HANDOVER =>
            {
                thread::sleep(Duration::from_millis(20));
            }
            Err(error) => {
                let cause = format!("cannot take the clone of {} ({error})", branch.name);
                return Err(Fault::new(cause, "end the other proxy that has this session key"));
            }
        }
    }
}

fn begin(
    rules: &BranchRules,
    host: &HostRepository,
    home: &Home,
    workspace: &Path,
    notices: &mut Vec<String>,
) -> Result<(Branch, File), GitError> {
    let base = host.commit("HEAD")?;
    let (branch, lock) = Branch::begin(home, |new| {
        (new.repository, new.workspace) = (host.root.clone(), workspace.into());
        new.session = rules.id;
        new.conversation = rules.session.as_ref().map(ToString::to_string);
        (new.sender, new.tip, new.base) = (rules.sender.clone(), base.clone(), base);
    })?;
    let made = (branch.mark(Mark::Unused, rules.is_ahead).map_err(GitError::from))
        .and_then(|()| clone::make(&branch, host, &rules.carry))
        .and_then(|made| Ok(branch.mark(Mark::Ready, true).map(|()| made)?));
    notices.extend(made.inspect_err(|_| _ = branch.remove_locked(&lock))?);
    Ok((branch, lock))
}

impl TurnHooks for BranchSession {
    fn before_turn(&mut self, inside: &dyn Inside) -> Result<Vec<String>, Fault> {
        if self.rules.is_trial {
            return Ok(Vec::new());
        }
        let failed = |error| {
            Fault::new(format!("cannot keep the branch's record ({error})"), "check the disk")
        };
        self.branch.mark(Mark::Unused, false).map_err(failed)?;
        if self.saves() {
            // `/undo` may have moved the branch since the last turn.
            self.branch = self.branch.reread().map_err(failed)?;
            self.branch.mark(Mark::Unsaved, true).map_err(failed)?;
            if std::mem::take(&mut self.needs_recovery) {
                self.run(inside, Task::Recover)?;
            }
            if self.branch.has(Mark::Rewound) {
                self.run(inside, Task::Rewind)?;
                self.branch.mark(Mark::Rewound, false).map_err(failed)?;
            }
        }
        Ok(std::mem::take(&mut self.pending))
    }

    fn after_turn(&mut self, inside: &dyn Inside) -> Vec<String> {
        if !self.saves() {
            return Vec::new();
        }
        self.save(inside).unwrap_or_else(|Fault { cause, fix }| {
            tracing::warn!(branch = self.branch.name, cause, "the turn's work was not imported");
            vec![format!("This work is not in {}, and stays in the agent's clone, because {cause}. To go on, {fix}.", self.branch.name)]
        })
    }
}

impl Drop for BranchSession {
    fn drop(&mut self) {
        let has_ended = self.branch.conversation.is_none()
            || self.branch.has(Mark::Ended)
            || self.branch.is_unused();
        if has_ended && self.branch.is_saved() {
            _ = self.branch.remove_locked(&self.lock);
        }
    }
}
