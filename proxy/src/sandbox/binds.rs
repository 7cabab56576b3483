//! Binds: folders of the host that the config puts into an owner's sandbox.

use std::path::{Path, PathBuf};

use super::view::{Access, Mount, PRIVATE, Purpose};
use crate::Home;
use crate::fault::Fault;
use crate::home::follow;
use crate::policy::expand_tilde;
use crate::policy::sandbox::Bind;

/// No bind may be, hold or lie in one of these. No key lifts that.
const BLOCKED: &[&str] = &[
    "/etc",
    "/private/etc",
    "/proc",
    "/sys",
    "/dev",
    "/root",
    "/boot",
    "/run",
    "/var/run",
    "/private/var/run",
    "/System/Volumes",
    "~/.aws",
    "~/.cargo",
    "~/.config",
    "~/.docker",
    "~/.gnupg",
    "~/.netrc",
    "~/.npm",
    "~/.ssh",
    "~/Library/Containers",
    "~/Library/Keychains",
    "~/Library/LaunchAgents",
];

/// Checks the source as it is written, and again where its links lead.
pub(super) fn mount(bind: &Bind, home: &Home) -> Result<Mount, Fault> {
    let refuse = |why: &str, fix| {
        Fault::new(
            format!("the bind {:?} is refused, since {why}", String::from(bind.clone())),
            fix,
        )
    };
    // A source that cannot be followed counts as a blocked one.
    let real = follow(&bind.source).unwrap_or_else(|| "/proc".into());
    let overlaps = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
    let in_workspace = follow(&home.workspace()).is_some_and(|open| real.starts_with(open));
    let blocked = BLOCKED.iter().map(|&path| PathBuf::from(expand_tilde(path.into())));
    let blocked = blocked.chain((!in_workspace).then(|| home.path().into()));
    for path in blocked.flat_map(|path| [follow(&path), Some(path)]).flatten() {
        if overlaps(&bind.source, &path) || overlaps(&real, &path) {
            return Err(refuse(
                &format!("it would open {}", path.display()),
                "bind another folder",
            ));
        }
    }
    if [PRIVATE, "/proc", "/dev", "/usr"].iter().any(|own| overlaps(&bind.target, Path::new(own))) {
        return Err(refuse("the sandbox needs that target itself", "choose another target"));
    } else if !real.exists() {
        return Err(refuse("its source does not exist", "create it, or remove the bind"));
    }
    let access = if bind.writable { Access::Write } else { Access::Read };
    Ok(Mount { source: real, target: bind.target.clone(), access, purpose: Purpose::Bind })
}
