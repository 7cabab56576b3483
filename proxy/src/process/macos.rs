//! Our descendants, as `libproc` shows them.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime};
use std::{io, mem, thread};

use nix::libc::{self, c_int};
use nix::unistd::Pid;

use super::family::{Family, Process};

/// An orphan becomes launchd's child, so having no child does not mean that none is left.
pub(super) const ORPHANS_ARE_CHILDREN: bool = false;
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Ids end at 99,999.
const MAX_PROCESSES: usize = 100_000;

/// `None` while we keep no note of orphans.
fn family() -> MutexGuard<'static, Option<Family>> {
    static FAMILY: Mutex<Option<Family>> = Mutex::new(None);
    crate::lock(&FAMILY)
}

/// macOS cannot give us an orphan, so we keep note of our descendants while they have parents.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    family().get_or_insert_default();
    let keep_note = || {
        while family().is_some() {
            descendants();
            thread::sleep(LOOK_EVERY);
        }
    };
    thread::Builder::new().spawn(keep_note).map(drop)
}

pub(crate) fn let_orphans_go() -> io::Result<()> {
    *family() = None;
    Ok(())
}

pub(crate) fn descendants() -> Vec<Pid> {
    // The lock is taken first, so that an older list never replaces a newer one.
    let mut family = family();
    let all: Vec<_> = all().into_iter().filter_map(describe).collect();
    family.as_mut().unwrap_or(&mut Family::default()).look(Pid::this(), &all)
}

pub(crate) fn started(pid: Pid) -> Option<SystemTime> {
    describe(pid).map(|process| process.started)
}

/// A process's threads, and its memory in bytes as Activity Monitor counts it.
#[expect(unsafe_code, reason = "no library of ours wraps libproc")]
pub(crate) fn threads_and_memory(pid: Pid) -> Option<(u64, u64)> {
    // SAFETY: both hold only numbers, and each is the structure that its flavour fills.
    let (task, usage) = unsafe {
        let mut usage: libc::rusage_info_v0 = mem::zeroed();
        libc::proc_pid_rusage(pid.as_raw(), libc::RUSAGE_INFO_V0, (&raw mut usage).cast());
        (info::<libc::proc_taskinfo>(pid, libc::PROC_PIDTASKINFO)?, usage)
    };
    Some((task.pti_threadnum.try_into().ok()?, usage.ri_phys_footprint))
}

#[expect(unsafe_code, reason = "no library of ours wraps libproc")]
fn all() -> Vec<Pid> {
    let mut ids: Vec<libc::pid_t> = vec![0; MAX_PROCESSES];
    let size = size_of_val(ids.as_slice()) as c_int;
    // SAFETY: it writes `size` bytes at most.
    let count = unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size) };
    ids.truncate(count.try_into().unwrap_or(0));
    // Leave out the kernel's id, 0, which to `kill` means our whole group.
    ids.into_iter().filter(|id| *id > 0).map(Pid::from_raw).collect()
}

/// `None` if it has ended, or is another user's.
#[expect(unsafe_code, reason = "no library of ours wraps libproc")]
fn describe(pid: Pid) -> Option<Process> {
    // SAFETY: it holds only numbers.
    let about: libc::proc_bsdinfo = unsafe { info(pid, libc::PROC_PIDTBSDINFO) }?;
    let [parent, group] =
        [about.pbi_ppid, about.pbi_pgid].map(|id| Pid::from_raw(id.cast_signed()));
    let age = Duration::from_secs(about.pbi_start_tvsec)
        .checked_add(Duration::from_micros(about.pbi_start_tvusec))?;
    Some(Process { pid, parent, group, started: SystemTime::UNIX_EPOCH.checked_add(age)? })
}

/// # Safety
///
/// Any bytes must make a valid `T`.
#[expect(unsafe_code, reason = "no library of ours wraps libproc")]
unsafe fn info<T>(pid: Pid, flavour: c_int) -> Option<T> {
    let size = size_of::<T>() as c_int;
    // SAFETY: the caller vouches for `T`, and the call writes `size` bytes at most.
    unsafe {
        let mut about: T = mem::zeroed();
        let written = libc::proc_pidinfo(pid.as_raw(), flavour, 0, (&raw mut about).cast(), size);
        (written == size).then_some(about)
    }
}
