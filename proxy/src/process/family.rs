//! Tells our descendants from other processes, where an orphan does not become our child.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use nix::unistd::Pid;

pub(super) struct Process {
    pub(super) pid: Pid,
    pub(super) parent: Pid,
    pub(super) group: Pid,
    /// The start time tells this process from a later one with the same id.
    pub(super) started: SystemTime,
}

/// The descendants that the last look found.
#[derive(Default)]
pub(super) struct Family(HashSet<(Pid, SystemTime)>);

impl Family {
    /// Finds the known descendants that still run, and whatever they or `us` have started. A
    /// process in the group that a descendant leads is one too, whoever its parent is now.
    pub(super) fn look(&mut self, us: Pid, all: &[Process]) -> Vec<Pid> {
        let mut below: HashMap<Pid, Vec<&Process>> = HashMap::new();
        for process in all.iter().filter(|process| process.pid != us) {
            below.entry(process.parent).or_default().push(process);
            // A shell puts the rest of a pipeline in our own group.
            if process.group != us {
                below.entry(process.group).or_default().push(process);
            }
        }
        let known = std::mem::take(&mut self.0);
        let mut next = below.remove(&us).unwrap_or_default();
        next.extend(all.iter().filter(|process| known.contains(&(process.pid, process.started))));
        while let Some(process) = next.pop() {
            self.0.insert((process.pid, process.started));
            next.extend(below.remove(&process.pid).unwrap_or_default());
        }
        self.0.iter().map(|(pid, _)| *pid).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// We are process 10. Each row has an id, a parent, a group and a start.
    fn look(family: &mut Family, rows: &[(i32, i32, i32, u64)]) -> Vec<i32> {
        let process = |&(pid, parent, group, start)| {
            let [pid, parent, group] = [pid, parent, group].map(Pid::from_raw);
            let started = SystemTime::UNIX_EPOCH + Duration::from_secs(start);
            Process { pid, parent, group, started }
        };
        let all: Vec<_> = [(5, 1, 5, 0), (10, 5, 10, 0)].iter().chain(rows).map(process).collect();
        let mut found = family.look(Pid::from_raw(10), &all);
        found.sort();
        found.into_iter().map(Pid::as_raw).collect()
    }

    #[test]
    fn an_orphan_is_ours_only_if_it_was_seen_before_or_is_in_a_descendants_group() {
        let mut family = Family::default();
        let before = [(20, 10, 20, 1), (21, 1, 20, 2), (22, 20, 22, 2), (30, 1, 30, 2)];
        assert_eq!(look(&mut family, &before), [20, 21, 22]);
        let after = [(21, 1, 20, 2), (22, 1, 22, 2), (23, 22, 23, 3), (30, 1, 30, 2)];
        assert_eq!(look(&mut family, &after), [21, 22, 23]);
        assert_eq!(look(&mut Family::default(), &after), [0; 0]);
    }

    #[test]
    fn neither_a_reused_id_nor_the_rest_of_our_pipeline_is_ours() {
        let mut family = Family::default();
        assert_eq!(look(&mut family, &[(11, 5, 10, 0), (20, 10, 10, 1)]), [20]);
        assert_eq!(look(&mut family, &[(11, 5, 10, 0), (20, 1, 20, 9), (21, 20, 20, 9)]), [0; 0]);
    }
}
