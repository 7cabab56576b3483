//! Our descendants, as `/proc` shows them.

use std::{collections::HashMap, fs, io};

use nix::unistd::Pid;

/// No descendant outlives our last child.
pub(super) const ORPHANS_ARE_CHILDREN: bool = true;

/// Makes us the parent of any descendant whose own parent ends, so that none gets away.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

pub(crate) fn let_orphans_go() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(false)?)
}

pub(crate) fn descendants() -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for (parent, pid) in
        entries.filter_map(|entry| lineage(&fs::read(entry.path().join("stat")).ok()?))
    {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut next) = (Vec::new(), vec![Pid::this()]);
    while let Some(parent) = next.pop() {
        let theirs = children.remove(&parent).unwrap_or_default();
        found.extend(&theirs);
        next.extend(theirs);
    }
    found
}

/// Whether a process or thread has us among its ancestors.
pub(crate) fn is_descendant(pid: Pid) -> bool {
    let parent = |pid: &Pid| Some(lineage(&fs::read(format!("/proc/{pid}/stat")).ok()?)?.0);
    std::iter::successors(parent(&pid), parent).any(|ancestor| ancestor == Pid::this())
}

/// The parent and the id in `PID (NAME) STATE PARENT …`. The name may hold any bytes.
fn lineage(stat: &[u8]) -> Option<(Pid, Pid)> {
    let stat = String::from_utf8_lossy(stat);
    let pid = stat.split(' ').next()?.parse().ok()?;
    let parent = stat.rsplit(')').next()?.split_whitespace().nth(1)?.parse().ok()?;
    Some((Pid::from_raw(parent), Pid::from_raw(pid)))
}
