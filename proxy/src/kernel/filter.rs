//! Seccomp filters.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::*;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    apply_filter,
};

/// An argument's index, and what must hold of its low 32 bits.
type Test = (u8, SeccompCmpOp, c_int);
/// A system call, and the tests that must all hold. With none, it always matches.
type Case = (c_long, Vec<Test>);

/// This is `fchmodat2`, whose number is the same everywhere. It and all later calls get ENOSYS, so that
/// no new way round a rule arrives with a new kernel. So do x32's, whose numbers are higher still.
const FIRST_UNKNOWN: u32 = 452;
// Not in `libc` for every target.
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;
const FS_IOC_FSSETXATTR: c_int = 0x401c_5820;

/// Older spellings, which only x86-64 has.
#[cfg(target_arch = "x86_64")]
const OLD_TIMES: &[c_long] = &[SYS_utime, SYS_utimes, SYS_futimesat];
#[cfg(target_arch = "x86_64")]
const OLD_CHOWN: &[c_long] = &[SYS_chown, SYS_lchown];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CHOWN: &[c_long] = &[];
#[cfg(target_arch = "x86_64")]
pub(crate) const OLD_CHMOD: &[c_long] = &[SYS_chmod];
#[cfg(not(target_arch = "x86_64"))]
const OLD_TIMES: &[c_long] = &[];
#[cfg(not(target_arch = "x86_64"))]
pub(crate) const OLD_CHMOD: &[c_long] = &[];

#[cfg(target_arch = "x86_64")]
pub(super) const RENAME: &[c_long] = &[SYS_rename];
#[cfg(not(target_arch = "x86_64"))]
pub(super) const RENAME: &[c_long] = &[];
/// This is `renameat`, which `libc` does not name for every target.
const RENAME_AT: &[c_long] = &[if cfg!(target_arch = "x86_64") { 264 } else { 38 }];

/// Calls whose first argument is a process to act on.
pub(crate) const ON_A_PROCESS: &[c_long] = &[
    SYS_kill,
    SYS_tkill,
    SYS_tgkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
    SYS_prlimit64,
    SYS_sched_setaffinity,
    SYS_sched_setattr,
    SYS_sched_setparam,
    SYS_sched_setscheduler,
];

/// Calls that give a socket an address. `listen` does if it has none yet.
pub(crate) const ON_A_SOCKET: &[c_long] = &[SYS_connect, SYS_bind, SYS_listen];

/// Takes away the calls that no sandbox may make, whichever backend holds it.
pub(crate) fn seal() -> io::Result<()> {
    // The keyring holds the user's secrets, and io_uring makes calls that no filter sees. The rest only
    // add ways to attack the kernel.
    let absent = [
        SYS_add_key,
        SYS_keyctl,
        SYS_request_key,
        SYS_io_uring_setup,
        SYS_bpf,
        SYS_perf_event_open,
        SYS_userfaultfd,
        SYS_syslog,
    ];
    let mut cases = always(&absent);
    // A network namespace does not confine vsock, which leads to the hypervisor.
    cases.push((SYS_socket, vec![(0, Eq, AF_VSOCK)]));
    let step = |code: u32, jf, k| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    let unknown = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JGE | BPF_K, 1, FIRST_UNKNOWN),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | ENOSYS as u32),
    ];
    let known = compile(cases, SeccompAction::Errno(ENOSYS as u32))?;
    apply_filter(&[&unknown[..], &known].concat()).map_err(io::Error::other)
}

/// Closes what Landlock's ABI 4 leaves open, and gives the supervisor's end.
pub(crate) fn complete_landlock() -> io::Result<OwnedFd> {
    let mut denied = always(OLD_TIMES);
    denied.extend(always(&[
        SYS_ptrace,
        SYS_process_vm_readv,
        SYS_process_vm_writev,
        // IPC that has no path.
        SYS_mq_open,
        SYS_mq_unlink,
        SYS_msgctl,
        SYS_msgget,
        SYS_msgrcv,
        SYS_msgsnd,
        SYS_semctl,
        SYS_semget,
        SYS_semop,
        SYS_semtimedop,
        SYS_shmat,
        SYS_shmctl,
        SYS_shmget,
    ]));
    // Plain TCP is the only kind of socket that Landlock governs.
    denied.push((SYS_socket, vec![(0, Ne, AF_INET), (0, Ne, AF_INET6)]));
    denied.push((SYS_socket, vec![(2, Ne, 0), (2, Ne, IPPROTO_TCP)]));
    denied.extend((SOCK_DGRAM..16).map(|kind| (SYS_socket, vec![(1, MaskedEq(15), kind)])));
    // One end of a datagram pair can be aimed at any socket.
    denied
        .extend([SOCK_DGRAM, SOCK_RAW].map(|kind| (SYS_socketpair, vec![(1, MaskedEq(15), kind)])));
    denied.push((SYS_socketpair, vec![(0, Ne, AF_UNIX)]));
    // Fast open connects without `connect`.
    let fast_open =
        |(call, flags)| (call, vec![(flags, MaskedEq(MSG_FASTOPEN as u64), MSG_FASTOPEN)]);
    denied.extend([(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)].map(fast_open));
    // These put a connection off, or send its packets elsewhere than to its address.
    let detours = [
        (IPPROTO_TCP, TCP_FASTOPEN_CONNECT),
        (IPPROTO_IP, IP_OPTIONS),
        (IPPROTO_IPV6, IPV6_RTHDR),
        (IPPROTO_IPV6, IPV6_2292PKTOPTIONS),
        (SOL_SOCKET, SO_BINDTODEVICE),
        (SOL_SOCKET, SO_BINDTOIFINDEX),
    ];
    denied
        .extend(detours.map(|(level, name)| (SYS_setsockopt, vec![(1, Eq, level), (2, Eq, name)])));
    // The kernel sends signals to a descriptor's owner, which could be a process outside.
    denied.extend([F_SETOWN, F_SETOWN_EX].map(|command| (SYS_fcntl, vec![(1, Eq, command)])));
    let requests = [FIOSETOWN, SIOCSPGRP, FS_IOC_SETFLAGS as c_int, FS_IOC_FSSETXATTR];
    denied.extend(requests.map(|request| (SYS_ioctl, vec![(1, Eq, request)])));
    for (call, one_process) in [(SYS_setpriority, 0), (SYS_ioprio_set, 1)] {
        denied.extend([(call, vec![(0, Ne, one_process)]), (call, vec![(1, Ne, 0)])]);
    }
    // Programs do without these if they seem not to exist.
    let absent = always(&[
        SYS_pidfd_send_signal,
        SYS_setxattr,
        SYS_lsetxattr,
        SYS_fsetxattr,
        SYS_removexattr,
        SYS_lremovexattr,
        SYS_fremovexattr,
    ]);
    // These calls do nothing and succeed, since there is one user inside and `tar` fails if they do.
    let mut idle = always(&[&[SYS_fchown, SYS_fchownat], OLD_CHOWN].concat());
    // The supervisor could not read the calls of a process that has made itself undumpable.
    idle.push((SYS_prctl, vec![(0, Eq, PR_SET_DUMPABLE)]));
    for (cases, errno) in [(denied, EPERM), (absent, ENOSYS), (idle, 0)] {
        apply_filter(&compile(cases, SeccompAction::Errno(errno as u32))?)
            .map_err(io::Error::other)?;
    }

    let mut asked = always(&[&[SYS_fchmod, SYS_fchmodat, SYS_utimensat], OLD_CHMOD].concat());
    asked.extend(always(&[&[SYS_socket], ON_A_SOCKET].concat()));
    asked.extend(ON_A_PROCESS.iter().map(|&call| (call, vec![(0, Ne, 0)])));
    listen(compile(asked, SeccompAction::Trap)?)
}

/// Has this thread, and all that it starts, wait for a supervisor before each rename.
pub(super) fn announce_renames() -> io::Result<OwnedFd> {
    nix::sys::prctl::set_no_new_privs()?;
    let mut program =
        compile(always(&[&[SYS_renameat2], RENAME, RENAME_AT].concat()), SeccompAction::Trap)?;
    // This filter forbids nothing, not even a program for another processor.
    let kills = program.iter_mut().filter(|step| step.k == SECCOMP_RET_KILL_PROCESS);
    kills.for_each(|step| step.k = SECCOMP_RET_ALLOW);
    listen(program)
}

/// Installs a filter that asks a supervisor where it would have trapped.
#[expect(unsafe_code, reason = "no library installs a filter with a listener")]
fn listen(mut program: BpfProgram) -> io::Result<OwnedFd> {
    let traps = |step: &&mut seccompiler::sock_filter| {
        (u32::from(step.code), step.k) == (BPF_RET | BPF_K, SECCOMP_RET_TRAP)
    };
    program.iter_mut().filter(traps).for_each(|step| step.k = SECCOMP_RET_USER_NOTIF);
    let program = sock_fprog {
        len: program.len().try_into().map_err(io::Error::other)?,
        filter: program.as_mut_ptr().cast(),
    };
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `program` points at `len` steps in the kernel's layout, which outlive the call.
    let listener = nix::errno::Errno::result(unsafe {
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program)
    })?;
    // SAFETY: the kernel has just opened it for us.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as c_int) })
}

fn always(calls: &[c_long]) -> Vec<Case> {
    calls.iter().map(|&call| (call, Vec::new())).collect()
}

fn compile(cases: Vec<Case>, action: SeccompAction) -> io::Result<BpfProgram> {
    let build = || {
        let mut rules = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (call, tests) in cases {
            let condition = |(index, test, value): Test| {
                SeccompCondition::new(
                    index,
                    SeccompCmpArgLen::Dword,
                    test,
                    value.cast_unsigned().into(),
                )
            };
            let conditions = tests.into_iter().map(condition).collect::<Result<Vec<_>, _>>()?;
            let rule =
                (!conditions.is_empty()).then(|| SeccompRule::new(conditions)).transpose()?;
            rules.entry(call).or_default().extend(rule);
        }
        SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?
            .try_into()
    };
    build().map_err(|error: seccompiler::BackendError| io::Error::other(error))
}
