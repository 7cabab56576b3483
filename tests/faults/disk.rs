//! A small disk that can fill up or turn read-only, for root as for anyone.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

const INSIDE: &str = "RINGCLAW_TEST_OWN_MOUNTS";

/// Runs the calling test again, in a user and mount namespace where `test` may make a [`Disk`].
pub(crate) fn in_own_mounts(test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let unshare = || {
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--mount"]).env(INSIDE, "1");
        unshare
    };
    if !unshare().arg("true").output().is_ok_and(|ran| ran.status.success()) {
        assert!(env::var_os("CI").is_none(), "CI needs user namespaces");
        // Past the test harness, which would swallow it.
        _ = writeln!(io::stderr(), "SKIPPED: a test needs user namespaces");
        return;
    }
    let (program, this) = (env::current_exe().unwrap(), thread::current());
    let ran = unshare().arg(program).args(["--exact", this.name().unwrap()]).output().unwrap();
    let said = String::from_utf8_lossy(&ran.stdout);
    assert!(said.contains("ok. 1 passed"), "{said}{}", String::from_utf8_lossy(&ran.stderr));
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trouble {
    Full,
    ReadOnly,
}

impl Trouble {
    pub(crate) const ALL: [Self; 2] = [Self::Full, Self::ReadOnly];

    /// What the system calls it.
    pub(crate) fn cause(self) -> &'static str {
        match self {
            Self::Full => "No space left on device",
            Self::ReadOnly => "Read-only file system",
        }
    }
}

/// A tmpfs over a folder.
pub(crate) struct Disk(PathBuf);

impl Disk {
    pub(crate) fn at(folder: &Path) -> Self {
        let disk = Self(folder.into());
        assert!(disk.run("mount", &["-t", "tmpfs", "-o", "size=2m,mode=700", "tmpfs"]));
        disk
    }

    /// Does `work` while the disk has this trouble.
    pub(crate) fn during<T>(&self, trouble: Trouble, work: impl FnOnce() -> T) -> T {
        let ballast = self.0.join("ballast");
        if trouble == Trouble::Full {
            let error = fs::write(&ballast, vec![0; 4 << 20]).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        } else {
            assert!(self.run("mount", &["--bind", "-o", "ro", self.0.to_str().unwrap()]));
        }
        let outcome = work();
        match trouble {
            Trouble::Full => fs::remove_file(ballast).unwrap(),
            Trouble::ReadOnly => assert!(self.run("umount", &["--lazy"])),
        }
        outcome
    }

    fn run(&self, program: &str, args: &[&str]) -> bool {
        Command::new(program).args(args).arg(&self.0).status().unwrap().success()
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.run("umount", &["--lazy"]);
    }
}
