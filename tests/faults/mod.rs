//! The means of causing faults. The tests are in `proxy/faults` and `bot/faults`.
#![cfg(test)]

mod disk;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Child, Command};

use nix::unistd::Pid;

pub(crate) use self::disk::{Disk, Trouble, in_own_mounts};
use crate::support::has_program;

/// For `sh -c AGENT agent FAULT`.
pub(crate) const AGENT: &str = include_str!("agent.sh");
/// The prompt at which it runs its fault.
pub(crate) const MISBEHAVE: &str = "MISBEHAVE";

/// The command lines of the processes that run in a test's folder, or were told of it.
pub(crate) fn processes_in(folder: &Path) -> BTreeMap<Pid, String> {
    let folder = folder.canonicalize().unwrap();
    let found = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        // A zombie has no folder.
        let cwd = fs::read_link(entry.path().join("cwd")).ok()?;
        let command = fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ");
        (cwd.starts_with(&folder) || command.contains(folder.to_str()?)).then_some((pid, command))
    });
    found.collect()
}

/// Past this much private memory, the process and its later children cannot allocate.
pub(crate) fn cap_memory(process: &Child, mebibytes: usize) {
    if !has_program("prlimit") {
        return;
    }
    let limits = [format!("--pid={}", process.id()), format!("--data={}", mebibytes << 20)];
    assert!(Command::new("prlimit").args(limits).status().unwrap().success());
}

pub(crate) fn pid_of(process: &Child) -> Pid {
    Pid::from_raw(process.id().cast_signed())
}
