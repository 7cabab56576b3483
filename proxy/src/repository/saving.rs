//! Has the sandbox report on its clone, and takes what is new into the session's store.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use nix::fcntl::OFlag;

use super::git::{Git, GitError};
use super::inside::{Order, PACK, REPORT, Report, Task};
use super::objects::{self, Format};
use super::quoted;
use super::work::Work;
use crate::audit::clip;
use crate::fault::Fault;
use crate::turn_hooks::{Inside, SandboxPaths};

/// The largest pack and the largest report, in bytes.
const MAX_PACK: u64 = 1 << 30;
const MAX_REPORT: u64 = 16 << 20;
/// The most things of one kind that a notice names.
const MAX_NAMED: usize = 12;

/// One run of the step in a sandbox.
pub(super) struct Saving<'a> {
    /// The store and the clone, on the host.
    pub(super) store: PathBuf,
    pub(super) checkout: PathBuf,
    pub(super) format: &'a Format,
    pub(super) sandbox: &'a SandboxPaths,
    /// With none, the step runs on the host, which is only for a clone that no agent could write.
    pub(super) inside: Option<&'a dyn Inside>,
}

impl Saving<'_> {
    /// When this returns, the store has every object that the report names.
    pub(super) fn run(&self, work: &Work, task: Task, is_thorough: bool) -> Result<Report, Fault> {
        let SandboxPaths { checkout, temporary, temporary_on_host, .. } = self.sandbox;
        let (checkout, temporary) = match self.inside {
            Some(_) => (checkout.clone(), temporary.clone()),
            None => (self.checkout.clone(), temporary_on_host.clone()),
        };
        let known = work.now.tip.iter().chain(&work.base).cloned().collect();
        let (store, seen) = (self.store.clone(), work.seen.clone());
        let runs_programs = self.sandbox.runs_programs;
        let order =
            Order { checkout, store, temporary, seen, known, is_thorough, runs_programs, task };
        let mut report = match self.inside {
            Some(inside) => self.ask(inside, &order)?,
            None => order.carry_out(Git::ours(&order.checkout)).map_err(in_clone)?,
        };
        if !report.state.is_well_formed() {
            return Err(in_clone(
                "the clone has too many refs, or one with a name that git refuses",
            ));
        }
        for words in [&mut report.uncommitted, &mut report.only_in_clone] {
            *words = words
                .iter()
                .take(MAX_NAMED)
                .map(|it| clip(&it.replace(char::is_control, " ")))
                .collect();
        }
        let known: Vec<_> = order.seen.ids().chain(&order.known).collect();
        let new: Vec<_> = report.state.ids().filter(|id| !known.contains(id)).collect();
        if !new.is_empty() {
            self.take_pack(&objects::range(new, known)).map_err(in_clone)?;
        }
        Ok(report)
    }

    fn ask(&self, inside: &dyn Inside, order: &Order) -> Result<Report, Fault> {
        let file = self.store.join("order.json");
        fs::write(&file, serde_json::to_vec(order).map_err(in_clone)?).map_err(|error| {
            Fault::new(format!("the session's store cannot be written ({error})"), "check the disk")
        })?;
        let output = inside.run(
            &self.sandbox.program.to_string_lossy(),
            &["--clone-step", &file.to_string_lossy()],
        )?;
        let mut report = Vec::new();
        _ = self.take(REPORT).and_then(|file| file.take(MAX_REPORT).read_to_end(&mut report));
        let silent = |_| Err(format!("the sandbox answered {}", quoted(output.as_bytes())));
        serde_json::from_slice::<Result<Report, String>>(&report)
            .unwrap_or_else(silent)
            .map_err(in_clone)
    }

    fn take_pack(&self, range: &str) -> Result<(), GitError> {
        let (pack, git) = (self.take(PACK)?, Git::bare(&self.store));
        if pack.metadata()?.len() > MAX_PACK {
            return Err(io::Error::other(format!(
                "one turn's work may take {} GiB at most",
                MAX_PACK >> 30
            ))
            .into());
        }
        // The strict check also wants every object that these name, and a partial clone lacks some.
        let check = if self.format.is_partial { "--fsck-objects" } else { "--strict" };
        git.feed(&["index-pack", "--stdin", check], pack)?;
        let walk = ["rev-list", "--quiet", "--objects", "--missing=allow-promisor", "--stdin"];
        git.feed(&walk, range.as_bytes()).map(drop)
    }

    /// Opens a file that the step has left. The agent may have put a link or a pipe in its place.
    fn take(&self, name: &str) -> io::Result<File> {
        let (path, flags) =
            (self.sandbox.temporary_on_host.join(name), OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK);
        let file = File::options().read(true).custom_flags(flags.bits()).open(&path)?;
        fs::remove_file(path)?;
        file.metadata()?
            .is_file()
            .then_some(file)
            .ok_or_else(|| io::Error::other("it is not a file"))
    }
}

fn in_clone(cause: impl ToString) -> Fault {
    let cause = clip(&cause.to_string().replace(char::is_control, " "));
    Fault::new(cause, "have the agent mend its clone, or send /new")
}
