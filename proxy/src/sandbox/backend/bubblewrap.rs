//! The bubblewrap backend: namespaces for mounts, processes, the network and IPC.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::{Abilities, Backend, Ports, apparmor, run_true};
use crate::gateway::Entrance;
use crate::keeper::Keeper;
use crate::launch::Launch;
use crate::policy::Container;
use crate::policy::sandbox::BackendName;
use crate::programs;
use crate::repository::Layout;
use crate::sandbox::plan::Plan;
use crate::sandbox::view::{Access, Mount, Purpose, View};

/// The setting under `/proc/sys` with which Ubuntu stops bubblewrap.
const APPARMOR: &str = "kernel/apparmor_restrict_unprivileged_userns";
/// The kernel's other settings that stop it. Each row has a path, the value that stops it, and the fix.
const SWITCHES: [(&str, &str, &str); 2] = [
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "allow user namespaces: sudo sysctl kernel.unprivileged_userns_clone=1",
    ),
    (
        "user/max_user_namespaces",
        "0",
        "allow user namespaces: sudo sysctl user.max_user_namespaces=15000",
    ),
];

/// The largest file that is copied and not bound, in bytes.
const MAX_INLAY: u64 = 256 << 10;
/// Each takes a descriptor until the start.
const MAX_INLAYS: usize = 400;

pub(super) struct Bubblewrap;

impl Backend for Bubblewrap {
    fn name(&self) -> BackendName {
        BackendName::Bubblewrap
    }

    fn abilities(&self) -> Abilities {
        Abilities { mounts: true, terminals: true, image: false }
    }

    fn trial(&self, _: &Path, _: &Container) -> io::Result<()> {
        run_true(wrapper(&View::of_system(), &Inlays::default(), Path::new("/"))?)
    }

    fn can_nest(&self) -> bool {
        let (mut view, Ok(program)) = (View::of_system(), bwrap()) else { return false };
        view.show(Path::new(program.get_program()), Access::Read, Purpose::System);
        // Bubblewrap builds its root in `/tmp`, and every real sandbox has a `/tmp` of its own.
        view.keep("/tmp".into(), Access::Hidden, Purpose::Temporary);
        wrapper(&view, &Inlays::default(), Path::new("/")).is_ok_and(nests_in)
    }

    fn fix(&self, _: io::ErrorKind) -> String {
        let is_set = |name: &str, value: &str| {
            let now = fs::read_to_string(Path::new("/proc/sys").join(name));
            now.is_ok_and(|now| now.trim() == value)
        };
        let program = programs::find("bwrap", None).and_then(fs::canonicalize).ok();
        match SWITCHES.into_iter().find(|(name, value, _)| is_set(name, value)) {
            None if is_set(APPARMOR, "1") => {
                apparmor::advice(Path::new(apparmor::PROFILES), program.as_deref())
            }
            _ if program.is_none() => "install bubblewrap, from the package of that name".into(),
            Some((.., fix)) => fix.into(),
            None => {
                "allow user namespaces in the container or service that RingClaw runs in".into()
            }
        }
    }

    fn spawn(
        &self,
        plan: &Plan,
        ports: Ports,
        mut launch: Launch,
    ) -> io::Result<(Keeper, Entrance)> {
        launch.gateway_port = Some(ports.gateway);
        let inlays = Inlays::of(&plan.view);
        let mut wrapper = wrapper(&plan.view, &inlays, &plan.folder)?;
        let overlay = plan.clone.as_ref().and_then(Layout::overlay);
        overlay.iter().for_each(|overlay| overlay.hold(&mut wrapper));
        launch.is_on_overlay = overlay.is_some();
        let (keeper, gateway) = Keeper::start(Some(wrapper), &launch)?;
        let gateway = gateway.ok_or_else(|| io::Error::other("the keeper opened no gateway"))?;
        Ok((keeper, Entrance::on_socket(gateway)?))
    }
}

/// Small files of `/etc` and of toolchains that bubblewrap copies into its own root, by their places there. To bind
/// one takes half a millisecond, since it reads the whole table of mounts each time.
#[derive(Default)]
pub(in crate::sandbox) struct Inlays(BTreeMap<PathBuf, File>);

impl Inlays {
    /// The next program that starts inherits them, and bubblewrap closes each once it is copied.
    fn of(view: &View) -> Self {
        let open = |mount: &Mount| {
            // Within another mount, the copy would be written to the host.
            let around = view.mounts.iter().filter(|it| mount.target.starts_with(&it.target));
            let is_small = |about: Metadata| about.is_file() && about.len() <= MAX_INLAY;
            (around.count() == 1 && mount.source.metadata().is_ok_and(is_small)).then_some(())?;
            let file = File::open(&mount.source).ok()?;
            fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty())).ok()?;
            Some((mount.target.clone(), file))
        };
        let is_fixed = |it: &&Mount| match it.purpose {
            Purpose::System => it.target.starts_with("/etc"),
            purpose => purpose == Purpose::Toolchain && it.access == Access::Read,
        };
        Self(view.mounts.iter().filter(is_fixed).filter_map(open).take(MAX_INLAYS).collect())
    }
}

pub(in crate::sandbox) fn bwrap() -> io::Result<Command> {
    programs::command("bwrap")
}

/// Whether a second bubblewrap starts under `wrapper`. Some AppArmor profiles allow only the first.
pub(in crate::sandbox) fn nests_in(mut wrapper: Command) -> bool {
    let Ok(inner) = bwrap() else { return false };
    wrapper.arg(inner.get_program()).args(["--unshare-user", "--ro-bind", "/", "/"]);
    run_true(wrapper).is_ok()
}

/// A command that runs its further arguments in `view`, and in namespaces of their own.
fn wrapper(view: &View, inlays: &Inlays, cwd: &Path) -> io::Result<Command> {
    let mut bwrap = bwrap()?;
    // Bubblewrap stays inside as the first process, where the agent can read its environment.
    bwrap.env_clear().current_dir("/");
    bwrap.args(["--unshare-all", "--unshare-user", "--die-with-parent", "--hostname", "sandbox"]);
    // Root would keep capabilities with which to undo the mounts.
    if nix::unistd::geteuid().is_root() {
        bwrap.args(["--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"]);
    }
    bwrap.args(["--proc", "/proc", "--dev", "/dev"]);
    mount_all(&mut bwrap, view, inlays, "--bind");
    bwrap.args(["--remount-ro", "/", "--chdir"]).arg(cwd).arg("--");
    Ok(bwrap)
}

/// Adds the options for every mount. `bind` is the option to use for a writable one.
pub(in crate::sandbox) fn mount_all(bwrap: &mut Command, view: &View, inlays: &Inlays, bind: &str) {
    for mount in view.in_order() {
        match mount.access {
            _ if let Some(file) = inlays.0.get(&mount.target) => {
                if file.metadata().is_ok_and(|about| about.mode() & 0o111 != 0) {
                    bwrap.args(["--perms", "0555"]);
                }
                bwrap.args(["--file", &file.as_raw_fd().to_string()])
            }
            Access::Write => bwrap.arg(bind).arg(&mount.source),
            Access::Read | Access::Island => bwrap.arg("--ro-bind").arg(&mount.source),
            Access::Hidden | Access::Filtered => bwrap.arg("--tmpfs"),
        };
        bwrap.arg(&mount.target);
    }
    for (link, holds) in view.loose_links() {
        bwrap.arg("--symlink").args([holds, link]);
    }
    for (path, is_folder) in view.left_to_shut() {
        // A file is replaced by `/dev/null`, since git reads no device and refuses to add one.
        let stand_in: &[_] =
            if *is_folder { &["--perms", "0000", "--tmpfs"] } else { &["--ro-bind", "/dev/null"] };
        bwrap.args(stand_in).arg(path);
    }
    // A filtered folder is read-only, since a file that an agent made there would be lost silently.
    for filtered in view.mounts.iter().filter(|mount| mount.access == Access::Filtered) {
        bwrap.arg("--remount-ro").arg(&filtered.target);
    }
    view.cover_costs().iter().for_each(|cost| tracing::warn!("{cost}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_file_is_copied_into_a_folder_of_the_hosts() {
        let (mut view, file) = (View::default(), PathBuf::from("/etc/passwd"));
        view.keep(file.clone(), Access::Read, Purpose::System);
        assert!(Inlays::of(&view).0.contains_key(&file));
        view.keep("/etc".into(), Access::Write, Purpose::Bind);
        assert!(Inlays::of(&view).0.is_empty());
    }
}
