//! The warden of a Landlock sandbox.
//!
//! The warden does for Landlock what `bwrap` does for namespaces: it stays outside, starts the
//! keeper inside, and ends whatever is left. It uses only ABI 4, so every kernel since 6.7
//! behaves alike.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, path_beneath_rules,
};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use tokio::signal::unix::{SignalKind, signal};

use super::Bounds;
use super::detours::Detours;
use super::sockets::Sockets;
use super::supervisor::Supervisor;
use crate::kernel::filter;
use crate::process::{self, Exit, Stop};
use crate::sandbox::view::Access;

const YAMA: &str = "/proc/sys/kernel/yama/ptrace_scope";
const DEVICES: &[&str] = &["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

/// Runs `command` within `bounds`, and gives its status.
pub async fn ward(bounds: &str, command: &[String]) -> io::Result<u8> {
    let bounds: Bounds = serde_json::from_str(bounds)?;
    if std::fs::read_to_string(YAMA).is_ok_and(|scope| ["2", "3"].contains(&scope.trim())) {
        return Err(io::Error::other("Yama keeps the warden from reading the agent's calls"));
    }
    let (mut stop, mut child_ended) = (Stop::listen()?, signal(SignalKind::child())?);
    set_pdeathsig(Signal::SIGTERM)?;
    process::adopt_orphans()?;
    // Root's capabilities would let the agent ignore file modes, and let us do so on its behalf.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;

    // Landlock and seccomp bind one thread and its children, so a separate thread enters them and this
    // one stays free.
    let entered = std::thread::scope(|scope| scope.spawn(|| enter(&bounds, command)).join());
    let (keeper, requests) =
        entered.map_err(|_| io::Error::other("the sandbox was not entered"))??;
    process::release_stdio()?;
    let writable = bounds.mounts.into_iter().filter(|mount| mount.access == Access::Write);
    let supervisor = Supervisor::new(requests, writable.map(|mount| mount.source).collect())?;
    let services = Detours::open(bounds.services, bounds.gateway_port)?;
    let sockets = Sockets::new(bounds.gateway_port, bounds.own_port, services);
    std::thread::spawn(move || supervisor.run(sockets));

    let mut exit = None;
    while exit.is_none() {
        tokio::select! {
            () = stop.asked() => break,
            _ = child_ended.recv() => drop(process::reap(Exit::of(keeper, &mut exit))),
        }
    }
    process::end_all(&[], Exit::of(keeper, &mut exit)).await;
    Ok(exit.map_or(1, Exit::status))
}

fn enter(bounds: &Bounds, command: &[String]) -> io::Result<(Pid, OwnedFd)> {
    restrict(bounds).map_err(|error| {
        // The library goes on to list its flags, which tell a user nothing.
        let error = error.to_string();
        let cause = error.split(": BitFlags").next().unwrap_or_default();
        io::Error::other(format!("Landlock ABI 4 is not available: {cause}"))
    })?;
    let requests = filter::complete_landlock()?;
    let (program, args) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    Ok((process::pid_of(&Command::new(program).args(args).spawn()?), requests))
}

fn restrict(bounds: &Bounds) -> Result<(), RulesetError> {
    let with = |access| {
        bounds.mounts.iter().filter(move |mount| mount.access == access).map(|mount| &mount.source)
    };
    let all = AccessFs::from_all(ABI::V4);
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(all)?
        // No rule opens a port, since the supervisor makes each connection.
        .handle_access(AccessNet::from_all(ABI::V4))?
        .create()?
        .add_rules(path_beneath_rules(with(Access::Read), AccessFs::from_read(ABI::V4)))?
        .add_rules(path_beneath_rules(
            with(Access::Write),
            all & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        ))?
        .add_rules(path_beneath_rules(
            DEVICES,
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
        ))?
        .add_rules(path_beneath_rules(&bounds.listed, AccessFs::ReadDir))?
        // Landlock itself keeps other processes' memory, environment and descriptors shut.
        .add_rules(path_beneath_rules(bounds.reads_proc.then_some("/proc"), AccessFs::ReadFile))?
        .restrict_self()
        .map(drop)
}
