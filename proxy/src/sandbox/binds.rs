//! Binds: folders of the host that the config puts into an owner's sandbox.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::view::{Access, Mount, PRIVATE, Purpose};
use crate::Home;
use crate::fault::Fault;
use crate::home::follow;
use crate::policy::expand_tilde;
use crate::policy::sandbox::Bind;
use crate::sensitive::{has_secret_name, is_secret, store_opened_by};

/// The most of a bound file that is searched for secrets, in bytes.
const MAX_SEARCHED: u64 = 64 << 20;
/// The most entries of a tool's folder that are looked at.
const MAX_ENTRIES: usize = 1000;

/// No bind may be, hold or lie in one of these, which steer the host or its tools. No key lifts that.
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
    "~/.cargo",
    "~/.config",
    "~/.npm",
    "~/Library/Containers",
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
    let mut blocked = blocked.flat_map(|path| [follow(&path), Some(path)]).flatten();
    let opened = blocked.find(|path| overlaps(&bind.source, path) || overlaps(&real, path));
    if let Some(path) = opened.or_else(|| store_opened_by(&real)).or_else(|| login_in(&real)) {
        return Err(refuse(&format!("it would open {}", path.display()), "bind another folder"));
    } else if real.is_file() && looks_secret(&real) {
        return Err(refuse(
            "it looks like a secret",
            "name it in sandbox.readPaths if it is needed",
        ));
    }
    if [PRIVATE, "/proc", "/dev", "/usr"].iter().any(|own| overlaps(&bind.target, Path::new(own))) {
        return Err(refuse("the sandbox needs that target itself", "choose another target"));
    } else if !real.exists() {
        return Err(refuse("its source does not exist", "create it, or remove the bind"));
    }
    let access = if bind.writable { Access::Write } else { Access::Read };
    Ok(Mount { source: real, target: bind.target.clone(), access, purpose: Purpose::Bind })
}

/// A file that cannot be read counts as a secret.
fn looks_secret(file: &Path) -> bool {
    let mut content = Vec::new();
    File::open(file).and_then(|it| it.take(MAX_SEARCHED).read_to_end(&mut content)).is_err()
        || is_secret(file.as_os_str().as_bytes(), &content)
}

/// Looks for a login directly in a hidden folder of the home, where tools that are on no list keep theirs.
fn login_in(real: &Path) -> Option<PathBuf> {
    let within = real.strip_prefix(follow(&std::env::home_dir()?)?).ok()?;
    let folder = within.as_os_str().as_bytes().starts_with(b".").then(|| real.read_dir())?;
    let mut entries = folder.ok()?.flatten().take(MAX_ENTRIES);
    entries.find(|it| has_secret_name(it.file_name().as_bytes())).map(|it| it.path())
}
