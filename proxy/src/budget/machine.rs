//! Measures what this process's descendants take of the machine. It needs no root and no cgroup.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fs, io};

use crate::process::descendants;

/// Each file or folder counts as at least this many bytes, so that empty ones have a limit too.
const LEAST_SIZE: u64 = 4096;

#[derive(Default)]
pub(super) struct Load {
    pub(super) threads: u64,
    /// In bytes. Address space does not count, since runtimes reserve far more than they use.
    pub(super) memory: u64,
}

#[cfg(target_os = "macos")]
pub(super) fn load() -> Load {
    let each = descendants().into_iter().filter_map(crate::process::threads_and_memory);
    each.fold(Load::default(), |sum, (threads, memory)| Load {
        threads: sum.threads + threads,
        memory: sum.memory + memory,
    })
}

#[cfg(target_os = "linux")]
pub(super) fn load() -> Load {
    let mut load = Load::default();
    let mut devices: HashSet<u64> = fs::metadata("/dev").iter().map(MetadataExt::dev).collect();
    for pid in descendants() {
        let status = status(pid).unwrap_or_default();
        let number = |name: &str| -> Option<u64> {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next()?.parse().ok()
        };
        load.threads += number("Threads:").unwrap_or(1);
        let kilobytes = ["RssAnon:", "RssShmem:", "VmSwap:"].into_iter().filter_map(number);
        load.memory += kilobytes.sum::<u64>() * 1024;
        // A sandbox's own `/dev`, with `/dev/shm`, keeps its files in memory.
        let dev = format!("/proc/{pid}/root/dev");
        if fs::metadata(&dev).is_ok_and(|it| devices.insert(it.dev()))
            && let Ok(held) = rustix::fs::statvfs(&dev)
        {
            load.memory += held.f_blocks.saturating_sub(held.f_bfree) * held.f_frsize;
        }
    }
    load
}

/// Reads the status of any living thread, since a first thread that has ended shows no memory.
#[cfg(target_os = "linux")]
fn status(pid: nix::unistd::Pid) -> Option<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let all = threads.filter_map(|thread| fs::read(thread.path().join("status")).ok());
    all.map(|it| String::from_utf8_lossy(&it).into_owned()).find(|it| it.contains("\nRssAnon:"))
}

/// Whether all in `folders`, and the deleted files that are still open, take `limit` bytes at most.
/// A folder that cannot be read could hold anything, and so does not fit.
pub(super) fn fits(folders: &[PathBuf], limit: u64) -> bool {
    let (mut total, mut left) = (deleted_but_open(), folders.to_vec());
    while let Some(folder) = left.pop() {
        let entries = match fs::read_dir(folder) {
            Ok(entries) => entries,
            Err(error) if has_gone(&error) => continue,
            Err(_) => return false,
        };
        for entry in entries {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((found, entry)) => {
                    total += size(&found);
                    left.extend(found.is_dir().then(|| entry.path()));
                }
                Err(error) if has_gone(&error) => {}
                Err(_) => return false,
            }
            if total > limit {
                return false;
            }
        }
    }
    total <= limit
}

/// Adds up the deleted files that our descendants still have open. Only Linux shows them.
fn deleted_but_open() -> u64 {
    let lists = descendants().into_iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")));
    let open = lists.flatten().flatten().filter_map(|entry| fs::metadata(entry.path()).ok());
    let mut seen = HashSet::new();
    let deleted = open.filter(|it| it.is_file() && it.nlink() == 0);
    deleted.filter(|it| seen.insert((it.dev(), it.ino()))).map(|it| size(&it)).sum()
}

fn size(file: &fs::Metadata) -> u64 {
    (file.blocks() * 512).max(LEAST_SIZE)
}

fn has_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
