//! Whether a backend works on this system, found by running `true` in it.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::start::{Bounds, LANDLOCK_FIX};
use super::view::View;
use super::{Backend, bubblewrap};
use crate::Home;

/// The kernel's switches that stop bubblewrap: under `/proc/sys`, at this value, and the fix.
const SWITCHES: [(&str, &str, &str); 3] = [
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor blocks user namespaces: load RingClaw's profile, scripts/bwrap.apparmor",
    ),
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

impl Backend {
    /// `proxy` is `ringclaw-proxy`, which is Landlock's warden.
    pub(crate) fn try_out(self, proxy: &Path) -> io::Result<()> {
        let mut view = View::default();
        view.add_system();
        let command = match self {
            Self::Bubblewrap => bubblewrap::sandbox(&view, Path::new("/"))?,
            Self::Landlock => {
                let bounds = Bounds {
                    mounts: view.mounts,
                    gateway_port: 1,
                    own_port: None,
                    reads_proc: false,
                };
                let mut warden = Command::new(proxy);
                warden.env_clear().args(["--warden", &serde_json::to_string(&bounds)?, "--"]);
                warden
            }
        };
        run_true(command)
    }

    /// What would make it work here.
    pub(crate) fn fix(self) -> &'static str {
        let is_set = |(name, value, _): &(&str, &str, &str)| {
            let now = fs::read_to_string(Path::new("/proc/sys").join(name));
            now.is_ok_and(|now| now.trim() == *value)
        };
        match self {
            Self::Landlock => LANDLOCK_FIX,
            Self::Bubblewrap if which::which("bwrap").is_err() => "install the package bubblewrap",
            Self::Bubblewrap => SWITCHES.into_iter().find(is_set).map_or(
                "allow user namespaces in the container or service that RingClaw runs in",
                |(.., fix)| fix,
            ),
        }
    }
}

/// Root needs no user namespace for the shield, so it can work where the backend does not.
pub(crate) fn try_shield(home: &Home) -> io::Result<()> {
    run_true(bubblewrap::shield(home)?)
}

fn run_true(mut command: Command) -> io::Result<()> {
    let ran = command.arg("true").output()?;
    let failed = || io::Error::other(String::from_utf8_lossy(&ran.stderr).trim());
    ran.status.success().then_some(()).ok_or_else(failed)
}
