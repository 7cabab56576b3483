//! The bubblewrap backend, and the shield.

use std::io;
use std::path::Path;
use std::process::Command;

use super::view::{Access, View};
use crate::Home;
use crate::home::follow;

pub(super) const FIX: &str = "install bubblewrap, and allow it user namespaces (on Ubuntu, load RingClaw's AppArmor profile for bwrap)";

fn bwrap() -> io::Result<Command> {
    which::which("bwrap").map(Command::new).map_err(|_| io::Error::other("bwrap is not on PATH"))
}

/// A command that runs its further arguments in `view`, and in namespaces of their own.
pub(super) fn sandbox(view: &View, cwd: &Path) -> io::Result<Command> {
    let mut bwrap = bwrap()?;
    // It stays inside as the first process, where its environment can be read.
    bwrap.env_clear().current_dir("/");
    bwrap.args(["--unshare-all", "--unshare-user", "--die-with-parent", "--hostname", "sandbox"]);
    // Root would keep capabilities with which to undo the mounts.
    if nix::unistd::geteuid().is_root() {
        bwrap.args(["--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"]);
    }
    bwrap.args(["--proc", "/proc", "--dev", "/dev"]);
    for mount in view.in_order() {
        match mount.access {
            Access::Write => bwrap.arg("--bind").args([&mount.source, &mount.target]),
            Access::Read | Access::Island => {
                bwrap.arg("--ro-bind").args([&mount.source, &mount.target])
            }
            Access::Hidden => cover(&mut bwrap, &mount.source, &mount.target),
        };
    }
    for (link, holds) in view.loose_links() {
        bwrap.arg("--symlink").args([holds, link]);
    }
    bwrap.args(["--remount-ro", "/", "--chdir"]).arg(cwd).arg("--");
    Ok(bwrap)
}

/// A command that runs its further arguments on the host as it is, less RingClaw's home.
pub(super) fn shield(home: &Home) -> io::Result<Command> {
    let mut bwrap = bwrap()?;
    bwrap.args(["--dev-bind", "/", "/"]);
    for private in home.private() {
        cover(&mut bwrap, &private, &private);
    }
    for open in [home.workspace(), std::env::current_exe()?].iter().filter_map(|path| follow(path))
    {
        if follow(home.path()).is_some_and(|home| open.starts_with(home)) {
            bwrap.arg("--bind-try").args([&open, &open]);
        }
    }
    bwrap.arg("--");
    Ok(bwrap)
}

fn cover<'a>(bwrap: &'a mut Command, source: &Path, target: &Path) -> &'a mut Command {
    let empty: &[&str] = if source.is_dir() { &["--tmpfs"] } else { &["--ro-bind", "/dev/null"] };
    bwrap.args(empty).arg(target)
}
